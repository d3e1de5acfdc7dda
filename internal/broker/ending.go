package broker

import "context"

// Ending gives a Conn its Done and Err.
type Ending struct {
	state context.Context //nolint:containedctx // used as a once-only error, not to bound a call
	end   context.CancelCauseFunc
}

// NewEnding returns an Ending that has not happened.
func NewEnding() *Ending {
	state, end := context.WithCancelCause(context.Background())
	return &Ending{state, end}
}

// End records why the connection is over. The first reason stands.
func (e *Ending) End(reason error) { e.end(reason) }

// Done is closed by End.
func (e *Ending) Done() <-chan struct{} { return e.state.Done() }

// Err is the reason given to End, or nil before it.
func (e *Ending) Err() error { return context.Cause(e.state) }
