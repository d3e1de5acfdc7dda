//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
)

type rebuildArgs struct {
	Biblio int `json:"biblio"`
}

var (
	rebuild = warren.NewKind[rebuildArgs]("rebuild_holds")
	notify  = warren.NewKind[struct{}]("notify_staff")
)

// requestRebuild is what the application enqueues with each change to a record's holds. The key keeps a stale
// rebuild from overwriting a newer one, and latest turns a burst of changes into one rebuild.
func requestRebuild(biblio int) warren.Request {
	return rebuild.Request(rebuildArgs{biblio}, warren.WithKey(fmt.Sprint("holds:", biblio)), warren.WithLatest())
}

// work is one worker process.
func work(ctx context.Context) error {
	cfg, err := warren.ConfigFromEnv()
	if err != nil {
		return err
	}
	cfg.Logger = new(zerolog.New(os.Stderr).Level(zerolog.ErrorLevel))
	workerCfg, err := warren.WorkerConfigFromEnv()
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, cfg.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	client, err := warren.New(ctx, pool, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	worker, err := client.NewWorker(workerCfg)
	if err != nil {
		return err
	}

	rebuild.Handle(worker, func(ctx context.Context, run *warren.Run[rebuildArgs]) error {
		return rebuildQueue(ctx, pool, run)
	})
	notify.Handle(worker, func(_ context.Context, run *warren.Run[struct{}]) error {
		if run.Job.Retries < 2 {
			return errors.New("the mail server is busy")
		}
		return nil
	})
	return worker.Run(ctx)
}

// rebuildQueue reads, thinks and then writes, with no lock of its own. Two of these on one record would leave a
// stale queue behind.
func rebuildQueue(ctx context.Context, pool *pgxpool.Pool, run *warren.Run[rebuildArgs]) error {
	biblio := run.Args.Biblio
	rows, _ := pool.Query(ctx, "select id from hold where biblio_id = $1 and not suspended order by urgent desc, id", biblio)
	holds, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return err
	}
	time.Sleep(150 * time.Millisecond) // stands for checking each copy against the lending rules

	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "delete from holds_queue where biblio_id = $1", biblio); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `
			insert into holds_queue
			select id, position, hold_id, position <= copies
			from biblio, unnest($2::int[]) with ordinality as h (hold_id, position) where id = $1`, biblio, holds)
		if err != nil {
			return err
		}
		return run.CompleteTx(ctx, tx) // the new queue and the job's success commit together
	})
}
