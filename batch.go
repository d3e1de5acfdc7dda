package warren

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/wake"
)

// Batch is how the jobs with one label stand. Each chain counts once, by its last link.
type Batch struct {
	Name   string        `json:"name"`
	Total  int           `json:"total"`
	Ended  int           `json:"ended"`
	States map[State]int `json:"states"`
	// Progress goes from 0 to 1. An ended job counts in full, and a running one as far as it has reported.
	Progress float64 `json:"progress"`
}

// Succeeded reports whether every job has succeeded, or was superseded.
func (b Batch) Succeeded() bool { return b.States[StateSucceeded]+b.States[StateSuperseded] == b.Total }

// Batch reads a batch, or returns [ErrNotFound] if no job has the label.
func (c *Client) Batch(ctx context.Context, name string) (Batch, error) {
	if err := checkText("batch", name); err != nil {
		return Batch{}, fmt.Errorf("%w: %w", ErrInvalidRequest, err)
	}
	stored, err := c.store.Batch(ctx, name)
	if err != nil {
		return Batch{}, err
	} else if len(stored.States) == 0 {
		return Batch{}, fmt.Errorf("%w in the batch %q", ErrNotFound, name)
	}
	b := Batch{Name: name, States: map[State]int{}}
	for state, count := range stored.States {
		if b.States[State(state)], b.Total = count, b.Total+count; State(state).Ended() {
			b.Ended += count
		}
	}
	b.Progress = (float64(b.Ended) + stored.Underway) / float64(b.Total)
	return b, nil
}

// Batches lists up to limit batches, those with the newest jobs first.
func (c *Client) Batches(ctx context.Context, limit int) ([]Batch, error) {
	if limit < 1 {
		return nil, fmt.Errorf("%w: limit must be at least 1", ErrInvalidRequest)
	}
	names, err := c.store.Batches(ctx, limit)
	batches := make([]Batch, 0, len(names))
	for _, name := range names {
		if b, err := c.Batch(ctx, name); err == nil {
			batches = append(batches, b)
		} else if !errors.Is(err, ErrNotFound) { // or else it was purged meanwhile
			return nil, err
		}
	}
	return batches, err
}

// WaitBatch returns once every job of the batch has ended, also those that joined it meanwhile. If tell is not nil,
// it hears how the batch stands as it goes.
func (c *Client) WaitBatch(ctx context.Context, name string, tell func(Batch)) (Batch, error) {
	for found := false; ; {
		began := time.Now()
		b, err := c.Batch(ctx, name)
		if giveUp(err, found) || err == nil && b.Ended == b.Total {
			return b, err
		}
		if found = found || err == nil; err == nil && tell != nil {
			tell(b)
		}
		if !wake.Sleep(ctx, max(100*time.Millisecond, min(5*time.Since(began), 2*time.Second))) { // a large one is slow to count
			return b, fmt.Errorf("wait for the batch %q: %w", name, ctx.Err())
		}
	}
}
