//go:build unix

package command

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren"
)

const maxReportBytes = 1 << 20

// report is one line that a command writes on descriptor 3: a progress, a message or a snooze.
type report struct {
	Done    *int64 `json:"done"`
	Total   int64  `json:"total"`
	Message string `json:"message"`

	Level warren.Level `json:"level"`
	Text  *string      `json:"text"`

	Snooze *duration `json:"snooze"`
}

var levels = []warren.Level{"", warren.LevelDebug, warren.LevelInfo, warren.LevelWarning, warren.LevelError}

// duration is text like "30s".
type duration struct{ time.Duration }

func (d *duration) UnmarshalText(text []byte) (err error) {
	d.Duration, err = parseDuration(string(text))
	return err
}

func parseReport(line []byte) (r report, err error) {
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&r); err == nil && !json.Valid(line) {
		err = errors.New("a line must hold one JSON object")
	} else if err == nil && !slices.Contains(levels, r.Level) {
		err = errors.New("level must be debug, info, warning or error")
	} else if err == nil && r.Done == nil && r.Text == nil && r.Snooze == nil {
		err = errors.New("a line must have done, text or snooze")
	}
	return r, err
}

// reports reads a command's descriptor 3 while it runs.
type reports struct {
	reader, writer *os.File
	run            *warren.Run[json.RawMessage]
	complaints     int
	reading        sync.WaitGroup
	snooze         *time.Duration
}

// listen gives the command its descriptor 3.
func listen(ctx context.Context, cmd *exec.Cmd, run *warren.Run[json.RawMessage]) (*reports, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{writer}
	r := &reports{reader: reader, writer: writer, run: run}
	r.reading.Go(func() { r.read(ctx) })
	return r, nil
}

func (r *reports) read(ctx context.Context) {
	lines := bufio.NewScanner(r.reader)
	lines.Buffer(nil, maxReportBytes)
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if report, err := parseReport(lines.Bytes()); err != nil {
			r.complain("ignored a line on descriptor 3: " + err.Error())
		} else {
			r.apply(ctx, report)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		r.complain("ignored descriptor 3 from a line that is past the limit of 1 MiB")
		_, _ = io.Copy(io.Discard, r.reader) // so that the command is not blocked
	}
}

func (r *reports) apply(ctx context.Context, report report) {
	if report.Done != nil {
		_ = r.run.Progress(ctx, *report.Done, report.Total, report.Message) // the command hears of an interruption by signal
	}
	if report.Text != nil {
		r.run.Message(report.Level, *report.Text)
	}
	if report.Snooze != nil {
		r.snooze = &report.Snooze.Duration
	}
}

func (r *reports) complain(text string) {
	if r.complaints++; r.complaints <= 10 {
		r.run.Message(warren.LevelWarning, text)
	}
}

// close reads what is left once the command has ended, and returns the snooze that it asked for, if any.
func (r *reports) close() *time.Duration {
	_ = r.writer.Close()
	_ = r.reader.SetReadDeadline(time.Now().Add(lingerLimit)) // a child that left the group may hold it open
	r.reading.Wait()
	_ = r.reader.Close()
	return r.snooze
}
