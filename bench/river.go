package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// Kind makes noopArgs a River job.
func (noopArgs) Kind() string { return "noop" }

var quiet = slog.New(slog.DiscardHandler)

// riverSystem is River with the shortest fetch cooldown that it allows. Its default of 100 ms would cap it at ten
// fetches a second.
func riverSystem() system {
	return system{
		name:       "River",
		unfinished: "select exists (select from river_job where state in ('available', 'running'))",
		succeeded:  "select count(*) from river_job where state = 'completed'",
		open: func(ctx context.Context, databaseURL string) (instance, error) {
			pool, err := pgxpool.New(ctx, databaseURL+"?pool_max_conns=16")
			if err != nil {
				return nil, err
			}
			migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: quiet})
			if err == nil {
				_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
			}
			if err != nil {
				pool.Close()
				return nil, err
			}
			return riverInstance{pool}, nil
		},
	}
}

type riverInstance struct{ pool *pgxpool.Pool }

func (r riverInstance) enqueue(ctx context.Context, jobs int) error {
	client, err := river.NewClient(riverpgxv5.New(r.pool), &river.Config{Logger: quiet})
	if err != nil {
		return err
	}
	params := make([]river.InsertManyParams, jobs)
	for i := range params {
		params[i].Args = noopArgs{N: i}
	}
	_, err = client.InsertManyFast(ctx, params)
	return err
}

func (r riverInstance) work(ctx context.Context, slots int, handle func()) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(context.Context, *river.Job[noopArgs]) error {
		handle()
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(r.pool), &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: time.Millisecond, FetchPollInterval: 5 * time.Millisecond,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: slots}},
	})
	if err != nil {
		return err
	}
	running := context.WithoutCancel(ctx)
	if err := client.Start(running); err != nil {
		return err
	}
	<-ctx.Done()
	return client.Stop(running)
}

func (r riverInstance) close() { r.pool.Close() }
