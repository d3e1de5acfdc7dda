package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// One statement carries at most this many requests, and stops taking more at this many bytes.
const (
	maxBatchRequests = 5000
	maxBatchBytes    = 8 << 20
)

// BatchHasRoom reports whether a statement with this many requests and bytes should take another.
func BatchHasRoom(requests, bytes int) bool {
	return requests < maxBatchRequests && bytes < maxBatchBytes
}

// Answer is a stored job, or the reason why it was refused.
type Answer struct {
	Notice
	Duplicate bool
	Refusal   string
	QueueFull bool // the reason is the queue's max_waiting
}

// New reports whether the request made a job that is waiting to run.
func (a *Answer) New() bool { return a.ID != 0 && !a.Duplicate && a.Refusal == "" }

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
type enqueueMode struct {
	allOrNothing, relay, exact bool
	turn                       SubmitTurn // zero unless these are submissions
}

// enqueueOwn uses a transaction of Warren's own: if it can, a single statement's.
func (s *Store) enqueueOwn(ctx context.Context, requests []Request, mode enqueueMode) (answers []Answer, err error) {
	if FirstBatch(requests) == len(requests) {
		err = s.pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { // a failure to connect leaves no doubt
			answers, err = enqueue(ctx, pgxTx{conn}, requests, mode)
			return doubt(err)
		})
		if !hasCode(err, needsReadCommitted) {
			return answers, wrap("enqueue", err)
		}
	}
	err = s.InTx(ctx, func(tx Tx) (err error) {
		var refused bool
		if answers, refused, err = enqueueBatches(ctx, tx, requests, mode); refused {
			return ErrRollBack
		}
		return err
	})
	return answers, wrap("enqueue", err)
}

// EnqueueTx is EnqueueAll in a caller's transaction, which stays usable after a refusal.
func EnqueueTx(ctx context.Context, tx Tx, requests []Request) ([]Answer, error) {
	mode := enqueueMode{allOrNothing: true, relay: true}
	if FirstBatch(requests) == len(requests) {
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
		n := FirstBatch(requests)
		answers, err := enqueue(ctx, tx, renumber(requests[:n], all), mode)
		if err != nil {
			return nil, false, err
		}
		all, requests, refused = append(all, answers...), requests[n:], mode.allOrNothing && answers[0].ID == 0
	}
	return all, refused, nil
}

// renumber makes a batch's references to earlier requests fit a statement of its own.
func renumber(batch []Request, earlier []Answer) []Request {
	if len(earlier) == 0 {
		return batch
	}
	batch = slices.Clone(batch)
	for i := range batch {
		batch[i].After = slices.Clone(batch[i].After)
		for j, after := range batch[i].After {
			if place := int(-after); place > len(earlier) {
				batch[i].After[j] += int64(len(earlier))
			} else if place > 0 {
				batch[i].After[j] = earlier[place-1].ID
			}
		}
	}
	return batch
}

// FirstBatch is how many of the requests, from the first, one statement carries.
func FirstBatch(requests []Request) (n int) {
	for bytes := 0; n < len(requests) && BatchHasRoom(n, bytes); n++ {
		bytes += requests[n].Size()
	}
	return n
}

func enqueue(ctx context.Context, tx Tx, requests []Request, mode enqueueMode) ([]Answer, error) {
	const sql = `
		select n, job_ids, duplicate, coalesce(refusal, ''), queue_full, queue, case when refusal is null then priority else 0 end,
		       coalesce(date_part('epoch', wait), 0)
		from warren.enqueue_jobs($1, $2::text[]::json[], $3, $4, $5, $6, $7, $8, $9, $10, $11::text[]::json[], $12, $13,
		                         $14, $15, $16, $17, $18, case when $19::bigint = 0 then false else warren.take_submit_turn($19, $20) end)`
	params := append(requestColumns(requests),
		param{pgtype.BoolOID, mode.allOrNothing}, param{pgtype.BoolOID, mode.relay}, param{pgtype.BoolOID, mode.exact},
		param{pgtype.Int8OID, mode.turn.Term}, param{pgtype.Int8OID, mode.turn.Batch})
	answers := make([]Answer, len(requests))
	var (
		n        int
		ids, all []int64
		a        Answer
		seconds  float64
	)
	err := tx.each(ctx, sql, params, []any{&n, &ids, &a.Duplicate, &a.Refusal, &a.QueueFull, &a.Queue, &a.Priority, &seconds}, func() {
		a.Wait = time.Duration(seconds * float64(time.Second))
		if answers[n-1] = a; n == 1 { // it stands for every request that has no row of its own
			all = ids
			for i := range answers {
				answers[i] = a
			}
		}
	})
	for i, id := range all {
		answers[i].ID, answers[i].Kind = id, requests[i].Kind
	}
	return answers, err
}

// Relay takes jobs that wait to be announced out of the outbox. It waits about patience for some.
func (s *Store) Relay(ctx context.Context, patience time.Duration) (notices []Notice, err error) {
	err = s.queryRow(ctx, "call warren.relay($1, null)", patience).Scan(recordsInto(&notices))
	return notices, wrap("read the outbox", err)
}
