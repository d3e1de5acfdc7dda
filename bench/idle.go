package main

import (
	"context"
	"errors"
	"time"
)

const idleName = "idle: a worker's CPU, % of a core"

func measureIdle(ctx context.Context, l *lab) {
	l.repeatLong(idleName, func() error { return l.trySite(ctx, patience, idle) })
}

// idle times a worker between two jobs, which show that it was at work all along.
func idle(ctx context.Context, s *site) error {
	runJob := func() error {
		if _, err := s.client.Enqueue(ctx, plain(0)); err != nil {
			return err
		}
		return s.drained(ctx)
	}
	worker, err := s.startProcess(ctx, workerProcess{program: goWorker, slots: s.slots(largeSlots)})
	if err != nil {
		return err
	}
	if err := errors.Join(runJob(), sleep(ctx, warmUp)); err != nil {
		return err
	}
	period := s.duration(15 * time.Second)
	before, err := worker.cpuTime()
	if err := errors.Join(err, sleep(ctx, period)); err != nil {
		return err
	}
	after, err := worker.cpuTime()
	if err := errors.Join(err, runJob(), s.expectJobs(ctx, 2, succeeded)); err != nil {
		return err
	}
	s.record(idleName, under("under 1%", 1), 100*(after-before).Seconds()/period.Seconds())
	return nil
}
