package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warrenjobs/warren/internal/store"
)

// argsMemoryBytes bounds the large args that a worker's handlers hold at once. Further jobs wait in their slots.
const argsMemoryBytes = 64 << 20

// Handler runs one kind of job.
type Handler struct {
	MaxRetries int
	Timeout    time.Duration // 0 for none
	// Turns, if set, bounds how many of its jobs run at once. The others wait in their slots, before their timeouts begin.
	Turns  *semaphore.Weighted
	Handle func(context.Context, *Run) error
}

// Run is a claimed job on its way through a handler.
type Run struct {
	*store.Run
	Worker string
	// Timeout is the job's own, or else its kind's.
	Timeout time.Duration

	ctx           context.Context //nolint:containedctx // a run's life is its context's
	cancel        context.CancelCauseFunc
	interruptedAt atomic.Pointer[time.Time]
	overdueAt     atomic.Pointer[time.Time] // like interruptedAt, but only for a timeout or a cancel
	returned      bool                      // under the roster's lock
	result        atomic.Pointer[[]byte]
	completing    atomic.Bool
	reports       atomic.Pointer[reports]
	pause         pause
	logging       loggingContext
}

// SetResult keeps JSON to store with the outcome.
func (r *Run) SetResult(result []byte) { r.result.Store(&result) }

func (r *Run) storedResult() []byte {
	if result := r.result.Load(); result != nil {
		return *result
	}
	return nil
}

// Complete ties the job's success to the commit of tx.
func (r *Run) Complete(ctx context.Context, tx store.Tx) error {
	r.completing.Store(true)
	return store.Complete(ctx, tx, r.ID, r.Token, r.storedResult())
}

func (r *Run) interrupt(cause error) {
	now := time.Now()
	r.interruptedAt.CompareAndSwap(nil, &now)
	if errors.Is(cause, ErrTimeout) || errors.Is(cause, ErrCancelled) {
		r.overdueAt.CompareAndSwap(nil, &now)
	}
	r.cancel(cause)
}

// start hands claimed jobs to the crew. With a reason not to run them, they go back to wait instead.
func (w *Worker) start(ctx context.Context, worker string, claimed []store.Run, reasonNotTo error) {
	ctx = context.WithoutCancel(ctx)
	runs := make([]*Run, len(claimed))
	for i := range claimed {
		runs[i] = &Run{Run: &claimed[i], Worker: worker}
		runs[i].ctx, runs[i].cancel = context.WithCancelCause(ctx)
	}
	w.roster.add(runs)
	// The lease is checked after the add, so that either this or the lease's own alarm catches each run.
	if lease := w.lease.state(); lease.worker != worker || !lease.safe(time.Now()) {
		reasonNotTo = ErrLeaseLost
	}
	if reasonNotTo != nil {
		for _, run := range runs {
			run.interrupt(reasonNotTo)
		}
	}
	w.crew.add(runs)
}

// execute calls the handler and passes on its outcome, however it ends.
func (w *Worker) execute(run *Run) {
	ctx := run.ctx
	err := errUnstarted
	var began time.Time
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("panic: %v\n\n%s", panicked, debug.Stack())
		}
		outcome := judge(run, err, context.Cause(ctx))
		run.cancel(nil)
		run.Args = nil
		w.logOutcome(run, outcome)
		ended := Ended{Kind: run.Kind, Queue: run.Queue, Waited: max(run.StartedAt.Sub(run.NotBefore), 0)}
		if !began.IsZero() {
			ended.Ran = time.Since(began)
		}
		w.roster.returned(run)
		w.finisher.add(ending{outcome, ended, run.reports.Load()})
	}()

	handler := w.cfg.Handlers[run.Kind]
	if handler.Turns != nil {
		if handler.Turns.Acquire(ctx, 1) != nil {
			return
		}
		defer handler.Turns.Release(1)
	}
	if run.Args == nil {
		if w.argsMemory.Acquire(ctx, int64(run.ArgsSize)) != nil {
			return
		}
		defer w.argsMemory.Release(int64(run.ArgsSize))
		w.fetchArgs(ctx, run)
	}
	if ctx.Err() != nil {
		return
	}
	if run.Timeout = cmp.Or(run.Rare.Timeout, handler.Timeout); run.Timeout > 0 {
		run.pause.startClock(run.Timeout, func() { run.interrupt(fmt.Errorf("%w after %s", ErrTimeout, run.Timeout)) })
		defer run.pause.stopClock()
	}
	if len(w.cfg.Observers) > 0 {
		began = time.Now()
	}
	run.logging.Context, run.logging.shared, run.logging.run = ctx, w.sharedLog, run.Run
	err = errGoexit // stays if the handler never returns here
	err = handler.Handle(&run.logging, run)
}

// fetchArgs keeps trying until it has them or ctx is done.
func (w *Worker) fetchArgs(ctx context.Context, run *Run) {
	if w.argsFetches.Acquire(ctx, 1) != nil {
		return
	}
	defer w.argsFetches.Release(1)
	database := w.newTrouble("fetch a job's args")
	fetch := func(ctx context.Context) (err error) {
		run.Args, err = w.store.Args(ctx, run.Chain())
		return err
	}
	for database.try(ctx, fetch) != nil {
		if !database.rest(ctx) {
			return
		}
	}
}
