//go:build unix

package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/wake"
)

// WatchdogCommand is the subcommand with which a worker's program must call [Guard].
const WatchdogCommand = "watchdog"

// Watchdog is a worker's side of a small process that kills its commands if the worker dies, or freezes past its
// lease. A worker can do neither itself.
type Watchdog struct {
	worker *warren.Worker
	lease  time.Duration
	log    zerolog.Logger
	stop   context.CancelFunc
	loop   sync.WaitGroup

	mu      sync.Mutex
	groups  map[int]bool // whether each is keyed
	process *exec.Cmd
	orders  io.WriteCloser
}

// StartWatchdog starts the process, as a copy of this program.
func StartWatchdog(ctx context.Context, worker *warren.Worker, lease time.Duration, log zerolog.Logger) (*Watchdog, error) {
	w := &Watchdog{worker: worker, lease: lease, log: log, groups: map[int]bool{}}
	if err := w.spawn(); err != nil {
		return nil, fmt.Errorf("start the watchdog: %w", err)
	}
	ctx, w.stop = context.WithCancel(context.WithoutCancel(ctx)) // it must watch through the shutdown grace
	w.loop.Go(func() {
		for wake.Sleep(ctx, min(lease/10, time.Second)) {
			w.tell(func() string { return "" })
		}
	})
	return w, nil
}

// Close ends the process, which kills any command that is left.
func (w *Watchdog) Close() {
	w.stop()
	w.loop.Wait()
	w.reap()
}

func (w *Watchdog) watch(group int, keyed bool) {
	w.tell(func() string {
		w.groups[group] = keyed
		return fmt.Sprintf(watchOrder, group, keyed)
	})
}

func (w *Watchdog) forget(group int) {
	w.tell(func() string {
		delete(w.groups, group)
		return fmt.Sprintf(forgetOrder, group)
	})
}

// tell sends fresh deadlines and then the order, which it makes under the lock. It replaces a process that has died.
func (w *Watchdog) tell(order func() string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := io.WriteString(w.orders, w.deadlines()+order()); err == nil {
		return
	}
	w.reap()
	w.log.Error().Err(w.spawn()).Msg("the watchdog had died; started another")
}

// deadlines: a keyed command must be gone before the lease ends. Any other may outlast it while the worker is
// awake, because Postgres may just be away.
func (w *Watchdog) deadlines() string {
	left := time.Until(w.worker.LeaseExpiry())
	return fmt.Sprintf(aliveOrder, (max(left, 0) - w.lease/20).Milliseconds(), max(left, w.lease/2).Milliseconds())
}

func (w *Watchdog) spawn() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, WatchdogCommand) //nolint:noctx // it ends when its input does
	cmd.Env = []string{}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of signals to the worker's group
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	w.process, w.orders = cmd, orders
	state := w.deadlines()
	for group, keyed := range w.groups {
		state += fmt.Sprintf(watchOrder, group, keyed)
	}
	_, err = io.WriteString(orders, state)
	return err
}

func (w *Watchdog) reap() {
	_ = w.orders.Close()
	_ = w.process.Wait() // how it ended changes nothing
}
