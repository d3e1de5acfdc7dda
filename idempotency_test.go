//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func once(key, args string) warren.Request {
	return echo.Request(json.RawMessage(args), warren.WithIdempotencyKey(key))
}

func TestAnIdempotencyKeyGivesTheFirstJobForAsLongAsThatIsKept(t *testing.T) {
	b, ctx := newBed(t), t.Context()
	all, err := b.EnqueueMany(ctx,
		[]warren.Request{once("k", `{"a":1,"b":2}`), once("k", `{"b":2, "a":1}`), {Kind: "other", IdempotencyKey: "k"}})
	require.NoError(t, err)
	first := all[0].ID
	assert.Equal(t, []warren.Enqueued{{ID: first}, {ID: first, Duplicate: true}, {ID: first + 1}}, all)
	assert.Equal(t, first, testbed.Value[int64](b, `select warren.enqueue('echo', '{"a":1,"b":2}', idempotency_key => 'k')`))

	_, err = b.EnqueueMany(ctx, []warren.Request{once("new", "1"), once("k", `{"a":"\u0000"}`)})
	require.ErrorIs(t, err, warren.ErrInvalidRequest)
	require.ErrorContains(t, err, fmt.Sprintf(`idempotency_key "k" was used with other args for job %d`, first))
	require.NoError(t, b.SetQueue(ctx, "default", warren.QueueLimits{MaxWaiting: new(2)}))
	assert.Equal(t, first, b.Put(once("k", `{"a":1,"b":2}`)), "a full queue still knows it")
	_, err = b.Enqueue(ctx, once("new", "2"))
	require.ErrorIs(t, err, warren.ErrQueueFull)

	b.Work(warren.WorkerConfig{}, echoing)
	assert.Equal(t, "k", b.Succeeds(first).IdempotencyKey)
	assert.Equal(t, first, b.Put(once("k", `{"a":1,"b":2}`)))
	_, err = b.Purge(ctx, 0, false)
	require.NoError(t, err)
	b.Succeeds(b.Put(once("k", "3")))
	b.Succeeds(b.Put(once("new", "4")))
}

func TestConcurrentSendersGetOneJobAlsoWhileItIsEnding(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, echoing)
	var made atomic.Int32
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for n := range 300 {
				enqueued, err := b.Enqueue(t.Context(), once(fmt.Sprint(n/10), "1"))
				if assert.NoError(t, err) && !enqueued.Duplicate {
					made.Add(1)
				}
			}
		})
	}
	senders.Wait()
	assert.EqualValues(t, 30, made.Load())
	assert.Equal(t, 30, countJobs(b))
}

func TestAKeyInAnOpenTransactionHoldsUpOnlyItsOwnSenders(t *testing.T) {
	b := newBed(t)
	tx := b.Begin()
	first, err := b.EnqueueTx(t.Context(), tx, once("k", "1"))
	require.NoError(t, err)
	second := make(chan warren.Enqueued)
	go func() {
		enqueued, err := b.Enqueue(context.WithoutCancel(t.Context()), once("k", "1"))
		assert.NoError(t, err)
		second <- enqueued
	}()
	b.Until("it waits", func() bool {
		return testbed.Value[bool](b,
			"select exists (select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')")
	})
	b.Put(echo.Request(nil))
	require.NoError(t, tx.Commit(t.Context()))
	assert.Equal(t, warren.Enqueued{ID: first.ID, Duplicate: true}, testbed.Receive(t, second))
}

func TestRefsReachAcrossTheStatementsOfALargeCall(t *testing.T) {
	b := newBed(t)
	requests := slices.Repeat([]warren.Request{echo.Request(nil)}, 12_000)
	requests[3].Ref, requests[10_500].Ref = "early", "late"
	requests[11_000].AfterRefs = []string{"early", "late"}
	many, err := b.EnqueueMany(t.Context(), requests)
	require.NoError(t, err)
	streamed, err := b.EnqueueSeq(t.Context(), func(yield func(warren.Request, error) bool) {
		for i := 0; i < len(requests) && yield(requests[i], nil); i++ {
			continue
		}
	})
	require.NoError(t, err)
	for _, all := range [][]warren.Enqueued{many, streamed} {
		assert.Equal(t, []int64{all[3].ID, all[10_500].ID}, b.Get(all[11_000].ID).After)
	}
}

func TestARoleCanBeGrantedEnqueueAlone(t *testing.T) {
	b := newBed(t)
	b.Exec("create role clerk; grant usage on schema warren to clerk")
	as := func(sql string) error {
		_, err := b.Pool.Exec(t.Context(), "set local role clerk; "+sql)
		return err
	}
	require.ErrorContains(t, as("select warren.enqueue('echo')"), "permission denied")
	b.Exec("grant execute on function warren.enqueue to clerk")
	require.NoError(t, as("select warren.enqueue('echo', idempotency_key => 'k', batch => 'b')"))
	for _, sql := range []string{"table warren.jobs", "select warren.args_of(1)", "select warren.lock('k')",
		"select warren.try_enqueue('a')"} {
		require.ErrorContains(t, as(sql), "permission denied")
	}
	assert.Equal(t, 1, countJobs(b))
}
