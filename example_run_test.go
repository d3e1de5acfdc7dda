//go:build unix

package warren_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren"
)

// What a handler returns decides what becomes of its job. Each attempt keeps its own row.
func ExampleRetryAfter() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	Greet.Handle(worker, func(_ context.Context, run *warren.Run[GreetArgs]) error {
		if run.Job.Retries == 0 {
			return warren.RetryAfter(10*time.Millisecond, errors.New("the service is busy"))
		}
		return warren.Permanent(errors.New("no such patron"))
	})
	defer start(ctx, worker)()
	must(client.Wait(ctx, must(client.Enqueue(ctx, Greet.Request(GreetArgs{}))).ID))

	for job, err := range client.Jobs(ctx, warren.Filter{Attempts: true}) {
		check(err)
		fmt.Printf("%d %s: %s\n", job.ID, job.State, job.Error)
	}
	// Output:
	// 2 failed: no such patron
	// 1 failed: the service is busy
}

// The handler's writes and the job's success are one commit, so they happen exactly once.
func ExampleRun_CompleteTx() {
	ctx, client, pool, worker, cleanUp := setUp()
	defer cleanUp()
	must(pool.Exec(ctx, "create table greeting (name text)"))

	Greet.Handle(worker, func(ctx context.Context, run *warren.Run[GreetArgs]) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, "insert into greeting values ($1)", run.Args.Name); err != nil {
				return err
			}
			return run.CompleteTx(ctx, tx)
		})
	})
	defer start(ctx, worker)()
	job := must(client.Wait(ctx, must(client.Enqueue(ctx, Greet.Request(GreetArgs{"world"}))).ID))
	fmt.Println(job.State, must(pool.Exec(ctx, "select from greeting")).RowsAffected())
	// Output: succeeded 1
}

// Progress and messages are stored with the attempt, for people to read.
func ExampleRun_Progress() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	Greet.Handle(worker, func(ctx context.Context, run *warren.Run[GreetArgs]) error {
		for row := range int64(100) {
			if row == 17 {
				run.Message(warren.LevelWarning, "row 17 has no barcode")
			}
			if err := run.Progress(ctx, row+1, 100, "rows"); err != nil {
				return err // it was cancelled or interrupted
			}
		}
		return nil
	})
	defer start(ctx, worker)()
	job := must(client.Wait(ctx, must(client.Enqueue(ctx, Greet.Request(GreetArgs{}))).ID))
	fmt.Println(*job.Progress, job.Messages)
	// Output: {100 100 rows} [{warning row 17 has no barcode}]
}

// Follow-up jobs are stored together with the job's success. Middleware wraps every handler.
func ExampleRun_FollowUp() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	split := warren.NewKind[[]string]("split")
	split.Handle(worker, func(_ context.Context, run *warren.Run[[]string]) error {
		for _, name := range run.Args {
			run.FollowUp(Greet.Request(GreetArgs{name}, warren.WithKey("list"), warren.WithBatch(run.Job.Batch)))
		}
		return nil
	})
	Greet.Handle(worker, printName)
	worker.Use(func(ctx context.Context, job *warren.Job, next func(context.Context) error) error {
		fmt.Println("starting", job.Kind)
		return next(ctx)
	})
	defer start(ctx, worker)()
	must(client.Enqueue(ctx, split.Request([]string{"north", "south"}, warren.WithBatch("all"))))
	must(client.WaitBatch(ctx, "all", nil))
	// Output:
	// starting split
	// starting greet
	// north
	// starting greet
	// south
}

// Any link's id stands for its chain.
func ExampleClient_Cancel() {
	ctx, client, _, _, cleanUp := setUp()
	defer cleanUp()

	id := must(client.Enqueue(ctx, Greet.Request(GreetArgs{}))).ID
	must(client.Cancel(ctx, id))
	fmt.Println(must(client.Job(ctx, id)).Current)

	must(client.Retry(ctx, must(client.JobIDs(ctx, warren.Filter{State: warren.StateCancelled}))...))
	fmt.Println(must(client.Job(ctx, id)).Current)
	// Output:
	// {1 cancelled}
	// {2 queued}
}

func ExampleClient_WhyWaiting() {
	ctx, client, _, _, cleanUp := setUp()
	defer cleanUp()

	request := Greet.Request(GreetArgs{}, warren.WithKey("record:42"))
	enqueued := must(client.EnqueueMany(ctx, []warren.Request{request, request}))
	for _, reason := range must(client.WhyWaiting(ctx, enqueued[1].ID)) {
		fmt.Println(reason.Text)
	}
	// Output:
	// It waits for job 1, which is ahead of it on the key "record:42".
	// It has no worker: no live worker serves the queue "default".
	// In turn, job 1 has no worker: no live worker serves the queue "default".
}
