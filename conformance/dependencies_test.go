//go:build unix

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// named is a job whose name is also its ref.
func named(name string, after ...string) warren.Request {
	return task.Request(name, warren.WithRef(name), warren.WithAfterRefs(after...))
}

func TestAChainAFanOutAndAFanInGoInOneCall(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		for range 2 {
			b.Work(config{}, handling(func(ctx context.Context, r *run) error {
				if r.Job.ID%50 == 0 && r.Job.Retries == 0 {
					return errors.New("flaky")
				}
				return j.handle(ctx, r)
			}))
		}
		requests, parts := []warren.Request{named("hold"), named("split", "hold")}, []string(nil)
		for n := range 300 {
			parts = append(parts, fmt.Sprint("part ", n))
			requests = append(requests, named(parts[n], "split"))
		}
		ids := b.PutAll(append(requests, named("join", parts...), named("last", "join", "hold"))...)
		b.Reaches(ids[0], warren.StateRunning)
		split := b.Get(ids[1])
		assert.Equal(t, []any{warren.StateBlocked, ids[0], []int64{ids[0]}}, []any{split.State, split.BlockedBy, split.After})

		j.release()
		b.Drained()
		started := j.started()
		require.Len(t, started, 304)
		assert.Equal(t, []string{"hold", "split", "join", "last"}, slices.Concat(started[:2], started[302:]))
		assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.dependency"))
	})
}

func TestADependantIsCancelledWithTheReasonAndCanBeRetriedWithItsJob(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			if r.Args == "bad" && r.Job.PreviousJobID == 0 {
				return warren.Permanent(errors.New("no"))
			}
			return j.handle(ctx, r)
		}))
		ids := b.PutAll(named("hold"), named("bad").With(warren.WithDelay(200*time.Millisecond)), named("child", "hold", "bad"),
			named("grandchild", "child"))
		assert.Equal(t, fmt.Sprintf("job %d, which it was to run after, was cancelled", ids[2]), b.End(ids[3]).Error)
		child := b.Get(ids[2])
		assert.Equal(t, warren.StateCancelled, child.State)
		assert.Equal(t, fmt.Sprintf("job %d, which it was to run after, failed", ids[1]), child.Error)

		b.Does(b.Retry, ids[1:]...)
		b.Succeeds(ids[1])
		j.release()
		b.Succeeds(ids[3])
		assert.Equal(t, []string{"hold", "bad", "child", "grandchild"}, j.started())
	})
}

func TestADependantFollowsASupersederAndJoinsItsLineOnlyWhenItIsReady(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j, key := newJournal(), warren.WithKey("other")
		b.Work(config{}, handling(j.handle))
		b.Reaches(b.Put(latest(task, "hold")), warren.StateRunning)
		old := b.Put(latest(task, "old"))
		dependant := b.Put(task.Request("dependant", warren.WithAfter(old), key))
		b.Succeeds(b.Put(task.Request("passes it", key)))
		b.Put(latest(task, "new"))
		j.release()
		b.Succeeds(dependant)
		assert.Equal(t, []string{"hold", "passes it", "new", "dependant"}, j.started())
	})
}

func TestADependantThatCommitsAfterItsJobHasEndedStillRunsAndKeepsThatJobFromAPurge(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(j.handle))
		first, tx := b.Put(task.Request("hold")), b.Begin()
		var late int64
		require.NoError(t, tx.QueryRow(t.Context(), `select warren.enqueue('task', '"late"', after => array[$1::bigint])`, first).Scan(&late))
		j.release()
		b.Succeeds(first)
		require.NoError(t, tx.Commit(t.Context()))
		b.Succeeds(late)

		b.Put(task.Request("much later", warren.WithAfter(first), warren.WithDelay(time.Hour)))
		chains, err := b.Purge(t.Context(), 0, false)
		require.NoError(t, err)
		assert.Equal(t, 1, chains)
		b.Get(first)
	})
}

func TestABatchIsListedAwaitedAndCancelledAsOne(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j, label := newJournal(), warren.WithBatch("import")
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			if r.Args == "flaky" && r.Job.Retries == 0 {
				return errors.New("once")
			}
			return errors.Join(r.Progress(ctx, 1, 2, ""), j.handle(ctx, r))
		}))
		b.PutAll(named("flaky").With(label), named("hold").With(label), named("a", "hold").With(label), named("b", "a").With(label),
			task.Request("outside"))
		ctx, stop := context.WithTimeout(t.Context(), testbed.Patience)
		defer stop()
		batch, err := b.WaitBatch(ctx, "import", func(now warren.Batch) {
			if now.Progress == 1.5/4 {
				ids, err := b.JobIDs(ctx, warren.Filter{Batch: "import", Live: true})
				require.NoError(t, err)
				_, err = b.Cancel(ctx, ids...)
				require.NoError(t, err)
			}
		})
		require.NoError(t, err)
		assert.Equal(t, map[warren.State]int{warren.StateSucceeded: 1, warren.StateCancelled: 3}, batch.States)
		assert.False(t, batch.Succeeded())
		_, err = b.Batch(ctx, "another")
		require.ErrorIs(t, err, warren.ErrNotFound)
	})
}

func TestFollowUpsAreStoredWithTheSuccessAndNotOtherwise(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			switch r.Args {
			case "parent":
				r.FollowUp(named(fmt.Sprint("child of attempt ", r.Job.Retries)))
				if r.Job.Retries == 0 {
					return errors.New("once")
				}
			case "careless":
				r.FollowUp(named("good"), task.Request("", warren.WithLatest()))
			}
			return j.handle(ctx, r)
		}))
		b.Succeeds(b.Put(task.Request("parent")))
		b.Drained()
		careless := b.End(b.Put(task.Request("careless")))
		assert.Equal(t, "follow-up: request 2: invalid request: latest needs a key", careless.Error)
		b.Drained()
		assert.Equal(t, []string{"parent", "child of attempt 1", "careless"}, j.started())
	})
}
