package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	largeDrainName = "large: drain and peak memory"
	rescueName     = "large: rescue"
	smallDrainRow  = "large: the small case at the same concurrency, jobs/s"

	largeHistory = 10_000_000
	largeBacklog = 3_000_000
	fewWaiting   = 1000
	largeSlots   = 2000
)

// measureLarge builds one large database, and takes on it those of its measurements that are wanted.
func measureLarge(ctx context.Context, l *lab) {
	wantsDrain := l.only.MatchString(largeDrainName)
	if !wantsDrain && !l.only.MatchString(rescueName) && len(l.wantedReads()) == 0 {
		return
	}
	for round := 0; wantsDrain && round < l.rounds; round++ {
		l.passed(smallDrainRow, l.trySite(ctx, patience, drainSmall))
	}
	for range l.longRounds {
		l.passed("large", l.trySite(ctx, 30*time.Minute, large))
	}
}

func large(ctx context.Context, s *site) error {
	historySize, backlog, few := max(s.count(largeHistory), 10*seedJobs), s.count(largeBacklog), s.count(fewWaiting)
	past, err := newHistory(ctx, s, historySize)
	if err != nil {
		return err
	}
	if err := past.growTo(ctx, historySize/2); err != nil {
		return err
	}
	held, err := startHolder(ctx, s)
	if err != nil {
		return err
	}
	if err := s.run(ctx, few, fill(plain), timeReads(halfSize)); err != nil {
		return err
	}
	if err := past.growTo(ctx, historySize); err != nil {
		return err
	}
	if err := s.run(ctx, backlog-few, enqueueBacklog, timeReads(fullSize)); err != nil {
		return err
	}
	if s.only.MatchString(rescueName) {
		err = held.rescue(ctx)
	} else {
		held.worker.stop() // its handlers succeed
	}
	if err != nil || !s.only.MatchString(largeDrainName) {
		return err
	}
	return drainLarge(ctx, s, backlog)
}

func enqueueBacklog(ctx context.Context, s *site, jobs int) error {
	progress("large: enqueueing %s jobs", formatFigure(float64(jobs)))
	if err := s.enqueueMany(ctx, jobs, 50_000, 2, plain); err != nil {
		return err
	}
	return s.settle(ctx)
}

func drainSmall(ctx context.Context, s *site) error {
	jobs := s.count(drainJobs)
	if err := enqueueBacklog(ctx, s, jobs); err != nil {
		return err
	}
	rate, _, err := drainByProcess(ctx, s, jobs)
	if err != nil {
		return err
	}
	s.record(smallDrainRow, mark{}, rate)
	return nil
}

func drainLarge(ctx context.Context, s *site, jobs int) error {
	rate, megabytes, err := drainByProcess(ctx, s, jobs)
	if err != nil {
		return err
	}
	slots := s.slots(largeSlots)
	nearSmall := s.marks.versusCell("within 20% of the small case", higher, 0.8, smallDrainRow, warrenColumn)
	s.record(fmt.Sprintf("large: drain 3M with %d slots, jobs/s", slots), nearSmall, rate)
	s.record(fmt.Sprintf("large: that worker's peak memory with %d slots, MB", slots), under("under 100 MB", 100), megabytes)
	return nil
}

// drainByProcess times a Go worker in a process of its own, and returns its peak memory too.
func drainByProcess(ctx context.Context, s *site, jobs int) (rate, megabytes float64, err error) {
	var before int
	if err := s.pool.QueryRow(ctx, warrenAMQP.succeeded).Scan(&before); err != nil {
		return 0, 0, err
	}
	s.handled.Store(0)
	var worker *child
	rate, err = s.rate(ctx, jobs, func() (err error) {
		if worker, err = s.startProcess(ctx, workerProcess{program: goWorker, slots: s.slots(largeSlots)}); err != nil {
			return err
		}
		return s.awaitOutcomes(ctx, warrenAMQP, jobs)
	})
	if err != nil {
		return 0, 0, err
	}
	megabytes, err = worker.peakMegabytes()
	return rate, megabytes, errors.Join(err, s.expectJobs(ctx, before+jobs, succeeded))
}
