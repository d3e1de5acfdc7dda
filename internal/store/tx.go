package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Tx is a transaction that an application owns, from pgx or from database/sql.
type Tx interface {
	// each runs a statement, and for each row fills the targets and calls then.
	each(ctx context.Context, sql string, params []param, targets []any, then func()) error
}

// param is a value with its Postgres type, so that it can be sent as text through any driver.
type param struct {
	oid   uint32
	value any
}

func execute(ctx context.Context, tx Tx, sql string, params ...param) error {
	return tx.each(ctx, sql, params, nil, func() {})
}

// PgxTx adapts a pgx transaction.
func PgxTx(tx pgx.Tx) Tx { return pgxTx{tx} }

type pgxTx struct {
	conn interface {
		Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	}
}

func (t pgxTx) each(ctx context.Context, sql string, params []param, targets []any, then func()) error {
	args := []any{unprepared}
	for _, p := range params {
		args = append(args, p.value)
	}
	rows, err := t.conn.Query(ctx, sql, args...)
	if err != nil {
		return err
	}
	_, err = pgx.ForEachRow(rows, targets, func() error { then(); return nil })
	return err
}

// ErrRollBack is what InTx's work returns to be rolled back without having failed.
var ErrRollBack = errors.New("roll back")

// InTx runs work in a transaction, which it commits unless work fails.
func (s *Store) InTx(ctx context.Context, work func(Tx) error) error {
	tx, err := s.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return wrap("begin a transaction", err)
	}
	defer tx.Rollback(ctx) //nolint:errcheck // a failed rollback closes the connection, to the same effect
	if err := work(PgxTx(tx)); errors.Is(err, ErrRollBack) {
		return nil
	} else if err != nil {
		return err
	}
	return wrap("commit", doubt(tx.Commit(ctx)))
}

// SQLTx adapts a database/sql transaction of any Postgres driver.
func SQLTx(tx *sql.Tx) Tx { return sqlTx{tx} }

type sqlTx struct{ tx *sql.Tx }

func (t sqlTx) each(ctx context.Context, query string, params []param, targets []any, then func()) error {
	types := pgtype.NewMap()
	args := make([]any, len(params))
	for i, p := range params {
		text, err := types.Encode(p.oid, pgtype.TextFormatCode, p.value, nil)
		if err != nil {
			return err
		}
		args[i] = sql.NullString{String: string(text), Valid: text != nil}
	}
	rows, err := t.tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for i, target := range targets {
		if ids, isArray := target.(*[]int64); isArray {
			targets[i] = types.SQLScanner(ids)
		}
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		then()
	}
	return rows.Err()
}
