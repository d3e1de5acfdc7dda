// Package engine moves jobs: the Producer stores and announces them, and the Worker claims, runs and ends them.
//
// One job's way reads in this order: producer.go (it is stored), announce.go (its id is sent), inbox.go (that arrives),
// dispatch.go (it is claimed), run.go (its handler runs), finish.go (its outcome is stored). lease.go and upkeep.go keep
// the worker alive and look after the others.
package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// Config is a worker's settings, with every default filled in.
type Config struct {
	Queues        []string
	Handlers      map[string]Handler
	Slots         int
	RetryDelay    time.Duration
	PollInterval  time.Duration
	Lease         time.Duration
	ShutdownGrace time.Duration
	Retention     store.Retention
	Schedules     []Schedule
	// ParseRequest reads a submission. What it cannot read comes back with a Problem.
	ParseRequest func(body []byte) store.Request
	// Observers hear of each run whose handler was called, once its outcome is stored.
	Observers []func(Ended)
	Log       zerolog.Logger
}

// Worker runs jobs, once.
type Worker struct {
	cfg       Config
	log       zerolog.Logger
	sharedLog *zerolog.Logger // in the context that handlers' contexts come from
	broker    Broker
	store     *store.Store
	feed      *broker.Feed

	lookAgain  wake.Signal // for the dispatcher
	roster     *roster
	lease      *lease
	inbox      *inbox
	dispatcher *dispatcher
	crew       *crew
	finisher   *finisher
	activity   activity
	health     health

	argsMemory  *semaphore.Weighted
	argsFetches *semaphore.Weighted
}

// NewWorker returns a worker that does nothing until it is Run.
func NewWorker(b Broker, cfg Config) *Worker {
	w := &Worker{
		cfg: cfg, log: cfg.Log, broker: b, lookAgain: wake.New(),
		argsMemory: semaphore.NewWeighted(argsMemoryBytes), argsFetches: semaphore.NewWeighted(2),
	}
	if b.Dial != nil {
		w.feed = broker.NewFeed(b.Dial, b.Namespace, cfg.Queues, w.lookAgain, cfg.Log)
	}
	w.roster = newRoster(cfg.Slots, w.lookAgain)
	w.crew = &crew{execute: w.execute, emptied: func() {
		w.lookAgain.Send()
		w.finisher.added.Send()
	}}
	w.inbox = &inbox{}
	w.lease = newLease(w)
	w.dispatcher, w.finisher = newDispatcher(w), newFinisher(w)
	return w
}

// LeaseExpiry is the earliest time at which other workers may take this one's jobs back.
func (w *Worker) LeaseExpiry() time.Time { return w.lease.state().expiry }

// Run works until ctx is done, and then stops gracefully. It opens connections of its own like those of shared.
func (w *Worker) Run(ctx context.Context, shared *store.Store) error {
	forJobs, closeForJobs, err := shared.Dedicated(ctx)
	if err != nil {
		return err
	}
	defer closeForJobs()
	forLease, closeForLease, err := shared.Dedicated(ctx)
	if err != nil {
		return err
	}
	defer closeForLease()
	w.store, w.lease.store = forJobs, forLease

	// Whatever commits runs under alive, which outlasts ctx: a stop must not leave outcomes in doubt.
	alive, die := context.WithCancel(w.log.WithContext(context.WithoutCancel(ctx)))
	defer die()
	w.sharedLog, w.dispatcher.stopping = zerolog.Ctx(alive), func() bool { return ctx.Err() != nil }
	defer context.AfterFunc(ctx, func() { w.health.stopping.Store(true) })()
	if err := w.lease.renew(alive); err != nil {
		return err
	}
	if err := w.defineSchedules(alive); err != nil {
		return errors.Join(err, w.store.Retire(alive, w.lease.state().worker))
	}
	w.log.Info().Str("worker", w.lease.state().worker).Str("mode", w.broker.Mode).Strs("queues", w.cfg.Queues).
		Int("slots", w.cfg.Slots).Msg("worker started")

	var loops sync.WaitGroup
	loops.Go(func() { w.lease.keep(alive) })
	loops.Go(func() { w.finisher.run(alive) })
	loops.Go(func() { w.rescue(alive) })
	loops.Go(func() { w.scout(ctx) })
	loops.Go(func() { w.inspect(ctx) })
	loops.Go(func() { w.tidy(ctx) })
	loops.Go(func() { w.report(alive) })
	loops.Go(func() { w.recordActivity(alive) })
	loops.Go(func() { w.takeSubmissions(ctx) })
	for _, s := range w.cfg.Schedules {
		loops.Go(func() { w.keepSchedule(ctx, s) })
	}
	loops.Go(func() { w.relay(alive) })
	loops.Go(func() { w.interruptAfterGrace(ctx, alive) })
	sure := w.dispatch(ctx, alive)
	unstored := w.drain(alive)
	die()
	loops.Wait()
	return w.retire(context.WithoutCancel(ctx), sure, unstored)
}

func (w *Worker) interruptAfterGrace(ctx, alive context.Context) {
	<-ctx.Done()
	if wake.Sleep(alive, w.cfg.ShutdownGrace) {
		w.roster.close(ErrShutdown)
	}
}

// drain waits for every handler, however long: leaving sooner would free the key of one that still runs. It then
// waits a lease for their outcomes to be stored, and returns how many were not.
func (w *Worker) drain(ctx context.Context) (unstored int) {
	if running, _ := w.roster.counts(); running > 0 {
		w.log.Info().Int("running", running).Stringer("grace", w.cfg.ShutdownGrace).Msg("stopping; waiting for jobs")
	}
	w.crew.members.Wait()
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Lease)
	defer cancel()
	for {
		if _, unstored = w.roster.counts(); unstored == 0 || !w.lookAgain.Wait(ctx, w.cfg.Lease) {
			return unstored
		}
	}
}

// retire removes the worker's row, unless a job may still be marked as its own: that is left to a rescue.
func (w *Worker) retire(ctx context.Context, sure bool, unstored int) error {
	if unstored > 0 {
		return fmt.Errorf("stopped without storing the outcomes of %d jobs; another worker will take them back", unstored)
	}
	if sure {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if err := w.store.Retire(ctx, w.lease.state().worker); err != nil {
			w.log.Warn().Err(err).Msg("the worker stays listed until its lease ends")
		}
	}
	w.log.Info().Msg("worker stopped")
	return nil
}

func (w *Worker) registration(id string) store.Registration {
	r := store.Registration{
		ID: id, Queues: w.cfg.Queues, Kinds: slices.Sorted(maps.Keys(w.cfg.Handlers)),
		Slots: w.cfg.Slots, RetryDelay: w.cfg.RetryDelay, Lease: w.cfg.Lease, Retention: w.cfg.Retention,
	}
	for _, kind := range r.Kinds {
		r.MaxRetries = append(r.MaxRetries, w.cfg.Handlers[kind].MaxRetries)
	}
	return r
}
