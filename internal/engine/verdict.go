package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// The causes with which a handler's context is cancelled.
var (
	ErrTimeout   = errors.New("timed out")
	ErrCancelled = errors.New("the job was cancelled")
	ErrShutdown  = errors.New("interrupted because the worker shut down")
	ErrLeaseLost = errors.New("interrupted because the lease could not be renewed")
)

var (
	errUnstarted   = errors.New("the handler was never called")
	errGoexit      = errors.New("the handler ended its goroutine without returning")
	errUncommitted = errors.New("the transaction that was to complete the job did not commit")
)

const maxErrorBytes = 16 << 10

// Ruling is an error with which a handler says what shall become of its job.
type Ruling struct {
	Verdict store.Verdict
	Delay   *time.Duration
	Err     error
}

func (r *Ruling) Error() string { return r.Err.Error() }

func (r *Ruling) Unwrap() error { return r.Err }

// judge turns what a handler returned, and why it was interrupted if it was, into the run's outcome.
func judge(run *Run, err, interruption error) store.Outcome {
	outcome := store.Outcome{ID: run.ID, Token: run.Token, Key: run.Key, Verdict: store.Failed, Result: run.storedResult()}
	if err == nil && run.completing.Load() {
		err = errUncommitted // Postgres overrules this if the transaction did commit
	}
	ruling, ruled := errors.AsType[*Ruling](err)
	switch {
	case errors.Is(err, errUnstarted):
		outcome.Verdict = store.Unstarted
	case errors.Is(interruption, ErrCancelled):
		outcome.Verdict = store.Cancelled
		return outcome
	case errors.Is(interruption, ErrTimeout):
		err = errors.Join(interruption, err)
	case err == nil:
		outcome.Verdict = store.Succeeded
		return outcome
	case interruption != nil:
		outcome.Verdict, err = store.Postponed, interruption
	case ruled:
		outcome.Verdict, outcome.Delay = ruling.Verdict, ruling.Delay
	}
	if outcome.Verdict == store.Postponed {
		err = fmt.Errorf("%w, and with max_retries 0 a job does not start twice", err) // stored only in that case
	}
	outcome.Error = storable(fmt.Sprint(err), maxErrorBytes) // Sprint survives an Error method that panics
	return outcome
}

// storable makes text fit a Postgres text column, so that storing it cannot itself fail.
func storable(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", "\uFFFD"), "\uFFFD")
}
