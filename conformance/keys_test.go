//go:build unix

// Guarantees 2 and 3: one at a time per record, and in order.

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// turnstile checks that the jobs of each key, numbered from 0 by their args, pass alone and in order. Every seventh
// fails once.
type turnstile struct {
	t      *testing.T
	mu     sync.Mutex
	inside map[string]bool
	next   map[string]int
	tokens map[string]int64
}

func newTurnstile(t *testing.T) *turnstile {
	t.Helper()
	return &turnstile{t: t, inside: map[string]bool{}, next: map[string]int{}, tokens: map[string]int64{}}
}

func (s *turnstile) handle(_ context.Context, r *run) error {
	key := r.Job.Key
	s.mu.Lock()
	assert.False(s.t, s.inside[key], "two jobs hold %s", key)
	assert.Equal(s.t, strconv.Itoa(s.next[key]), r.Args, "out of order on %s", key)
	assert.Greater(s.t, r.LockToken, s.tokens[key])
	s.inside[key], s.tokens[key] = true, r.LockToken
	s.mu.Unlock()

	time.Sleep(time.Millisecond) // gives an overlap the time to show

	s.mu.Lock()
	defer s.mu.Unlock()
	s.inside[key] = false
	if s.next[key]%7 == 3 && r.Job.Retries == 0 {
		return errors.New("flaky")
	}
	s.next[key]++
	return nil
}

// pass sends jobs of mixed kinds, queues and priorities through each of the beds in turn, singly and in bulk.
func (s *turnstile) pass(beds ...*bed) {
	const keys, perKey = 12, 40
	var producers errgroup.Group
	for k := range keys {
		producers.Go(func() error {
			random := rand.New(rand.NewPCG(1, uint64(k)))
			for n := 0; n < perKey; {
				var requests []warren.Request
				for size := 1 + random.IntN(5); size > 0 && n < perKey; size, n = size-1, n+1 {
					kind := []warren.Kind[string]{task, chore}[random.IntN(2)]
					requests = append(requests, kind.Request(strconv.Itoa(n), warren.WithKey(fmt.Sprint("record:", k)),
						warren.WithQueue([]string{"a", "b"}[random.IntN(2)]), warren.WithPriority(1+random.IntN(4))))
				}
				if _, err := beds[n%len(beds)].EnqueueMany(s.t.Context(), requests); err != nil {
					return err
				}
			}
			return nil
		})
	}
	require.NoError(s.t, producers.Wait())
	beds[0].Drained()

	s.mu.Lock()
	defer s.mu.Unlock()
	require.Len(s.t, s.next, keys)
	for key, passed := range s.next {
		assert.Equal(s.t, perKey, passed, key)
	}
	locks, err := beds[0].Locks(s.t.Context())
	require.NoError(s.t, err)
	assert.Empty(s.t, locks)
}

func TestJobsOnAKeyRunAloneAndInOrderAcrossKindsQueuesAndWorkers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		s := newTurnstile(t)
		for _, queues := range [][]string{{"a"}, {"b"}, {"a", "b"}} {
			b.Work(config{Queues: queues, Concurrency: 4}, handling(s.handle))
		}
		s.pass(b)
	})
}

// Guarantee 8.
func TestAFleetOfMixedModesKeepsTheSameOrder(t *testing.T) {
	t.Parallel()
	first, s := testbed.New(t, warren.ModePolling), newTurnstile(t)
	var beds []*bed
	for _, mode := range testbed.Modes {
		b := first.With(func(c *warren.Config) { c.Mode = mode })
		b.Work(config{Queues: []string{"a", "b"}, Concurrency: 2, PollInterval: 50 * time.Millisecond}, handling(s.handle))
		beds = append(beds, b)
	}
	s.pass(beds...)
	assert.Equal(t, 3, testbed.Value[int](first, "select count(distinct worker) from warren.jobs"))
}

func TestJobsBehindAHeldKeyNameItsHolderAndHoldUpNoOthers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Concurrency: 2}, handling(j.handle))
		holder := b.Put(task.Request("hold", warren.WithKey("k")))
		b.Reaches(holder, warren.StateRunning)
		behind := b.PutAll(times(300, task.Request("behind", warren.WithKey("k")))...)
		b.Succeeds(b.Put(task.Request("other key", warren.WithKey("K"))))

		blocked := b.Get(behind[7])
		assert.Equal(t, warren.StateBlocked, blocked.State)
		assert.Equal(t, holder, blocked.BlockedBy)
		locks, err := b.Locks(t.Context())
		require.NoError(t, err)
		require.Len(t, locks, 1)
		assert.Equal(t, []any{"k", holder, 300}, []any{locks[0].Key, locks[0].JobID, locks[0].Waiting})
		if b.Config.Mode != warren.ModePolling {
			assert.Equal(t, testbed.BrokerQueue{Consumers: 1}, b.BrokerQueues()["jobs.default"], "blocked jobs spin")
		}
		j.release()
		b.Drained()
	})
}

func TestAHeadThatBacksOffOrSnoozesHoldsItsLine(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			_ = j.handle(ctx, r)
			switch len(j.started()) {
			case 1:
				return warren.RetryAfter(2*time.Second, errors.New("not yet"))
			case 2:
				return warren.Snooze(200 * time.Millisecond)
			}
			return nil
		}))
		ids := b.PutAll(task.Request("head", warren.WithKey("k"), warren.WithPriority(4)),
			task.Request("urgent", warren.WithKey("k"), warren.WithPriority(1)))
		retry := b.Reaches(ids[0], warren.StateFailed).NextJobID
		assert.Equal(t, retry, b.Get(ids[1]).BlockedBy)
		b.Drained()
		assert.Equal(t, []string{"head", "head", "head", "urgent"}, j.started())
	})
}

func TestAHeadThatNoWorkerServesHoldsItsLineAndTheAdminIsTold(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		ids := b.PutAll(chore.Request("head", warren.WithKey("k")), task.Request("behind", warren.WithKey("k")))
		b.Work(config{}, func(w *warren.Worker) { task.Handle(w, j.handle) })
		b.Logged(`"kind":"chore","queue":"default"`)
		assert.Empty(t, j.started())
		assert.Equal(t, warren.StateQueued, b.Get(ids[0]).State)
		assert.Equal(t, ids[0], b.Get(ids[1]).BlockedBy)

		b.Work(config{}, func(w *warren.Worker) { chore.Handle(w, j.handle) })
		b.Drained()
		assert.Equal(t, []string{"head", "behind"}, j.started())
	})
}

func TestADelayedJobJoinsItsLineWhenItIsDueEvenIfNoWorkerLooks(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		key, j := warren.WithKey("k"), newJournal()
		ids := b.PutAll(
			task.Request("never", key, warren.WithDelay(time.Hour)),
			task.Request("third", key, warren.WithDelay(400*time.Millisecond)),
			task.Request("second", key, warren.WithDelay(300*time.Millisecond)),
			task.Request("first", key))
		b.Reaches(ids[1], warren.StateBlocked)
		last := b.Put(task.Request("fourth", key))

		b.Work(config{}, handling(j.handle))
		b.Succeeds(last)
		assert.Equal(t, []string{"first", "second", "third", "fourth"}, j.started())
		assert.Equal(t, warren.StateScheduled, b.Get(ids[0]).State)
	})
}

func TestAnOlderJobThatCommitsLateWaitsForTheRunningOne(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(j.handle))
		tx := b.Begin()
		late, err := b.EnqueueTx(t.Context(), tx, task.Request("late", warren.WithKey("k")))
		require.NoError(t, err)
		running := b.Put(task.Request("hold", warren.WithKey("k")))
		b.Reaches(running, warren.StateRunning)
		require.NoError(t, tx.Commit(t.Context()))

		b.Until("it is parked", func() bool {
			return testbed.Value[bool](b, "select parked from warren.live_job where id = $1", late.ID)
		})
		assert.Equal(t, running, b.Get(late.ID).BlockedBy)
		j.release()
		b.Succeeds(late.ID)
	})
}

func TestABusyKeyDoesNotStarveOtherJobs(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.PutAll(append(times(200, task.Request("hot", warren.WithKey("k"))), task.Request("other"))...)
		b.Work(config{Concurrency: 1}, handling(j.handle))
		b.Drained()
		assert.Less(t, slices.Index(j.started(), "other"), 100)
	})
}
