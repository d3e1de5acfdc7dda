package store

import (
	"cmp"
	"context"
	"math"

	"github.com/jackc/pgx/v5"
)

// maxPageBytes ends a page of jobs early, so that large args and results do not pile up in memory.
const maxPageBytes = 16 << 20

// Filter selects jobs. Empty fields select all.
type Filter struct {
	State       string
	Kind        string
	Queue       string
	Key         string
	Batch       string
	Before      int64 // only lower ids
	Attempts    bool  // also links that were retried
	Live, Ended bool  // only those
	Brief       bool  // without the fields that may be large
}

// matchingIDs is planned with its values each time, so that the conditions and the table that do not apply drop out.
// The test of a live job's place and pending is always true: it names the three indexes that have the key.
const matchingIDs = `
	(select id from warren.live_job
	 where ` + matchingBoth + ` and not @ended
	   and (@key = '' or place is not null or place is null and not pending or pending)
	   and (@state = ''
	        or @state = 'running' and token <> 0
	        or @state = 'scheduled' and token = 0 and not_before > statement_timestamp()
	        or @state in ('queued', 'blocked') and token = 0 and not_before <= statement_timestamp()
	           and @state = case when key is null and not pending then 'queued' else warren.state_of(id) end)
	 order by id desc limit @limit)
	union all
	(select id from warren.ended_job
	 where ` + matchingBoth + ` and not @live and (@attempts or next_job_id is null)
	   and (@state = '' or state = @state and @state not in ('scheduled', 'queued', 'blocked', 'running'))
	 order by id desc limit @limit)
	order by id desc limit @limit`

const matchingBoth = `(@kind = '' or kind = @kind) and (@queue = '' or queue = @queue) and (@key = '' or key = @key)
	and (@batch = '' or batch = @batch) and id < @before`

func (f Filter) params(limit int) pgx.NamedArgs {
	return pgx.NamedArgs{
		"state": f.State, "kind": f.Kind, "queue": f.Queue, "key": f.Key, "batch": f.Batch, "attempts": f.Attempts,
		"live": f.Live, "ended": f.Ended, "before": cmp.Or(f.Before, math.MaxInt64), "brief": f.Brief, "limit": limit,
	}
}

// IDs reads the ids of the newest limit jobs that match, the newest first.
func (s *Store) IDs(ctx context.Context, f Filter, limit int) ([]int64, error) {
	ids, err := pgx.CollectRows(s.query(ctx, matchingIDs, f.params(limit)), pgx.RowTo[int64])
	return ids, wrap("list jobs", err)
}

// Jobs reads up to limit jobs, the newest first. more says that there may be others.
func (s *Store) Jobs(ctx context.Context, f Filter, limit int) (page []Job, more bool, err error) {
	rows := s.query(ctx, selectJobs+"from warren.jobs where id = any (array("+matchingIDs+")) order by id desc", f.params(limit))
	defer rows.Close()
	bytes := 0
	for bytes < maxPageBytes && rows.Next() {
		job, err := pgx.RowToStructByPos[Job](rows)
		if err != nil {
			return nil, false, wrap("list jobs", err)
		}
		page = append(page, job)
		bytes += len(job.Args) + len(job.Result)
		for _, m := range job.Messages {
			bytes += len(m.Text)
		}
	}
	return page, len(page) == limit || bytes >= maxPageBytes, wrap("list jobs", rows.Err())
}
