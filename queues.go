package warren

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// NoLimit lifts a limit of a queue.
const NoLimit = -1

// Rate allows at most Jobs starts in any stretch of Period. As text it is like "10/1m".
type Rate struct {
	Jobs   int
	Period time.Duration
}

func (r Rate) String() string { return fmt.Sprintf("%d/%s", r.Jobs, r.Period) }

// MarshalText is [Rate.String].
func (r Rate) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads N/DURATION. A bare unit is one of it, as in "10/s".
func (r *Rate) UnmarshalText(text []byte) error {
	jobsText, periodText, _ := strings.Cut(string(text), "/")
	jobs, jobsErr := strconv.Atoi(jobsText)
	period, err := time.ParseDuration(periodText)
	if err != nil {
		period, err = time.ParseDuration("1" + periodText)
	}
	if jobsErr != nil || err != nil || jobs < 1 || period <= 0 {
		return fmt.Errorf("%q is not a rate like 10/1m", text)
	}
	*r = Rate{jobs, period}
	return nil
}

// QueueLimits bound a queue across all workers. When they are set, a nil field stays as it is and [NoLimit] lifts
// one; when they are read, a nil field is no limit.
type QueueLimits struct {
	// MaxRunning is the most jobs that run at once, at least 1.
	MaxRunning *int `json:"max_running,omitzero"`
	// MaxWaiting is the most jobs that wait, in any state, beyond those that MaxRunning has a place for. Further
	// requests are refused with [ErrQueueFull], but retries never are. So 0 means: run now or refuse.
	MaxWaiting *int `json:"max_waiting,omitzero"`
	// Rate holds jobs back without spending their retries. Jobs of NoLimit lifts it.
	Rate *Rate `json:"rate,omitzero"`
}

func (l QueueLimits) check(queue string) error {
	limit := func(name string, value *int, least int) error {
		if value == nil || *value == NoLimit {
			return nil
		}
		return within(fmt.Sprintf("queue %q: %s", queue, name), *value, least, math.MaxInt32/2)
	}
	err := cmp.Or(checkBrokerName("the queue", queue, 128), limit("max_running", l.MaxRunning, 1), limit("max_waiting", l.MaxWaiting, 0))
	if l.Rate != nil && l.Rate.Jobs != NoLimit {
		return cmp.Or(err, limit("rate", &l.Rate.Jobs, 1), within("the rate's period", l.Rate.Period, time.Millisecond, 366*day))
	}
	return err
}

// SetQueue changes a queue's limits while workers run. Lowering one stops no job that is running or waiting already.
func (c *Client) SetQueue(ctx context.Context, queue string, limits QueueLimits) error {
	return c.setQueue(ctx, queue, limits, nil)
}

// PauseQueue keeps the queue's jobs from starting. Those that are running go on, and new ones are still accepted.
func (c *Client) PauseQueue(ctx context.Context, queue string) error {
	return c.setQueue(ctx, queue, QueueLimits{}, new(true))
}

// ResumeQueue undoes [Client.PauseQueue].
func (c *Client) ResumeQueue(ctx context.Context, queue string) error {
	return c.setQueue(ctx, queue, QueueLimits{}, new(false))
}

func (c *Client) setQueue(ctx context.Context, queue string, limits QueueLimits, paused *bool) error {
	if err := limits.check(queue); err != nil {
		return err
	}
	change := store.Limits{Paused: paused, MaxRunning: limits.MaxRunning, MaxWaiting: limits.MaxWaiting}
	if limits.Rate != nil {
		change.RateJobs, change.RatePeriod = &limits.Rate.Jobs, &limits.Rate.Period
	}
	return c.store.SetQueue(ctx, queue, change)
}

// QueueInfo is a queue that has live jobs, limits or workers.
type QueueInfo struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
	QueueLimits
	Running int `json:"running"`
	// Waiting is the jobs that are due, and Scheduled those that are not yet.
	Waiting   int `json:"waiting"`
	Scheduled int `json:"scheduled"`
	Workers   int `json:"workers"`
	// OldestJobID is the waiting job that has been due the longest, since OldestDueAt; OldestWait is how long ago that
	// was, by the database's clock.
	OldestJobID int64         `json:"oldest_job_id,omitzero"`
	OldestWait  time.Duration `json:"-"`
	OldestDueAt time.Time     `json:"oldest_due_at,omitzero"`
}

// Queues lists the queues, by name.
func (c *Client) Queues(ctx context.Context) ([]QueueInfo, error) {
	stored, err := c.store.Queues(ctx)
	queues := make([]QueueInfo, len(stored))
	for i, q := range stored {
		queues[i] = QueueInfo{
			Name: q.Name, Paused: *q.Paused, QueueLimits: QueueLimits{MaxRunning: q.MaxRunning, MaxWaiting: q.MaxWaiting},
			Running: q.Running, Waiting: q.Waiting, Scheduled: q.Scheduled, Workers: q.Workers,
			OldestJobID: q.OldestJobID, OldestWait: q.OldestWait, OldestDueAt: q.OldestDueAt.Time,
		}
		if q.RateJobs != nil {
			queues[i].Rate = &Rate{*q.RateJobs, *q.RatePeriod}
		}
	}
	return queues, err
}
