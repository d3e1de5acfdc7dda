//go:build unix

package main

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/wake"
)

// appSchema is the tables of the application that the chaos run plays.
const appSchema = `
	create table change (key text not null);
	create index on change (key);
	create table effect (chain bigint not null, job bigint not null, key text);
	create table edit (key text not null);
	create trigger guard before insert on effect for each row execute function warren.guard('', 'key');
	create trigger guard before insert on edit for each row execute function warren.guard('', 'key')`

type jobArgs struct {
	Call      string        `json:"call"`
	Index     int           `json:"index"`
	Lasts     time.Duration `json:"lasts"`
	Flaky     bool          `json:"flaky,omitempty"`
	Delayed   bool          `json:"delayed,omitempty"` // by a time or by other jobs
	Submitted bool          `json:"submitted,omitempty"`
}

// The timeout frees a handler whose own connection has gone silent.
var settings = []warren.KindOption{warren.KindTimeout(3 * lease), warren.KindMaxRetries(100)}

var (
	plain   = warren.NewKind[jobArgs]("plain", settings...)
	write   = warren.NewKind[jobArgs]("write", settings...)   // commits an effect with its completion
	refresh = warren.NewKind[jobArgs]("refresh", settings...) // is latest, and reads its record's changes
	probe   = warren.NewKind[struct{}]("probe", settings...)  // shows that work flows
)

// app is what workers and producers have in common.
type app struct {
	pool    *pgxpool.Pool
	client  *warren.Client
	journal journal
	tokens  atomic.Int64
}

func openApp(ctx context.Context, cfg warren.Config, journalPath string) (*app, error) {
	var a app
	poolConfig, err := pgxpool.ParseConfig(cfg.DatabaseURL)
	if err != nil {
		return nil, err
	}
	poolConfig.MaxConns, poolConfig.PingTimeout, poolConfig.ConnConfig.ConnectTimeout = 16, time.Second, 2*time.Second
	if a.pool, err = pgxpool.NewWithConfig(ctx, poolConfig); err != nil {
		return nil, err
	}
	if a.journal, err = openJournal(journalPath); err == nil {
		a.client, err = warren.New(ctx, a.pool, cfg)
	}
	return &a, err
}

func openAppFromEnv(ctx context.Context) (*app, error) {
	cfg, err := warren.ConfigFromEnv()
	if err != nil {
		return nil, err
	}
	return openApp(ctx, cfg, os.Getenv(journalVariable))
}

func work(ctx context.Context) error {
	a, err := openAppFromEnv(ctx)
	if err != nil {
		return err
	}
	defer a.client.Close()
	cfg, err := warren.WorkerConfigFromEnv()
	if err != nil {
		return err
	}
	worker, err := a.client.NewWorker(cfg)
	if err != nil {
		return err
	}
	plain.Handle(worker, a.journalled(takeTime))
	write.Handle(worker, a.journalled(a.writeEffect))
	refresh.Handle(worker, a.journalled(func(ctx context.Context, run *warren.Run[jobArgs], r *returned) error {
		err := a.pool.QueryRow(ctx, "select count(*) from change where key = $1", run.Job.Key).Scan(&r.Changes)
		return errors.Join(err, takeTime(ctx, run, r))
	}))
	probe.Handle(worker, func(context.Context, *warren.Run[struct{}]) error { return nil })
	return worker.Run(ctx)
}

func (a *app) journalled(
	body func(context.Context, *warren.Run[jobArgs], *returned) error,
) func(context.Context, *warren.Run[jobArgs]) error {
	return func(ctx context.Context, run *warren.Run[jobArgs]) (err error) {
		r := &returned{Token: a.tokens.Add(1)}
		a.journal.write(entry{Started: &started{
			Token: r.Token, Job: run.Job.ID, ClaimedAt: instant(run.Job.StartedAt.UnixMicro()), At: now(),
		}})
		defer func() {
			r.At, r.OK = now(), err == nil
			a.journal.write(entry{Returned: r})
		}()
		if run.Args.Flaky && run.Job.Retries == 0 {
			return errors.New("flaky")
		}
		return body(ctx, run, r)
	}
}

func takeTime(ctx context.Context, run *warren.Run[jobArgs], _ *returned) error {
	wake.Sleep(ctx, run.Args.Lasts)
	return ctx.Err()
}

// writeEffect goes on to commit even when it is told to stop, so that only Warren's fence can refuse a run that has
// lost its job. It is quick enough to be gone within the last fifth of the lease.
func (a *app) writeEffect(ctx context.Context, run *warren.Run[jobArgs], _ *returned) error {
	wake.Sleep(ctx, run.Args.Lasts)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lease/10)
	defer cancel()
	return pgx.BeginFunc(ctx, a.pool, func(tx pgx.Tx) error {
		if run.Job.Key != "" {
			if err := run.ActAs(ctx, tx); err != nil {
				return err
			}
		}
		const insert = "insert into effect values ($1, $2, nullif($3, ''))"
		if _, err := tx.Exec(ctx, insert, run.Job.FirstJobID, run.Job.ID, run.Job.Key); err != nil {
			return err
		}
		return run.CompleteTx(ctx, tx)
	})
}
