//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
)

// lease is far shorter than the default, so that a run can hold many faults that outlast it.
const lease = 3 * time.Second

var (
	sharedQueues = []string{"default", "bulk", limitedQueue}
	modes        = []warren.Mode{warren.ModeAMQP, warren.ModeSTOMP, warren.ModePolling}
)

// node is a place for a worker or a producer, with a network of its own. Like a container, it has one process
// after another.
type node struct {
	role, name            string
	mode                  warren.Mode
	env                   []string
	database, amqp, stomp *proxy.Proxy
	lives                 []*life
}

// life is one process of a node.
type life struct {
	path    string // of its journal; its log is beside that
	cmd     *exec.Cmd
	exited  chan struct{}
	diedAt  instant
	freezes []span
}

type span struct{ from, to instant }

func (n *node) current() *life { return n.lives[len(n.lives)-1] }

func (n *node) broker() *proxy.Proxy {
	if n.mode == warren.ModeSTOMP {
		return n.stomp
	}
	return n.amqp
}

func (w *world) addNode(role string, index int, env ...string) (*node, error) {
	n := &node{role: role, name: fmt.Sprint(role, index), mode: modes[index%len(modes)], env: env}
	var databaseErr, amqpErr, stompErr error
	n.database, databaseErr = proxy.Start(w.stack.Postgres.URL("postgres"))
	n.amqp, amqpErr = proxy.Start(w.stack.RabbitMQ.AMQPURL())
	n.stomp, stompErr = proxy.Start(w.stack.RabbitMQ.STOMPURL())
	if err := errors.Join(databaseErr, amqpErr, stompErr); err != nil {
		return nil, err
	}
	w.nodes = append(w.nodes, n)
	return n, w.start(n)
}

func (w *world) start(n *node) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	l := &life{path: filepath.Join(w.dir, fmt.Sprintf("%s-%d", n.name, len(n.lives))), exited: make(chan struct{}), diedAt: math.MaxInt64}
	log, err := os.Create(l.path + ".log")
	if err != nil {
		return err
	}
	defer log.Close()
	if err := os.WriteFile(l.path, nil, 0o600); err != nil {
		return err
	}
	l.cmd = exec.CommandContext(context.Background(), self)
	l.cmd.Stderr = log
	l.cmd.Env = append([]string{
		roleVariable + "=" + n.role, journalVariable + "=" + l.path,
		loadVariable + "=" + fmt.Sprintf(loadFormat, w.random.Uint64(), w.keys, w.rate()),
		"WARREN_DATABASE_URL=" + n.database.URL(), "WARREN_AMQP_URL=" + n.amqp.URL(), "WARREN_STOMP_URL=" + n.stomp.URL(),
		"WARREN_MODE=" + string(n.mode), "WARREN_QUEUES=" + strings.Join(sharedQueues, ",") + "," + n.name,
		"WARREN_LEASE=" + lease.String(), "WARREN_CONCURRENCY=32", "WARREN_RETRY_DELAY=100ms", "WARREN_SHUTDOWN_GRACE=100ms",
	}, n.env...)
	if err := l.cmd.Start(); err != nil {
		return err
	}
	n.lives = append(n.lives, l)
	go func() {
		defer close(l.exited)
		_ = l.cmd.Wait() // the status is read from ProcessState
		l.diedAt = now()
	}()
	return nil
}

// end signals the process and waits for it. After SIGTERM it must exit cleanly.
func (l *life) end(signal syscall.Signal) error {
	if err := l.cmd.Process.Signal(signal); err != nil {
		return fmt.Errorf("%s ended by itself: %w", l.path, err)
	}
	select {
	case <-l.exited:
	case <-time.After(time.Minute):
		return fmt.Errorf("%s did not stop", l.path)
	}
	if signal == syscall.SIGTERM && !l.cmd.ProcessState.Success() {
		return fmt.Errorf("%s stopped with %s", l.path, l.cmd.ProcessState)
	}
	return nil
}

func (w *world) restart(n *node, signal syscall.Signal) error {
	if err := n.current().end(signal); err != nil {
		return err
	}
	return w.start(n)
}

func (n *node) close() {
	if len(n.lives) > 0 {
		_ = n.current().end(syscall.SIGKILL) // it has usually stopped already
	}
	n.database.Close()
	n.amqp.Close()
	n.stomp.Close()
}
