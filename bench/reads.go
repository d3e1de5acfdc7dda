package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenjobs/warren"
)

// The sizes of the large database at which it is read.
const halfSize, fullSize = "half", "full"

// The figures of a read. They are the same unless it is a page that first answered that it was busy.
const slowestAnswer, untilComplete = ": slowest answer", ": complete"

// read is a question to the large database.
type read struct {
	name string
	mark mark
	ask  func(context.Context, *site) (readTimes, error)
}

type readTimes struct{ slowest, complete time.Duration }

func newReadSheet() *sheet {
	return &sheet{
		title:   "Reads of the large database in ms, one each. Half: 5M ended and few waiting. Full: 10M ended and 3M waiting",
		columns: []string{halfSize + slowestAnswer, halfSize + untilComplete, fullSize + slowestAnswer, fullSize + untilComplete},
		judged:  []string{halfSize + slowestAnswer, fullSize + slowestAnswer},
	}
}

func (l *lab) wantedReads() []read {
	reads := []read{
		clientRead("Queues", func(ctx context.Context, client *warren.Client) (int, error) {
			queues, err := client.Queues(ctx)
			return len(queues), err
		}),
		listRead("failed", warren.Filter{State: warren.StateFailed}),
		listRead("running", warren.Filter{State: warren.StateRunning}),
		listRead("by key", warren.Filter{Key: someKey}),
		listRead("by batch", warren.Filter{Batch: someBatch}),
		listRead("by a rare kind", warren.Filter{Kind: rareKind}),
	}
	for _, path := range dashboardPages {
		reads = append(reads, read{"large: dashboard " + path, under("under 200 ms", 200), pageRead(path)})
	}
	return slices.DeleteFunc(reads, func(r read) bool { return !l.only.MatchString(r.name) })
}

func clientRead(name string, ask func(context.Context, *warren.Client) (found int, err error)) read {
	return read{name: "large: read " + name, ask: func(ctx context.Context, s *site) (readTimes, error) {
		took, err := s.timed(ctx, func() error {
			found, err := ask(ctx, s.client)
			if err == nil && found == 0 {
				return errors.New("it found nothing")
			}
			return err
		})
		return readTimes{took, took}, err
	}}
}

// listRead lists as many jobs as the command line does by default.
func listRead(name string, filter warren.Filter) read {
	filter.Limit = 50
	return clientRead("a list, "+name, func(ctx context.Context, client *warren.Client) (int, error) {
		return countJobs(ctx, client, filter)
	})
}

func countJobs(ctx context.Context, client *warren.Client, filter warren.Filter) (count int, err error) {
	for _, err := range client.Jobs(ctx, filter) {
		if err != nil {
			return count, err
		}
		count++
	}
	return count, nil
}

// timeReads asks a new server, which has nothing cached. A read that fails does not end the trial.
func timeReads(size string) step {
	return func(ctx context.Context, s *site, _ int) error {
		reads := s.wantedReads()
		if len(reads) == 0 {
			return nil
		}
		if err := errors.Join(s.settle(ctx), serve(ctx, s, 0)); err != nil {
			return err
		}
		defer s.server.stop()
		for _, r := range reads {
			name := fmt.Sprintf("%s at %s size", r.name, size)
			if times, err := r.ask(ctx, s); s.passed(name, err) {
				progress("%s: %.1f ms", name, millis(times.complete))
				s.reads.row(r.name, r.mark).add(size+slowestAnswer, millis(times.slowest))
				s.reads.row(r.name, r.mark).add(size+untilComplete, millis(times.complete))
			}
		}
		return nil
	}
}
