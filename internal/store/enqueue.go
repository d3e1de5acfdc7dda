package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// One statement carries at most this many requests, and stops taking more at this many bytes.
const (
	maxBatchRequests = 5000
	maxBatchBytes    = 8 << 20
)

// Request asks for a job. Zero fields take the schema's defaults.
type Request struct {
	Kind       string
	Args       []byte
	Queue      string
	Key        string
	Latest     bool
	Priority   int
	Delay      time.Duration
	NotBefore  time.Time
	MaxRetries *int
	Timeout    time.Duration
	Metadata   []byte
}

// Size is about the bytes that the request takes on the wire.
func (r *Request) Size() int { return len(r.Args) + len(r.Metadata) + len(r.Key) }

// BatchHasRoom reports whether a statement with this many requests and bytes should take another.
func BatchHasRoom(requests, bytes int) bool {
	return requests < maxBatchRequests && bytes < maxBatchBytes
}

// Answer is a stored job, or the reason why it was refused.
type Answer struct {
	Notice
	Refusal   string
	QueueFull bool // the reason is the queue's max_waiting
}

// Notice says that a job is worth claiming after Wait.
type Notice struct {
	ID       int64
	Kind     string
	Queue    string
	Priority int16
	Wait     time.Duration
}

func (n *Notice) fields() []any { return []any{&n.ID, &n.Kind, &n.Queue, &n.Priority, &n.Wait} }

// EnqueueEach stores unrelated requests in one commit; a refused one does not affect the others.
// With relay, a worker announces the jobs, and the caller need not.
func (s *Store) EnqueueEach(ctx context.Context, requests []Request, relay bool) ([]Answer, error) {
	return s.enqueueOwn(ctx, requests, enqueueMode{relay: relay, exact: true})
}

// EnqueueAll stores all of the requests, or none if one is refused. The answers then end soon after that one.
func (s *Store) EnqueueAll(ctx context.Context, requests []Request, relay bool) ([]Answer, error) {
	return s.enqueueOwn(ctx, requests, enqueueMode{allOrNothing: true, relay: relay, exact: true})
}

// enqueueMode is the switches of warren.enqueue_jobs.
type enqueueMode struct{ allOrNothing, relay, exact bool }

// enqueueOwn uses a transaction of Warren's own: if it can, a single statement's.
func (s *Store) enqueueOwn(ctx context.Context, requests []Request, mode enqueueMode) ([]Answer, error) {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, wrap("enqueue", err)
	}
	defer conn.Release()
	if firstBatch(requests) == len(requests) {
		answers, err := enqueue(ctx, pgxTx{conn}, requests, mode)
		if !hasCode(err, needsReadCommitted) {
			return answers, wrap("enqueue", doubt(err))
		}
	}
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return nil, wrap("enqueue", err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a failed rollback closes the connection, to the same effect
	answers, refused, err := enqueueBatches(ctx, PgxTx(tx), requests, mode)
	if err == nil && !refused {
		err = doubt(tx.Commit(ctx))
	}
	return answers, wrap("enqueue", err)
}

// EnqueueTx is EnqueueAll in a caller's transaction, which stays usable after a refusal.
func EnqueueTx(ctx context.Context, tx Tx, requests []Request) ([]Answer, error) {
	mode := enqueueMode{allOrNothing: true, relay: true}
	if firstBatch(requests) == len(requests) {
		answers, err := enqueue(ctx, tx, requests, mode)
		return answers, wrap("enqueue", err)
	}
	if err := execute(ctx, tx, "savepoint warren_enqueue"); err != nil {
		return nil, wrap("enqueue", err)
	}
	answers, refused, err := enqueueBatches(ctx, tx, requests, mode)
	ctx = context.WithoutCancel(ctx) // a caller that gave up between two batches must not keep the first
	if refused || err != nil {
		err = errors.Join(err, execute(ctx, tx, "rollback to warren_enqueue"))
	}
	return answers, wrap("enqueue", errors.Join(err, execute(ctx, tx, "release warren_enqueue")))
}

// enqueueBatches stops after a batch that stored nothing for a refusal, and leaves it to the caller to roll back.
func enqueueBatches(ctx context.Context, tx Tx, requests []Request, mode enqueueMode) (all []Answer, refused bool, err error) {
	all = make([]Answer, 0, len(requests))
	for len(requests) > 0 && !refused {
		n := firstBatch(requests)
		answers, err := enqueue(ctx, tx, requests[:n], mode)
		if err != nil {
			return nil, false, err
		}
		all, requests, refused = append(all, answers...), requests[n:], mode.allOrNothing && answers[0].ID == 0
	}
	return all, refused, nil
}

func firstBatch(requests []Request) (n int) {
	for bytes := 0; n < len(requests) && BatchHasRoom(n, bytes); n++ {
		bytes += requests[n].Size()
	}
	return n
}

func enqueue(ctx context.Context, tx Tx, requests []Request, mode enqueueMode) ([]Answer, error) {
	const sql = `
		select coalesce(id, 0), coalesce(refusal, ''), queue_full, queue, coalesce(priority, 0::smallint),
		       coalesce(date_part('epoch', wait), 0)
		from warren.enqueue_jobs($1, $2::text[]::json[], $3, $4, $5, $6, $7, $8, $9, $10, $11::text[]::json[], $12, $13, $14)`
	params := append(requestColumns(requests),
		param{pgtype.BoolOID, mode.allOrNothing}, param{pgtype.BoolOID, mode.relay}, param{pgtype.BoolOID, mode.exact})
	answers := make([]Answer, 0, len(requests))
	var a Answer
	var seconds float64
	err := tx.each(ctx, sql, params, []any{&a.ID, &a.Refusal, &a.QueueFull, &a.Queue, &a.Priority, &seconds}, func() {
		a.Kind, a.Wait = requests[len(answers)].Kind, time.Duration(seconds*float64(time.Second))
		answers = append(answers, a)
	})
	return answers, err
}

func requestColumns(requests []Request) []param {
	text := func(field func(*Request) pgtype.Text) param {
		return param{pgtype.TextArrayOID, column(requests, field)}
	}
	duration := func(field func(*Request) time.Duration) param {
		return param{pgtype.IntervalArrayOID, column(requests, func(r *Request) pgtype.Interval {
			return interval(field(r), field(r) != 0)
		})}
	}
	integer := func(field func(*Request) (int, bool)) param {
		return param{pgtype.Int4ArrayOID, column(requests, func(r *Request) pgtype.Int4 {
			n, valid := field(r)
			return pgtype.Int4{Int32: int32(min(max(n, -1), 1<<30)), Valid: valid} // out of range stays out of range
		})}
	}
	return []param{
		text(func(r *Request) pgtype.Text { return pgtype.Text{String: r.Kind, Valid: true} }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Args) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Queue) }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Key) }),
		{pgtype.BoolArrayOID, column(requests, func(r *Request) bool { return r.Latest })},
		integer(func(r *Request) (int, bool) { return r.Priority, r.Priority != 0 }),
		duration(func(r *Request) time.Duration { return r.Delay }),
		{pgtype.TimestamptzArrayOID, column(requests, func(r *Request) pgtype.Timestamptz {
			return pgtype.Timestamptz{Time: r.NotBefore, Valid: !r.NotBefore.IsZero()}
		})},
		integer(func(r *Request) (int, bool) {
			if r.MaxRetries == nil {
				return 0, false
			}
			return *r.MaxRetries, true
		}),
		duration(func(r *Request) time.Duration { return r.Timeout }),
		text(func(r *Request) pgtype.Text { return nullIfEmpty(r.Metadata) }),
	}
}

// Relay takes jobs that wait to be announced out of the outbox.
func (s *Store) Relay(ctx context.Context) (notices []Notice, err error) {
	err = s.queryRow(ctx, "call warren.relay(null)").Scan(recordsInto(&notices))
	return notices, wrap("read the outbox", err)
}
