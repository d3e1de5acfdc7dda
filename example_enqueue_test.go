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

func printName(_ context.Context, run *warren.Run[GreetArgs]) error {
	fmt.Println(run.Args.Name)
	return nil
}

// Jobs with one key run one at a time and in order, however many slots are free.
func ExampleWithKey() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	var last warren.Enqueued
	for _, name := range []string{"first", "second", "third"} {
		last = must(client.Enqueue(ctx, Greet.Request(GreetArgs{name}, warren.WithKey("record:42"))))
	}
	Greet.Handle(worker, printName)
	defer start(ctx, worker)()
	must(client.Wait(ctx, last.ID))
	// Output:
	// first
	// second
	// third
}

// A burst of changes to one record becomes one run, of the newest job.
func ExampleWithLatest() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	stale := must(client.Enqueue(ctx, Greet.Request(GreetArgs{"stale"}, warren.WithKey("record:42"), warren.WithLatest())))
	must(client.Enqueue(ctx, Greet.Request(GreetArgs{"newest"}, warren.WithKey("record:42"), warren.WithLatest())))
	Greet.Handle(worker, printName)
	defer start(ctx, worker)()

	must(client.Wait(ctx, stale.ID)) // which follows it to the job that ran instead
	fmt.Println(must(client.Job(ctx, stale.ID)).State)
	// Output:
	// newest
	// superseded
}

// A request with an idempotency key is safe to send again.
func ExampleWithIdempotencyKey() {
	ctx, client, _, _, cleanUp := setUp()
	defer cleanUp()

	for range 2 {
		fmt.Printf("%+v\n", must(client.Enqueue(ctx, Greet.Request(GreetArgs{"once"}, warren.WithIdempotencyKey("order:17")))))
	}
	// Output:
	// {ID:1 Duplicate:false}
	// {ID:1 Duplicate:true}
}

// A job exists exactly if the application's own change does.
func ExampleClient_EnqueueTx() {
	ctx, client, pool, _, cleanUp := setUp()
	defer cleanUp()

	for _, name := range []string{"committed", "rolled back"} {
		_ = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := client.EnqueueTx(ctx, tx, Greet.Request(GreetArgs{name})); err != nil || name == "committed" {
				return err
			}
			return errors.New("the application's change failed")
		})
	}
	for job, err := range client.Jobs(ctx, warren.Filter{Kind: Greet.Name()}) {
		fmt.Println(string(job.Args), err)
	}
	// Output: {"name":"committed"} <nil>
}

// A fan-in: one job waits for others of the same call, and a batch label awaits them all.
func ExampleWithAfterRefs() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()

	report := warren.WithBatch("report")
	must(client.EnqueueMany(ctx, []warren.Request{
		Greet.Request(GreetArgs{"export"}, report, warren.WithRef("north")),
		Greet.Request(GreetArgs{"export"}, report, warren.WithRef("south")),
		Greet.Request(GreetArgs{"merge"}, report, warren.WithAfterRefs("north", "south")),
	}))
	Greet.Handle(worker, printName)
	defer start(ctx, worker)()
	fmt.Println(must(client.WaitBatch(ctx, "report", nil)).States)
	// Output:
	// export
	// export
	// merge
	// map[succeeded:3]
}

// Limits hold across all workers. Here one job may run and one more may wait.
func ExampleClient_SetQueue() {
	ctx, client, _, _, cleanUp := setUp()
	defer cleanUp()

	check(client.SetQueue(ctx, "geo", warren.QueueLimits{MaxRunning: new(1), MaxWaiting: new(1)}))
	for range 3 {
		_, err := client.Enqueue(ctx, Greet.Request(GreetArgs{}, warren.WithQueue("geo")))
		fmt.Println(errors.Is(err, warren.ErrQueueFull))
	}
	// Output:
	// false
	// false
	// true
}

// Each tick makes one job, however many workers have the schedule.
func ExampleWorker_Schedule() {
	ctx, _, _, worker, cleanUp := setUp()
	defer cleanUp()

	worker.Schedule(warren.Schedule{Name: "clock", Cron: "@every 1s", Job: Greet.Request(GreetArgs{"tick"})})
	ticks := make(chan string, 10)
	Greet.Handle(worker, func(_ context.Context, run *warren.Run[GreetArgs]) error {
		ticks <- run.Args.Name
		return nil
	})
	defer start(ctx, worker)()
	fmt.Println(<-ticks)
	// Output: tick
}

// An application takes the same lock that a keyed job needs.
func ExampleClient_Lock() {
	ctx, client, _, worker, cleanUp := setUp()
	defer cleanUp()
	Greet.Handle(worker, printName)
	defer start(ctx, worker)()

	lock := must(client.Lock(ctx, time.Second, "record:42"))
	enqueued := must(client.Enqueue(ctx, Greet.Request(GreetArgs{"after the edit"}, warren.WithKey("record:42"))))
	fmt.Println(must(client.Job(ctx, enqueued.ID)).State)
	check(lock.Close())
	must(client.Wait(ctx, enqueued.ID))
	// Output:
	// blocked
	// after the edit
}
