package engine

import (
	"maps"
	"slices"
	"sync"

	"github.com/warrenjobs/warren/internal/wake"
)

// roster is the runs that a worker answers for: each is on it from its claim until its outcome is stored.
type roster struct {
	slots   int
	changed wake.Signal

	mu      sync.Mutex
	runs    map[int64]*Run // by token
	running int            // those whose handler has not returned
	closed  error          // why every run, later ones too, is interrupted
}

func newRoster(slots int, changed wake.Signal) *roster {
	return &roster{slots: slots, changed: changed, runs: map[int64]*Run{}}
}

// free is how many jobs the worker can start. A slot is free once its handler returns, so that the next claim
// overlaps the storing of the outcome; but outcomes that Postgres does not take soon hold up claims.
func (r *roster) free() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(0, min(r.slots-r.running, 2*r.slots-len(r.runs)))
}

func (r *roster) counts() (running, unstored int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.running, len(r.runs) - r.running
}

func (r *roster) tokens() []int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.runs))
}

func (r *roster) add(runs []*Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range runs {
		r.runs[run.Token] = run
		if r.closed != nil {
			run.interrupt(r.closed)
		}
	}
	r.running += len(runs)
}

func (r *roster) returned(run *Run) {
	r.mu.Lock()
	defer r.mu.Unlock()
	run.returned = true
	r.running--
}

func (r *roster) remove(tokens []int64) {
	r.mu.Lock()
	for _, token := range tokens {
		delete(r.runs, token)
	}
	r.mu.Unlock()
	r.changed.Send()
}

// interrupt cancels the contexts of the runs that match, and returns how many were running.
func (r *roster) interrupt(cause error, match func(*Run) bool) (count int) {
	r.each(func(run *Run) {
		if match(run) {
			run.interrupt(cause)
			count++
		}
	})
	return count
}

func (r *roster) close(cause error) {
	r.mu.Lock()
	r.closed = cause
	r.mu.Unlock()
	r.interrupt(cause, func(*Run) bool { return true })
}

// each calls visit for every run whose handler has not returned.
func (r *roster) each(visit func(*Run)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range r.runs {
		if !run.returned {
			visit(run)
		}
	}
}
