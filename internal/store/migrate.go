package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/warrenjobs/warren/migrations"
)

// ErrSchemaOutdated reports that the database lacks migrations that this version needs.
var ErrSchemaOutdated = errors.New("the schema warren is missing or out of date")

// Migrate brings the schema up to date. Any number of processes may run it at once.
func (s *Store) Migrate(ctx context.Context) error {
	own, closeOwn, err := s.Dedicated(ctx) // it takes two connections at once
	if err != nil {
		return err
	}
	defer closeOwn()
	// A transaction holds the lock, so that it works through PgBouncer and ends the moment its holder dies.
	return wrap("migrate", pgx.BeginFunc(ctx, own.pool, func(tx pgx.Tx) error {
		if err := execute(ctx, PgxTx(tx), "select from pg_advisory_xact_lock(hashtextextended('warren.migrate', 0))"); err != nil {
			return err
		}
		return own.applyMigrations(ctx)
	}))
}

func (s *Store) applyMigrations(ctx context.Context) error {
	// CREATE SCHEMA IF NOT EXISTS needs the right to create one even where an admin has made it already.
	err := s.exec(ctx, "do $$ begin if to_regnamespace('warren') is null then create schema warren; end if; end $$")
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(s.pool)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files,
		goose.WithTableName("warren.migration"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	return err
}

// CheckSchema returns ErrSchemaOutdated unless every migration is applied. A newer schema is fine, unless it says that
// it is not.
func (s *Store) CheckSchema(ctx context.Context) error {
	files, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return err
	}
	var version, oldest int
	err = s.queryRow(ctx, "select (select max(version_id) from warren.migration), oldest_version from warren.installation").
		Scan(&version, &oldest)
	switch known := len(files); {
	case err != nil && !hasCode(err, undefinedTable):
		return wrap("check the schema", err)
	case version < known:
		return fmt.Errorf("%w (it has version %d of %d): run `warren-worker migrate`, or set WARREN_AUTO_MIGRATE=true",
			ErrSchemaOutdated, version, known)
	case known < oldest:
		return fmt.Errorf("the schema warren has version %d, and is too new for this program, which knows %d: upgrade Warren here",
			version, known)
	}
	return nil
}
