package main

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/warrenjobs/warren"
)

const warrenColumn = "Warren"

// Warren runs through its public API, with default settings apart from the concurrency.
var (
	warrenAMQP    = warrenSystem(warren.ModeAMQP, enqueueByClient)
	warrenSTOMP   = warrenSystem(warren.ModeSTOMP, enqueueByClient)
	warrenPolling = warrenSystem(warren.ModePolling, enqueueByClient)
)

var noop = warren.NewKind[noopArgs]("noop")

func plain(n int) warren.Request { return noop.Request(noopArgs{N: n}) }

func recordKey(record int) string { return fmt.Sprint("record:", record) }

// keyed makes jobs that take turns on some keys.
func keyed(keys int, options ...warren.Option) func(int) warren.Request {
	return func(n int) warren.Request { return plain(n).With(warren.WithKey(recordKey(n % keys))).With(options...) }
}

// door is a way to enqueue one job. It may call restart, to leave what it has done so far out of the job's wait.
type door func(ctx context.Context, s *site, n int, restart func()) error

func enqueueByClient(ctx context.Context, s *site, n int, _ func()) error {
	_, err := s.client.Enqueue(ctx, plain(n))
	return err
}

func enqueueInGoTx(ctx context.Context, s *site, n int, restart func()) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		defer restart()
		_, err := s.client.EnqueueTx(ctx, tx, plain(n))
		return err
	})
}

const enqueueSQL = "select warren.enqueue('noop', json_build_object('n', $1::int))"

func enqueueInSQLTx(ctx context.Context, s *site, n int, restart func()) error {
	return pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		defer restart()
		_, err := tx.Exec(ctx, enqueueSQL, n)
		return err
	})
}

func warrenSystem(mode warren.Mode, enqueue door) *system {
	return &system{
		name: "Warren " + string(mode), column: warrenColumn,
		unfinished: "warren.jobs where ended_at is null",
		succeeded:  "select count(*) from warren.jobs where state = 'succeeded'",
		open: func(ctx context.Context, t *trial, u tuning) (driver, error) {
			s, err := openSite(ctx, t, mode)
			return &warrenDriver{s, u, enqueue}, err
		},
	}
}

type warrenDriver struct {
	*site
	tuning  tuning
	enqueue door
}

func (w *warrenDriver) bulk(ctx context.Context, jobs, keys int) error {
	request := plain
	if keys > 0 {
		request = keyed(keys)
	}
	size, callers := w.tuning.chunks(jobs)
	return w.enqueueMany(ctx, jobs, size, callers, request)
}

func (w *warrenDriver) singly(ctx context.Context, jobs int) error {
	return share(jobs, singleCallers, func(n int) error { return w.enqueue(ctx, w.site, n, func() {}) })
}

func (w *warrenDriver) paced(ctx context.Context, jobs, perSecond int) ([]float64, error) {
	return w.timeStarts(ctx, jobs, perSecond, func(n int, restart func()) error { return w.enqueue(ctx, w.site, n, restart) })
}

func (w *warrenDriver) startWorker(ctx context.Context) error {
	w.work(ctx, w.tuning.Slots, succeed)
	return nil
}
