//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func list(b *testbed.Bed, filter warren.Filter) (ids []int64) {
	for job, err := range b.Jobs(b.T.Context(), filter) {
		require.NoError(b.T, err)
		ids = append(ids, job.ID)
	}
	return ids
}

func TestAListShowsLastLinksNewestFirst(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		echo.Handle(w, func(_ context.Context, run *rawRun) error {
			if run.Job.Retries == 0 {
				return errors.New("once more")
			}
			return nil
		})
	})
	first := b.Put(echo.Request(nil, warren.WithKey("k")))
	retry := b.Succeeds(first).ID
	failed := b.End(b.Put(echo.Request(nil, warren.WithMaxRetries(0)))).ID
	waiting := b.Put(warren.Request{Kind: "other", Queue: "q"})

	assert.Equal(t, []int64{waiting, failed, retry}, list(b, warren.Filter{}))
	assert.Equal(t, []int64{waiting, failed}, list(b, warren.Filter{Limit: 2}))
	assert.Equal(t, []int64{failed}, list(b, warren.Filter{State: warren.StateFailed}))
	assert.Equal(t, []int64{failed, first}, list(b, warren.Filter{State: warren.StateFailed, Attempts: true}))
	assert.Equal(t, []int64{retry}, list(b, warren.Filter{Key: "k"}))
	assert.Equal(t, []int64{waiting}, list(b, warren.Filter{State: warren.StateQueued, Kind: "other", Queue: "q"}))
	assert.Empty(t, list(b, warren.Filter{Kind: "' or true --"}))
	for _, err := range b.Jobs(t.Context(), warren.Filter{State: "done"}) {
		assert.ErrorContains(t, err, "state must be one of")
	}
}

func TestAListPagesThroughManyJobsAndLargeOnes(t *testing.T) {
	b := newBed(t)
	ids := b.PutAll(slices.Concat(
		slices.Repeat([]warren.Request{echo.Request(nil)}, 700), slices.Repeat([]warren.Request{echo.Request(jsonOfSize(6 << 20))}, 4))...)
	slices.Reverse(ids)
	assert.Equal(t, ids, list(b, warren.Filter{}))
	assert.Equal(t, ids[:333], list(b, warren.Filter{Limit: 333}))
}

func TestAnUnknownIDIsNotFoundAndAWaitEndsWithItsContext(t *testing.T) {
	b := newBed(t)
	_, err := b.Job(t.Context(), 7)
	require.ErrorIs(t, err, warren.ErrNotFound)
	_, err = b.Wait(t.Context(), 7)
	require.ErrorIs(t, err, warren.ErrNotFound)

	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = b.Wait(ctx, b.Put(echo.Request(nil)))
	require.ErrorIs(t, err, context.DeadlineExceeded)
}

func TestAJobKeepsItsShapeThroughJSON(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC)
	job := warren.Job{
		ID: 2, Kind: "k", State: warren.StateQueued, Args: []byte(`{"n":12345678901234567890}`), Queue: "q", Priority: 2, NotBefore: at,
		MaxRetries: new(0), Timeout: 90 * time.Second, FirstJobID: 1, Current: warren.Link{ID: 2, State: warren.StateQueued}, EnqueuedAt: at,
	}
	encoded, err := json.Marshal(job)
	require.NoError(t, err)
	assert.JSONEq(t, `{"id":2,"kind":"k","state":"queued","paused":false,
		"args":{"n":12345678901234567890},"queue":"q","latest":false,"priority":2,
		"not_before":"2027-01-02T03:04:05Z","max_retries":0,"timeout":"1m30s","retries":0,"first_job_id":1,
		"current":{"id":2,"state":"queued"},"enqueued_at":"2027-01-02T03:04:05Z"}`, string(encoded))
	var decoded warren.Job
	require.NoError(t, json.Unmarshal(encoded, &decoded))
	assert.Equal(t, job, decoded)
}

func TestListsFindEverySortOfWaitingJob(t *testing.T) {
	b := newBed(t)
	key := warren.WithKey("a")
	ids := b.PutAll(
		echo.Request(json.RawMessage("1"), key, warren.WithBatch("old"), warren.WithRef("first")), echo.Request(nil, key),
		echo.Request(nil, key, warren.WithDelay(time.Hour)), echo.Request(nil, key, warren.WithAfterRefs("first")),
		echo.Request(nil, warren.WithBatch("new")), echo.Request(nil, key, warren.WithBatch("newest")))
	b.Does(b.Cancel, ids[5])
	for filter, want := range map[warren.Filter][]int64{
		{Key: "a"}:                     {6, 4, 3, 2, 1},
		{Key: "a", Live: true}:         {4, 3, 2, 1},
		{State: warren.StateQueued}:    {5, 1},
		{State: warren.StateBlocked}:   {4, 2},
		{State: warren.StateScheduled}: {3},
		{State: warren.StateCancelled}: {6},
		{State: warren.StateRunning}:   {},
	} {
		got, err := b.JobIDs(t.Context(), filter)
		require.NoError(t, err)
		assert.Equal(t, want, got, "%+v", filter)
	}
	for job, err := range b.Jobs(t.Context(), warren.Filter{Brief: true}) {
		require.NoError(t, err)
		assert.Nil(t, job.Args)
	}

	batches, err := b.Batches(t.Context(), 2)
	require.NoError(t, err)
	require.Len(t, batches, 2)
	assert.Equal(t, []string{"newest", "new"}, []string{batches[0].Name, batches[1].Name})
	queues, err := b.Queues(t.Context())
	require.NoError(t, err)
	assert.Equal(t, ids[0], queues[0].OldestJobID)
	assert.Positive(t, queues[0].OldestWait)
}
