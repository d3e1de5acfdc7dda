package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Lock is a key that is held.
type Lock struct {
	Key     string
	Token   int64
	JobID   int64
	Holder  string
	Since   time.Time
	Waiting int
}

// Locks lists the keys that are held, by key.
func (s *Store) Locks(ctx context.Context) ([]Lock, error) {
	locks, err := pgx.CollectRows(s.query(ctx, `
		select key, token, coalesce(job_id, 0), holder, since,
		       (select count(*) from warren.live_job j where j.key = l.key and j.place is not null and j.token = 0)
		from warren.record_lock l where warren.is_held(l) order by key`), pgx.RowToStructByPos[Lock])
	return locks, wrap("list locks", err)
}

// ErrLockTimeout reports that a key stayed locked for as long as the caller would wait.
var ErrLockTimeout = errors.New("timed out waiting for a lock")

// Acquire waits up to timeout for all of the keys, and takes them for a session until lasts has passed.
func (s *Store) Acquire(ctx context.Context, keys []string, timeout time.Duration, session string, lasts time.Duration) (int64, error) {
	deadline := time.Now().Add(timeout)
	waiting, cancel := context.WithTimeout(ctx, max(timeout, timeout+5*time.Second)) // for a connection, or on a silent one
	defer cancel()
	var token int64
	err := s.pool.AcquireFunc(waiting, func(conn *pgxpool.Conn) error {
		return conn.QueryRow(waiting, "call warren.acquire($1, $2, $3, $4, null)", unprepared,
			keys, max(time.Until(deadline), 0), session, lasts).Scan(&token)
	})
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == lockNotAvailable {
		return 0, fmt.Errorf("%w: %s", ErrLockTimeout, pgErr.Message)
	}
	return token, wrap("take a lock", err)
}

// Renew makes a session's keys last longer. It reports false if the session has lost any of them.
func (s *Store) Renew(ctx context.Context, token int64, keys int, lasts time.Duration) (renewed bool, err error) {
	err = s.queryRow(ctx, "call warren.renew($1, $2, $3, null)", token, keys, lasts).Scan(&renewed)
	return renewed, wrap("renew a lock", err)
}

// Release frees a session's keys. If some are busy, it must be called again.
func (s *Store) Release(ctx context.Context, token int64) (busy bool, err error) {
	err = s.queryRow(ctx, "call warren.release($1, null)", token).Scan(&busy)
	return busy, wrap("release a lock", err)
}

// ActAs lets a transaction write the guarded records that the token holds.
func ActAs(ctx context.Context, tx Tx, token int64) error {
	return wrap("act as the lock's holder", execute(ctx, tx, "select from warren.act_as($1)", param{pgtype.Int8OID, token}))
}
