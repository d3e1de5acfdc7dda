package warren

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// Activity is the runs that ended in one step of time, across all workers.
type Activity struct {
	// At is when the step began.
	At time.Time
	// Failed counts every attempt that failed, also those that were retried or lost with their worker.
	Succeeded, Failed int
	// MeanWait and MaxWait are of the time from when those jobs were due until they started.
	MeanWait, MaxWait time.Duration
}

// Activity reads the last span of time, at most 24 hours, in steps of a multiple of 10 s, the oldest first. The last step
// is not over yet. Workers store their counts every 2 s, so one that is killed loses its last few.
func (c *Client) Activity(ctx context.Context, span, step time.Duration) ([]Activity, error) {
	if step <= 0 || step%store.ActivityStep != 0 || span < step || span > store.ActivitySpan {
		return nil, fmt.Errorf("%w: the step must be a multiple of %s, and the span from one step to %s",
			ErrInvalidRequest, store.ActivityStep, store.ActivitySpan)
	}
	stored, err := c.store.Activity(ctx, span, step)
	steps := make([]Activity, len(stored))
	for i, a := range stored {
		mean := time.Duration(a.TotalWait / float64(max(a.Started, 1)) * float64(time.Second))
		steps[i] = Activity{At: a.At, Succeeded: int(a.Succeeded), Failed: int(a.Failed), MeanWait: mean, MaxWait: a.LongestWait}
	}
	return steps, err
}
