package warren

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenjobs/warren/internal/store"
)

// saveFunc is the way into Postgres that one of the enqueues takes.
type saveFunc func(context.Context, []store.Request) ([]store.Answer, error)

func saveIn(tx store.Tx) saveFunc {
	return func(ctx context.Context, requests []store.Request) ([]store.Answer, error) {
		return store.EnqueueTx(ctx, tx, requests)
	}
}

// call is one all-or-nothing enqueue, which may come in several parts. Every door goes through it.
type call struct {
	middleware []EnqueueMiddleware
	save       saveFunc
	enqueued   []Enqueued     // by the parts so far
	refs       map[string]int // the requests' indexes
}

func (c *Client) newCall(save saveFunc) *call {
	return &call{middleware: c.cfg.EnqueueMiddleware, save: save}
}

func (c *call) enqueue(ctx context.Context, requests []Request) ([]Enqueued, error) {
	next := EnqueueFunc(c.store)
	if len(c.middleware) > 0 {
		requests = slices.Clone(requests)
	}
	for _, wrap := range slices.Backward(c.middleware) {
		next = wrap(next)
	}
	return next(ctx, requests)
}

func (c *call) store(ctx context.Context, requests []Request) ([]Enqueued, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	first := len(c.enqueued)
	refuse := func(i int, sort, reason error) error {
		return &RequestError{Index: first + i, Err: fmt.Errorf("%w: %w", sort, reason), alone: first+len(requests) == 1}
	}
	stored := make([]store.Request, len(requests))
	for i := range requests {
		var err error
		if stored[i], err = c.prepare(&requests[i], first+i); err != nil {
			return nil, refuse(i, ErrInvalidRequest, err)
		}
	}
	answers, err := c.save(ctx, stored)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		if answer.QueueFull {
			return nil, refuse(i, ErrQueueFull, errors.New(answer.Refusal))
		} else if answer.Refusal != "" {
			return nil, refuse(i, ErrInvalidRequest, errors.New(answer.Refusal))
		}
	}
	c.enqueued = slices.Grow(c.enqueued, len(answers))
	for _, answer := range answers {
		c.enqueued = append(c.enqueued, Enqueued{ID: answer.ID, Duplicate: answer.Duplicate})
	}
	return c.enqueued[first:], nil
}

// prepare checks the request at an index of the call, and resolves its refs.
func (c *call) prepare(r *Request, index int) (store.Request, error) {
	stored := r.stored()
	if err := r.check(); err != nil {
		return stored, err
	}
	for _, ref := range r.AfterRefs {
		switch earlier, known := c.refs[ref]; {
		case !known:
			return stored, fmt.Errorf("after names %q, which is the ref of no earlier request in this call", ref)
		case earlier < len(c.enqueued):
			stored.After = append(stored.After, c.enqueued[earlier].ID)
		default:
			stored.After = append(stored.After, int64(len(c.enqueued)-earlier-1))
		}
	}
	if _, taken := c.refs[r.Ref]; taken {
		return stored, fmt.Errorf("ref %q is that of an earlier request too", r.Ref)
	}
	if r.Ref != "" {
		if c.refs == nil {
			c.refs = map[string]int{}
		}
		c.refs[r.Ref] = index
	}
	return stored, nil
}
