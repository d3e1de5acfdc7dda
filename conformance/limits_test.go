//go:build unix

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

type limits = warren.QueueLimits

func limit(b *bed, l limits) { require.NoError(b.T, b.SetQueue(b.T.Context(), "default", l)) }

func sqlState(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return fmt.Sprint(err)
}

// mostAtOnce is the most jobs that were ever running together.
func mostAtOnce(b *bed) int {
	return testbed.Value[int](b, `
		select max(running) from (
			select sum(change) over (order by at, change) as running
			from warren.jobs, lateral (values (started_at, 1), (ended_at, -1)) event (at, change) where started_at is not null
		) moments`)
}

func TestMaxRunningIsReachedAndNeverExceededAcrossWorkers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		limit(b, limits{MaxRunning: new(3)})
		for range 3 {
			b.Work(config{Queues: []string{"default", "free"}}, handling(func(ctx context.Context, r *run) error {
				if r.Job.ID%10 == 0 && r.Job.Retries == 0 {
					return errors.New("flaky")
				}
				return lasting(10*time.Millisecond)(ctx, r)
			}))
		}
		for n := range 40 {
			key := warren.WithKey(fmt.Sprint(n % 4))
			b.PutAll(task.Request(""), task.Request("", key), task.Request("", key, warren.WithLatest()), task.Request("", key, warren.WithLatest()))
		}
		b.Drained()
		assert.Equal(t, 3, mostAtOnce(b))
		assert.Zero(t, testbed.Value[int](b, "select running from warren.queue_limit"))
	})
}

func TestAPlaceIsRefilledAtOnceHoweverItWasFreed(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const noSweeps = time.Hour // in polling mode too
		limit(b, limits{MaxRunning: new(1)})
		ids := b.PutAll(task.Request("killed", warren.WithMaxRetries(0)), task.Request("hold"), task.Request("hold"), task.Request("last"))
		victim := b.Spawn(sleeper, leaseEnv)
		victim.Line("child.1")
		j := newJournal()
		b.Work(config{PollInterval: noSweeps}, handling(j.handle))

		victim.Signal(syscall.SIGKILL)
		b.Reaches(ids[1], warren.StateRunning)
		b.Does(b.Cancel, ids[1])
		b.Reaches(ids[2], warren.StateRunning)
		j.release()
		b.Drained()
		assert.Equal(t, 1, mostAtOnce(b))
		for i := range 3 {
			assert.Less(t, b.Get(ids[i+1]).StartedAt.Sub(b.Get(ids[i]).EndedAt), time.Second)
		}
	})
}

func TestALimitSetWhileJobsRunCountsThemAndLiftingItStartsWhatWaited(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Concurrency: 500, Queues: []string{"default", "free"}}, handling(j.handle))
		running := func(n int) {
			b.Until(fmt.Sprint(n, " jobs run"), func() bool { return len(j.started()) >= n })
			b.Succeeds(b.Put(chore.Request("", warren.WithQueue("free"), warren.WithPriority(4))))
			assert.Equal(t, n, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'running'"))
			j.forget("")
		}
		b.PutAll(times(2, task.Request("hold"))...)
		running(2)
		limit(b, limits{MaxRunning: new(3)})
		b.PutAll(times(400, task.Request("hold"))...)
		running(3)
		limit(b, limits{MaxRunning: new(5)})
		running(5)
		limit(b, limits{MaxRunning: new(warren.NoLimit)})
		running(402)
		assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.queue_limit"))
		j.release()
	})
}

func TestAPausedQueueAcceptsJobsAndStartsNoneUntilItIsResumed(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Queues: []string{"default", "free"}}, handling(j.handle))
		require.NoError(t, b.PauseQueue(t.Context(), "default"))
		key, free := warren.WithKey("k"), warren.WithQueue("free")
		ids := b.PutAll(append(times(300, task.Request("")), task.Request("head", key), task.Request("behind", key, free))...)
		b.Succeeds(b.Put(task.Request("free", free, warren.WithDelay(100*time.Millisecond))))
		assert.Equal(t, []string{"free"}, j.started())
		assert.Equal(t, ids[300], b.Get(ids[301]).BlockedBy)
		queues, err := b.Queues(t.Context())
		require.NoError(t, err)
		require.Len(t, queues, 2)
		due, wait := b.Get(ids[0]).NotBefore, queues[0].OldestWait
		assert.GreaterOrEqual(t, wait, 100*time.Millisecond)
		assert.Equal(t, []warren.QueueInfo{
			{Name: "default", Paused: true, Waiting: 301, Workers: 1, OldestJobID: ids[0], OldestDueAt: due, OldestWait: wait},
			{Name: "free", Waiting: 1, Workers: 1, OldestJobID: ids[301], OldestDueAt: due, OldestWait: wait},
		}, queues)

		require.NoError(t, b.ResumeQueue(t.Context(), "default"))
		b.Drained()
	})
}

func TestARateHoldsInEveryWindowAndSpendsNoRetries(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const period = 400 * time.Millisecond
		limit(b, limits{Rate: &warren.Rate{Jobs: 10, Period: period}})
		for range 2 {
			b.Work(config{Concurrency: 3}, handling(succeed))
		}
		for range 5 {
			b.PutAll(times(10, task.Request("", warren.WithMaxRetries(0)))...)
		}
		b.Drained()
		starts := testbed.Value[[]time.Time](b, "select array_agg(started_at order by started_at) from warren.jobs where state = 'succeeded'")
		require.Len(t, starts, 50)
		for i := range 40 {
			assert.GreaterOrEqual(t, starts[i+10].Sub(starts[i]), period)
		}
	})
}

func TestAFullQueueRefusesExactlyUnderConcurrentProducers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.PutAll(times(5, task.Request("before the limit"))...)
		limit(b, limits{MaxWaiting: new(50)})
		var accepted atomic.Int32
		var producers sync.WaitGroup
		for n := range 4 {
			producer := b.With(func(*warren.Config) {})
			for range 10 {
				producers.Go(func() {
					for range 5 {
						all, err := producer.EnqueueMany(t.Context(), times(1+n/3, task.Request("")))
						if accepted.Add(int32(len(all))); err != nil {
							assert.ErrorIs(t, err, warren.ErrQueueFull)
							assert.ErrorContains(t, err, `queue "default" is full: its max_waiting is 50`)
						}
					}
				})
			}
		}
		producers.Wait()
		assert.EqualValues(t, 45, accepted.Load())
		b.Put(task.Request("", warren.WithQueue("other")))

		b.Does(b.Cancel, 1, 2)
		_, err := b.EnqueueMany(t.Context(), times(3, task.Request("")))
		require.ErrorContains(t, err, "request 3: refused")
		b.PutAll(times(2, task.Request(""))...)
		b.Does(b.Retry, 1) // never refused

		b.Work(config{Queues: []string{"default", "other"}}, handling(func(_ context.Context, r *run) error {
			if r.Job.Retries == 0 {
				return errors.New("nor is this retry")
			}
			return nil
		}))
		b.Drained()
		assert.Zero(t, testbed.Value[int](b, "select warren.tallied('default')"))
		assert.Equal(t, 52, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'succeeded'"))
	})
}

func TestOpenTransactionsMayOvershootAFullQueueButNeverBlockEachOther(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		ctx := t.Context()
		limit(b, limits{MaxWaiting: new(2)})
		first, second := b.Begin(), b.Begin()
		for range 2 {
			_, err := b.EnqueueTx(ctx, first, task.Request(""))
			require.NoError(t, err)
			_, err = second.Exec(ctx, "select warren.enqueue('task')")
			require.NoError(t, err)
		}
		_, err := b.EnqueueTx(ctx, first, task.Request(""))
		require.ErrorIs(t, err, warren.ErrQueueFull, "its own jobs count")
		b.Put(task.Request("does not wait for them"))
		require.NoError(t, first.Commit(ctx), "it is still usable")
		require.NoError(t, second.Rollback(ctx))

		assert.Equal(t, 3, testbed.Value[int](b, "select warren.tallied('default')"))
		assert.Nil(t, testbed.Value[*int64](b, "select warren.try_enqueue('task')"))
		_, err = b.Pool.Exec(ctx, "select warren.enqueue('task')")
		assert.Equal(t, "53400", sqlState(err))
	})
}

func TestMaxWaitingZeroMeansRunNowOrRefuse(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		limit(b, limits{MaxRunning: new(2), MaxWaiting: new(0)})
		j := newJournal()
		b.Work(config{}, handling(j.handle))
		ids := b.PutAll(times(2, task.Request("hold"))...)
		for range 2 { // before they have started, and after
			_, err := b.Enqueue(t.Context(), task.Request(""))
			require.ErrorIs(t, err, warren.ErrQueueFull)
			b.Reaches(ids[1], warren.StateRunning)
		}
		j.release()
		b.Drained()
		b.Succeeds(b.Put(task.Request("")))
	})
}

func TestJobsThatWereUncommittedWhenMaxWaitingWasSetAreCountedSoon(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	tx := b.Begin()
	_, err := b.EnqueueTx(t.Context(), tx, chore.Request(""))
	require.NoError(t, err)
	limit(b, limits{MaxWaiting: new(1)})
	require.NoError(t, tx.Commit(t.Context()))
	b.Work(config{Queues: []string{"other"}}, handling(succeed))
	b.Until("it is counted", func() bool { return testbed.Value[int](b, "select warren.tallied('default')") == 1 })
}
