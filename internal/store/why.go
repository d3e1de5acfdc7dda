package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// MaxAhead bounds the counting of the jobs that are ahead of one.
const MaxAhead = 1000

// Wait is all that bears on when a waiting job starts, in the order of the claim's gates.
type Wait struct {
	Kind, Queue, Key string
	Paused           bool
	Retries          int
	DueIn            time.Duration

	BlockedBy       int64
	BlockerState    string
	Prerequisites   int    // how many jobs it may still be waiting for; BlockedBy is then one of them
	LockedBy        string // a session
	LockedByAnApp   bool   // in a transaction
	Limits                 // of its queue
	QueueRunning    int
	RateOpensIn     *time.Duration // set if the rate is used up
	QueueWorkers    int            // live workers that serve its queue
	Workers         int            // those of them that have its kind
	Slots, Occupied int            // of the latter
	Ahead           int            // more urgent jobs of its queue that could start, up to MaxAhead
}

// Wait returns ErrNotFound unless the job is waiting.
func (s *Store) Wait(ctx context.Context, id int64) (Wait, error) {
	wait, err := pgx.CollectOneRow(s.query(ctx, `
		select j.kind, j.queue, coalesce(j.key, ''), j.paused, j.retries, greatest(j.not_before - now(), '0'),
		       coalesce(j.blocked_by, 0), coalesce(warren.state_of(j.blocked_by), ''),
		       (select count(*) from warren.dependency where job_id = j.id), coalesce(j.locked_by, ''),
		       j.key is not null and warren.is_taken(warren.advisory('held', j.key)),
		       coalesce(q.paused, false), q.max_running, q.max_waiting, q.rate_jobs, q.rate_period, coalesce(q.running, 0),
		       (select opens_in from warren.room_to_run(q) where room = 0), fleet.*,
		       (select count(*) from (
		            select from warren.live_job
		            where not parked and queue = j.queue and (priority, not_before, id) < (j.priority, j.not_before, j.id)
		              and not_before <= now() and token = 0 and not paused
		            order by priority, not_before, id limit $2) ahead)
		from warren.read_job($1) j
		left join warren.queue_limit q on q.name = j.queue,
		lateral (
			select count(*), count(*) filter (where serves), coalesce(sum(slots) filter (where serves), 0),
			       coalesce(sum(running) filter (where serves), 0)
			from (select slots, running, j.kind = any (kinds) as serves from warren.worker
			      where not lost and seen_at + lease > now() and j.queue = any (queues)) workers
		) fleet
		where j.started_at is null and j.ended_at is null`, id, MaxAhead), pgx.RowToStructByPos[Wait])
	if errors.Is(err, pgx.ErrNoRows) {
		return wait, ErrNotFound
	}
	return wait, wrap("find out why a job waits", err)
}
