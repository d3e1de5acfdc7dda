// Command app is somebody else's application, which runs one job and prints how it ended.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/warrenjobs/warren"
)

var greet = warren.NewKind[string]("greet")

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := context.WithTimeout(context.Background(), 30*time.Second)
	defer stop()
	cfg, err := warren.ConfigFromEnv()
	if err != nil {
		return err
	}
	if err := warren.Migrate(ctx, cfg); err != nil {
		return err
	}
	client, err := warren.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	enqueued, err := client.Enqueue(ctx, greet.Request("world"))
	if err != nil {
		return err
	}
	worker, err := client.NewWorker(warren.WorkerConfig{})
	if err != nil {
		return err
	}
	greet.Handle(worker, func(_ context.Context, run *warren.Run[string]) error { return run.SetResult("Hello, " + run.Args) })

	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	job, err := client.Wait(ctx, enqueued.ID)
	fmt.Println(job.State, string(job.Result))
	stop()
	return errors.Join(err, <-stopped)
}
