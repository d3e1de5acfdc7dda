//go:build unix

package command

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren"
)

// maxReportBytes has room for a result, or for a follow-up's args.
const maxReportBytes = warren.MaxPayloadBytes + 1<<20

// report is one line that a command writes on descriptor 3.
type report struct {
	Done    *int64 `json:"done"`
	Total   int64  `json:"total"`
	Message string `json:"message"`

	Level warren.Level `json:"level"`
	Text  *string      `json:"text"`

	Snooze  *duration       `json:"snooze"`
	Enqueue json.RawMessage `json:"enqueue"`

	// A resident process ends each job with one of these.
	Result    json.RawMessage `json:"result"`
	Error     *string         `json:"error"`
	Permanent bool            `json:"permanent"`
}

func (r *report) isAnswer() bool { return r.Result != nil || r.Error != nil }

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
	switch err = decoder.Decode(&r); {
	case err != nil:
	case len(bytes.Trim(line[decoder.InputOffset():], " \t\r\n")) > 0:
		err = errors.New("a line must hold one JSON object")
	case !slices.Contains(levels, r.Level):
		err = errors.New("level must be debug, info, warning or error")
	case r.Done == nil && r.Text == nil && r.Snooze == nil && r.Enqueue == nil && !r.isAnswer():
		err = errors.New("a line must have done, text, snooze or enqueue")
	}
	return r, err
}

func reportLines(descriptor3 io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(descriptor3)
	lines.Buffer(nil, maxReportBytes)
	return lines
}

// reports acts on what a command says about one job.
type reports struct {
	run           *jobRun
	complaints    int
	snooze        *time.Duration
	followUpBytes int
	// problem fails the job: something was lost that its success may depend on.
	problem error
}

// readUntilAnswer returns nil if the lines end first.
func (rs *reports) readUntilAnswer(ctx context.Context, lines *bufio.Scanner) *report {
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		r, err := parseReport(line)
		switch {
		case err == nil:
			if rs.apply(ctx, &r); r.isAnswer() {
				return &r
			}
		case bytes.Contains(line, []byte(`"enqueue"`)):
			rs.problem = warren.Permanent(fmt.Errorf("follow-up: %w", err))
		case bytes.Contains(line, []byte(`"result"`)), bytes.Contains(line, []byte(`"error":`)): // no other answer will come
			return &report{Error: new("the answer on descriptor 3 is malformed: " + err.Error())}
		default:
			rs.complain("ignored a line on descriptor 3: " + err.Error())
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		rs.problem = errors.New("a line on descriptor 3 is past the limit of 9 MiB")
	}
	return nil
}

// maxFollowUpBytes bounds what a worker holds for one job until it has succeeded.
const maxFollowUpBytes = 64 << 20

func (rs *reports) apply(ctx context.Context, r *report) {
	if r.Done != nil {
		_ = rs.run.Progress(ctx, *r.Done, r.Total, r.Message) // the command hears of an interruption by signal
	}
	if r.Text != nil {
		rs.run.Message(r.Level, *r.Text)
	}
	if r.Snooze != nil {
		rs.snooze = &r.Snooze.Duration
	}
	if r.Enqueue == nil || rs.problem != nil {
		return
	}
	var request warren.Request
	err := json.Unmarshal(r.Enqueue, &request)
	if rs.followUpBytes += len(r.Enqueue) + 256; rs.followUpBytes > maxFollowUpBytes {
		err = errors.New("together they are past the limit of 64 MiB")
	}
	if err != nil {
		rs.problem = warren.Permanent(fmt.Errorf("follow-up: %w", err))
	}
	rs.run.FollowUp(request)
}

func (rs *reports) complain(text string) {
	if rs.complaints++; rs.complaints <= 10 {
		rs.run.Message(warren.LevelWarning, text)
	}
}

// conclude is what the handler returns for a command's answer.
func (rs *reports) conclude(answer *report) error {
	if string(answer.Result) != "null" {
		if err := rs.run.SetResult(answer.Result); err != nil {
			return err
		}
	}
	switch {
	case answer.Error != nil && answer.Permanent:
		return warren.Permanent(errors.New(*answer.Error))
	case answer.Error != nil:
		return errors.New(*answer.Error)
	case rs.problem == nil && rs.snooze != nil:
		return warren.Snooze(*rs.snooze)
	}
	return rs.problem
}

// listen gives a command that runs once its descriptor 3. finish reads what is left, once the command has ended.
func (rs *reports) listen(ctx context.Context, cmd *exec.Cmd) (finish func(), err error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{writer}
	var reading sync.WaitGroup
	reading.Go(func() {
		for lines := reportLines(reader); rs.readUntilAnswer(ctx, lines) != nil; {
			rs.complain("ignored result or error on descriptor 3: only a resident process answers there")
		}
		_, _ = io.Copy(io.Discard, reader) // so that the command is not blocked after a line that is too long
	})
	return func() {
		_ = writer.Close()
		_ = reader.SetReadDeadline(time.Now().Add(lingerLimit)) // a child that left the group may hold it open
		reading.Wait()
		_ = reader.Close()
	}, nil
}
