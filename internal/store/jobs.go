package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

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
	select id, kind, queue, coalesce(key, ''), state, case when not @brief then args end, latest, priority, not_before,
	       max_retries, coalesce(timeout, '0'), case when not @brief then metadata end, retries, first_job_id,
	       coalesce(previous_job_id, 0), coalesce(next_job_id, 0), coalesce(superseded_by, 0), coalesce(blocked_by, 0),
	       coalesce(worker, ''), enqueued_at, started_at, ended_at, case when not @brief then result end,
	       coalesce(error, ''), paused, coalesce(locked_by, ''), progress, case when not @brief then messages end,
	       coalesce(idempotency_key, ''), coalesce(batch, ''), case when not @brief then after end,
	       coalesce(warren.last_link(next_job_id, false), id),
	       coalesce(warren.state_of(warren.last_link(next_job_id, false)), state) `

// Job reads one attempt.
func (s *Store) Job(ctx context.Context, id int64) (Job, error) {
	job, err := pgx.CollectOneRow(
		s.query(ctx, selectJobs+"from warren.read_job(@id)", pgx.NamedArgs{"id": id, "brief": false}), pgx.RowToStructByPos[Job])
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
