// Package wake is the one way in which Warren's goroutines tell each other to look again.
package wake

import (
	"context"
	"time"
)

// Signal wakes one goroutine. Signals that arrive while it is busy merge into one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait returns after a Send or after the timeout, whichever is first. It returns false once ctx is done.
func (s Signal) Wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-s:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Await is Wait without a timeout.
func (s Signal) Await(ctx context.Context) bool {
	select {
	case <-s:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Sleep pauses for d. It returns false, and early, once ctx is done.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }
