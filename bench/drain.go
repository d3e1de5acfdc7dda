package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren/internal/devstack"
)

// system is a job system under measurement.
type system struct {
	name string
	// open sets the system up in an empty database.
	open func(ctx context.Context, databaseURL string) (instance, error)
	// unfinished asks whether any job lacks a committed outcome, and succeeded how many have a good one.
	unfinished, succeeded string
}

type instance interface {
	enqueue(ctx context.Context, jobs int) error
	// work runs jobs, each of which calls handle, until ctx is done.
	work(ctx context.Context, slots int, handle func()) error
	close()
}

// inNewDatabase gives use an empty database, and a pool on it.
func inNewDatabase(ctx context.Context, postgres *devstack.Postgres, use func(url string, pool *pgxpool.Pool) error) error {
	admin, err := pgx.Connect(ctx, postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer admin.Close(ctx)
	database := "bench_" + strings.ToLower(rand.Text())
	if _, err := admin.Exec(ctx, "create database "+database); err != nil {
		return err
	}
	defer admin.Exec(ctx, "drop database "+database+" with (force)") //nolint:errcheck // the whole server is temporary
	pool, err := pgxpool.New(ctx, postgres.URL(database))
	if err != nil {
		return err
	}
	defer pool.Close()
	return use(postgres.URL(database), pool)
}

// drain fills a database with jobs, and times one worker from its start until every outcome is committed.
func drain(ctx context.Context, url string, observer *pgxpool.Pool, s system, jobs, slots int) (perSecond float64, err error) {
	inst, err := s.open(ctx, url)
	if err != nil {
		return 0, err
	}
	defer inst.close()
	if err := inst.enqueue(ctx, jobs); err != nil {
		return 0, err
	}
	for _, settle := range []string{"vacuum analyze", "checkpoint"} {
		if _, err := observer.Exec(ctx, settle); err != nil {
			return 0, err
		}
	}
	if *explain {
		if err := resetStatements(ctx, observer); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, printStatements(ctx, observer)) }()
	}
	runtime.GC()

	took, err := timeWorker(ctx, inst, jobs, slots, func(ctx context.Context) (unfinished bool, err error) {
		err = observer.QueryRow(ctx, s.unfinished).Scan(&unfinished)
		return unfinished, err
	})
	if err != nil {
		return 0, err
	}
	var succeeded int
	if err := observer.QueryRow(ctx, s.succeeded).Scan(&succeeded); err != nil {
		return 0, err
	}
	if succeeded != jobs {
		return 0, fmt.Errorf("%d of %d jobs succeeded", succeeded, jobs)
	}
	return float64(jobs) / took.Seconds(), nil
}

func timeWorker(
	ctx context.Context, inst instance, jobs, slots int, unfinished func(context.Context) (bool, error),
) (took time.Duration, err error) {
	var handled atomic.Int64
	allHandled := make(chan struct{})
	ctx, stop := context.WithTimeout(ctx, 10*time.Minute)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	began := time.Now()
	group.Go(func() error {
		return inst.work(ctx, slots, func() {
			if handled.Add(1) == int64(jobs) {
				close(allHandled)
			}
		})
	})
	group.Go(func() error {
		defer stop()
		select {
		case <-allHandled:
		case <-ctx.Done():
			return fmt.Errorf("after %d jobs: %w", handled.Load(), ctx.Err())
		}
		for {
			if more, err := unfinished(ctx); err != nil || !more {
				took = time.Since(began)
				return err
			}
			time.Sleep(2 * time.Millisecond)
		}
	})
	err = group.Wait()
	return took, err
}
