package warren

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Lock is a session that holds record locks: the same ones that keyed jobs hold. It renews them in the background.
type Lock struct {
	// Token is the fencing token. Each holder of a key has a higher one than the last.
	Token int64

	session *engine.Session
}

// Lock takes all of the keys or none, waiting up to timeout; it then fails with [ErrLockTimeout]. It waits only for
// the present holder and for earlier callers, not for the jobs in line, which go on when it is closed.
//
// ctx bounds the wait. The keys are held until [Lock.Close] or [Client.Close].
func (c *Client) Lock(ctx context.Context, timeout time.Duration, keys ...string) (*Lock, error) {
	session, err := c.sessions.Lock(ctx, keys, timeout)
	if store.BadValue(err) {
		return nil, fmt.Errorf("%w: %w", ErrInvalidRequest, err)
	} else if err != nil {
		return nil, err
	}
	return &Lock{Token: session.Token, session: session}, nil
}

// Context is done when the keys are no longer safely held: after Close, or with the cause [ErrLeaseLost] shortly
// before they pass to others. Do the locked work under it.
func (l *Lock) Context() context.Context { return l.session.Context() }

// ActAs lets tx write the guarded records of these keys. It then commits only if they are still held.
func (l *Lock) ActAs(ctx context.Context, tx pgx.Tx) error {
	return store.ActAs(ctx, store.PgxTx(tx), l.Token)
}

// ActAsSQLTx is [Lock.ActAs] for a database/sql transaction.
func (l *Lock) ActAsSQLTx(ctx context.Context, tx *sql.Tx) error {
	return store.ActAs(ctx, store.SQLTx(tx), l.Token)
}

// Close frees the keys at once. After an error they are freed within the lease. It may be called more than once.
func (l *Lock) Close() error { return l.session.Close() }

// LockInfo is a key that is held.
type LockInfo struct {
	Key   string `json:"key"`
	Token int64  `json:"token"`
	// JobID is 0 if the holder is a session.
	JobID int64 `json:"job_id,omitzero"`
	// Holder names the worker or the session.
	Holder string    `json:"holder"`
	Since  time.Time `json:"since"`
	// Waiting is how many jobs are in line behind the holder.
	Waiting int `json:"waiting"`
}

// Locks lists the keys that jobs and sessions hold, by key.
func (c *Client) Locks(ctx context.Context) ([]LockInfo, error) {
	stored, err := c.store.Locks(ctx)
	locks := make([]LockInfo, len(stored))
	for i, lock := range stored {
		locks[i] = LockInfo(lock)
	}
	return locks, err
}
