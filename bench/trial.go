package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// patience is how long a short trial may take before it counts as stuck.
const patience = 3 * time.Minute

// trial is one measurement: an empty database, and whatever runs against it.
type trial struct {
	*lab
	url  string
	pool *pgxpool.Pool
	// watcher polls for outcomes. It plans only index scans, so that a poll reads a few rows whatever the statistics say.
	watcher *pgxpool.Pool
	// handled counts the calls of handlers, in all processes.
	handled   atomic.Int64
	stopwatch atomic.Pointer[stopwatch]
	// endedAt is when awaitOutcomes last found every outcome committed.
	endedAt  time.Time
	abort    context.CancelCauseFunc
	cleanups []func()
}

// try runs a trial, then ends what that has started and drops its database.
func (l *lab) try(ctx context.Context, limit time.Duration, use func(context.Context, *trial) error) (err error) {
	l.trials++
	admin, err := pgx.Connect(ctx, l.stack.Postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer admin.Close(ctx)
	database := "bench_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec(ctx, "create database "+database); err != nil {
		return err
	}
	defer admin.Exec(ctx, "drop database "+database+" with (force)") //nolint:errcheck // the whole server is temporary

	t := &trial{lab: l, url: l.stack.Postgres.URL(database)}
	running, cancel := context.WithTimeout(ctx, time.Duration(float64(limit)*max(1, l.scale)))
	defer cancel()
	running, t.abort = context.WithCancelCause(running)
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	if t.pool, err = t.connect(ctx, fmt.Sprint("pool_max_conns=", singleCallers)); err != nil {
		return err
	}
	if t.watcher, err = t.connect(ctx, "enable_seqscan=off&enable_bitmapscan=off&enable_sort=off&jit=off"); err != nil {
		return err
	}
	err = use(running, t)
	if cause := context.Cause(running); cause != nil && !errors.Is(err, cause) {
		return cause
	}
	return err
}

func (t *trial) atEnd(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) connect(ctx context.Context, parameters string) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, t.url+"?"+parameters)
	if err != nil {
		return nil, err
	}
	t.atEnd(pool.Close)
	return pool, pool.Ping(ctx)
}

// background runs work until stop is called or the trial ends. If it fails before that, so does the trial.
func (t *trial) background(ctx context.Context, work func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			t.abort(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.atEnd(stop)
	return stop
}

// timed returns how long work took: until its outcomes were committed if it awaited them, else until it returned.
func (t *trial) timed(ctx context.Context, work func() error) (took time.Duration, err error) {
	if t.statements {
		if err := resetStatements(ctx, t.pool); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, printStatements(ctx, t.pool)) }()
	}
	runtime.GC()
	t.endedAt = time.Time{}
	began := time.Now()
	err = work()
	return cmp.Or(t.endedAt, time.Now()).Sub(began), err
}

// rate times work, in jobs a second.
func (t *trial) rate(ctx context.Context, jobs int, work func() error) (float64, error) {
	took, err := t.timed(ctx, work)
	return float64(jobs) / took.Seconds(), err
}

// settle leaves the server with no work of its own to do during a measurement.
func (t *trial) settle(ctx context.Context) error {
	if _, err := t.pool.Exec(ctx, "vacuum analyze"); err != nil {
		return err
	}
	return t.checkpoint(ctx)
}

func (t *trial) checkpoint(ctx context.Context) error {
	_, err := t.pool.Exec(ctx, "checkpoint")
	return err
}

// awaitHandled waits, without asking Postgres, until handlers have been called so many times in all.
func (t *trial) awaitHandled(ctx context.Context, calls int) error {
	err := poll(ctx, 2*time.Millisecond, func() (bool, error) { return t.handled.Load() >= int64(calls), nil })
	if err != nil {
		return fmt.Errorf("after %d of %d jobs: %w", t.handled.Load(), calls, err)
	}
	return nil
}

// awaitOutcomes waits until the system has no job without a committed outcome. It asks Postgres only once handlers have been
// called so many times. Where that number cannot be known it is 0, and the polls are rarer.
func (t *trial) awaitOutcomes(ctx context.Context, s *system, calls int) error {
	if err := t.awaitHandled(ctx, calls); err != nil {
		return err
	}
	interval := 2 * time.Millisecond
	if calls == 0 {
		interval = 10 * time.Millisecond
	}
	return poll(ctx, interval, func() (bool, error) {
		// The answer holds for the query's start. The last query is slow, because it passes every dead row.
		t.endedAt = time.Now()
		found, err := t.watcher.Exec(ctx, "select id from "+s.unfinished+" order by id desc limit 1")
		return found.RowsAffected() == 0, err
	})
}

// expect fails unless the query counts so many jobs.
func (t *trial) expect(ctx context.Context, want int, query string) error {
	var got int
	if err := t.pool.QueryRow(ctx, query).Scan(&got); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%d instead of %d: %s", got, want, query)
	}
	return nil
}
