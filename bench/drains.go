package main

import (
	"context"
	"errors"
	"os"

	"github.com/warrenjobs/warren"
)

func awaitDrain(ctx context.Context, s *site, _ int) error { return s.drained(ctx) }

// drain runs a worker in this process until every job has ended.
func drain(slots int, handle handler) step {
	return func(ctx context.Context, s *site, _ int) error {
		stop := s.work(ctx, slots, handle)
		defer stop()
		return s.drained(ctx)
	}
}

var errOnPurpose = errors.New("failed on purpose")

func failForGood(context.Context, *warren.Run[noopArgs]) error { return warren.Permanent(errOnPurpose) }

// failOnce costs no delay: the first retry is due at once.
func failOnce(_ context.Context, run *warren.Run[noopArgs]) error {
	if run.Job.Retries == 0 {
		return errOnPurpose
	}
	return nil
}

func reportProgress(ctx context.Context, run *warren.Run[noopArgs]) error {
	const total = 10
	for done := range int64(total) {
		if err := run.Progress(ctx, done+1, total, "working"); err != nil {
			return err
		}
	}
	return nil
}

// drainByStockWorker drains with `warren-worker run`, whose handlers file has these settings for the kind.
func drainByStockWorker(kind string, slots int) step {
	return func(ctx context.Context, s *site, _ int) error {
		if err := os.WriteFile(s.path("warren.toml"), []byte("[kinds.noop]\n"+kind), 0o600); err != nil {
			return err
		}
		if _, err := s.startProcess(ctx, workerProcess{program: stockWorker, args: []string{"run"}, slots: s.slots(slots)}); err != nil {
			return err
		}
		return s.drained(ctx)
	}
}

func drainByFleet(processes, slots int) step {
	return func(ctx context.Context, s *site, jobs int) error {
		for range processes {
			if _, err := s.startProcess(ctx, workerProcess{program: goWorker, slots: s.slots(slots)}); err != nil {
				return err
			}
		}
		return s.awaitOutcomes(ctx, warrenAMQP, jobs)
	}
}
