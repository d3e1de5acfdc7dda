//go:build unix

package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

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
		build := exec.CommandContext(context.Background(), "go", "build", "-trimpath", "-o", filepath.Join(dir, "warren-"+name),
			"github.com/warrenjobs/warren/cmd/"+name)
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // as they are shipped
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

// Process is one of the two programs, running.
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
	return b.launch("warren-worker", dir, env, args)
}

// Produce starts warren-producer in a folder. It is killed at cleanup.
func (b *Bed) Produce(dir string, env []string, args ...string) *Process {
	b.T.Helper()
	return b.launch("warren-producer", dir, env, args)
}

// Serve starts `warren-producer serve` with further variables, and returns its address once it listens.
func (b *Bed) Serve(env ...string) (address string) {
	b.T.Helper()
	port, err := devstack.FreePort()
	require.NoError(b.T, err)
	address = fmt.Sprint("127.0.0.1:", port)
	b.Produce(".", append(env, "WARREN_HTTP_ADDR="+address), "serve")
	b.Logged(address)
	return address
}

func (b *Bed) launch(program, dir string, env, args []string) *Process {
	b.T.Helper()
	cmd := exec.CommandContext(b.T.Context(), filepath.Join(Binaries(b.T), program), args...)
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

// WatchMemory samples the process's resident memory until it ends. peak waits for that, and returns bytes.
// The kernel's own figure will not do: it counts our memory too, from the moment of the fork.
func (p *Process) WatchMemory() (peak func() int64) {
	var most int64
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			kilobytes, _ := strconv.ParseInt(ps("rss", strconv.Itoa(p.PID())), 10, 64) // 0 once it is gone
			most = max(most, kilobytes<<10)
			select {
			case <-p.exited:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() int64 {
		watching.Wait()
		require.Positive(p.t, most)
		return most
	}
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
func ProcessState(pid string) string { return ps("stat", pid) }

func ps(field, pid string) string {
	value, _ := exec.CommandContext(context.Background(), "ps", "-o", field+"=", "-p", pid).Output() // it fails for none
	return strings.TrimSpace(string(value))
}

// Alive reports whether a process exists and is not a zombie.
func Alive(pid string) bool {
	state := ProcessState(pid)
	return state != "" && !strings.HasPrefix(state, "Z")
}
