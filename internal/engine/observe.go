package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

const activityInterval = 2 * time.Second

// Ended is a run whose outcome is stored.
type Ended struct {
	Kind, Queue string
	Verdict     store.Verdict
	Waited, Ran time.Duration
}

// observe counts the outcomes of a batch that Postgres took, and tells the observers. done.Busy is sorted.
func (w *Worker) observe(batch []ending, done store.Finished) {
	slices.Sort(done.Refused)
	slices.Sort(done.Completed)
	var counts store.Activity
	for _, e := range batch {
		if e.Verdict == store.Unstarted || has(done.Busy, e.Token) || has(done.Refused, e.ID) {
			continue
		}
		if e.ended.Verdict = e.Verdict; has(done.Completed, e.ID) {
			e.ended.Verdict = store.Succeeded
		}
		counts.Add(e.ended.Verdict, e.ended.Waited)
		for _, observer := range w.cfg.Observers {
			observer(e.ended)
		}
	}
	w.activity.add(counts)
}

func has(sorted []int64, n int64) bool {
	_, found := slices.BinarySearch(sorted, n)
	return found
}

func (w *Worker) logOutcome(run *Run, outcome store.Outcome) {
	event := w.log.Debug()
	failed := outcome.Verdict == store.Failed || outcome.Verdict == store.Permanent
	if failed && outcome.Error != errUncommitted.Error() {
		event = w.log.Warn().Str("error", outcome.Error)
	}
	event.Int64("job_id", run.ID).Str("kind", run.Kind).Int("retries", run.Retries).
		Str("outcome", string(outcome.Verdict)).Msg("job ended")
}

// loggingContext is a handler's context, in which zerolog.Ctx finds a logger with the job's fields. That is made only
// when it is asked for: most quick jobs log nothing.
type loggingContext struct {
	context.Context //nolint:containedctx // it is one
	shared          *zerolog.Logger
	run             *store.Run
	once            sync.Once
	own             *zerolog.Logger
}

func (c *loggingContext) Value(key any) any {
	if value := c.Context.Value(key); value != c.shared {
		return value
	}
	c.once.Do(func() {
		fields := c.shared.With().Int64("job_id", c.run.ID).Str("kind", c.run.Kind).Str("queue", c.run.Queue).Int("retries", c.run.Retries)
		if c.run.Key != "" {
			fields = fields.Str("key", c.run.Key)
		}
		c.own = new(fields.Logger())
	})
	return c.own
}

// activity is what the worker has done since it last told Postgres.
type activity struct {
	mu     sync.Mutex
	counts store.Activity
}

func (a *activity) add(counts store.Activity) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.counts.Merge(counts)
}

func (a *activity) take() (counts store.Activity) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts, a.counts = a.counts, store.Activity{}
	return counts
}

// recordActivity stores the counts now and then, and once more when ctx is done. They are only for charts, so any that
// Postgres does not take are dropped.
func (w *Worker) recordActivity(ctx context.Context) {
	for running := true; running; {
		running = wake.Sleep(ctx, activityInterval)
		if counts := w.activity.take(); counts != (store.Activity{}) {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_ = w.store.RecordActivity(ctx, counts)
			cancel()
		}
	}
}
