package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Activity is kept in steps of ActivityStep, for ActivitySpan.
const (
	ActivityStep = 10 * time.Second
	ActivitySpan = 24 * time.Hour
)

// Activity counts runs that have ended.
type Activity struct {
	Succeeded, Failed int64
	// Started is how many the waits are of: from a job's due time to its start.
	Started int64
	// TotalWait is in seconds: the waits of a backlog can add up to more than a Duration holds.
	TotalWait   float64
	LongestWait time.Duration
}

// Add counts one run.
func (a *Activity) Add(verdict Verdict, waited time.Duration) {
	switch verdict {
	case Succeeded:
		a.Succeeded++
	case Failed, Permanent:
		a.Failed++
	default:
	}
	a.Started++
	a.TotalWait += waited.Seconds()
	a.LongestWait = max(a.LongestWait, waited)
}

// Merge adds other counts.
func (a *Activity) Merge(b Activity) {
	*a = Activity{
		a.Succeeded + b.Succeeded, a.Failed + b.Failed, a.Started + b.Started, a.TotalWait + b.TotalWait, max(a.LongestWait, b.LongestWait),
	}
}

// RecordActivity adds to the present step.
func (s *Store) RecordActivity(ctx context.Context, a Activity) error {
	return wrap("record activity", s.exec(ctx, `
		insert into warren.activity as a values (date_bin($1, now(), 'epoch'), $2, $3, $4, $5, $6)
		on conflict (at) do update
		set succeeded = a.succeeded + $2, failed = a.failed + $3, started = a.started + $4,
		    total_wait = a.total_wait + $5, longest_wait = greatest(a.longest_wait, $6)`,
		ActivityStep, a.Succeeded, a.Failed, a.Started, a.TotalWait, a.LongestWait))
}

// TrimActivity removes the steps that nobody can ask for any more.
func (s *Store) TrimActivity(ctx context.Context) error {
	return wrap("remove old activity", s.exec(ctx, "delete from warren.activity where at < now() - $1::interval", ActivitySpan))
}

// ActivityAt is the activity of the step that begins at a time.
type ActivityAt struct {
	At time.Time
	Activity
}

// Activity reads the last span in steps, the oldest first, those without any too.
func (s *Store) Activity(ctx context.Context, span, step time.Duration) ([]ActivityAt, error) {
	steps, err := pgx.CollectRows(s.query(ctx, `
		select step, coalesce(sum(succeeded), 0)::bigint, coalesce(sum(failed), 0)::bigint, coalesce(sum(started), 0)::bigint,
		       coalesce(sum(total_wait), 0), coalesce(max(longest_wait), '0')
		from generate_series(date_bin($2, now() - $1::interval + $2, 'epoch'), now(), $2) step
		left join warren.activity on at > now() - $1::interval - $2 and date_bin($2, at, 'epoch') = step
		group by step order by step`, span, step), pgx.RowToStructByPos[ActivityAt])
	return steps, wrap("read activity", err)
}
