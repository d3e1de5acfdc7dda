package warren

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren/internal/store"
)

// Enqueued is a job that was accepted.
type Enqueued struct {
	ID int64 `json:"id"`
}

// EnqueueFunc stores all of the requests or none, and answers them in order.
type EnqueueFunc func(ctx context.Context, requests []Request) ([]Enqueued, error)

// EnqueueMiddleware wraps enqueues, for instance to add metadata. It may change the requests that it is given.
type EnqueueMiddleware func(next EnqueueFunc) EnqueueFunc

// Enqueue stores a job and returns once that is committed, whether or not the broker is there. Concurrent calls
// share transactions. After an error nothing was stored, unless it is [ErrOutcomeUnknown].
func (c *Client) Enqueue(ctx context.Context, request Request) (Enqueued, error) {
	return only(c.EnqueueMany(ctx, []Request{request}))
}

// EnqueueMany stores all of the requests or none. Jobs on one key run in the order given.
func (c *Client) EnqueueMany(ctx context.Context, requests []Request) ([]Enqueued, error) {
	return c.enqueue(ctx, requests, c.producer.Enqueue)
}

// EnqueueTx stores a job in the caller's transaction: it runs if that commits, and never if it does not.
// The transaction stays usable after [ErrInvalidRequest] and [ErrQueueFull].
func (c *Client) EnqueueTx(ctx context.Context, tx pgx.Tx, request Request) (Enqueued, error) {
	return only(c.EnqueueManyTx(ctx, tx, []Request{request}))
}

// EnqueueManyTx is [Client.EnqueueTx] for all of the requests or none.
func (c *Client) EnqueueManyTx(ctx context.Context, tx pgx.Tx, requests []Request) ([]Enqueued, error) {
	return c.enqueueIn(ctx, store.PgxTx(tx), requests)
}

// EnqueueSQLTx is [Client.EnqueueTx] for a database/sql transaction.
func (c *Client) EnqueueSQLTx(ctx context.Context, tx *sql.Tx, request Request) (Enqueued, error) {
	return only(c.EnqueueManySQLTx(ctx, tx, []Request{request}))
}

// EnqueueManySQLTx is [Client.EnqueueManyTx] for a database/sql transaction.
func (c *Client) EnqueueManySQLTx(ctx context.Context, tx *sql.Tx, requests []Request) ([]Enqueued, error) {
	return c.enqueueIn(ctx, store.SQLTx(tx), requests)
}

// saveFunc is the way into Postgres that one of the enqueues takes.
type saveFunc func(context.Context, []store.Request) ([]store.Answer, error)

func (c *Client) enqueueIn(ctx context.Context, tx store.Tx, requests []Request) ([]Enqueued, error) {
	return c.enqueue(ctx, requests, func(ctx context.Context, requests []store.Request) ([]store.Answer, error) {
		return store.EnqueueTx(ctx, tx, requests)
	})
}

func (c *Client) enqueue(ctx context.Context, requests []Request, save saveFunc) ([]Enqueued, error) {
	next := EnqueueFunc(save.checked)
	if len(c.cfg.EnqueueMiddleware) > 0 {
		requests = slices.Clone(requests)
	}
	for _, wrap := range slices.Backward(c.cfg.EnqueueMiddleware) {
		next = wrap(next)
	}
	return next(ctx, requests)
}

func (save saveFunc) checked(ctx context.Context, requests []Request) ([]Enqueued, error) {
	if len(requests) == 0 {
		return nil, nil
	}
	refuse := func(i int, sort, reason error) error {
		if len(requests) == 1 {
			return fmt.Errorf("%w: %w", sort, reason)
		}
		return fmt.Errorf("%w (%d of %d): %w", sort, i+1, len(requests), reason)
	}
	stored := make([]store.Request, len(requests))
	for i := range requests {
		if err := requests[i].check(); err != nil {
			return nil, refuse(i, ErrInvalidRequest, err)
		}
		stored[i] = requests[i].stored()
	}
	answers, err := save(ctx, stored)
	if err != nil {
		return nil, err
	}
	enqueued := make([]Enqueued, len(answers))
	for i, answer := range answers {
		if answer.QueueFull {
			return nil, refuse(i, ErrQueueFull, errors.New(answer.Refusal))
		} else if answer.Refusal != "" {
			return nil, refuse(i, ErrInvalidRequest, errors.New(answer.Refusal))
		}
		enqueued[i] = Enqueued{ID: answer.ID}
	}
	return enqueued, nil
}

func only(enqueued []Enqueued, err error) (Enqueued, error) {
	if err != nil || len(enqueued) == 0 { // a middleware may have dropped it
		return Enqueued{}, err
	}
	return enqueued[0], nil
}
