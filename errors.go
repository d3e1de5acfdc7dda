package warren

import (
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Errors that callers act on, to be matched with [errors.Is].
var (
	// ErrInvalidConfig marks a wrong setting. The message names it.
	ErrInvalidConfig = errors.New("invalid setting")
	// ErrInvalidRequest marks a request or a filter that was refused. The message names the field.
	ErrInvalidRequest = errors.New("invalid request")
	// ErrQueueFull marks a request that a queue's max_waiting refused. The message names the queue and the limit.
	ErrQueueFull = errors.New("refused")
	// ErrLockTimeout reports that [Client.Lock] gave up. The message names the holder.
	ErrLockTimeout = store.ErrLockTimeout
	// ErrNotFound reports that no job has the id.
	ErrNotFound = store.ErrNotFound
	// ErrOutcomeUnknown reports an enqueue that may or may not have been stored, because the connection or the
	// context ended before the reply came. Every other error of an enqueue means that nothing was stored.
	ErrOutcomeUnknown = store.ErrOutcomeUnknown
	// ErrSchemaOutdated reports that the database needs [Migrate].
	ErrSchemaOutdated = store.ErrSchemaOutdated
	// ErrClosed reports the use of a closed [Client].
	ErrClosed = engine.ErrClosed
)

// Why a handler's context was cancelled, as [context.Cause] tells it.
var (
	// ErrTimeout is the cause when the job's timeout has passed. The attempt fails.
	ErrTimeout = engine.ErrTimeout
	// ErrCancelled is the cause when someone has cancelled the job. It ends so, whatever the handler returns.
	ErrCancelled = engine.ErrCancelled
	// ErrShutdown is the cause when the worker's shutdown grace has passed. The job runs again.
	ErrShutdown = engine.ErrShutdown
	// ErrLeaseLost is the cause when other workers are about to take the job back, or have. It is also that of
	// a [Lock] that could not be renewed.
	ErrLeaseLost = engine.ErrLeaseLost
)

// Permanent wraps a handler's error so that the job fails for good, whatever retries it has left.
// It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &engine.Ruling{Verdict: store.Permanent, Err: err}
}

// RetryAfter wraps a handler's error so that the retry, if one is left, waits d instead of the usual backoff.
// It returns nil for nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &engine.Ruling{Verdict: store.Failed, Delay: new(max(d, 0)), Err: err}
}

// Snooze is what a handler returns to run the job again after d without spending a retry. A keyed job stays at the
// head of its line meanwhile. A job with max_retries 0 never starts twice, so it fails instead.
func Snooze(d time.Duration) error {
	return &engine.Ruling{Verdict: store.Postponed, Delay: new(max(d, 0)), Err: fmt.Errorf("snoozed for %s", d)}
}
