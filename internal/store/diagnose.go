package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Server is what matters to Warren of how Postgres is set up.
type Server struct {
	Version                              int // the major one
	Encoding                             string
	ReadOnly                             bool
	Fsync, SynchronousCommit, Autovacuum bool
	// The transaction that holds back vacuum the most, among those that this role may see.
	OldestBackend int
	OldestAge     time.Duration
}

// Server needs no schema.
func (s *Store) Server(ctx context.Context) (Server, error) {
	server, err := pgx.CollectOneRow(s.query(ctx, `
		select current_setting('server_version_num')::integer / 10000, current_setting('server_encoding'),
		       current_setting('transaction_read_only')::boolean, current_setting('fsync')::boolean,
		       current_setting('synchronous_commit') <> 'off', current_setting('autovacuum')::boolean,
		       pid, now() - xact_start
		from pg_stat_activity
		where datname = current_database() and backend_type = 'client backend' and xact_start is not null
		  and (backend_xmin is not null or backend_xid is not null or pid = pg_backend_pid())
		order by xact_start limit 1`), pgx.RowToStructByPos[Server])
	return server, wrap("ask Postgres about itself", err)
}

// MayWork reports whether this role has the rights that a worker needs.
func (s *Store) MayWork(ctx context.Context) (may bool, err error) {
	err = s.queryRow(ctx, `
		select bool_and(case relkind when 'S' then has_sequence_privilege(oid, 'usage') else has_table_privilege(oid, needed) end)
		   and (select bool_and(has_function_privilege(oid, 'execute')) from pg_proc where pronamespace = 'warren'::regnamespace)
		from pg_class, unnest('{select, insert, update, delete}'::text[]) needed
		where relnamespace = 'warren'::regnamespace and relkind in ('r', 'S')`).Scan(&may)
	return may, wrap("check the role's rights", err)
}

// Orphans is the waiting jobs of one kind and queue that no live worker serves.
type Orphans struct {
	Kind, Queue string
	Jobs        int
	QueueServed bool
}

// Orphans goes through every live job.
func (s *Store) Orphans(ctx context.Context) ([]Orphans, error) {
	orphans, err := pgx.CollectRows(s.query(ctx, `
		select kind, queue, jobs,
		       exists (select from warren.worker where not lost and seen_at + lease > now() and queue = any (queues))
		from (select kind, queue, count(*) as jobs from warren.live_job where token = 0 group by kind, queue offset 0) waiting
		where not warren.is_served(kind, queue) order by jobs desc, kind, queue limit 50`), pgx.RowToStructByPos[Orphans])
	return orphans, wrap("look for unserved jobs", err)
}
