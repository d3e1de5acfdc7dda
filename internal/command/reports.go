//go:build unix

package command

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const maxReportBytes = 1 << 20

// report is one line that a command writes on descriptor 3.
type report struct {
	Snooze *duration `json:"snooze"`
}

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
	}
	return r, err
}

// reports reads a command's descriptor 3 while it runs.
type reports struct {
	reader, writer *os.File
	log            zerolog.Logger
	reading        sync.WaitGroup
	snooze         *time.Duration
}

// listen gives the command its descriptor 3.
func listen(cmd *exec.Cmd, log zerolog.Logger) (*reports, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.ExtraFiles = []*os.File{writer}
	r := &reports{reader: reader, writer: writer, log: log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})}
	r.reading.Go(r.read)
	return r, nil
}

func (r *reports) read() {
	lines := bufio.NewScanner(r.reader)
	lines.Buffer(nil, maxReportBytes)
	for lines.Scan() {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if report, err := parseReport(lines.Bytes()); err != nil {
			r.log.Warn().Err(err).Msg("ignored a line on descriptor 3")
		} else if report.Snooze != nil {
			r.snooze = &report.Snooze.Duration
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		r.log.Warn().Msg("ignored descriptor 3 from a line that is past the limit of 1 MiB")
		_, _ = io.Copy(io.Discard, r.reader) // so that the command is not blocked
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
