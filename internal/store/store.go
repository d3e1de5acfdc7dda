// Package store holds every SQL statement that Warren sends. The rules themselves are the functions in
// migrations/; this package carries values to and from them.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ErrOutcomeUnknown marks a write that may or may not have committed.
var ErrOutcomeUnknown = errors.New("no reply came from Postgres, so the outcome is unknown")

// ErrNotFound reports that there is no such job.
var ErrNotFound = errors.New("no such job")

// unprepared sends a statement without naming it on the server, which PgBouncer in transaction mode needs.
// The costly plans are inside the functions, and stay cached there.
const unprepared = pgx.QueryExecModeCacheDescribe

// Store runs Warren's statements on a pool.
type Store struct {
	pool *pgxpool.Pool
}

// New returns a Store over a pool that the caller closes.
func New(pool *pgxpool.Pool) *Store { return &Store{pool: pool} }

// OpenPool opens a pool that gives up on a silent server. It changes cfg.
func OpenPool(ctx context.Context, cfg *pgxpool.Config) (*pgxpool.Pool, error) {
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	if cfg.PingTimeout == 0 {
		cfg.PingTimeout = 2 * time.Second
	}
	return pgxpool.NewWithConfig(ctx, cfg)
}

// Dedicated returns a Store with connections of its own, which nothing else can use up, and the function that
// closes them.
func (s *Store) Dedicated(ctx context.Context) (*Store, func(), error) {
	cfg := s.pool.Config()
	// Connections open only as needed. The rest of the room is for broken ones, which pgx takes a while to close.
	cfg.MinConns, cfg.MinIdleConns, cfg.MaxConns = 0, 0, 32
	cfg.ConnConfig.DefaultQueryExecMode = unprepared
	pool, err := OpenPool(ctx, cfg)
	if err != nil {
		return nil, nil, fmt.Errorf("open a connection pool: %w", err)
	}
	return New(pool), pool.Close, nil
}

func (s *Store) query(ctx context.Context, sql string, params ...any) pgx.Rows {
	rows, _ := s.pool.Query(ctx, sql, append([]any{unprepared}, params...)...) // the rows carry the error
	return rows
}

// queryRow asks for binary results, which records needs.
func (s *Store) queryRow(ctx context.Context, sql string, params ...any) pgx.Row {
	options := []any{unprepared, pgx.QueryResultFormats{pgx.BinaryFormatCode}}
	return s.pool.QueryRow(ctx, sql, append(options, params...)...)
}

func (s *Store) exec(ctx context.Context, sql string, params ...any) error {
	rows := s.query(ctx, sql, params...)
	rows.Close()
	return rows.Err()
}

// SQLSTATEs, and classes of them.
const (
	dataException          = "22"
	needsReadCommitted     = "25004"
	insufficientPrivilege  = "42501"
	duplicateObject        = "42710"
	notInPrerequisiteState = "55000"
	undefinedTable         = "42P01"
	programLimitExceeded   = "54"
	lockNotAvailable       = "55P03"
)

func hasCode(err error, code string) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasPrefix(pgErr.Code, code)
}

// BadValue reports whether Postgres refused a statement for a value in it, as it would again.
func BadValue(err error) bool {
	return hasCode(err, dataException) || hasCode(err, programLimitExceeded)
}

// Forbidden reports whether Postgres refused a statement because the role lacks a right.
func Forbidden(err error) bool { return hasCode(err, insufficientPrivilege) }

// doubt marks the error of a statement that commits, unless it shows that nothing was committed.
func doubt(err error) error {
	pgErr, answered := errors.AsType[*pgconn.PgError](err)
	if err == nil || answered && pgErr.SeverityUnlocalized == "ERROR" || pgconn.SafeToRetry(err) {
		return err
	}
	return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
}

// wrap adds what was being done to an error, if there is one.
func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", doing, err)
}
