package warren

import (
	"errors"
	"time"

	"github.com/warrenjobs/warren/internal/engine"
)

// Healthy returns an error if the worker is wedged, so that only a restart would help: one of its own loops has stood
// still for a lease, or every slot has a handler that ignores its timeout or its cancel. It never fails for a long job,
// or because Postgres or the broker is away.
func (w *Worker) Healthy() error {
	if e := w.engine.Load(); e != nil {
		return e.Healthy()
	}
	return nil
}

// Ready returns an error unless the worker is taking jobs: it runs, is healthy, has its lease and is not stopping. It needs
// no broker for that.
func (w *Worker) Ready() error {
	if e := w.engine.Load(); e != nil {
		return e.Ready()
	}
	return errors.New("the worker has not started")
}

// WorkerStatus is how a [Worker] of this process stands.
type WorkerStatus struct {
	// Mode is the one that it is really in: polling, while it cannot use the broker of its ConfiguredMode.
	Mode, ConfiguredMode Mode
	// Leads is true for the one worker that does the chores of all.
	Leads bool
	// Stuck is how many of the running handlers ignore their cancelled contexts.
	Concurrency, Running, Stuck int
	// Rescued is how many jobs it has taken back from lost workers.
	Rescued int64
}

// Status may be called at any time, from any goroutine.
func (w *Worker) Status() WorkerStatus {
	status := WorkerStatus{Mode: ModePolling, ConfiguredMode: w.client.cfg.Mode, Concurrency: w.cfg.Concurrency}
	if e := w.engine.Load(); e != nil {
		now := e.Status()
		status.Mode, status.Leads, status.Running, status.Stuck, status.Rescued = Mode(now.Mode), now.Leads, now.Running, now.Stuck, now.Rescued
	}
	return status
}

// Outcome is how a handler's run ended.
type Outcome string

// The outcomes.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"    // it is retried if a retry is left
	OutcomePermanent Outcome = "permanent" // it failed for good
	OutcomePostponed Outcome = "postponed" // it snoozed or was interrupted
	OutcomeCancelled Outcome = "cancelled"
)

// Observation is a run that has ended.
type Observation struct {
	Kind, Queue string
	Outcome     Outcome
	// Waited is from when the job was due until it was claimed, and Ran is the time in its handler.
	Waited, Ran time.Duration
}

// Observe has the worker tell of each run once its outcome is stored, also of one that panicked or timed out. Call it
// before Run. The next outcomes wait for observe, so it must be quick.
func (w *Worker) Observe(observe func(Observation)) {
	w.mustNotHaveRun("Observe")
	w.observers = append(w.observers, func(e engine.Ended) { observe(Observation{e.Kind, e.Queue, Outcome(e.Verdict), e.Waited, e.Ran}) })
}
