package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren"
)

const (
	heldJobs = 100
	// heldQueue keeps the holder and its rescuer away from the backlog, which so stays whole for the drain.
	heldQueue = "held"
)

// holder is a worker process that keeps keyed jobs running, for reads to list and for another worker to rescue.
type holder struct {
	*site
	worker *child
	lease  time.Duration
	jobs   []warren.Enqueued
}

func startHolder(ctx context.Context, s *site) (*holder, error) {
	requests := make([]warren.Request, heldJobs)
	for n := range requests {
		requests[n] = keyed(heldJobs, warren.WithQueue(heldQueue))(n)
	}
	jobs, err := s.client.EnqueueMany(ctx, requests)
	if err != nil {
		return nil, err
	}
	defaults, err := warren.WorkerConfigFromEnv()
	if err != nil {
		return nil, err
	}
	h := &holder{site: s, jobs: jobs}
	h.lease = max(5*time.Second, s.duration(defaults.Lease)) // a shorter one could run out while the database is built
	s.handled.Store(0)
	if h.worker, err = h.startWorker(ctx, "-hold"); err != nil {
		return nil, err
	}
	return h, s.awaitHandled(ctx, heldJobs)
}

func (h *holder) startWorker(ctx context.Context, args ...string) (*child, error) {
	return h.startProcess(ctx, workerProcess{
		program: goWorker, args: args, slots: heldJobs,
		settings: []string{"WARREN_QUEUES=" + heldQueue, "WARREN_LEASE=" + h.lease.String(), "WARREN_SHUTDOWN_GRACE=0s"},
	})
}

// rescue kills the holder, and times another worker until it has taken every job back.
func (h *holder) rescue(ctx context.Context) error {
	rescuer, err := h.startWorker(ctx)
	if err != nil {
		return err
	}
	defer rescuer.stop()
	running := fmt.Sprintf("id between %d and %d and state = 'running'", h.jobs[0].ID, h.jobs[heldJobs-1].ID)
	if err := errors.Join(h.expectJobs(ctx, heldJobs, running), h.awaitWorkers(ctx, 2), h.awaitHeartbeat(ctx)); err != nil {
		return err
	}
	took, err := h.timed(ctx, func() error {
		if err := h.worker.kill(); err != nil {
			return err
		}
		return h.awaitNone(ctx, running)
	})
	if err != nil {
		return err
	}
	for _, job := range h.jobs {
		if last, err := h.client.Wait(ctx, job.ID); err != nil || last.State != warren.StateSucceeded {
			return errors.Join(err, fmt.Errorf("job %d did not succeed after its rescue", job.ID))
		}
	}
	h.record("large: rescue after SIGKILL, s", under("the lease plus 2 s", h.lease.Seconds()+2), took.Seconds())
	return nil
}

// awaitHeartbeat returns just after the holder has renewed its lease: the worst moment to die.
func (h *holder) awaitHeartbeat(ctx context.Context) error {
	var last time.Time
	return poll(ctx, 10*time.Millisecond, func() (bool, error) {
		workers, err := h.client.Workers(ctx)
		if err != nil {
			return false, err
		}
		before := last
		last = workers[0].SeenAt // the oldest
		return !before.IsZero() && last.After(before), nil
	})
}

func (h *holder) awaitNone(ctx context.Context, condition string) error {
	return poll(ctx, 20*time.Millisecond, func() (bool, error) {
		found, err := h.watcher.Exec(ctx, "select from warren.jobs where "+condition+" limit 1")
		return found.RowsAffected() == 0, err
	})
}
