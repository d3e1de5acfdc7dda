package reads

import (
	"context"
	"maps"
	"time"
)

const (
	// maxEntries bounds the results that a query keeps. It is above maxPending, so there is always one to evict.
	maxEntries = 2 * maxPending
	// restFactor keeps the database busy with one read for at most about 2% of the time.
	restFactor          = 50
	leastRest, mostRest = time.Second, 5 * time.Minute
)

// Query is one sort of read, with a result for each key. Callers share its values, and must not change them.
type Query[K comparable, V any] struct {
	pool    *Pool
	read    func(context.Context, K) (V, error)
	entries map[K]*entry[V]
}

// Result is the newest that is known. While it is neither Ready nor has an Err, the first read is still to end.
type Result[V any] struct {
	Value V
	// Ready says that Value is from a read that succeeded, which ended At.
	Ready bool
	At    time.Time
	// Err is that of the last read. Value may be there all the same, from an earlier one.
	Err error
}

type entry[V any] struct {
	result     Result[V]
	dropped    func() error  // not nil once its era has ended
	reading    chan struct{} // nil unless a read is under way, and closed at its end
	asked, due time.Time
}

// NewQuery returns a Query whose reads run in the pool. read must bound the size of what it returns.
func NewQuery[K comparable, V any](pool *Pool, read func(context.Context, K) (V, error)) *Query[K, V] {
	return &Query[K, V]{pool: pool, read: read, entries: map[K]*entry[V]{}}
}

// Ask starts a read, unless one is under way, the last result is still good or the pool is full. It never waits.
func (q *Query[K, V]) Ask(key K) Answer[V] {
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	e := q.entry(key)
	e.asked = time.Now()
	if e.reading == nil && !e.asked.Before(e.due) && q.pool.pending < maxPending && !q.pool.closed {
		e.reading = make(chan struct{})
		q.pool.pending++
		era := q.pool.era
		q.pool.running.Go(func() { q.refresh(era, key, e) })
	}
	return Answer[V]{q.pool, e, e.reading}
}

// entry finds or makes the key's entry. To make room it evicts the idle one that was asked for longest ago.
func (q *Query[K, V]) entry(key K) *entry[V] {
	maps.DeleteFunc(q.entries, func(_ K, e *entry[V]) bool { return e.dropped() != nil })
	if e, known := q.entries[key]; known {
		return e
	}
	if len(q.entries) >= maxEntries {
		var victim K
		var oldest *entry[V]
		for k, e := range q.entries {
			if e.reading == nil && (oldest == nil || e.asked.Before(oldest.asked)) {
				victim, oldest = k, e
			}
		}
		delete(q.entries, victim)
	}
	q.entries[key] = &entry[V]{dropped: q.pool.era.Err}
	return q.entries[key]
}

func (q *Query[K, V]) refresh(era context.Context, key K, e *entry[V]) {
	var value V
	took, err := q.pool.inTurn(era, func(ctx context.Context) (err error) {
		value, err = q.read(ctx, key)
		return err
	})
	q.pool.mu.Lock()
	defer q.pool.mu.Unlock()
	switch {
	case era.Err() != nil:
		e.result = Result[V]{}
	case err != nil:
		e.result.Err = err
	default:
		e.result = Result[V]{Value: value, Ready: true, At: time.Now()}
	}
	e.due = time.Now().Add(rest(took, err))
	close(e.reading)
	e.reading = nil
	q.pool.pending--
}

// rest is how long a read's outcome is reused. A failure is tried again soon, unless it was for being too slow.
func rest(took time.Duration, err error) time.Duration {
	if err != nil && took < readTimeout {
		return leastRest
	}
	return min(max(restFactor*took, leastRest), mostRest)
}

// Answer is a result that may still be on its way. A page asks for all that it needs before it waits for any.
type Answer[V any] struct {
	pool    *Pool
	entry   *entry[V]
	reading <-chan struct{}
}

// Wait returns the result of the read under way or, if there is none or ctx ends first, the one before.
func (a Answer[V]) Wait(ctx context.Context) Result[V] {
	if a.reading != nil {
		select {
		case <-a.reading:
		case <-ctx.Done():
		}
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	return a.entry.result
}
