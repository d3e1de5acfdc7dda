package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Lock is a key that is held.
type Lock struct {
	Key     string
	Token   int64
	JobID   int64
	Worker  string
	Since   time.Time
	Waiting int
}

// Locks lists the keys that are held, by key.
func (s *Store) Locks(ctx context.Context) ([]Lock, error) {
	locks, err := pgx.CollectRows(s.query(ctx, `
		select key, token, job_id, worker, since,
		       (select count(*) from warren.live_job j where j.key = l.key and j.place is not null and j.token = 0)
		from warren.record_lock l order by key`), pgx.RowToStructByPos[Lock])
	return locks, wrap("list locks", err)
}
