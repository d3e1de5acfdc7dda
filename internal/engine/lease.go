package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// leaseState is a worker's standing as of its last renewal. Its times count from when that was sent, so they are
// never later than those in Postgres.
type leaseState struct {
	worker    string
	expiry    time.Time
	safeUntil time.Time // keyed jobs are stopped here, to be gone by the expiry
	leads     bool
	backSince time.Time // when it last got back in touch with Postgres, if it ever lost touch
}

func (s leaseState) safe(now time.Time) bool { return now.Before(s.safeUntil) }

// lease keeps a worker registered, on a connection that nothing else uses.
type lease struct {
	w       *Worker
	store   *store.Store
	check   wake.Signal // renew now
	overdue wake.Signal // some worker needs to be rescued
	current atomic.Pointer[leaseState]

	registered bool
	renewedAt  time.Time
	stuck      []int64
}

func newLease(w *Worker) *lease {
	l := &lease{w: w, check: wake.New(), overdue: wake.New()}
	l.current.Store(&leaseState{worker: newName()})
	return l
}

// newName names a worker or a session.
func newName() string {
	host, _ := os.Hostname() // the random part tells them apart without it
	return fmt.Sprintf("%s:%d:%s", host, os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

func (l *lease) state() leaseState { return *l.current.Load() }

// keep renews the lease until ctx is done.
func (l *lease) keep(ctx context.Context) {
	w := l.w
	alarm := time.AfterFunc(time.Until(l.state().safeUntil), func() {
		if n := w.roster.interrupt(ErrLeaseLost, func(run *Run) bool { return run.Key != "" }); n > 0 {
			w.log.Warn().Int("jobs", n).Msg("the lease is running out; stopping the jobs that hold keys")
		}
	})
	defer alarm.Stop()
	defer w.health.renewing.stop()
	database := w.newTrouble("renew the lease")
	interval := min(w.cfg.Lease/5, time.Second)
	// The first renewal comes early, to say which mode the worker has got into.
	for pause := interval / 10; l.check.Wait(ctx, pause); {
		w.health.renewing.nextWithin(l.patience() + interval)
		err := l.renew(ctx)
		switch pause = interval / 5; {
		case err == nil:
			alarm.Reset(time.Until(l.state().safeUntil))
			pause = interval
		case errors.Is(err, store.ErrWorkerLost):
			l.startOver()
			continue
		case ctx.Err() != nil:
			return
		}
		database.note(err)
	}
}

// patience bounds one renewal.
func (l *lease) patience() time.Duration {
	if l.renewedAt.IsZero() {
		return 30 * time.Second // nothing is at stake yet
	}
	return max(l.w.cfg.Lease/4, time.Second) // leaves time for tries on other connections
}

func (l *lease) renew(ctx context.Context) error {
	w, state, sent := l.w, l.state(), time.Now()
	ctx, cancel := context.WithTimeout(ctx, l.patience())
	defer cancel()
	if !l.registered {
		if err := l.store.Register(ctx, w.registration(state.worker)); err != nil {
			return err
		}
		l.registered = true
	}
	duties, err := l.store.Heartbeat(ctx, state.worker, l.status())
	if err != nil {
		return err
	}

	now := time.Now()
	if !l.renewedAt.IsZero() && now.Sub(l.renewedAt) > w.cfg.Lease/2 {
		state.backSince = now
	}
	l.renewedAt = now
	state.expiry, state.leads = sent.Add(w.cfg.Lease), duties.Leads
	state.safeUntil = state.expiry.Add(-w.cfg.Lease / 5)
	l.current.Store(&state)
	w.lookAgain.Send()
	if duties.Overdue {
		l.overdue.Send()
	}
	l.obey(duties)
	return nil
}

// obey passes on to the runs what was asked of their jobs.
func (l *lease) obey(duties store.Duties) {
	slices.Sort(duties.Cancelled)
	slices.Sort(duties.Paused)
	l.w.roster.each(func(run *Run) {
		if has(duties.Cancelled, run.Token) {
			run.interrupt(ErrCancelled)
			return
		}
		run.pause.set(has(duties.Paused, run.Token))
	})
}

// startOver stops the runs that were taken back, and goes on under a new name.
func (l *lease) startOver() {
	old := l.state()
	l.registered = false
	l.current.Store(&leaseState{worker: newName(), backSince: old.backSince})
	n := l.w.roster.interrupt(ErrLeaseLost, func(run *Run) bool { return run.Worker == old.worker })
	l.w.log.Warn().Int("jobs", n).Str("worker", l.state().worker).
		Msg("the lease ran out and this worker's jobs were taken back; registering afresh")
	l.check.Send()
}

func (l *lease) status() store.Status {
	w := l.w
	status, overdue := store.Status{Mode: w.mode()}, 0
	ignored := func(interruption *time.Time) bool {
		return interruption != nil && time.Since(*interruption) > w.cfg.Lease/3
	}
	w.roster.each(func(run *Run) {
		status.Running = append(status.Running, run.ID)
		if ignored(run.interruptedAt.Load()) {
			status.Stuck = append(status.Stuck, run.ID)
		}
		if ignored(run.overdueAt.Load()) {
			overdue++
		}
	})
	slices.Sort(status.Stuck)
	w.health.stuck.Store(int64(len(status.Stuck)))
	w.health.noSlotLeft.Store(overdue >= w.cfg.Slots)
	if len(status.Stuck) > 0 && !slices.Equal(status.Stuck, l.stuck) {
		w.log.Warn().Ints64("job_ids", status.Stuck).Int("slots", w.cfg.Slots).
			Msg("handlers are stuck: they ignore their cancelled contexts, and keep their slots and keys until they return")
	}
	l.stuck = status.Stuck
	return status
}
