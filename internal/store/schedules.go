package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Schedule is a row of warren.schedule, and the time at which it was read.
type Schedule struct {
	Name, Cron, Timezone, Kind string
	NextAt                     time.Time
	LastAt                     *time.Time
	LastJobID                  int64
	SeenAt, Now                time.Time
}

const scheduleColumns = "name, cron, timezone, kind, next_at, last_at, coalesce(last_job_id, 0), seen_at, clock_timestamp()"

// Now is the database's time.
func (s *Store) Now(ctx context.Context) (now time.Time, err error) {
	err = s.queryRow(ctx, "select clock_timestamp()").Scan(&now)
	return now, wrap("read the time", err)
}

// DefineSchedule adds a schedule or changes it. Its next tick stays as it is unless its times have changed.
func (s *Store) DefineSchedule(ctx context.Context, d Schedule) error {
	return wrap("define a schedule", s.exec(ctx, `
		insert into warren.schedule as s (name, cron, timezone, kind, next_at, seen_at) values ($1, $2, $3, $4, $5, now())
		on conflict (name) do update
		set cron = $2, timezone = $3, kind = $4, next_at = case when (s.cron, s.timezone) = ($2, $3) then s.next_at else $5 end`,
		d.Name, d.Cron, d.Timezone, d.Kind, d.NextAt))
}

// VisitSchedule reads a schedule, and notes that a worker still has it.
func (s *Store) VisitSchedule(ctx context.Context, name string) (Schedule, error) {
	schedule, err := pgx.CollectOneRow(s.query(ctx,
		"update warren.schedule set seen_at = now() where name = $1 returning "+scheduleColumns, name), pgx.RowToStructByPos[Schedule])
	return schedule, wrap("read a schedule", err)
}

// AdvanceSchedule moves a schedule on from a tick whose job is stored, unless another worker has.
func (s *Store) AdvanceSchedule(ctx context.Context, name string, tick, next time.Time, jobID int64) error {
	return wrap("advance a schedule", s.exec(ctx, `
		update warren.schedule set last_at = next_at, last_job_id = nullif($4::bigint, 0), next_at = $3
		where name = $1 and next_at = $2`, name, tick, next, jobID))
}

// Schedules lists them by name.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) {
	schedules, err := pgx.CollectRows(s.query(ctx, "select "+scheduleColumns+" from warren.schedule order by name"),
		pgx.RowToStructByPos[Schedule])
	return schedules, wrap("list schedules", err)
}
