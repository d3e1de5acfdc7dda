package store

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrWorkerLost reports that a worker's lease ran out and its jobs were taken back.
var ErrWorkerLost = errors.New("the worker's lease ran out and its jobs were taken back")

// Registration is what a worker serves, and how.
type Registration struct {
	ID         string
	Queues     []string
	Kinds      []string
	MaxRetries []int // for each of Kinds
	Slots      int
	RetryDelay time.Duration
	Lease      time.Duration
	Retention  Retention
}

// Register adds a worker, at epoch 0. Doing it twice does no harm.
func (s *Store) Register(ctx context.Context, r Registration) error {
	return wrap("register the worker", s.exec(ctx, `
		insert into warren.worker (id, mode, queues, kinds, max_retries, slots, retry_delay, lease, retention,
		                           retention_failed, started_at, seen_at)
		values ($1, 'polling', $2, $3, $4, $5, $6, $7, $8, $9, clock_timestamp(), clock_timestamp())
		on conflict do nothing`,
		r.ID, r.Queues, r.Kinds, r.MaxRetries, r.Slots, r.RetryDelay, r.Lease, r.Retention.Age, r.Retention.FailedAge))
}

// Retire removes a worker that is sure to have no running job.
func (s *Store) Retire(ctx context.Context, worker string) error {
	return wrap("retire the worker", s.exec(ctx, "delete from warren.worker where id = $1 and not lost", worker))
}

// Status is what a worker says of itself with each heartbeat.
type Status struct {
	Mode    string
	Running []int64
	Stuck   []int64
}

// Duties is what a heartbeat asks of the worker.
type Duties struct {
	Leads   bool // it does the chores that one worker does for all
	Overdue bool // something needs to be rescued
	// The tokens of its runs that were asked to stop, and to pause.
	Cancelled, Paused []int64
}

// Heartbeat renews a worker's lease, or returns ErrWorkerLost.
func (s *Store) Heartbeat(ctx context.Context, worker string, status Status) (duties Duties, err error) {
	var renewed bool
	err = s.queryRow(ctx, "call warren.heartbeat($1, $2, $3, $4, null, null, null, null, null)",
		worker, status.Mode, status.Running, status.Stuck,
	).Scan(&renewed, &duties.Leads, &duties.Overdue, &duties.Cancelled, &duties.Paused)
	if err == nil && !renewed {
		return Duties{}, ErrWorkerLost
	}
	return duties, wrap("renew the lease", err)
}

// Rescue takes back the jobs of workers whose lease ran out. steady is how long ago the caller got back in touch
// with Postgres, or 0 if it never lost touch.
func (s *Store) Rescue(ctx context.Context, steady time.Duration) (rescued []int64, notices []Notice, err error) {
	err = s.queryRow(ctx, "call warren.rescue($1, null, null)", interval(steady, steady != 0)).
		Scan(&rescued, recordsInto(&notices))
	return rescued, notices, wrap("rescue jobs", err)
}

// Repair wakes jobs that are parked behind nothing, in some lines after the bookmark. The empty bookmark is both
// the start and the end.
func (s *Store) Repair(ctx context.Context, bookmark string) (notices []Notice, next string, err error) {
	err = s.queryRow(ctx, "call warren.repair($1, null)", bookmark).Scan(&next, recordsInto(&notices))
	return notices, next, wrap("repair lines", err)
}

// Served reports whether a live worker serves the kind on the queue.
func (s *Store) Served(ctx context.Context, kind, queue string) (served bool, err error) {
	err = s.queryRow(ctx, "select warren.is_served($1, $2)", kind, queue).Scan(&served)
	return served, wrap("look for a worker", err)
}

// Unserved lists the kinds that wait near the front of a queue while no live worker serves them there.
func (s *Store) Unserved(ctx context.Context, queue string) ([]string, error) {
	kinds, err := pgx.CollectRows(s.query(ctx, "select warren.unserved($1)", queue), pgx.RowTo[string])
	return kinds, wrap("look for unserved kinds", err)
}

// Worker is a registered worker.
type Worker struct {
	ID        string
	Alive     bool
	Mode      string
	Queues    []string
	Kinds     []string
	Slots     int
	Running   int
	Stuck     []int64
	StartedAt time.Time
	SeenAt    time.Time
}

// Workers lists the registered workers, the oldest first.
func (s *Store) Workers(ctx context.Context) ([]Worker, error) {
	workers, err := pgx.CollectRows(s.query(ctx, `
		select id, not lost and seen_at + lease > now(), mode, queues, kinds, slots, running, coalesce(stuck, '{}'),
		       started_at, seen_at
		from warren.worker order by started_at, id`), pgx.RowToStructByPos[Worker])
	return workers, wrap("list workers", err)
}
