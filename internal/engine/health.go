package engine

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// health is what a worker's loops say of themselves. Reading it takes no lock, so it can be read while they are deadlocked.
type health struct {
	claiming, finishing, renewing pulse

	noSlotLeft atomic.Bool // every slot has a handler that ignores its timeout or its cancel
	stopping   atomic.Bool
	stuck      atomic.Int64
	rescued    atomic.Int64
}

// pulse is when a loop has promised to come round again. Each of its waits and calls to Postgres is bounded, so it
// keeps that promise through any outage.
type pulse struct{ due atomic.Int64 }

var processStart = time.Now() // pulses count from here, by the monotonic clock

func (p *pulse) nextWithin(d time.Duration) { p.due.Store(int64(time.Since(processStart) + d)) }

func (p *pulse) stop() { p.due.Store(0) }

func (p *pulse) late() time.Duration {
	if due := p.due.Load(); due != 0 {
		return time.Since(processStart) - time.Duration(due)
	}
	return 0
}

// Healthy fails if only a restart would make the worker run jobs again.
func (w *Worker) Healthy() error {
	h := &w.health
	for doing, loop := range map[string]*pulse{"claims jobs": &h.claiming, "stores outcomes": &h.finishing, "renews the lease": &h.renewing} {
		if late := loop.late(); late > max(w.cfg.Lease, 2*time.Second) {
			return fmt.Errorf("the loop that %s has been stuck for %s", doing, late.Round(time.Second))
		}
	}
	if h.noSlotLeft.Load() {
		return errors.New("every slot is held by a handler that ignores its cancelled context")
	}
	return nil
}

// Ready fails unless the worker is taking jobs.
func (w *Worker) Ready() error {
	switch {
	case w.health.stopping.Load():
		return errors.New("the worker is stopping")
	case !w.lease.state().safe(time.Now()):
		return errors.New("the worker cannot renew its lease in Postgres")
	}
	return w.Healthy()
}

// Status is how a worker stands.
type Status struct {
	Mode           string
	Leads          bool
	Running, Stuck int
	Rescued        int64
}

// Status may be called at any time.
func (w *Worker) Status() Status {
	running, _ := w.roster.counts()
	lease := w.lease.state()
	return Status{
		Mode: w.mode(), Leads: lease.leads && lease.safe(time.Now()), Running: running,
		Stuck: int(w.health.stuck.Load()), Rescued: w.health.rescued.Load(),
	}
}

// mode is the one that the worker is really in.
func (w *Worker) mode() string {
	if w.broker.Publisher.Up() && w.feed.Up() {
		return w.broker.Mode
	}
	return "polling"
}
