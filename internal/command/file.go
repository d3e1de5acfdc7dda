//go:build unix

// Package command runs jobs as programs in any language, as a handlers file describes them.
package command

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warrenjobs/warren"
)

// File is a handlers file that has been checked.
type File struct {
	Kinds     map[string]Kind     `toml:"kinds"`
	Queues    map[string]Queue    `toml:"queues"`
	Schedules map[string]Schedule `toml:"schedules"`

	dir string
}

// Kind says how to run one kind of job.
type Kind struct {
	Command    []string          `toml:"command"`
	MaxRetries *int              `toml:"max_retries"`
	Timeout    string            `toml:"timeout"`
	Env        map[string]string `toml:"env"`
	// Resident is how many long-lived processes take its jobs; with 0, each job gets a process.
	Resident int `toml:"resident"`
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is not a duration with a unit, like "30s" or "10m"`, text)
	}
	return d, nil
}

func (k Kind) options() ([]warren.KindOption, error) {
	timeout, err := parseDuration(cmp.Or(k.Timeout, "0"))
	if err != nil {
		return nil, fmt.Errorf("timeout: %w", err)
	}
	options := []warren.KindOption{warren.KindTimeout(timeout)}
	if k.MaxRetries != nil {
		options = append(options, warren.KindMaxRetries(*k.MaxRetries))
	}
	return options, nil
}

// Load reads a handlers file. Its errors are [warren.ErrInvalidConfig], and name the line or the field.
func Load(path string) (*File, error) {
	f, err := load(path)
	if err != nil {
		return nil, fmt.Errorf("%w: handlers file %s: %w", warren.ErrInvalidConfig, path, err)
	}
	return f, nil
}

func load(path string) (*File, error) {
	saved, err := os.ReadFile(path)
	if err != nil {
		return nil, errors.Unwrap(err) // without the path, which Load adds
	}
	f, err := parse(bytes.NewReader(saved))
	if err != nil {
		return nil, err
	}
	if f.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(f.Kinds)) {
		if err := f.Kinds[name].check(f.dir); err != nil {
			return nil, fmt.Errorf("kinds.%s.%w", name, err)
		}
	}
	for name, schedule := range f.Schedules {
		if _, err := schedule.request(); err != nil {
			return nil, fmt.Errorf("schedules.%s.job: %w", name, err)
		}
	}
	for name, queue := range f.Queues {
		if _, err := queue.limits(); err != nil {
			return nil, fmt.Errorf("queues.%s.%w", name, err)
		}
	}
	return f, nil
}

func parse(saved io.Reader) (*File, error) {
	var f File
	err := toml.NewDecoder(transform.NewReader(saved, unicode.BOMOverride(transform.Nop))).DisallowUnknownFields().Decode(&f)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("line %d: unknown field %s", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	}
	if err == nil && len(f.Kinds) == 0 {
		err = errors.New("it has no [kinds.NAME] table")
	}
	return &f, err
}

func (k Kind) check(dir string) error {
	if len(k.Command) == 0 {
		return errors.New(`command is required, like ["python3", "job.py"]`)
	}
	if strings.Contains(strings.Join(k.Command, ""), "\x00") {
		return errors.New("command must not contain NUL")
	}
	if k.Resident < 0 || k.Resident > 1000 {
		return errors.New("resident must be from 0 to 1000")
	}
	program := k.Command[0]
	if strings.Contains(program, "/") && !filepath.IsAbs(program) {
		program = filepath.Join(dir, program)
	}
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("command: %w (there is no shell: give the program and each argument on their own)", err)
	}
	for name, value := range k.Env {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return fmt.Errorf("env: %q cannot be set in an environment", name)
		}
	}
	_, err := k.options()
	return err
}
