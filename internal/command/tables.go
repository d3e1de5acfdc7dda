//go:build unix

package command

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/warrenjobs/warren"
)

// Schedule is a job to enqueue at set times.
type Schedule struct {
	Cron     string         `toml:"cron"`
	Timezone string         `toml:"timezone"`
	Job      map[string]any `toml:"job"` // a request, whose args have no type
}

func (s Schedule) request() (request warren.Request, err error) {
	encoded, err := json.Marshal(s.Job)
	if err == nil {
		err = json.Unmarshal(encoded, &request)
	}
	return request, err
}

// Queue is the limits that a worker gives a queue when it starts. One that is left out stays as it is.
type Queue struct {
	MaxRunning *int   `toml:"max_running"`
	MaxWaiting *int   `toml:"max_waiting"`
	Rate       string `toml:"rate"`
}

func (q Queue) limits() (warren.QueueLimits, error) {
	limits := warren.QueueLimits{MaxRunning: q.MaxRunning, MaxWaiting: q.MaxWaiting}
	switch {
	case q.MaxRunning != nil && *q.MaxRunning < 1:
		return limits, errors.New("max_running must be at least 1")
	case q.MaxWaiting != nil && *q.MaxWaiting < 0:
		return limits, errors.New("max_waiting must not be negative")
	case q.Rate != "":
		limits.Rate = &warren.Rate{}
		if err := limits.Rate.UnmarshalText([]byte(q.Rate)); err != nil {
			return limits, fmt.Errorf("rate: %w", err)
		}
	}
	return limits, nil
}

// SetQueues applies the file's queue limits.
func (f *File) SetQueues(ctx context.Context, client *warren.Client) error {
	for name, queue := range f.Queues {
		limits, _ := queue.limits() // Load has checked them
		if err := client.SetQueue(ctx, name, limits); err != nil {
			return err
		}
	}
	return nil
}
