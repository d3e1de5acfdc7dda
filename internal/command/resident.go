//go:build unix

package command

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
)

// errUnread reports a process that ended without having read any of its job.
var errUnread = errors.New("the resident process ended before it read the job")

// residents is a kind's long-lived processes. They start as they are needed; the kind's concurrency bounds them.
type residents struct {
	*handler
	idle chan *resident
}

func (rs *residents) handle(ctx context.Context, run *jobRun) error {
	line, err := jobLine(run)
	if err != nil {
		return warren.Permanent(err)
	}
	for {
		var r *resident
		select {
		case r = <-rs.idle:
		default:
			if r, err = rs.start(run.Job.Kind); err != nil {
				return err
			}
		}
		answered, err := r.serve(ctx, run, line)
		if answered {
			r.served = true
			rs.idle <- r
			return err
		}
		// One that ended between two jobs has not failed this one.
		if err = r.end(err); !r.served || !errors.Is(err, errUnread) || ctx.Err() != nil {
			return err
		}
	}
}

// jobLine is the stored job and its lock token, on one line.
func jobLine(run *jobRun) ([]byte, error) {
	job, err := run.Job.MarshalJSON()
	if err != nil || run.LockToken == 0 {
		return job, err
	}
	return append(fmt.Appendf(nil, `{"lock_token":%d,`, run.LockToken), job[1:]...), nil
}

// close ends the processes, first by the end of their input.
func (rs *residents) close() {
	var ending sync.WaitGroup
	for range len(rs.idle) {
		r := <-rs.idle
		ending.Go(func() {
			_ = r.jobs.Close()
			select {
			case <-r.exited:
			case <-time.After(lingerLimit):
			}
			_ = r.end(nil)
		})
	}
	ending.Wait()
}

type resident struct {
	watchdog      *Watchdog
	cmd           *exec.Cmd
	jobs, unread  *os.File // the two ends of its standard input
	answers       *os.File
	lines         *bufio.Scanner
	output        *output
	exited        chan struct{}
	served, keyed bool
	written       int // of the last job's line
}

func (rs *residents) start(kind string) (*resident, error) {
	unread, jobs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	answers, descriptor3, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, unread.Close(), jobs.Close())
	}
	defer descriptor3.Close()
	r := &resident{
		watchdog: rs.watchdog, jobs: jobs, unread: unread, answers: answers, lines: reportLines(answers), exited: make(chan struct{}),
		output: &output{log: rs.log.With().Str("kind", kind).Logger()}, cmd: rs.command(context.Background()),
	}
	r.cmd.Env = append(r.cmd.Env, "WARREN_JOB_KIND="+kind)
	r.cmd.Stdin, r.cmd.Stdout, r.cmd.Stderr, r.cmd.ExtraFiles = unread, r.output, r.output, []*os.File{descriptor3}
	if err := r.cmd.Start(); err != nil {
		return nil, errors.Join(err, unread.Close(), jobs.Close(), answers.Close())
	}
	rs.watchdog.watch(r.cmd.Process.Pid, false)
	go func() {
		defer close(r.exited)
		_ = r.cmd.Wait() // end reads the status
		killGroup(r.cmd.Process.Pid)
		rs.watchdog.forget(r.cmd.Process.Pid)                    // the number may soon be another's
		_ = answers.SetReadDeadline(time.Now().Add(lingerLimit)) // a child that left the group may hold it open
	}()
	return r, nil
}

// serve gives the process a job. Unless it has answered, the process is of no more use.
func (r *resident) serve(ctx context.Context, run *jobRun, line []byte) (answered bool, err error) {
	group := r.cmd.Process.Pid
	if keyed := run.Job.Key != ""; keyed != r.keyed {
		r.keyed = keyed
		r.watchdog.watch(group, keyed)
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	working, done := context.WithCancel(ctx)
	defer done()
	wrote := make(chan struct{})
	helpers.Go(func() {
		r.written, _ = r.jobs.Write(line) // if this fails, no answer comes
		close(wrote)
		obeyPauses(working, group, run)
	})
	keep := context.AfterFunc(ctx, func() {
		_ = syscall.Kill(-group, syscall.SIGTERM)
		_ = r.answers.SetReadDeadline(time.Now())
	})

	rs := reports{run: run}
	answer := rs.readUntilAnswer(working, r.lines)
	if answer != nil {
		select {
		case <-wrote:
		case <-time.After(lingerLimit):
			answer, rs.problem = nil, errors.New("the resident process answered a job that it had not read")
		}
	}
	if interrupted := !keep(); interrupted || answer == nil {
		_ = r.jobs.Close() // frees the writer
		return false, errors.Join(ctx.Err(), rs.problem)
	}
	return true, rs.conclude(answer)
}

// end leaves nothing of the process, and says why its job failed.
func (r *resident) end(reason error) error {
	group := r.cmd.Process.Pid
	_ = r.jobs.Close()
	select {
	case <-r.exited:
	case <-time.After(lingerLimit):
		killGroup(group)
		<-r.exited
	}
	r.watchdog.forget(group)
	left, _ := io.Copy(io.Discard, r.unread)
	_, _ = r.unread.Close(), r.answers.Close()
	err := fmt.Errorf("the resident process ended without an answer: %s", r.cmd.ProcessState)
	if left == int64(r.written) {
		err = fmt.Errorf("%w: %s", errUnread, r.cmd.ProcessState)
	}
	return errors.Join(reason, failure(err, r.output.tail.text()))
}

// output logs what a resident process prints, and keeps its end.
type output struct {
	log  zerolog.Logger
	tail tail
}

func (o *output) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		o.log.Info().Bytes("output", bytes.TrimRight(line, "\r\n")).Msg("a resident process printed")
	}
	return o.tail.Write(p)
}
