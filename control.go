package warren

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// Cancel ends jobs for good. A waiting one never starts. A running one has its context cancelled within 2 s, and ends
// cancelled once its handler has returned, unless it had succeeded by then.
//
// Like Pause, Resume and Retry, it acts on the last link of each id's chain, and returns the ids that it took effect
// for, also beside an error. It passes over ids that name no job, or one that has ended otherwise. For a waiting job
// whose record an application's transaction has locked or is writing, it waits until that transaction ends.
func (c *Client) Cancel(ctx context.Context, ids ...int64) (done []int64, err error) {
	return c.control(ctx, store.Cancel, ids)
}

// Pause holds waiting jobs back, and asks running ones to wait at their next [Run.Progress]. A paused job keeps its
// place in its line, and a running one its slot and its key.
func (c *Client) Pause(ctx context.Context, ids ...int64) (done []int64, err error) {
	return c.control(ctx, store.Pause, ids)
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context, ids ...int64) (done []int64, err error) {
	return c.control(ctx, store.Resume, ids)
}

// Retry gives each chain that has ended a new link, with a fresh set of retries. Those with a key join the back of
// its line, in the order of their ids.
func (c *Client) Retry(ctx context.Context, ids ...int64) (done []int64, err error) {
	return c.control(ctx, store.Retry, ids)
}

// control goes in small transactions, the oldest jobs first.
func (c *Client) control(ctx context.Context, action store.Action, ids []int64) (done []int64, err error) {
	left, err := c.store.OnePerChain(ctx, ids)
	for pause := time.Millisecond; err == nil && len(left) > 0; pause = min(2*pause, 100*time.Millisecond) {
		var again []int64
		for chunk := range slices.Chunk(left, 1000) {
			acted, busy, err := c.store.Control(ctx, action, chunk)
			if done, again = append(done, acted...), append(again, busy...); err != nil {
				return done, err
			}
		}
		if left = again; len(left) > 0 && !wake.Sleep(ctx, pause) {
			err = fmt.Errorf("%s job %d, whose record is in use: %w", action, left[0], ctx.Err())
		}
	}
	return done, err
}

// Purge removes the chains that ended more than olderThan ago, in small steps, and returns how many there were.
// It never touches a chain that has not ended. With dryRun it only counts.
func (c *Client) Purge(ctx context.Context, olderThan time.Duration, dryRun bool) (chains int, err error) {
	if olderThan < 0 {
		return 0, fmt.Errorf("%w: the age must not be negative", ErrInvalidRequest)
	}
	for bookmark := int64(0); ; {
		var n int
		n, bookmark, err = c.store.Purge(ctx, store.Retention{Age: olderThan, FailedAge: olderThan}, dryRun, bookmark)
		if chains += n; err != nil || bookmark == 0 {
			return chains, err
		}
	}
}
