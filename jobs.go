package warren

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// Job reads one attempt. [Job.Current] says how its chain stands.
func (c *Client) Job(ctx context.Context, id int64) (Job, error) {
	job, err := c.store.Job(ctx, id)
	return newJob(job), err
}

// Wait follows a job through its retries and superseders, and returns the attempt that ends it for good. That the
// job failed is not an error: see [Job.State]. Once it has found the job, Wait outlasts any absence of Postgres.
func (c *Client) Wait(ctx context.Context, id int64) (Job, error) {
	return c.Watch(ctx, id, func(Standing) {})
}

// Standing is how the attempt that does a job's work stands at one moment.
type Standing struct {
	Link
	Paused   bool
	Progress *Progress
}

// Watch is [Client.Wait] that also tells how the job stands, at least five times a second.
func (c *Client) Watch(ctx context.Context, id int64, tell func(Standing)) (Job, error) {
	for pause, found := 2*time.Millisecond, false; ; pause = min(pause*3/2, 200*time.Millisecond) {
		now, err := c.store.Follow(ctx, id)
		if err == nil {
			id, found = now.ID, true
			tell(Standing{Link{now.ID, State(now.State)}, now.Paused, (*Progress)(now.Progress)})
		}
		if State(now.State).Ended() {
			var job Job
			if job, err = c.Job(ctx, id); err == nil {
				return job, nil
			}
		}
		if giveUp(err, found) {
			return Job{}, err
		}
		if !wake.Sleep(ctx, pause) {
			return Job{}, fmt.Errorf("wait for job %d: %w", id, ctx.Err())
		}
	}
}

// giveUp says whether an error ends a wait. Once the wait has found its jobs, it outlasts any absence of Postgres.
func giveUp(err error, found bool) bool { return err != nil && (!found || errors.Is(err, ErrNotFound)) }

// Filter selects jobs. A zero field selects all.
type Filter struct {
	State State
	Kind  string
	Queue string
	Key   string
	Batch string
	// Before selects only lower ids, to go on from the last job of an earlier list.
	Before int64
	// Attempts includes the attempts that were retried. Without it only each chain's last link is listed, so that
	// StateFailed means failed for good.
	Attempts bool
	// Live selects only the jobs that have not ended, and Ended only those that have.
	Live, Ended bool
	// Brief leaves out what may be large: Args, Metadata, After, Messages and Result.
	Brief bool
	// Limit is the most jobs to list.
	Limit int
}

func (f Filter) check() error {
	if states := slices.Concat(liveStates, endedStates); f.State != "" && !slices.Contains(states, f.State) {
		return fmt.Errorf("state must be one of %v", states)
	}
	if f.Limit < 0 {
		return errors.New("limit must not be negative")
	}
	return cmp.Or(checkText("kind", f.Kind), checkText("queue", f.Queue), checkText("key", f.Key), checkText("batch", f.Batch))
}

func (f Filter) stored() (store.Filter, error) {
	if err := f.check(); err != nil {
		return store.Filter{}, fmt.Errorf("%w: %w", ErrInvalidRequest, err)
	}
	return store.Filter{
		State: string(f.State), Kind: f.Kind, Queue: f.Queue, Key: f.Key, Attempts: f.Attempts, Live: f.Live, Ended: f.Ended,
		Batch: f.Batch, Before: f.Before, Brief: f.Brief,
	}, nil
}

// JobIDs returns the ids of the jobs that match at this moment, the newest first, for [Client.Cancel] and its like.
func (c *Client) JobIDs(ctx context.Context, filter Filter) ([]int64, error) {
	where, err := filter.stored()
	if err != nil {
		return nil, err
	}
	return c.store.IDs(ctx, where, cmp.Or(filter.Limit, math.MaxInt))
}

// Jobs lists jobs, the newest first. It reads a page at a time and holds no connection in between. An error is the
// last thing that it yields.
func (c *Client) Jobs(ctx context.Context, filter Filter) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		where, err := filter.stored()
		if err != nil {
			yield(Job{}, err)
			return
		}
		left := cmp.Or(filter.Limit, math.MaxInt)
		for size := 50; left > 0; {
			page, more, err := c.store.Jobs(ctx, where, min(size, left))
			if err != nil {
				yield(Job{}, err)
				return
			}
			for _, job := range page {
				if where.Before = job.ID; !yield(newJob(job), nil) {
					return
				}
			}
			if !more {
				return
			}
			left, size = left-len(page), min(2*len(page), 2000) // a page of large jobs comes back short
		}
	}
}
