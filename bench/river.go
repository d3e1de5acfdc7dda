package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

var riverSystem = &system{
	name: "River", column: "River", open: openRiver,
	unfinished: "river_job where state <> 'completed'",
	succeeded:  "select count(*) from river_job where state = 'completed'",
}

// Kind makes noopArgs a River job.
func (noopArgs) Kind() string { return "noop" }

type riverDriver struct {
	*trial
	tuning   tuning
	producer *river.Client[pgx.Tx]
	workers  []*river.Client[pgx.Tx]
}

func openRiver(ctx context.Context, t *trial, u tuning) (driver, error) {
	pool, err := t.connect(ctx, fmt.Sprint("pool_max_conns=", singleCallers+16)) // no caller waits for a connection
	if err != nil {
		return nil, err
	}
	database, quiet := riverpgxv5.New(pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(database, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}

	// The default cooldown of 100 ms would allow ten fetches a second, and as few notifications from a producer.
	cfg := river.Config{Logger: quiet, FetchCooldown: river.FetchCooldownMin}
	r := &riverDriver{trial: t, tuning: u}
	if r.producer, err = river.NewClient(database, &cfg); err != nil {
		return nil, err
	}
	cfg.FetchPollInterval = time.Duration(u.PollMillis) * time.Millisecond
	cfg.Queues = map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: cmp.Or(u.Slots, 1)}}
	cfg.Workers = river.NewWorkers()
	river.AddWorker(cfg.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[noopArgs]) error {
		t.handle(job.Args)
		return nil
	}))
	for i := range u.workers() {
		cfg.ID = fmt.Sprint("worker-", i)
		worker, err := river.NewClient(database, &cfg)
		if err != nil {
			return nil, err
		}
		r.workers = append(r.workers, worker)
	}
	return r, nil
}

func (r *riverDriver) bulk(ctx context.Context, jobs, keys int) error {
	if keys > 0 {
		return errors.New("serial keys are a paid feature of River")
	}
	size, callers := r.tuning.chunks(jobs)
	job := func(n int) river.InsertManyParams { return river.InsertManyParams{Args: noopArgs{N: n}} }
	return inChunks(jobs, size, callers, job, func(chunk []river.InsertManyParams) error {
		_, err := r.producer.InsertManyFast(ctx, chunk)
		return err
	})
}

func (r *riverDriver) enqueue(ctx context.Context, n int) error {
	_, err := r.producer.Insert(ctx, noopArgs{N: n}, nil)
	return err
}

func (r *riverDriver) singly(ctx context.Context, jobs int) error {
	return share(jobs, singleCallers, func(n int) error { return r.enqueue(ctx, n) })
}

func (r *riverDriver) paced(ctx context.Context, jobs, perSecond int) ([]float64, error) {
	return r.timeStarts(ctx, jobs, perSecond, func(n int, _ func()) error { return r.enqueue(ctx, n) })
}

func (r *riverDriver) startWorker(ctx context.Context) error {
	for _, worker := range r.workers {
		r.background(ctx, func(ctx context.Context) error {
			if err := worker.Start(ctx); err != nil {
				return err
			}
			<-worker.Stopped()
			return nil
		})
	}
	return nil
}
