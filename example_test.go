//go:build unix

package warren_test

import (
	"context"
	"fmt"
	"log"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

type GreetArgs struct {
	Name string `json:"name"`
}

// Producers and workers share a kind, usually as a package-level variable.
var Greet = warren.NewKind[GreetArgs]("greet")

// A job from its enqueue to its result.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	client, err := warren.Open(ctx, warren.Config{DatabaseURL: testbed.ExampleDatabase(), AutoMigrate: true})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	enqueued, err := client.Enqueue(ctx, Greet.Request(GreetArgs{Name: "world"}))
	if err != nil {
		log.Panic(err)
	}

	worker, err := client.NewWorker(warren.WorkerConfig{})
	if err != nil {
		log.Panic(err)
	}
	Greet.Handle(worker, func(_ context.Context, run *warren.Run[GreetArgs]) error {
		return run.SetResult("Hello, " + run.Args.Name)
	})
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()

	job, err := client.Wait(ctx, enqueued.ID)
	fmt.Println(job.State, string(job.Result), err)

	stop()
	fmt.Println(<-stopped)
	// Output:
	// succeeded "Hello, world" <nil>
	// <nil>
}
