package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren"
)

// fill enqueues all jobs in one call.
func fill(request func(n int) warren.Request) step {
	return func(ctx context.Context, s *site, jobs int) error { return s.enqueueMany(ctx, jobs, jobs, 1, request) }
}

// padded makes jobs with args of at least so many bytes. They are random, so that Postgres cannot compress them away.
func padded(bytes int) func(int) warren.Request {
	noise := make([]byte, bytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it cannot fail
	padding := base64.RawURLEncoding.EncodeToString(noise)[:bytes-len(`{"n":0,"padding":""}`)]
	return func(n int) warren.Request { return noop.Request(noopArgs{N: n, Padding: padding}) }
}

// chained makes chains of so many jobs, each after the one before.
func chained(length int) func(int) warren.Request {
	return func(n int) warren.Request {
		request := plain(n)
		if n%length < length-1 {
			request = request.With(warren.WithRef(fmt.Sprint(n)))
		}
		if n%length > 0 {
			request = request.With(warren.WithAfterRefs(fmt.Sprint(n - 1)))
		}
		return request
	}
}

// fillFanIn puts the last job after all others.
func fillFanIn(ctx context.Context, s *site, jobs int) error {
	refs := make([]string, jobs-1)
	return fill(func(n int) warren.Request {
		if n == len(refs) {
			return plain(n).With(warren.WithAfterRefs(refs...), warren.WithPriority(1))
		}
		refs[n] = fmt.Sprint(n)
		return plain(n).With(warren.WithRef(refs[n]))
	})(ctx, s, jobs)
}

// fillSkewed puts about a seventh of the jobs on the hottest key, whose line then sets the pace.
func fillSkewed(ctx context.Context, s *site, jobs int) error {
	records := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, 10_000-1)
	return fill(func(n int) warren.Request { return plain(n).With(warren.WithKey(recordKey(int(records.Uint64())))) })(ctx, s, jobs)
}

// fillDelayed enqueues jobs that are all due at once beside a running worker, and returns at that time.
func fillDelayed(ctx context.Context, s *site, jobs int) error {
	s.work(ctx, 100, succeed)
	due := time.Now().Add(s.duration(2 * time.Second))
	if err := fill(func(n int) warren.Request { return plain(n).With(warren.WithNotBefore(due)) })(ctx, s, jobs); err != nil {
		return err
	}
	if time.Now().After(due) {
		return errors.New("the jobs were due before they were enqueued")
	}
	return sleep(ctx, time.Until(due))
}

func limit(limits warren.QueueLimits) step {
	return func(ctx context.Context, s *site, _ int) error { return s.client.SetQueue(ctx, "default", limits) }
}

// analyseEmpty tells the planner that Warren's tables are empty, and keeps autovacuum from telling it otherwise.
func analyseEmpty(ctx context.Context, s *site, _ int) error {
	rows, _ := s.pool.Query(ctx, "select format('warren.%I', tablename) from pg_tables where schemaname = 'warren'")
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, table := range tables {
		if _, err := s.pool.Exec(ctx, "alter table "+table+" set (autovacuum_enabled = off)"); err != nil {
			return err
		}
	}
	return s.settle(ctx)
}
