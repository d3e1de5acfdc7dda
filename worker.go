package warren

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Middleware wraps every handler of a worker. It calls next to go on, with the context that the handler shall get.
// What it returns counts as the handler's result.
type Middleware func(ctx context.Context, job *Job, next func(context.Context) error) error

// Worker runs the jobs of the kinds that it has handlers for. Give it those with [Kind.Handle], then call Run.
type Worker struct {
	client     *Client
	cfg        WorkerConfig
	kinds      map[string]handledKind
	middleware []Middleware
	observers  []func(engine.Ended)
	schedules  []engine.Schedule
	mistakes   error
	engine     atomic.Pointer[engine.Worker]
}

type handledKind struct {
	kindSettings
	handle func(context.Context, *engine.Run) error
}

// NewWorker returns a worker without handlers.
func (c *Client) NewWorker(cfg WorkerConfig) (*Worker, error) {
	cfg = cfg.withDefaults()
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return &Worker{client: c, cfg: cfg, kinds: map[string]handledKind{}}, nil
}

// Use adds middleware, before Run. The first is the outermost.
func (w *Worker) Use(middleware ...Middleware) {
	w.mustNotHaveRun("Use")
	w.middleware = append(w.middleware, middleware...)
}

func (w *Worker) register(kind string, settings kindSettings, handle func(context.Context, *engine.Run) error) {
	w.mustNotHaveRun("Handle")
	settings.maxRetries = cmp.Or(settings.maxRetries, w.cfg.DefaultMaxRetries)
	setting := fmt.Sprintf("kind %q:", kind)
	if _, twice := w.kinds[kind]; twice {
		w.mistakes = errors.Join(w.mistakes, invalidSetting(setting, "it has two handlers"))
	}
	if kind == "" || len(kind) > 128 || checkText("kind", kind) != nil {
		w.mistakes = errors.Join(w.mistakes, invalidSetting(setting, "a name is 1 to 128 bytes of text"))
	}
	w.mistakes = errors.Join(w.mistakes,
		within(setting+" max_retries", *settings.maxRetries, 0, maxRetriesLimit),
		within(setting+" timeout", settings.timeout, 0, math.MaxInt64),
		within(setting+" concurrency", settings.concurrency, 0, maxConcurrency))
	w.kinds[kind] = handledKind{settings, handle}
}

func (w *Worker) mustNotHaveRun(method string) {
	if w.engine.Load() != nil {
		panic("warren: " + method + " must be called before Worker.Run")
	}
}

// Run works jobs until ctx is done, through any absence of Postgres or the broker. It then stops claiming, waits
// for the shutdown grace, cancels the contexts of the jobs that remain, and returns nil when every handler has
// returned and its outcome is stored. A worker runs once.
func (w *Worker) Run(ctx context.Context) error {
	if w.mistakes != nil {
		return w.mistakes
	}
	if len(w.kinds) == 0 {
		return invalidSetting("the worker", "has no handlers")
	}
	e := engine.NewWorker(w.client.broker, engine.Config{
		Queues: w.cfg.Queues, Handlers: w.handlers(), Slots: w.cfg.Concurrency, RetryDelay: *w.cfg.RetryDelay,
		PollInterval: w.cfg.PollInterval, Lease: w.cfg.Lease, ShutdownGrace: *w.cfg.ShutdownGrace, Log: *w.client.cfg.Logger,
		Retention: store.Retention{Age: w.cfg.Retention, FailedAge: w.cfg.RetentionFailed},
		Schedules: w.schedules, ParseRequest: parseSubmission, Observers: w.observers,
	})
	if !w.engine.CompareAndSwap(nil, e) {
		return errors.New("this worker has run already; make another with NewWorker")
	}
	err := e.Run(ctx, w.client.store)
	if errors.Is(err, engine.ErrBadSchedule) {
		return fmt.Errorf("%w: %w", ErrInvalidConfig, err)
	}
	return err
}

// LeaseExpiry is the earliest time at which other workers may take back this one's jobs. Each heartbeat moves it on.
// It is for handlers that start work outside the process, which must end by then if the process freezes.
func (w *Worker) LeaseExpiry() time.Time {
	if e := w.engine.Load(); e != nil {
		return e.LeaseExpiry()
	}
	return time.Time{}
}

func (w *Worker) handlers() map[string]engine.Handler {
	handlers := map[string]engine.Handler{}
	for name, kind := range w.kinds {
		handler := engine.Handler{MaxRetries: *kind.maxRetries, Timeout: kind.timeout, Handle: kind.handle}
		if kind.concurrency > 0 {
			handler.Turns = semaphore.NewWeighted(int64(kind.concurrency))
		}
		handlers[name] = handler
	}
	return handlers
}

// through calls last by way of the middleware.
func through(ctx context.Context, middleware []Middleware, job *Job, last func(context.Context) error) error {
	if len(middleware) == 0 {
		return last(ctx)
	}
	return middleware[0](ctx, job, func(ctx context.Context) error { return through(ctx, middleware[1:], job, last) })
}
