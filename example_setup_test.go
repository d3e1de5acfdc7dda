//go:build unix

package warren_test

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// setUp does for the other examples what the package's own spells out: a client and a worker, on a new database.
func setUp() (ctx context.Context, client *warren.Client, pool *pgxpool.Pool, worker *warren.Worker, cleanUp func()) {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	pool = must(pgxpool.New(ctx, testbed.ExampleDatabase()))
	client = must(warren.New(ctx, pool, warren.Config{Logger: new(zerolog.Nop())}))
	worker = must(client.NewWorker(warren.WorkerConfig{PollInterval: 10 * time.Millisecond}))
	return ctx, client, pool, worker, func() {
		client.Close()
		pool.Close()
		cancel()
	}
}

// start runs a worker in the background.
func start(ctx context.Context, worker *warren.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	return func() {
		cancel()
		check(<-stopped)
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
