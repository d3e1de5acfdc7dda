package warren

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Kind is a named sort of job whose args are a T, encoded with encoding/json. A Kind of [json.RawMessage] passes
// args through untouched.
type Kind[T any] struct {
	name     string
	settings kindSettings
}

type kindSettings struct {
	maxRetries  *int
	timeout     time.Duration
	concurrency int
}

// KindOption is a setting of a [Kind]. It takes effect in the worker that claims a job, so it also covers jobs
// that came through SQL or the command line. A job's own setting wins.
type KindOption func(*kindSettings)

// KindMaxRetries overrides the worker's default number of retries. With 0 the kind's jobs never start twice.
func KindMaxRetries(n int) KindOption { return func(s *kindSettings) { s.maxRetries = &n } }

// KindTimeout limits how long one attempt may take. There is no limit by default.
func KindTimeout(timeout time.Duration) KindOption {
	return func(s *kindSettings) { s.timeout = timeout }
}

// KindConcurrency bounds how many of the kind's jobs one worker runs at once. Further ones wait in their slots, and
// their timeouts with them; to keep the slots free instead, give the kind a queue with a limit.
func KindConcurrency(n int) KindOption { return func(s *kindSettings) { s.concurrency = n } }

// NewKind declares a kind, usually as a package-level variable that producers and workers share.
func NewKind[T any](name string, options ...KindOption) Kind[T] {
	kind := Kind[T]{name: name}
	for _, option := range options {
		option(&kind.settings)
	}
	return kind
}

// Name is the kind as it is stored.
func (k Kind[T]) Name() string { return k.name }

// Request asks for a job of this kind. If args cannot be encoded, the enqueue says so.
func (k Kind[T]) Request(args T, options ...Option) Request {
	request := Request{Kind: k.name}
	var err error
	if request.Args, err = encode(args); err != nil {
		request.err = fmt.Errorf("args: %w", err)
	}
	return request.With(options...)
}

// Handle makes the worker run this kind's jobs. Call it before [Worker.Run], which reports any mistake.
//
// A handler that returns nil succeeds. An error or a panic fails the attempt; see also [Permanent], [RetryAfter] and
// [Snooze]. A job whose args do not fit T fails for good. A handler should return soon after its context is done.
// zerolog.Ctx finds a logger there that names the job.
func (k Kind[T]) Handle(worker *Worker, handler func(ctx context.Context, run *Run[T]) error) {
	worker.register(k.name, k.settings, func(ctx context.Context, claimed *engine.Run) error {
		run := newRun[T](worker.client, claimed)
		inner := ctx
		err := through(ctx, worker.middleware, &run.Job, func(ctx context.Context) error {
			inner = ctx
			if passThrough, ok := any(&run.Args).(*json.RawMessage); ok {
				*passThrough = run.Job.Args
			} else if err := json.Unmarshal(run.Job.Args, &run.Args); err != nil {
				return Permanent(fmt.Errorf("the args do not fit kind %s: %w", k.name, err))
			}
			return handler(ctx, run)
		})
		if err != nil || len(run.followUps) == 0 {
			return err
		}
		// Follow-ups see the handler's values, such as its trace, although a middleware may have ended that context.
		following, cancel := context.WithCancel(context.WithoutCancel(inner))
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return worker.client.store.InTx(ctx, func(tx store.Tx) error { return run.complete(following, tx) })
	})
}

// encode is json.Marshal, except that JSON stays exactly as it is.
func encode(value any) (json.RawMessage, error) {
	if raw, ok := value.(json.RawMessage); ok {
		return raw, nil
	}
	return json.Marshal(value)
}
