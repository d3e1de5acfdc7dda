package main

import (
	"context"
	"sync/atomic"
	"time"
)

// stopwatch times jobs from their enqueue to their start, where both happen in this process.
type stopwatch struct {
	zero          time.Time
	sent, started []atomic.Int64 // by the job's number, in nanoseconds since zero
}

func (w *stopwatch) send(n int)  { w.sent[n].Store(int64(time.Since(w.zero))) }
func (w *stopwatch) start(n int) { w.started[n].Store(int64(time.Since(w.zero))) }

// handle is all that the Go handlers in this process do.
func (t *trial) handle(args noopArgs) {
	if watch := t.stopwatch.Load(); watch != nil {
		watch.start(args.N)
	}
	t.handled.Add(1)
}

// timeStarts enqueues at an even rate, and returns each job's wait in milliseconds. That counts from the call of enqueue, or
// from when it last called restart.
func (t *trial) timeStarts(ctx context.Context, jobs, perSecond int, enqueue func(n int, restart func()) error) ([]float64, error) {
	watch := &stopwatch{zero: time.Now(), sent: make([]atomic.Int64, jobs), started: make([]atomic.Int64, jobs)}
	t.stopwatch.Store(watch)
	err := pace(ctx, jobs, perSecond, func(n int) error {
		watch.send(n)
		return enqueue(n, func() { watch.send(n) })
	})
	if err != nil {
		return nil, err
	}
	if err := t.awaitHandled(ctx, jobs); err != nil {
		return nil, err
	}
	waits := make([]float64, jobs)
	for n := range waits {
		waits[n] = millis(time.Duration(watch.started[n].Load() - watch.sent[n].Load()))
	}
	return waits, nil
}
