//go:build unix

package command

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/propagation"

	"github.com/warrenjobs/warren"
)

const (
	// exitPermanent is EX_DATAERR: the input is wrong, so a retry would fail too.
	exitPermanent = 65
	// lingerLimit is how long a command has between SIGTERM and SIGKILL, and how long its children may keep its
	// output open after it has exited.
	lingerLimit = 2 * time.Second
)

type jobRun = warren.Run[json.RawMessage]

// Handle gives the worker the file's kinds and schedules. stop ends the resident processes, once the worker has stopped.
func (f *File) Handle(worker *warren.Worker, watchdog *Watchdog, log zerolog.Logger) (stop func()) {
	var all []*residents
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "WARREN_") })
	for name, kind := range f.Kinds {
		h := &handler{argv: kind.Command, dir: f.dir, env: slices.Clone(inherited), watchdog: watchdog, log: log}
		for variable, value := range kind.Env {
			h.env = append(h.env, variable+"="+value)
		}
		options, _ := kind.options() // Load has checked them
		handle := h.handle
		if kind.Resident > 0 {
			rs := &residents{handler: h, idle: make(chan *resident, kind.Resident)}
			all, handle, options = append(all, rs), rs.handle, append(options, warren.KindConcurrency(kind.Resident))
		}
		warren.NewKind[json.RawMessage](name, options...).Handle(worker, handle)
	}
	for name, s := range f.Schedules {
		job, _ := s.request() // Load has checked it
		worker.Schedule(warren.Schedule{Name: name, Cron: s.Cron, Timezone: s.Timezone, Job: job})
	}
	return func() {
		for _, rs := range all {
			rs.close()
		}
	}
}

// handler starts one process for each job.
type handler struct {
	argv     []string
	dir      string
	env      []string
	watchdog *Watchdog
	log      zerolog.Logger
}

// command runs in a process group of its own, which gets SIGTERM when ctx is done.
func (h *handler) command(ctx context.Context) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.argv[0], h.argv[1:]...)
	cmd.Dir, cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = h.dir, slices.Clip(h.env), groupAttr(), lingerLimit
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	return cmd
}

func (h *handler) handle(ctx context.Context, run *jobRun) error {
	var stdout head
	var stderr tail
	cmd := h.command(ctx)
	cmd.Env = append(cmd.Env, jobEnv(ctx, run)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(run.Args), &stdout, &stderr
	alive, exited := context.WithCancel(ctx) // nothing waits out a pause for a command that is gone
	defer exited()
	rs := reports{run: run}
	finish, err := rs.listen(alive, cmd)
	if err != nil {
		return err
	}
	err = h.supervise(alive, cmd, run)
	exited()
	finish()

	result, cut := stdout.result()
	if cut {
		run.Message(warren.LevelWarning, "the command's output was cut to fit the limit of 8 MiB for a result")
	}
	if err != nil {
		return errors.Join(failure(err, stderr.text()), run.SetResult(result))
	}
	if text := stderr.text(); text != "" {
		zerolog.Ctx(ctx).Info().Str("stderr", text).Msg("the command succeeded, and wrote to standard error")
	}
	return rs.conclude(&report{Result: result})
}

func jobEnv(ctx context.Context, run *jobRun) []string {
	token := ""
	if run.LockToken != 0 {
		token = strconv.FormatInt(run.LockToken, 10)
	}
	env := []string{
		"WARREN_JOB_ID=" + strconv.FormatInt(run.Job.ID, 10),
		"WARREN_FIRST_JOB_ID=" + strconv.FormatInt(run.Job.FirstJobID, 10),
		"WARREN_JOB_KIND=" + run.Job.Kind,
		"WARREN_JOB_KEY=" + run.Job.Key,
		"WARREN_JOB_RETRIES=" + strconv.Itoa(run.Job.Retries),
		"WARREN_LOCK_TOKEN=" + token,
	}
	trace := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, trace)
	for name, value := range trace {
		env = append(env, strings.ToUpper(name)+"="+value)
	}
	return env
}

// supervise runs a command, and leaves nothing of its group behind: whatever
// outlived the job would run without its key.
func (h *handler) supervise(ctx context.Context, cmd *exec.Cmd, run *jobRun) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	group := cmd.Process.Pid
	h.watchdog.watch(group, run.Job.Key != "")
	defer h.watchdog.forget(group)
	defer killGroup(group)
	var pausing sync.WaitGroup
	defer pausing.Wait()
	ctx, exited := context.WithCancel(ctx)
	defer exited()
	pausing.Go(func() { obeyPauses(ctx, group, run) })
	if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// obeyPauses stops the group while the job is paused. It always continues it, so that it can act on a SIGTERM.
func obeyPauses(ctx context.Context, group int, run *jobRun) {
	for ctx.Err() == nil {
		select {
		case <-run.Paused():
			_ = syscall.Kill(-group, syscall.SIGSTOP)
			_ = run.AwaitResume(ctx)
			_ = syscall.Kill(-group, syscall.SIGCONT)
		case <-ctx.Done():
		}
	}
}

func killGroup(group int) { _ = syscall.Kill(-group, syscall.SIGKILL) } // fails only if nothing is left of it

func failure(err error, stderr string) error {
	if stderr != "" {
		err = fmt.Errorf("%w: %s", err, stderr)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitPermanent {
		return warren.Permanent(err)
	}
	return err
}
