package store

import (
	"cmp"
	"context"
	"time"
)

// Run is a job that a worker has claimed.
type Run struct {
	ID         int64
	Token      int64 // fences the run, and the record lock if the job has a key
	EnqueuedAt time.Time
	NotBefore  time.Time
	StartedAt  time.Time
	MaxRetries int
	Priority   int16
	Kind       string
	Queue      string
	Key        string
	Args       []byte // nil if they are large: see Store.Args
	*Rare             // never nil, but shared among the runs that have none of it
}

// Rare is the fields that most jobs leave zero.
type Rare struct {
	jobID          int64
	FirstJobID     int64 // 0 in a chain's first link
	PreviousJobID  int64
	Timeout        time.Duration
	Retries        int
	ArgsSize       int32
	Latest         bool
	Metadata       []byte
	IdempotencyKey string
	Batch          string
	After          string // a JSON array
}

var nothingRare = &Rare{}

func (r *Run) fields() []any {
	return []any{&r.ID, &r.Token, &r.EnqueuedAt, &r.NotBefore, &r.MaxRetries, &r.Priority, &r.Kind, &r.Queue, &r.Key, &r.Args}
}

func (r *Rare) fields() []any {
	return []any{
		&r.jobID, &r.FirstJobID, &r.PreviousJobID, &r.Timeout, &r.Retries, &r.ArgsSize, &r.Latest, &r.Metadata,
		&r.IdempotencyKey, &r.Batch, &r.After,
	}
}

type start struct{ at time.Time }

func (s *start) fields() []any { return []any{&s.at} }

// runsInto is a scan target for a warren.runs.
func runsInto(into *[]Run) composite {
	return func(arrays *arrays) error {
		starts, startsErr := readRecords[start](arrays)
		runs, runsErr := readRecords[Run](arrays)
		rare, rareErr := readRecords[Rare](arrays)
		if err := cmp.Or(startsErr, runsErr, rareErr); err != nil {
			return err
		}
		for i := range runs {
			if runs[i].StartedAt, runs[i].Rare = starts[0].at, nothingRare; len(rare) > 0 && rare[0].jobID == runs[i].ID {
				runs[i].Rare, rare = &rare[0], rare[1:]
			}
		}
		*into = runs
		return nil
	}
}

// Chain is the id of the first link of the job's chain.
func (r *Run) Chain() int64 { return cmp.Or(r.FirstJobID, r.ID) }

// Claimant is a worker that asks for jobs.
type Claimant struct {
	Worker string
	Epoch  int64
	Slots  int  // how many jobs it can start
	Look   int  // how many waiting jobs to consider, at least 1 and at least Slots
	InTurn bool // one at a time with the other claims that ask for this
}

// Claimed is what a claim or a sweep did. All of it is committed.
type Claimed struct {
	Runs     []Run
	Examined int            // how many of the ids were dealt with, from the first
	Parked   int            // how many jobs were parked behind their keys
	Busy     []int64        // jobs to offer again in a moment
	Unknown  []int64        // ids that name no job
	Notices  []Notice       // jobs to announce
	OpensIn  *time.Duration // when a queue whose rate is used up will allow more
}

// Claim starts the jobs among ids that can start. After any error the worker must Adopt before it claims again.
func (s *Store) Claim(ctx context.Context, c Claimant, ids []int64) (got Claimed, err error) {
	err = s.queryRow(ctx, "call warren.claim($1, $2, $3, $4, $5, $6, null, null, null, null, null, null, null)",
		c.Worker, c.Epoch, c.Slots, c.Look, c.InTurn, ids,
	).Scan(runsInto(&got.Runs), &got.Examined, &got.Parked, &got.Busy, &got.Unknown, recordsInto(&got.Notices), &got.OpensIn)
	return got, wrap("claim jobs", err)
}

// Sweep is Claim for the most urgent due jobs after a bookmark. The empty bookmark is the start.
func (s *Store) Sweep(ctx context.Context, c Claimant, bookmark string) (got Claimed, next string, err error) {
	err = s.queryRow(ctx, "call warren.sweep($1, $2, $3, $4, $5, $6, null, null, null, null, null, null)",
		c.Worker, c.Epoch, c.Slots, c.Look, c.InTurn, nullIfEmpty(bookmark),
	).Scan(&next, runsInto(&got.Runs), &got.Examined, &got.Parked, &got.Busy, recordsInto(&got.Notices), &got.OpensIn)
	return got, next, wrap("sweep for jobs", err)
}

// Scout returns a bookmark from which Sweep finds all that it would from the start.
func (s *Store) Scout(ctx context.Context, queues, kinds []string) (bookmark string, err error) {
	err = s.queryRow(ctx, "select warren.scout($1, $2)", queues, kinds).Scan(&bookmark)
	return bookmark, wrap("look for overlooked jobs", err)
}

// Adopt gives the worker a new epoch, and the runs that it has claimed without hearing of it, each with only its
// ID, Token and Key. It returns ErrWorkerLost if the worker's jobs are being taken back.
func (s *Store) Adopt(ctx context.Context, worker string, knownTokens []int64) (int64, []Run, error) {
	var (
		epoch       *int64
		ids, tokens []int64
		keys        []string
	)
	err := s.queryRow(ctx, "call warren.adopt($1, coalesce($2::bigint[], '{}'), null, null, null, null)",
		worker, knownTokens).Scan(&epoch, &ids, &tokens, &keys)
	if err != nil {
		return 0, nil, wrap("adopt running jobs", err)
	}
	if epoch == nil {
		return 0, nil, ErrWorkerLost
	}
	runs := make([]Run, len(ids))
	for i := range runs {
		runs[i] = Run{ID: ids[i], Token: tokens[i], Key: keys[i], Rare: nothingRare}
	}
	return *epoch, runs, nil
}

// Args fetches the args that a claim left out.
func (s *Store) Args(ctx context.Context, chain int64) (args []byte, err error) {
	err = s.queryRow(ctx, "select warren.args_of($1)", chain).Scan(&args)
	return args, wrap("fetch args", err)
}
