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
	for pause, found := 2*time.Millisecond, false; ; pause = min(pause*3/2, 200*time.Millisecond) {
		last, ended, err := c.store.Follow(ctx, id)
		if err == nil {
			id, found = last, true
		}
		if ended {
			var job Job
			if job, err = c.Job(ctx, id); err == nil {
				return job, nil
			}
		}
		if err != nil && (!found || errors.Is(err, ErrNotFound)) {
			return Job{}, err
		}
		if !wake.Sleep(ctx, pause) {
			return Job{}, fmt.Errorf("wait for job %d: %w", id, ctx.Err())
		}
	}
}

// Filter selects jobs. A zero field selects all.
type Filter struct {
	State State
	Kind  string
	Queue string
	Key   string
	// Attempts includes the attempts that were retried. Without it only each chain's last link is listed, so that
	// StateFailed means failed for good.
	Attempts bool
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
	return cmp.Or(checkText("kind", f.Kind), checkText("queue", f.Queue), checkText("key", f.Key))
}

// Jobs lists jobs, the newest first. It reads a page at a time and holds no connection in between. An error is the
// last thing that it yields.
func (c *Client) Jobs(ctx context.Context, filter Filter) iter.Seq2[Job, error] {
	return func(yield func(Job, error) bool) {
		if err := filter.check(); err != nil {
			yield(Job{}, fmt.Errorf("%w: %w", ErrInvalidRequest, err))
			return
		}
		where := store.Filter{
			State: string(filter.State), Kind: filter.Kind, Queue: filter.Queue, Key: filter.Key, Attempts: filter.Attempts,
		}
		before, left := int64(math.MaxInt64), cmp.Or(filter.Limit, math.MaxInt)
		for size := 50; left > 0; {
			page, more, err := c.store.Jobs(ctx, where, before, min(size, left))
			if err != nil {
				yield(Job{}, err)
				return
			}
			for _, job := range page {
				if before = job.ID; !yield(newJob(job), nil) {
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
