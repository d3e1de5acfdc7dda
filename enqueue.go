package warren

import (
	"context"
	"database/sql"
	"fmt"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren/internal/store"
)

// Enqueued is a job that was accepted.
type Enqueued struct {
	ID int64 `json:"id"`
	// Duplicate says that the job is an earlier one with the request's idempotency key.
	Duplicate bool `json:"duplicate"`
}

// RequestError says which request of a call was refused. It wraps [ErrInvalidRequest] or [ErrQueueFull].
type RequestError struct {
	// Index counts from 0.
	Index int
	Err   error
	alone bool
}

func (e *RequestError) Error() string {
	if e.alone {
		return e.Err.Error()
	}
	return fmt.Sprintf("request %d: %s", e.Index+1, e.Err)
}

func (e *RequestError) Unwrap() error { return e.Err }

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
	return c.newCall(c.producer.Enqueue).enqueue(ctx, requests)
}

// EnqueueSeq is [Client.EnqueueMany] for more requests than fit in memory: it reads them a few thousand at a time,
// inside one transaction. An error from the sequence ends it, and stores none.
func (c *Client) EnqueueSeq(ctx context.Context, requests iter.Seq2[Request, error]) ([]Enqueued, error) {
	var call *call
	err := c.store.InTx(ctx, func(tx store.Tx) error {
		call = c.newCall(saveIn(tx))
		var chunk []Request
		bytes := 0
		for request, err := range requests {
			if err == nil && !store.BatchHasRoom(len(chunk), bytes) {
				_, err = call.enqueue(ctx, chunk)
				chunk, bytes = chunk[:0], 0
			}
			if err != nil {
				return err
			}
			chunk, bytes = append(chunk, request), bytes+len(request.Args)
		}
		_, err := call.enqueue(ctx, chunk)
		return err
	})
	if err != nil {
		return nil, err
	}
	return call.enqueued, nil
}

// EnqueueTx stores a job in the caller's transaction: it runs if that commits, and never if it does not.
// The transaction stays usable after [ErrInvalidRequest] and [ErrQueueFull].
func (c *Client) EnqueueTx(ctx context.Context, tx pgx.Tx, request Request) (Enqueued, error) {
	return only(c.EnqueueManyTx(ctx, tx, []Request{request}))
}

// EnqueueManyTx is [Client.EnqueueTx] for all of the requests or none.
func (c *Client) EnqueueManyTx(ctx context.Context, tx pgx.Tx, requests []Request) ([]Enqueued, error) {
	return c.newCall(saveIn(store.PgxTx(tx))).enqueue(ctx, requests)
}

// EnqueueSQLTx is [Client.EnqueueTx] for a database/sql transaction.
func (c *Client) EnqueueSQLTx(ctx context.Context, tx *sql.Tx, request Request) (Enqueued, error) {
	return only(c.EnqueueManySQLTx(ctx, tx, []Request{request}))
}

// EnqueueManySQLTx is [Client.EnqueueManyTx] for a database/sql transaction.
func (c *Client) EnqueueManySQLTx(ctx context.Context, tx *sql.Tx, requests []Request) ([]Enqueued, error) {
	return c.newCall(saveIn(store.SQLTx(tx))).enqueue(ctx, requests)
}

func only(enqueued []Enqueued, err error) (Enqueued, error) {
	if err != nil || len(enqueued) == 0 { // a middleware may have dropped it
		return Enqueued{}, err
	}
	return enqueued[0], nil
}
