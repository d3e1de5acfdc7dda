// Package warrentest helps an application test its use of Warren, on a real Postgres.
package warrentest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
)

// Open makes a database for one test on the server that the URL names, and drops it afterwards. The pool is for the
// application's own tables. The client uses no broker.
func Open(t testing.TB, serverURL string) (*warren.Client, *pgxpool.Pool) {
	t.Helper()
	admin, err := pgxpool.New(t.Context(), serverURL)
	must(t, err)
	t.Cleanup(admin.Close)
	cfg := admin.Config()
	cfg.ConnConfig.Database = "warrentest_" + strings.ToLower(rand.Text())
	_, err = admin.Exec(t.Context(), "create database "+cfg.ConnConfig.Database)
	must(t, err)
	t.Cleanup(func() {
		_, err := admin.Exec(context.Background(), "drop database "+cfg.ConnConfig.Database+" with (force)")
		must(t, err)
	})

	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	must(t, err)
	t.Cleanup(pool.Close)
	log := zerolog.New(t.Output()).Level(zerolog.WarnLevel)
	client, err := warren.New(t.Context(), pool, warren.Config{AutoMigrate: true, Logger: &log})
	must(t, err)
	t.Cleanup(client.Close)
	return client, pool
}

// Enqueued is a job that waits, with its args decoded.
type Enqueued[T any] struct {
	Job  warren.Job
	Args T
}

// RequireEnqueued fails the test unless exactly count jobs of the kind are committed and have not ended. It returns
// them, the oldest first.
func RequireEnqueued[T any](t testing.TB, client *warren.Client, kind warren.Kind[T], count int) []Enqueued[T] {
	t.Helper()
	var all []Enqueued[T]
	for job, err := range client.Jobs(t.Context(), warren.Filter{Kind: kind.Name(), Live: true}) {
		must(t, err)
		enqueued := Enqueued[T]{Job: job}
		must(t, json.Unmarshal(job.Args, &enqueued.Args))
		all = append(all, enqueued)
	}
	if len(all) != count {
		t.Fatalf("%d jobs of kind %s are enqueued, not %d", len(all), kind.Name(), count)
	}
	slices.Reverse(all)
	return all
}

// Run enqueues a job, lets a real worker run the handler on it once, and returns that attempt. If the attempt is
// retried or snoozed, the job is left waiting on a queue of its own, which nothing serves.
func Run[T any](
	t testing.TB, client *warren.Client, kind warren.Kind[T], handler func(context.Context, *warren.Run[T]) error,
	args T, options ...warren.Option,
) warren.Job {
	t.Helper()
	queue := "warrentest." + rand.Text()
	enqueued, err := client.Enqueue(t.Context(), kind.Request(args, options...).With(warren.WithQueue(queue)))
	must(t, err)
	worker, err := client.NewWorker(warren.WorkerConfig{
		Queues: []string{queue}, Concurrency: 1, PollInterval: 10 * time.Millisecond, ShutdownGrace: new(time.Hour),
	})
	must(t, err)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	started := false
	worker.Use(func(ctx context.Context, _ *warren.Job, next func(context.Context) error) error {
		started = true
		stop() // the worker claims no more, and waits for this one
		return next(ctx)
	})
	kind.Handle(worker, handler)
	must(t, worker.Run(ctx))

	job, err := client.Job(t.Context(), enqueued.ID)
	must(t, err)
	if !started {
		t.Fatalf("job %d did not start: it is %s", job.ID, job.State)
	}
	return job
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
