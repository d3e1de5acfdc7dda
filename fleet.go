package warren

import (
	"context"
	"time"
)

// WorkerInfo is a registered worker, as of its last heartbeat.
type WorkerInfo struct {
	ID string `json:"id"`
	// Alive is false from the end of its lease until its jobs have been taken back.
	Alive bool `json:"alive"`
	// Mode is the one that it is really in: polling, while it cannot use its broker.
	Mode   Mode     `json:"mode"`
	Queues []string `json:"queues"`
	Kinds  []string `json:"kinds"`
	// Concurrency is its slots, and Running how many are in use.
	Concurrency int `json:"concurrency"`
	Running     int `json:"running"`
	// Stuck is the jobs whose handlers ignore their cancelled contexts.
	Stuck     []int64   `json:"stuck"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
}

// Workers lists the registered workers, the oldest first.
func (c *Client) Workers(ctx context.Context) ([]WorkerInfo, error) {
	stored, err := c.store.Workers(ctx)
	workers := make([]WorkerInfo, len(stored))
	for i, w := range stored {
		workers[i] = WorkerInfo{
			ID: w.ID, Alive: w.Alive, Mode: Mode(w.Mode), Queues: w.Queues, Kinds: w.Kinds, Concurrency: w.Slots,
			Running: w.Running, Stuck: w.Stuck, StartedAt: w.StartedAt, SeenAt: w.SeenAt,
		}
	}
	return workers, err
}

// Served reports whether a live worker has a handler for the kind and serves the queue.
func (c *Client) Served(ctx context.Context, kind, queue string) (bool, error) {
	return c.store.Served(ctx, kind, queue)
}
