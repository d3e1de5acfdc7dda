//go:build unix

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestACancelledJobNeverStartsAndItsLineGoesOn(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j, key := newJournal(), warren.WithKey("k")
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			if err := j.handle(ctx, r); r.Args != "head" {
				return err
			}
			return warren.RetryAfter(time.Hour, errors.New("down"))
		}))
		ids := b.PutAll(task.Request("head", key), task.Request("second", key), task.Request("third", key),
			task.Request("delayed", warren.WithDelay(time.Hour)))
		retry := b.Reaches(ids[0], warren.StateFailed).NextJobID
		b.Does(b.Cancel, ids[1], ids[3])
		b.Does(b.Cancel, ids[0]) // any link stands for its chain
		b.Drained()
		assert.Equal(t, []string{"head", "third"}, j.started())
		assert.Equal(t, warren.Link{ID: retry, State: warren.StateCancelled}, b.Get(ids[0]).Current)

		done, err := b.Cancel(t.Context(), ids[2], 999)
		require.NoError(t, err)
		assert.Empty(t, done)
		assert.Equal(t, warren.StateSucceeded, b.Get(ids[2]).State)
	})
}

func TestACancelledRunIsToldWithinTwoSecondsAndKeepsItsKeyUntilItStops(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		told, stop := make(chan error, 1), make(chan struct{})
		b.Work(config{Lease: 15 * time.Second}, handling(func(ctx context.Context, r *run) error {
			if r.Args == "behind" {
				return nil
			}
			<-ctx.Done()
			told <- context.Cause(ctx)
			<-stop
			return errors.New("would be retried")
		}))
		ids := b.PutAll(task.Request("", warren.WithKey("k")), task.Request("behind", warren.WithKey("k")))
		b.Reaches(ids[0], warren.StateRunning)
		b.Does(b.Cancel, ids[0])
		asked := time.Now()
		require.ErrorIs(t, testbed.Receive(t, told), warren.ErrCancelled)
		assert.Less(t, time.Since(asked), 2*time.Second)
		assert.Equal(t, ids[0], b.Get(ids[1]).BlockedBy)

		close(stop)
		b.Succeeds(ids[1])
		assert.Equal(t, warren.Link{ID: ids[0], State: warren.StateCancelled}, b.Get(ids[0]).Current)
	})
}

func TestAJobThatIsCancelledAndThenLostWithItsWorkerIsNotRetried(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		far, network := b.ThroughDatabaseProxy()
		far.Work(config{Lease: lease}, handling(newJournal().handle))
		id := b.Put(task.Request("hold", warren.WithKey("k")))
		b.Reaches(id, warren.StateRunning)
		network.Refuse()
		b.Does(b.Cancel, id)
		b.Work(config{Lease: lease}, handling(succeed))
		assert.Equal(t, warren.Link{ID: id, State: warren.StateCancelled}, b.End(id).Current)
		network.Heal()
	})
}

func TestAPausedJobIsHeldAndHoldsItsLineEvenAgainstNewerOnes(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		ids := b.PutAll(task.Request("plain"), latest(task, "head"), latest(task, "newer"))
		b.Does(b.Pause, ids[0], ids[1])
		b.Work(config{}, handling(j.handle))
		b.Succeeds(b.Put(task.Request("free", warren.WithDelay(200*time.Millisecond))))
		assert.Equal(t, []string{"free"}, j.started())
		assert.True(t, b.Get(ids[0]).Paused)
		assert.Equal(t, ids[1], b.Get(ids[2]).BlockedBy)

		b.Does(b.Resume, ids[0], ids[1])
		b.Drained()
		assert.ElementsMatch(t, []string{"free", "plain", "newer"}, j.started())
	})
}

func TestAPausedHandlerWaitsAtItsProgressWithItsKeyWhileItsTimeoutStandsStill(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const timeout = 3 * time.Second
		var steps atomic.Int64
		b.Work(config{Lease: lease}, handling(func(ctx context.Context, r *run) (err error) {
			for ; r.Args == "long" && err == nil; time.Sleep(time.Millisecond) {
				err = r.Progress(ctx, steps.Add(1), 0, "")
			}
			return err
		}))
		ids := b.PutAll(task.Request("long", warren.WithKey("k"), warren.WithTimeout(timeout), warren.WithMaxRetries(0)),
			task.Request("behind", warren.WithKey("k")))
		b.Reaches(ids[0], warren.StateRunning)
		b.Does(b.Pause, ids[0])
		b.Until("the stored progress has caught up", func() bool {
			progress := b.Get(ids[0]).Progress
			time.Sleep(50 * time.Millisecond)
			return progress != nil && progress.Done == steps.Load()
		})
		stoppedAt := steps.Load()
		b.Succeeds(b.Put(task.Request("outlasts the timeout", warren.WithDelay(timeout))))
		assert.Equal(t, stoppedAt, steps.Load())
		assert.Equal(t, ids[0], b.Get(ids[1]).BlockedBy)

		b.Does(b.Resume, ids[0])
		assert.Contains(t, b.End(ids[0]).Error, "timed out")
		assert.Greater(t, steps.Load(), stoppedAt+1)
	})
}

func TestTwentyRetriesByHandOnOneKeyJoinTheBackAndNeverOverlap(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		var mended atomic.Bool
		for range 2 {
			b.Work(config{DefaultMaxRetries: new(1)}, handling(func(ctx context.Context, r *run) error {
				if !mended.Load() {
					return errors.New("broken")
				}
				time.Sleep(time.Millisecond)
				return j.handle(ctx, r)
			}))
		}
		ids := b.PutAll(times(20, task.Request("again", warren.WithKey("k")))...)
		b.Drained()
		mended.Store(true)
		b.Reaches(b.Put(task.Request("hold", warren.WithKey("k"))), warren.StateRunning)
		b.Put(task.Request("waiting already", warren.WithKey("k")))

		var admins sync.WaitGroup
		var retried atomic.Int32
		for range 3 {
			admins.Go(func() {
				done, err := b.Retry(t.Context(), append([]int64{b.Get(ids[0]).NextJobID}, ids...)...)
				assert.NoError(t, err)
				retried.Add(int32(len(done)))
			})
		}
		admins.Wait()
		assert.EqualValues(t, 20, retried.Load(), "each chain once")
		j.release()
		b.Drained()
		assert.Equal(t, []string{"hold", "waiting already", "again"}, j.started()[:3])
		assert.Len(t, j.started(), 22)
		assert.Equal(t, 1, mostAtOnce(b))
		chain := b.Chain(ids[7])
		require.Len(t, chain, 3)
		assert.Equal(t, []any{warren.StateSucceeded, 0, ids[7]}, []any{chain[2].State, chain[2].Retries, chain[2].FirstJobID})
	})
}

func TestAFloodOfReportsCostsFewWritesAndReadersKeepUp(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Exec(`create table write (); create function count_write() returns trigger language plpgsql as
			'begin insert into public.write default values; return null; end';
			create trigger count after insert or update on warren.job_progress for each row execute function count_write()`)
		var finish atomic.Bool
		b.Work(config{DefaultMaxRetries: new(1)}, handling(func(ctx context.Context, r *run) error {
			if r.Job.Retries > 0 {
				return nil
			}
			for n := 0; !finish.Load() || n < 2000; n++ {
				r.Message(warren.LevelInfo, fmt.Sprint("line\x00", n))
				if err := r.Progress(ctx, time.Now().UnixMilli(), 0, ""); err != nil {
					return err
				}
				time.Sleep(time.Duration(n%2) * time.Millisecond)
			}
			return errors.Join(r.Progress(ctx, 7, 9, "last"), errors.New("failed"))
		}))
		id := b.Put(task.Request(""))
		seen := map[int64]bool{}
		b.Until("it has been seen to move", func() bool {
			asked := time.Now()
			if done := testbed.Value[*int64](b, "select (progress->>'done')::bigint from warren.jobs where id = $1", id); done != nil {
				assert.Less(t, asked.Sub(time.UnixMilli(*done)), time.Second)
				seen[*done] = true
			}
			return len(seen) > 4
		})
		finish.Store(true)

		assert.Empty(t, b.Succeeds(id).Messages, "each attempt has its own")
		job := b.Get(id)
		assert.Equal(t, &warren.Progress{Done: 7, Total: 9, Message: "last"}, job.Progress)
		require.Len(t, job.Messages, 1001)
		assert.Equal(t, warren.Message{Level: warren.LevelInfo, Text: "line\uFFFD999"}, job.Messages[999])
		assert.Equal(t, warren.LevelWarning, job.Messages[1000].Level)
		assert.LessOrEqual(t, testbed.Value[float64](b, "select count(*) from write"), 4*job.EndedAt.Sub(job.StartedAt).Seconds()+2)
	})
}

func TestRetentionRemovesWholeEndedChainsAndNoOthers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{Retention: time.Second, RetentionFailed: warren.Forever}, handling(func(ctx context.Context, r *run) error {
			r.Message(warren.LevelInfo, "hello")
			switch {
			case r.Args == "backing off":
				return warren.RetryAfter(time.Hour, errors.New("down"))
			case r.Args == "failed":
				return warren.Permanent(errors.New("no"))
			case r.Job.Retries == 0:
				return errors.New("once more")
			}
			return r.Progress(ctx, 1, 1, "")
		}))
		ids := b.PutAll(task.Request("backing off"), task.Request("failed"), task.Request(string(make([]byte, 2000))))
		b.Until("the chain that succeeded is gone", func() bool {
			_, err := b.Job(t.Context(), ids[2])
			return errors.Is(err, warren.ErrNotFound)
		})
		left := func() []int {
			return testbed.Value[[]int](b, `select array[(select count(*) from warren.jobs), (select count(*) from warren.job_message),
				(select count(*) from warren.job_progress), (select count(*) from warren.large_args)]`)
		}
		assert.Equal(t, []int{3, 2, 0, 0}, left())

		for _, dryRun := range []bool{true, false} {
			chains, err := b.Purge(t.Context(), 0, dryRun)
			require.NoError(t, err)
			assert.Equal(t, 1, chains)
		}
		assert.Equal(t, []int{2, 1, 0, 0}, left())
		assert.Len(t, b.Chain(ids[0]), 2)
	})
}
