//go:build unix

package main

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
	"github.com/warrenjobs/warren/internal/wake"
)

// fault strikes, lasts, and has ended when it returns.
type fault struct {
	name   string
	strike func(context.Context, *world) error
}

var killWorker = fault{"worker killed", func(ctx context.Context, w *world) error { return w.restart(w.victim(ctx), syscall.SIGKILL) }}

var allFaults = []fault{
	killWorker,
	{"worker frozen briefly", freeze(lease / 3)},
	{"worker frozen past its lease", freeze(lease + 2*time.Second)},
	{"producer killed between commit and publish", killProducer},
	{"RabbitMQ killed", func(ctx context.Context, w *world) error {
		w.stack.RabbitMQ.Kill()
		return w.stack.RabbitMQ.Start(ctx)
	}},
	{"RabbitMQ wiped", func(ctx context.Context, w *world) error {
		err := w.stack.RabbitMQ.Wipe()
		w.wipes = append(w.wipes, now())
		return errors.Join(err, w.stack.RabbitMQ.Start(ctx))
	}},
	{"RabbitMQ memory alarm", func(ctx context.Context, w *world) error {
		err := w.stack.RabbitMQ.MemoryAlarm(ctx, true)
		wake.Sleep(ctx, time.Second)
		return errors.Join(err, w.stack.RabbitMQ.MemoryAlarm(ctx, false))
	}},
	{"Postgres crashed", func(ctx context.Context, w *world) error {
		w.stack.Postgres.Kill()
		return w.stack.Postgres.Start(ctx)
	}},
	{"Postgres restarted", stopPostgres(0)},
	{"Postgres away for longer than the lease", stopPostgres(lease + time.Second)},
	{"connections cut", func(_ context.Context, w *world) error {
		for _, n := range w.nodes {
			n.database.Cut()
			n.broker().Cut()
		}
		return nil
	}},
	{"Postgres black-holed, toward it", swallow(databaseLink, proxy.ToServer)},
	{"Postgres black-holed, from it", swallow(databaseLink, proxy.ToClient)},
	{"RabbitMQ black-holed, toward it", swallow((*node).broker, proxy.ToServer)},
	{"RabbitMQ black-holed, from it", swallow((*node).broker, proxy.ToClient)},
	{"replies to commits lost", loseReplies},
	{"application transaction left open", leaveTransactionOpen},
	{"modes switched in a rolling restart", switchModes},
}

func freeze(d time.Duration) func(context.Context, *world) error {
	return func(ctx context.Context, w *world) error {
		l := w.victim(ctx).current()
		from, err := now(), l.cmd.Process.Signal(syscall.SIGSTOP)
		wake.Sleep(ctx, d)
		err = errors.Join(err, l.cmd.Process.Signal(syscall.SIGCONT))
		l.freezes = append(l.freezes, span{from, now()})
		return err
	}
}

func killProducer(ctx context.Context, w *world) error {
	n := w.producers[w.random.IntN(2)] // those with a broker
	n.broker().Swallow(proxy.ToServer)
	wake.Sleep(ctx, 300*time.Millisecond)
	err := n.current().end(syscall.SIGKILL)
	n.broker().Heal()
	return errors.Join(err, w.start(n))
}

func stopPostgres(d time.Duration) func(context.Context, *world) error {
	return func(ctx context.Context, w *world) error {
		w.stack.Postgres.Stop()
		wake.Sleep(ctx, d)
		return w.stack.Postgres.Start(ctx)
	}
}

func databaseLink(n *node) *proxy.Proxy { return n.database }

// swallow silences a link of one worker and of one producer, for less or more than the lease. The connections that
// lost bytes stay silent afterwards.
func swallow(link func(*node) *proxy.Proxy, d proxy.Direction) func(context.Context, *world) error {
	return func(ctx context.Context, w *world) error {
		for _, n := range []*node{w.victim(ctx), w.producers[w.random.IntN(len(w.producers))]} {
			link(n).Swallow(d)
			defer link(n).Heal()
		}
		wake.Sleep(ctx, time.Duration(w.random.Int64N(int64(lease*3/2)))+lease/10)
		return nil
	}
}

func loseReplies(ctx context.Context, w *world) error {
	lost := 0
	for round := range 3 {
		var replies []<-chan struct{}
		for _, n := range w.workers {
			replies = append(replies, n.database.LoseReply([]string{"warren.claim(", "warren.sweep(", "warren.finish("}[round]))
		}
		for _, n := range w.producers {
			replies = append(replies, n.database.LoseReply([]string{"warren.enqueue_jobs(", "commit"}[round%2]))
		}
		wake.Sleep(ctx, 400*time.Millisecond)
		for _, reply := range replies {
			select {
			case <-reply:
				lost++
			default:
			}
		}
	}
	for _, n := range w.nodes {
		n.database.Heal()
	}
	if lost == 0 {
		return errors.New("no reply was lost: the fault did nothing")
	}
	return nil
}

// leaveTransactionOpen holds uncommitted jobs on busy keys, and with them an old snapshot. Work must flow meanwhile.
func leaveTransactionOpen(ctx context.Context, w *world) (err error) {
	w.caller.inTransaction(ctx, func() {
		wake.Sleep(ctx, time.Second)
		_, err = w.awaitFlow(ctx)
	})
	return err
}

func switchModes(ctx context.Context, w *world) error {
	for _, n := range w.workers {
		n.mode = modes[(slices.Index(modes, n.mode)+1)%len(modes)]
		if err := w.restart(n, syscall.SIGTERM); err != nil {
			return err
		}
		if err := w.await(ctx, w.send(ctx, probe.Request(struct{}{}, warren.WithQueue(n.name)))); err != nil {
			return err
		}
	}
	return nil
}
