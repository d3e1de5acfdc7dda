package main

import (
	"context"
	"fmt"
	"time"
)

// warmUp is how long a worker gets to start before a measurement that is not about its start.
const warmUp = 500 * time.Millisecond

// latencyRate is the jobs a second under which waits are timed.
const latencyRate = 200

// drainOver times workers from their start until every outcome is committed. The jobs have so many keys, or none.
func drainOver(keys int) measurement {
	return func(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error) {
		if err := d.bulk(ctx, jobs, t.count(keys)); err != nil {
			return nil, err
		}
		if err := t.settle(ctx); err != nil {
			return nil, err
		}
		rate, err := t.rate(ctx, jobs, func() error { return workOff(ctx, t, s, d, jobs) })
		return verified(ctx, t, s, jobs, err, rate)
	}
}

func workOff(ctx context.Context, t *trial, s *system, d driver, jobs int) error {
	if err := d.startWorker(ctx); err != nil {
		return err
	}
	return t.awaitOutcomes(ctx, s, jobs)
}

// verified returns the figures of a measurement that did not fail, if each job ran once and succeeded.
func verified(ctx context.Context, t *trial, s *system, jobs int, failure error, figures ...float64) ([]float64, error) {
	if failure != nil {
		return nil, failure
	}
	if calls := t.handled.Load(); calls != int64(jobs) {
		return nil, fmt.Errorf("%d calls of the handler for %d jobs", calls, jobs)
	}
	return figures, t.expect(ctx, jobs, s.succeeded)
}

func bulkEnqueue(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error) {
	if err := t.checkpoint(ctx); err != nil {
		return nil, err
	}
	rate, err := t.rate(ctx, jobs, func() error { return d.bulk(ctx, jobs, 0) })
	if err != nil {
		return nil, err
	}
	return []float64{rate}, t.expect(ctx, jobs, "select count(*) from "+s.unfinished)
}

func startIdleWorker(ctx context.Context, t *trial, d driver) error {
	if err := d.startWorker(ctx); err != nil {
		return err
	}
	if err := t.checkpoint(ctx); err != nil {
		return err
	}
	return sleep(ctx, warmUp)
}

func endToEnd(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error) {
	if err := startIdleWorker(ctx, t, d); err != nil {
		return nil, err
	}
	rate, err := t.rate(ctx, jobs, func() error {
		if err := d.singly(ctx, jobs); err != nil {
			return err
		}
		return t.awaitOutcomes(ctx, s, jobs)
	})
	return verified(ctx, t, s, jobs, err, rate)
}

// timeWaits returns each job's milliseconds from enqueue to start, and how long it took until all outcomes were committed.
func timeWaits(ctx context.Context, t *trial, s *system, d driver, jobs, perSecond int) (waits []float64, took time.Duration, err error) {
	if err := startIdleWorker(ctx, t, d); err != nil {
		return nil, 0, err
	}
	took, err = t.timed(ctx, func() (err error) {
		if waits, err = d.paced(ctx, jobs, perSecond); err != nil {
			return err
		}
		return t.awaitOutcomes(ctx, s, jobs)
	})
	waits, err = verified(ctx, t, s, jobs, err, waits...)
	return waits, took, err
}

// latency leaves out the first fifth of the jobs, during which connections open and Node compiles.
func latency(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error) {
	waits, _, err := timeWaits(ctx, t, s, d, jobs, latencyRate)
	if err != nil {
		return nil, err
	}
	waits = waits[jobs/5:]
	return []float64{percentile(waits, 50), percentile(waits, 99)}, nil
}

// walBytes starts at a checkpoint and has none on the way, so that images of whole pages count alike for all.
func walBytes(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error) {
	const position = "select (pg_current_wal_insert_lsn() - '0/0')::float8"
	if err := t.checkpoint(ctx); err != nil {
		return nil, err
	}
	var before, after float64
	if err := t.pool.QueryRow(ctx, position).Scan(&before); err != nil {
		return nil, err
	}
	_, err := t.timed(ctx, func() error {
		if err := d.bulk(ctx, jobs, 0); err != nil {
			return err
		}
		if err := workOff(ctx, t, s, d, jobs); err != nil {
			return err
		}
		return t.pool.QueryRow(ctx, position).Scan(&after)
	})
	return verified(ctx, t, s, jobs, err, (after-before)/float64(jobs))
}
