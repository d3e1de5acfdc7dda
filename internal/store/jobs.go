package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// maxPageBytes ends a page of jobs early, so that large args and results do not pile up in memory.
const maxPageBytes = 16 << 20

// Job is a row of warren.jobs, with zero values for nulls, and the last link of its chain.
type Job struct {
	ID             int64
	Kind           string
	Queue          string
	Key            string
	State          string
	Args           []byte
	Latest         bool
	Priority       int
	NotBefore      time.Time
	MaxRetries     *int
	Timeout        time.Duration
	Metadata       []byte
	Retries        int
	FirstJobID     int64
	PreviousJobID  int64
	NextJobID      int64
	SupersededBy   int64
	BlockedBy      int64
	Worker         string
	EnqueuedAt     time.Time
	StartedAt      pgtype.Timestamptz
	EndedAt        pgtype.Timestamptz
	Result         []byte
	Error          string
	Paused         bool
	LockedBy       string
	Progress       *Progress
	Messages       []Message
	IdempotencyKey string
	Batch          string
	After          []int64
	CurrentID      int64
	CurrentState   string
}

const selectJobs = `
	select id, kind, queue, coalesce(key, ''), state, args, latest, priority, not_before, max_retries,
	       coalesce(timeout, '0'), metadata, retries, first_job_id, coalesce(previous_job_id, 0),
	       coalesce(next_job_id, 0), coalesce(superseded_by, 0), coalesce(blocked_by, 0), coalesce(worker, ''),
	       enqueued_at, started_at, ended_at, result, coalesce(error, ''), paused, coalesce(locked_by, ''), progress, messages,
	       coalesce(idempotency_key, ''), coalesce(batch, ''), after,
	       coalesce(warren.last_link(next_job_id, false), id),
	       coalesce(warren.state_of(warren.last_link(next_job_id, false)), state) `

// Job reads one attempt.
func (s *Store) Job(ctx context.Context, id int64) (Job, error) {
	job, err := pgx.CollectOneRow(s.query(ctx, selectJobs+"from warren.read_job($1)", id), pgx.RowToStructByPos[Job])
	return job, jobError(id, err)
}

// Standing is the little that a waiter needs to know of an attempt.
type Standing struct {
	ID       int64
	State    string
	Paused   bool
	Progress *Progress
}

// Follow finds the attempt that does a job's work now, through retries and superseders.
func (s *Store) Follow(ctx context.Context, id int64) (Standing, error) {
	standing, err := pgx.CollectOneRow(s.query(ctx, `
		select id, state, paused, progress from warren.jobs where id = (select warren.last_link($1, true))`, id),
		pgx.RowToStructByPos[Standing])
	return standing, jobError(id, err)
}

func jobError(id int64, err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("%w: %d", ErrNotFound, id)
	}
	return wrap("read a job", err)
}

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
}

// matching is planned with its values each time, so that unused conditions and the other half of the view drop out.
const matching = `
	where ($1 = '' or state = $1 and (ended_at is null) = ($1 in ('scheduled', 'queued', 'blocked', 'running')))
	  and ($2 = '' or kind = $2) and ($3 = '' or queue = $3) and ($4 = '' or key = $4)
	  and ($5 or next_job_id is null) and (not $6 or ended_at is null) and (not $7 or ended_at is not null)
	  and ($8 = '' or batch = $8) and id < $9 `

func (f Filter) params() []any {
	return []any{f.State, f.Kind, f.Queue, f.Key, f.Attempts, f.Live, f.Ended, f.Batch, cmp.Or(f.Before, math.MaxInt64)}
}

// IDs reads the ids of the newest limit jobs that match, the newest first.
func (s *Store) IDs(ctx context.Context, f Filter, limit int) ([]int64, error) {
	ids, err := pgx.CollectRows(s.query(ctx, "select id from warren.jobs"+matching+"order by id desc limit $10",
		append(f.params(), limit)...), pgx.RowTo[int64])
	return ids, wrap("list jobs", err)
}

// Jobs reads up to limit jobs, the newest first. more says that there may be others.
func (s *Store) Jobs(ctx context.Context, f Filter, limit int) (page []Job, more bool, err error) {
	rows := s.query(ctx, selectJobs+"from warren.jobs"+matching+"order by id desc limit $10", append(f.params(), limit)...)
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

// Batch is how the last links of a batch's chains stand.
type Batch struct {
	States map[string]int
	// Underway is the sum of the fractions that its running jobs have reported.
	Underway float64
}

// Batch has no states if no job has the label.
func (s *Store) Batch(ctx context.Context, name string) (b Batch, err error) {
	err = s.queryRow(ctx, `
		select coalesce(json_object_agg(state, count), '{}'), coalesce(sum(underway), 0)
		from (select state, count(*),
		             sum(case when state = 'running' then (
		                 select least(greatest(done::float8 / total, 0), 1) from warren.job_progress where job_id = j.id and total > 0
		             ) end) as underway
		      from warren.jobs j where batch = $1 and next_job_id is null group by state) states`, name).Scan(&b.States, &b.Underway)
	return b, wrap("read a batch", err)
}
