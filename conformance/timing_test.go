//go:build unix

// The times that the manual promises. Speed is for the benchmark.

package conformance_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
	"github.com/warrenjobs/warren/internal/wake"
)

func lasting(d time.Duration) handler {
	return func(ctx context.Context, _ *run) error {
		wake.Sleep(ctx, d)
		return ctx.Err()
	}
}

func TestADelayedJobStartsNeverEarlyAndAtMostAQuarterSecondLate(t *testing.T) {
	inModes(t, testbed.Modes, func(t *testing.T, b *bed) {
		b.Work(config{}, handling(succeed))
		b.InMode(b.Config.Mode)
		b.Put(task.Request("ahead of them all", warren.WithDelay(24*time.Hour)))
		var ids []int64
		for _, ms := range []time.Duration{3100, 1599, 1601, 790, 200, 99, 26, 1} {
			delay := ms * time.Millisecond
			ids = append(ids, b.Put(task.Request("", warren.WithDelay(delay))),
				b.Put(task.Request("", warren.WithNotBefore(time.Now().Add(delay)), warren.WithKey(delay.String()))),
				testbed.Value[int64](b, `select warren.enqueue('task', '""', delay => $1)`, delay))
		}
		for _, id := range ids {
			job := b.Succeeds(id)
			assert.WithinRange(t, job.StartedAt, job.NotBefore, job.NotBefore.Add(250*time.Millisecond))
		}
	})
}

func TestAnUrgentJobOvertakesABacklogOfAHundredThousand(t *testing.T) {
	aloneInEachMode(t, func(t *testing.T, b *bed) {
		b.PutAll(times(100_000, task.Request(""))...)
		b.Work(config{Concurrency: 2}, handling(lasting(20*time.Millisecond)))
		for range 5 {
			job := b.Succeeds(b.Put(task.Request("", warren.WithPriority(1))))
			assert.Less(t, job.StartedAt.Sub(job.EnqueuedAt), time.Second)
		}
	})
}

func TestFortySlotsUnderALimitOfFortyKeepPaceWithNoLimit(t *testing.T) {
	aloneInEachMode(t, func(t *testing.T, b *bed) {
		for range 4 {
			b.Work(config{Concurrency: 10, PollInterval: b.PollInterval()}, handling(lasting(50*time.Millisecond)))
		}
		b.InMode(b.Config.Mode)
		took := func() time.Duration {
			ids := b.PutAll(times(1600, task.Request(""))...)
			b.Succeeds(ids[len(ids)-1])
			b.Drained()
			return testbed.Value[time.Duration](b, "select max(ended_at) - min(enqueued_at) from warren.jobs where id >= $1", ids[0])
		}
		unlimited := took()
		limit(b, limits{MaxRunning: new(40)})
		limited := took()
		t.Log(unlimited, limited)
		assert.Greater(t, float64(unlimited)/float64(limited), 0.9)
	})
}

func TestOneCallsJobsSpreadOverAllWorkers(t *testing.T) {
	inModes(t, testbed.Modes, func(t *testing.T, b *bed) {
		for range 10 {
			b.Work(config{Concurrency: 10, PollInterval: max(time.Second, b.PollInterval())}, handling(lasting(time.Second)))
		}
		b.InMode(b.Config.Mode)
		b.PutAll(times(1000, task.Request(""))...)
		b.Drained()
		took := testbed.Value[time.Duration](b, "select max(ended_at) - min(enqueued_at) from warren.jobs")
		t.Log(took)
		assert.Less(t, took, 12*time.Second)
	})
}
