package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Limits is a row of warren.queue_limit, or a change to one: nil then leaves a field as it is, and -1 lifts a limit.
type Limits struct {
	Paused     *bool
	MaxRunning *int
	MaxWaiting *int
	RateJobs   *int
	RatePeriod *time.Duration
}

// SetQueue changes a queue's limits, and has the jobs announced that may now start.
func (s *Store) SetQueue(ctx context.Context, queue string, l Limits) error {
	return wrap("set the queue's limits", s.exec(ctx, "call warren.set_queue($1, $2, $3, $4, $5, $6)",
		queue, l.Paused, l.MaxRunning, l.MaxWaiting, l.RateJobs, l.RatePeriod))
}

// RecountQueues sets right the tallies that max_waiting is checked against.
func (s *Store) RecountQueues(ctx context.Context) error {
	return wrap("recount the queues", s.exec(ctx, "call warren.recount_queues()"))
}

// Queue is a queue with its numbers of live jobs.
type Queue struct {
	Name string
	Limits
	Running, Waiting, Scheduled, Workers int
	OldestJobID                          int64
	OldestWait                           time.Duration
	OldestDueAt                          pgtype.Timestamptz
}

// Queues lists those that have live jobs, limits or workers, by name.
func (s *Store) Queues(ctx context.Context) ([]Queue, error) {
	queues, err := pgx.CollectRows(s.query(ctx, `
		select name, coalesce(paused, false), max_running, max_waiting, rate_jobs, rate_period,
		       coalesce(jobs.running, 0), coalesce(waiting, 0), coalesce(scheduled, 0), coalesce(workers, 0),
		       coalesce((select id from warren.live_job
		                 where id >= lowest_id and (queue, not_before, token) is not distinct from (name, oldest_due, 0)
		                 order by id limit 1), 0),
		       coalesce(now() - oldest_due, '0'), oldest_due
		from warren.queue_limit
		full join (
			select queue as name, count(*) filter (where token <> 0) as running,
			       count(*) filter (where token = 0 and not_before <= now()) as waiting,
			       count(*) filter (where token = 0 and not_before > now()) as scheduled,
			       min(not_before) filter (where token = 0 and not_before <= now()) as oldest_due,
			       min(id) filter (where token = 0 and not_before <= now()) as lowest_id
			from warren.live_job group by queue
		) jobs using (name)
		full join (
			select name collate "C", count(*) as workers from warren.worker, unnest(queues) name
			where not lost and seen_at + lease > now() group by 1
		) fleet using (name)
		order by name`), pgx.RowToStructByPos[Queue])
	return queues, wrap("list queues", err)
}
