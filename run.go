package warren

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Run is one attempt at a job, as its handler sees it.
type Run[T any] struct {
	// Job is the stored job as it was claimed, with the retry limit and the timeout that apply.
	Job Job
	// Args is the job's args, decoded.
	Args T
	// LockToken is the fencing token of the job's key, or 0 without one. Each holder of a key has a higher token
	// than the last, so a system outside Postgres can refuse a late write by it.
	LockToken int64

	run       *engine.Run
	client    *Client
	followUps []Request
}

// SetResult keeps a value, encoded with encoding/json, to store with the attempt however it ends.
func (r *Run[T]) SetResult(result any) error {
	encoded, err := encode(result)
	if err != nil {
		return fmt.Errorf("result: %w", err)
	}
	if err := checkJSON("result", encoded); err != nil {
		return err
	}
	r.run.SetResult(encoded)
	return nil
}

// Progress reports how far the job is; a total of 0 is unknown. It may be called any number of times: only the newest
// report is stored, a few times a second.
//
// While the job is paused, Progress waits. It returns an error once ctx is done.
func (r *Run[T]) Progress(ctx context.Context, done, total int64, message string) error {
	r.run.SetProgress(store.Progress{Done: done, Total: total, Message: message})
	return r.AwaitResume(ctx)
}

// Message adds a line to the job's messages, for people to read. A run keeps 1,000, each cut at 4 KiB.
func (r *Run[T]) Message(level Level, text string) { r.run.AddMessage(string(level), text) }

// Paused is closed when the job has been asked to pause. It is for a handler that can pause without reporting
// progress; that then calls [Run.AwaitResume].
func (r *Run[T]) Paused() <-chan struct{} { return r.run.Paused() }

// AwaitResume waits while the job is paused, and returns an error once ctx is done. That time does not count toward
// the job's timeout.
func (r *Run[T]) AwaitResume(ctx context.Context) error { return r.run.AwaitResume(ctx) }

// ActAs lets tx write the guarded records of the job's key. It then commits only if this run still holds the key.
func (r *Run[T]) ActAs(ctx context.Context, tx pgx.Tx) error {
	return store.ActAs(ctx, store.PgxTx(tx), r.LockToken)
}

// ActAsSQLTx is [Run.ActAs] for a database/sql transaction.
func (r *Run[T]) ActAsSQLTx(ctx context.Context, tx *sql.Tx) error {
	return store.ActAs(ctx, store.SQLTx(tx), r.LockToken)
}

// FollowUp adds jobs that are stored together with this one's success, and otherwise not at all. They are one call,
// so refs reach across them. If one is refused, the attempt fails. It is not safe for concurrent use.
func (r *Run[T]) FollowUp(requests ...Request) { r.followUps = append(r.followUps, requests...) }

func (r *Run[T]) complete(ctx context.Context, tx store.Tx) error {
	if len(r.followUps) > 0 {
		_, err := r.client.newCall(saveIn(tx)).enqueue(ctx, r.followUps)
		if r.followUps = nil; errors.Is(err, ErrInvalidRequest) {
			return Permanent(fmt.Errorf("follow-up: %w", err))
		} else if err != nil {
			return fmt.Errorf("follow-up: %w", err)
		}
	}
	return r.run.Complete(ctx, tx)
}

// CompleteTx makes the job succeed exactly when tx commits, so that the handler's writes happen exactly once.
// Call it after [Run.SetResult] and [Run.FollowUp], and commit before the handler returns.
//
// The commit fails if the job was taken back from this run. Once it has committed, the job has succeeded, even if
// the handler then fails or its worker dies. If it does not commit, the attempt fails.
func (r *Run[T]) CompleteTx(ctx context.Context, tx pgx.Tx) error {
	return r.complete(ctx, store.PgxTx(tx))
}

// CompleteSQLTx is [Run.CompleteTx] for a database/sql transaction.
func (r *Run[T]) CompleteSQLTx(ctx context.Context, tx *sql.Tx) error {
	return r.complete(ctx, store.SQLTx(tx))
}

func newRun[T any](client *Client, r *engine.Run) *Run[T] {
	run := &Run[T]{run: r, client: client, Job: Job{
		ID: r.ID, Kind: r.Kind, Queue: r.Queue, Key: r.Key, State: StateRunning, Args: r.Args, Latest: r.Latest,
		Priority: int(r.Priority), NotBefore: r.NotBefore, MaxRetries: new(r.MaxRetries), Timeout: r.Timeout,
		Metadata: r.Metadata, Retries: r.Retries, FirstJobID: r.Chain(), PreviousJobID: r.PreviousJobID,
		Current: Link{ID: r.ID, State: StateRunning}, Worker: r.Worker, EnqueuedAt: r.EnqueuedAt, StartedAt: r.StartedAt,
		IdempotencyKey: r.IdempotencyKey, Batch: r.Batch,
	}}
	if r.After != "" {
		_ = json.Unmarshal([]byte(r.After), &run.Job.After) // Postgres wrote it
	}
	if r.Key != "" {
		run.LockToken = r.Token
	}
	return run
}
