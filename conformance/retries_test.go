//go:build unix

package conformance_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func fail(_ context.Context, r *run) error {
	return errors.Join(r.SetResult(r.Job.Retries), fmt.Errorf("attempt %d", r.Job.Retries))
}

// Also guarantee 8: the chain is the same in every mode.
func TestEachRetryIsANewLinkThatWaitsOneStepLonger(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const step = 150 * time.Millisecond
		b.Work(config{RetryDelay: new(step)}, handling(fail))
		first := b.Put(task.Request("x", warren.WithPriority(3), warren.WithMetadata([]byte(`{"by":"me"}`))))
		last := b.End(first)

		chain := b.Chain(first)
		require.Len(t, chain, 4)
		for n, job := range chain {
			assert.Equal(t, warren.StateFailed, job.State)
			assert.Equal(t, []int{n, 3, 3}, []int{job.Retries, *job.MaxRetries, job.Priority})
			assert.Equal(t, fmt.Sprint("attempt ", n), job.Error)
			assert.Equal(t, fmt.Sprint(n), string(job.Result))
			assert.JSONEq(t, `{"by":"me"}`, string(job.Metadata))
			assert.Equal(t, first, job.FirstJobID)
			assert.Equal(t, warren.Link{ID: last.ID, State: warren.StateFailed}, job.Current)
			if n > 0 {
				assert.Equal(t, chain[n-1].ID, job.PreviousJobID)
				assert.Equal(t, time.Duration(n-1)*step, job.NotBefore.Sub(chain[n-1].EndedAt))
				assert.False(t, job.StartedAt.Before(job.NotBefore))
			}
		}
	})
}

func TestByDefaultTheFirstRetryIsAtOnceAndTheSecondAfterThirtySeconds(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{}, handling(fail))
		id := b.Put(task.Request(""))
		b.Until("two attempts have failed", func() bool { return len(b.Chain(id)) == 3 })
		chain := b.Chain(id)
		assert.Equal(t, chain[0].EndedAt, chain[1].NotBefore)
		assert.Equal(t, chain[1].EndedAt.Add(30*time.Second), chain[2].NotBefore)
		assert.Equal(t, warren.StateScheduled, chain[2].State)
	})
}

func TestTheRetryLimitIsTheJobsElseTheKindsElseTheWorkers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{DefaultMaxRetries: new(1), RetryDelay: new(time.Duration(0))}, func(w *warren.Worker) {
			task.Handle(w, fail)
			warren.NewKind[string]("chore", warren.KindMaxRetries(2)).Handle(w, fail)
		})
		for id, retries := range map[int64]int{
			b.Put(task.Request("")):  1,
			b.Put(chore.Request("")): 2,
			testbed.Value[int64](b, `select warren.enqueue('chore', '""')`): 2,
			b.Put(chore.Request("", warren.WithMaxRetries(4))):              4,
			b.Put(chore.Request("", warren.WithMaxRetries(0))):              0,
		} {
			assert.Equal(t, retries, b.End(id).Retries)
		}
	})
}

func TestEveryWayToFailIsStoredWithItsCause(t *testing.T) {
	cases := map[string]struct {
		handler handler
		retries int
		error   string
	}{
		"permanent": {func(context.Context, *run) error {
			return fmt.Errorf("import: %w", warren.Permanent(errors.New("no such record")))
		}, 0, "import: no such record"},
		"panic":   {func(context.Context, *run) error { panic("boom") }, 1, "panic: boom\n\ngoroutine"},
		"goexit":  {func(context.Context, *run) error { runtime.Goexit(); return nil }, 1, "without returning"},
		"timeout": {func(ctx context.Context, _ *run) error { <-ctx.Done(); return nil }, 1, "timed out after 200ms"},
		"binary":  {func(context.Context, *run) error { return errors.New("a\x00b\xffc") }, 1, "a\uFFFDb\uFFFDc"},
		"huge":    {func(context.Context, *run) error { return errors.New("x" + strings.Repeat("é", 1<<20)) }, 1, "é\uFFFD…"},
		"result":  {func(_ context.Context, r *run) error { return r.SetResult(func() {}) }, 1, "result: json: unsupported"},
	}
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{DefaultMaxRetries: new(1)}, func(w *warren.Worker) {
			task.Handle(w, func(ctx context.Context, r *run) error { return cases[r.Args].handler(ctx, r) })
			warren.NewKind[string]("chore", warren.KindTimeout(200*time.Millisecond)).Handle(w, cases["timeout"].handler)
		})
		for name, want := range cases {
			request := task.Request(name)
			if name == "timeout" {
				request = chore.Request(name)
			}
			job := b.End(b.Put(request))
			assert.Equal(t, warren.StateFailed, job.State, name)
			assert.Equal(t, want.retries, job.Retries, name)
			assert.Contains(t, job.Error, want.error, name)
		}
		misfit := b.End(b.Put(warren.Request{Kind: "task", Args: []byte(`{"not":"a string"}`)}))
		assert.Zero(t, misfit.Retries)
		assert.Contains(t, misfit.Error, "the args do not fit kind task")
	})
}

func TestASnoozeSpendsNoRetryButNeverStartsAnAtMostOnceJobTwice(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		var starts atomic.Int32
		b.Work(config{DefaultMaxRetries: new(1)}, handling(func(_ context.Context, r *run) error {
			if starts.Add(1) < 5 || r.Args == "once" {
				return warren.Snooze(30 * time.Millisecond)
			}
			return nil
		}))
		id := b.Put(task.Request(""))
		job := b.Succeeds(id)
		assert.Equal(t, id, job.ID)
		assert.Greater(t, job.StartedAt.Sub(job.EnqueuedAt), 4*30*time.Millisecond)

		once := b.End(b.Put(task.Request("once", warren.WithMaxRetries(0))))
		assert.Equal(t, "snoozed for 30ms, and with max_retries 0 a job does not start twice", once.Error)
		assert.EqualValues(t, 6, starts.Load())
	})
}

func TestAHandlersTransactionDecidesWhetherItsJobSucceeded(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Exec("create table effect (name text, retries int)")
		b.Work(config{}, handling(func(ctx context.Context, r *run) error {
			if r.Job.Retries == 0 { // rolls back, and does not say so
				tx := b.Begin()
				return errors.Join(r.CompleteTx(ctx, tx), tx.Rollback(ctx))
			}
			assert.NoError(t, complete(ctx, b, r, func() {}))
			assert.ErrorContains(t, complete(ctx, b, r, func() {}), "completed already")
			panic("too late to matter")
		}))
		id := b.Put(task.Request("write"))
		assert.Empty(t, b.Succeeds(id).Error)
		assert.Contains(t, b.Get(id).Error, "did not commit")
		assert.Equal(t, []int{1}, testbed.Value[[]int](b, "select array_agg(retries) from effect"))
		assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.completion"))
	})
}
