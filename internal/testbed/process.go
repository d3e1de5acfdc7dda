//go:build unix

package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/devstack"
)

var builtBinaries = sync.OnceValues(func() (string, error) {
	dir, err := devstack.TempDir()
	if err != nil {
		return "", err
	}
	atExit(func() error { return os.RemoveAll(dir) })
	for _, name := range []string{"worker", "producer"} {
		build := exec.CommandContext(context.Background(), "go", "build", "-o", filepath.Join(dir, "warren-"+name),
			"github.com/warrenjobs/warren/cmd/"+name)
		if output, err := build.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", name, err, output)
		}
	}
	return dir, nil
})

// Binaries is a folder with warren-worker and warren-producer.
func Binaries(t testing.TB) string {
	t.Helper()
	dir, err := builtBinaries()
	require.NoError(t, err)
	return dir
}

// Env is the environment in which the binaries use this installation.
func (b *Bed) Env() []string {
	return []string{
		"PATH=" + Binaries(b.T) + ":" + os.Getenv("PATH"),
		"WARREN_DATABASE_URL=" + b.Config.DatabaseURL, "WARREN_MODE=" + string(b.Config.Mode),
		"WARREN_AMQP_URL=" + b.Config.AMQPURL, "WARREN_STOMP_URL=" + b.Config.STOMPURL,
		"WARREN_NAMESPACE=" + b.Config.Namespace, "WARREN_POLL_INTERVAL=" + b.PollInterval().String(),
	}
}

// Process is a running warren-worker.
type Process struct {
	Dir string // where its handlers file is, and its commands run

	t      testing.TB
	cmd    *exec.Cmd
	exited chan struct{}
}

// Spawn starts `warren-worker run` with a handlers file and further variables, and returns once it is registered.
// It is killed at cleanup.
func (b *Bed) Spawn(handlers string, env ...string) *Process {
	b.T.Helper()
	p := b.Start(b.HandlersDir(handlers), env, "run")
	b.Until("the worker is registered", func() bool {
		return Value[bool](b, "select exists (select from warren.worker where id like $1)", fmt.Sprintf("%%:%d:%%", p.PID()))
	})
	return p
}

// HandlersDir is a new folder with this as its warren.toml.
func (b *Bed) HandlersDir(handlers string) string {
	b.T.Helper()
	dir := b.T.TempDir()
	require.NoError(b.T, os.WriteFile(filepath.Join(dir, "warren.toml"), []byte(handlers), 0o600))
	return dir
}

// Start starts warren-worker in a folder. It is killed at cleanup.
func (b *Bed) Start(dir string, env []string, args ...string) *Process {
	b.T.Helper()
	cmd := exec.CommandContext(b.T.Context(), filepath.Join(Binaries(b.T), "warren-worker"), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(b.Env(), env...), b.Log, b.Log
	require.NoError(b.T, cmd.Start())
	p := &Process{Dir: dir, t: b.T, cmd: cmd, exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Wait reports the status
	}()
	b.T.Cleanup(func() { <-p.exited })
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	Receive(p.t, p.exited)
	return p.cmd.ProcessState.ExitCode()
}

// PeakMemory waits for the process to end, and returns the most memory that it or a child of it had, in bytes.
func (p *Process) PeakMemory() int64 {
	p.t.Helper()
	p.Wait()
	peak := p.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS != "darwin" {
		peak <<= 10
	}
	return peak
}

// Line waits for a command to write a line to a file in the worker's folder, and returns it.
func (p *Process) Line(file string) (line string) {
	p.t.Helper()
	Until(p.t, file+" has a line", func() (whole bool) {
		text, _ := os.ReadFile(filepath.Join(p.Dir, file)) // it may not be there yet
		line, _, whole = strings.Cut(string(text), "\n")
		return whole
	})
	return line
}

// ProcessState is what ps says of a process, like S or T. It is empty if there is none.
func ProcessState(pid string) string {
	state, _ := exec.CommandContext(context.Background(), "ps", "-o", "stat=", "-p", pid).Output() // it fails for none
	return strings.TrimSpace(string(state))
}

// Alive reports whether a process exists and is not a zombie.
func Alive(pid string) bool {
	state := ProcessState(pid)
	return state != "" && !strings.HasPrefix(state, "Z")
}
