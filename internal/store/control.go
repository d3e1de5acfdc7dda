package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Action is something that an admin does to a job.
type Action string

// The actions.
const (
	Cancel Action = "cancel"
	Pause  Action = "pause"
	Resume Action = "resume"
	Retry  Action = "retry"
)

// OnePerChain returns, in order, the lowest of ids in each chain. Ids that name no job are left out.
func (s *Store) OnePerChain(ctx context.Context, ids []int64) ([]int64, error) {
	one, err := pgx.CollectRows(s.query(ctx, `
		select min(id) from warren.jobs where id = any ($1) group by first_job_id order by 1`, ids), pgx.RowTo[int64])
	return one, wrap("find jobs", err)
}

// Control acts on the last links of the ids' chains. The ids in busy are to be sent again.
func (s *Store) Control(ctx context.Context, action Action, ids []int64) (done, busy []int64, err error) {
	if action == Retry {
		err = s.queryRow(ctx, "call warren.retry($1, null)", ids).Scan(&done)
	} else {
		err = s.queryRow(ctx, "call warren.control($1, $2, null, null)", action, ids).Scan(&done, &busy)
	}
	return done, busy, wrap(string(action)+" jobs", doubt(err))
}

// Retention is how long after its end a chain is kept, and one that failed.
type Retention struct{ Age, FailedAge time.Duration }

// LongestRetention is what no registered worker would keep longer. There must be one.
func (s *Store) LongestRetention(ctx context.Context) (r Retention, err error) {
	err = s.queryRow(ctx, "select max(retention), max(retention_failed) from warren.worker").Scan(&r.Age, &r.FailedAge)
	return r, wrap("read the retention", err)
}

// Purge removes some old chains after the bookmark, and counts them. The bookmark 0 is both the start and the end.
func (s *Store) Purge(ctx context.Context, r Retention, dryRun bool, bookmark int64) (chains int, next int64, err error) {
	err = s.queryRow(ctx, "call warren.purge($1, $2, $3, $4, null)", r.Age, r.FailedAge, dryRun, bookmark).Scan(&next, &chains)
	return chains, next, wrap("purge jobs", err)
}
