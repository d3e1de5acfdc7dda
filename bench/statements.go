package main

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// statementSettings make Postgres time every statement, also inside functions. That costs some speed.
var statementSettings = []string{"shared_preload_libraries=pg_stat_statements", "pg_stat_statements.track=all"}

func resetStatements(ctx context.Context, conn *pgxpool.Pool) error {
	_, err := conn.Exec(ctx, "create extension if not exists pg_stat_statements; select pg_stat_statements_reset()")
	return err
}

// printStatements shows where Postgres has spent its time since resetStatements.
func printStatements(ctx context.Context, conn *pgxpool.Pool) error {
	rows, _ := conn.Query(ctx, `
		select format('%8s ms %8s calls %6s MB WAL  %s', round(total_exec_time), calls, round(wal_bytes / 1e6),
		              left(regexp_replace(query, '\s+', ' ', 'g'), 110))
		from pg_stat_statements order by total_exec_time desc limit 22`)
	var line string
	_, err := pgx.ForEachRow(rows, []any{&line}, func() error {
		_, err := fmt.Fprintln(os.Stderr, line)
		return err
	})
	return err
}
