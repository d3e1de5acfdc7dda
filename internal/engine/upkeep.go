package engine

import (
	"context"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	relayPause      = 5 * time.Millisecond // lets a stream of commits gather
	relayStandby    = 100 * time.Millisecond
	relayPatience   = 500 * time.Millisecond
	inspectInterval = 5 * time.Second
	tidyInterval    = time.Minute
	warnInterval    = time.Minute
)

// rescue takes back the jobs of other workers whenever a heartbeat finds one overdue.
func (w *Worker) rescue(ctx context.Context) {
	database := w.newTrouble("rescue jobs")
	// A new worker cannot know whether Postgres was just away. If so, the others renew within this moment.
	wake.Sleep(ctx, time.Second)
	for w.lease.overdue.Await(ctx) {
		_ = database.try(ctx, func(ctx context.Context) error { // the next heartbeat asks again
			var steady time.Duration
			if since := w.lease.state().backSince; !since.IsZero() {
				steady = time.Since(since)
			}
			rescued, notices, err := w.store.Rescue(ctx, steady)
			if len(rescued) > 0 {
				w.health.rescued.Add(int64(len(rescued)))
				w.activity.add(store.Activity{Failed: int64(len(rescued))})
				w.log.Warn().Ints64("job_ids", rescued).Msg("took back the jobs of a lost worker")
			}
			w.announce(notices)
			return err
		})
	}
}

// relay announces the jobs that were enqueued in callers' transactions, or without a broker. The leading worker
// does it for all. If even that one has no broker, it just keeps the outbox empty: the sweeps find those jobs.
func (w *Worker) relay(ctx context.Context) {
	database := w.newTrouble("relay jobs from the outbox")
	emptied := time.Now()
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		began, up := time.Now(), w.broker.Publisher.Up()
		if pause = relayStandby; !w.lease.state().leads || !up && began.Sub(emptied) < w.cfg.PollInterval {
			continue
		}
		relayed := 0
		err := database.try(ctx, func(ctx context.Context) error {
			var patience time.Duration
			if up {
				patience = relayPatience
			}
			notices, err := w.store.Relay(ctx, patience)
			if relayed = len(notices); up {
				w.broker.publish(notices)
			}
			return err
		})
		switch pause = 0; {
		case err != nil:
			database.rest(ctx)
		case relayed < 1000:
			emptied, pause = began, relayPause
		}
	}
}

// tidy removes old chains and old activity, and checks the queues' tallies. The leading worker does it for all.
func (w *Worker) tidy(ctx context.Context) {
	database := w.newTrouble("tidy up")
	interval := min(max(min(w.cfg.Retention.Age, w.cfg.Retention.FailedAge), time.Second), tidyInterval)
	for pause := time.Second; wake.Sleep(ctx, pause); pause = interval {
		if !w.lease.state().leads || database.try(ctx, w.store.RecountQueues) != nil || database.try(ctx, w.store.TrimActivity) != nil {
			continue
		}
		for bookmark, more := int64(0), true; more; {
			began := time.Now()
			err := database.try(ctx, func(ctx context.Context) error {
				retention, err := w.store.LongestRetention(ctx)
				if err == nil {
					_, bookmark, err = w.store.Purge(ctx, retention, false, bookmark)
				}
				return err
			})
			more = err == nil && bookmark != 0 && wake.Sleep(ctx, time.Since(began)) // jobs come first
		}
	}
}

// inspect looks, now and then, for jobs that would wait for ever.
func (w *Worker) inspect(ctx context.Context) {
	database := w.newTrouble("look for jobs that nothing will start")
	warned := map[[2]string]time.Time{}
	bookmark, tookBefore := "", time.Duration(0)
	for pause := time.Second; wake.Sleep(ctx, pause); {
		began := time.Now()
		_ = database.try(ctx, func(ctx context.Context) (err error) { // there is always a next time
			if w.lease.state().leads {
				if bookmark, err = w.repair(ctx, bookmark); err != nil {
					return err
				}
			}
			return w.warnOfUnserved(ctx, warned)
		})
		took := time.Since(began) // if that is long twice running, an old snapshot has made it so
		pause, tookBefore = min(max(inspectInterval, 500*min(took, tookBefore)), warnInterval), took
	}
}

func (w *Worker) repair(ctx context.Context, bookmark string) (next string, err error) {
	notices, next, err := w.store.Repair(ctx, bookmark)
	for _, n := range notices {
		w.log.Error().Int64("job_id", n.ID).Msg("woke a job that was parked behind nothing; please report this")
	}
	w.announce(notices)
	return next, err
}

func (w *Worker) warnOfUnserved(ctx context.Context, warned map[[2]string]time.Time) error {
	for what, at := range warned {
		if time.Since(at) > warnInterval {
			delete(warned, what)
		}
	}
	for _, queue := range w.cfg.Queues {
		kinds, err := w.store.Unserved(ctx, queue)
		if err != nil {
			return err
		}
		for _, kind := range kinds {
			if what := [2]string{kind, queue}; warned[what].IsZero() {
				warned[what] = time.Now()
				w.log.Warn().Str("kind", kind).Str("queue", queue).
					Msg("jobs are waiting, but no live worker has a handler for their kind; start one that has")
			}
		}
	}
	return nil
}
