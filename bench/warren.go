package main

import (
	"context"
	"crypto/rand"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
)

type noopArgs struct {
	N int `json:"n"`
}

var noop = warren.NewKind[noopArgs]("noop")

// warrenSystem is Warren through its public API, with default settings apart from the concurrency.
func warrenSystem(stack *devstack.Stack, mode warren.Mode) system {
	return system{
		name:       "Warren " + string(mode),
		unfinished: "select exists (select from warren.jobs where ended_at is null)",
		succeeded:  "select count(*) from warren.jobs where state = 'succeeded'",
		open: func(ctx context.Context, databaseURL string) (instance, error) {
			client, err := warren.Open(ctx, warren.Config{
				DatabaseURL: databaseURL, AutoMigrate: true, Mode: mode, Namespace: rand.Text(),
				AMQPURL: stack.RabbitMQ.AMQPURL(), STOMPURL: stack.RabbitMQ.STOMPURL(),
			})
			return warrenInstance{client}, err
		},
	}
}

type warrenInstance struct{ client *warren.Client }

func (w warrenInstance) enqueue(ctx context.Context, jobs int) error {
	requests := make([]warren.Request, jobs)
	for i := range requests {
		requests[i] = noop.Request(noopArgs{N: i})
	}
	_, err := w.client.EnqueueMany(ctx, requests)
	return err
}

func (w warrenInstance) work(ctx context.Context, slots int, handle func()) error {
	worker, err := w.client.NewWorker(warren.WorkerConfig{Concurrency: slots})
	if err != nil {
		return err
	}
	noop.Handle(worker, func(context.Context, *warren.Run[noopArgs]) error {
		handle()
		return nil
	})
	return worker.Run(ctx)
}

func (w warrenInstance) close() { w.client.Close() }
