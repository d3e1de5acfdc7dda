//go:build unix

package warren_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func jsonOfSize(size int) json.RawMessage { return []byte(`"` + strings.Repeat("x", size-2) + `"`) }

func TestABadRequestNamesItsFieldAndStoresNothing(t *testing.T) {
	b := newBed(t)
	good := echo.Request(nil)
	for message, bad := range map[string]warren.Request{
		"kind is required":                       {},
		"kind is longer than the limit of 128":   {Kind: strings.Repeat("k", 129)},
		"kind must not contain control":          {Kind: "a\nb"},
		"kind must be UTF-8":                     {Kind: "a\x00"},
		"args must be JSON: invalid character":   echo.Request([]byte("{nope}")),
		"args must be UTF-8":                     echo.Request([]byte("\"\xff\"")),
		"args must be within the limit of 8 MiB": echo.Request(jsonOfSize(warren.MaxPayloadBytes + 1)),
		"args: json: unsupported value":          warren.NewKind[float64]("f").Request(math.NaN()),
		"queue must be made of":                  good.With(warren.WithQueue("a/b")),
		"queue is longer":                        good.With(warren.WithQueue(strings.Repeat("q", 129))),
		"key must not be empty":                  good.With(warren.WithKey("")),
		"key is longer than the limit of 1024":   good.With(warren.WithKey(strings.Repeat("é", 513))),
		"key must be UTF-8":                      good.With(warren.WithKey("\xff")),
		"after names job 999":                    good.With(warren.WithAfter(999)),
		"after names job -1":                     good.With(warren.WithAfter(-1)),
		`after names "x"`:                        good.With(warren.WithRef("x"), warren.WithAfterRefs("x")),
		"batch must be 1 to 128":                 good.With(warren.WithBatch(strings.Repeat("b", 129))),
		"idempotency_key must be 1 to":           good.With(warren.WithIdempotencyKey(strings.Repeat("i", 5000))),
		"latest needs a key":                     good.With(warren.WithLatest()),
		"priority must be from 1":                good.With(warren.WithPriority(0)),
		"priority must be":                       good.With(warren.WithPriority(1<<32 + 2)),
		"delay must be from 0":                   good.With(warren.WithDelay(-time.Second)),
		"delay and not_before":                   good.With(warren.WithDelay(time.Second), warren.WithNotBefore(time.Now())),
		"not_before must be within":              good.With(warren.WithNotBefore(time.Now().AddDate(200, 0, 0))),
		"max_retries must be from 0":             good.With(warren.WithMaxRetries(-1)),
		"timeout must be from":                   good.With(warren.WithTimeout(time.Nanosecond)),
		"metadata must be a JSON object":         good.With(warren.WithMetadata([]byte("[]"))),
		"metadata is larger":                     good.With(warren.WithMetadata([]byte(`{"a":` + string(jsonOfSize(17000)) + "}"))),
	} {
		_, err := b.Enqueue(t.Context(), bad)
		require.ErrorIs(t, err, warren.ErrInvalidRequest, message)
		assert.ErrorContains(t, err, message)
		_, err = b.EnqueueMany(t.Context(), []warren.Request{good, bad, good})
		assert.ErrorContains(t, err, "request 2: invalid request: "+message)
	}
	assert.Zero(t, countJobs(b))
	assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.outbox"))
}

func TestABulkEnqueueOfManyStatementsIsAllOrNothing(t *testing.T) {
	b := newBed(t)
	requests := append(slices.Repeat([]warren.Request{echo.Request(nil)}, 11_000), echo.Request(nil, warren.WithLatest()))
	_, err := b.EnqueueMany(t.Context(), requests)
	require.ErrorContains(t, err, "request 11001: invalid request: latest needs a key")

	tx := b.Begin()
	_, err = b.EnqueueManyTx(t.Context(), tx, requests)
	require.ErrorIs(t, err, warren.ErrInvalidRequest)
	all, err := b.EnqueueManyTx(t.Context(), tx, requests[:11_000])
	require.NoError(t, err, "the transaction is still usable")
	require.NoError(t, tx.Commit(t.Context()))
	assert.Equal(t, 11_000, countJobs(b))
	assert.True(t, slices.IsSortedFunc(all, func(a, b warren.Enqueued) int { return int(a.ID - b.ID) }))
}

func TestConcurrentEnqueuesShareCommitsAndEachGetsItsOwnAnswer(t *testing.T) {
	b := newBed(t)
	var callers sync.WaitGroup
	for n := range 300 {
		callers.Go(func() {
			request := echo.Request([]byte(strconv.Itoa(n)), warren.WithPriority(1+n%5))
			if n == 102 { // passes Go's checks, and makes Postgres refuse the whole statement
				request.NotBefore = time.Date(-5000, 1, 1, 0, 0, 0, 0, time.UTC)
			}
			enqueued, err := b.Enqueue(t.Context(), request)
			if n == 102 || request.Priority == 5 {
				assert.Error(t, err)
			} else if assert.NoError(t, err) {
				job, err := b.Job(t.Context(), enqueued.ID)
				assert.NoError(t, err)
				assert.Equal(t, request.Args, job.Args)
			}
		})
	}
	callers.Wait()
	assert.Equal(t, 239, countJobs(b))
	assert.Less(t, testbed.Value[int](b, "select count(distinct xmin::text) from warren.live_job"), 200)
}

func TestArgsAndResultsComeBackByteForByte(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, echoing)
	all := []json.RawMessage{
		[]byte(`{"z": 123456789012345678901234567890, "a":"\u0000<\ud800>", "a" : 1.10}`), []byte("null"),
		[]byte(strings.Repeat("[", 5000) + strings.Repeat("]", 5000)),
	}
	for _, size := range []int{1500, 1501, 16 << 10, 16<<10 + 1, warren.MaxPayloadBytes} { // each side of each way to store them
		all = append(all, jsonOfSize(size))
	}
	for _, args := range all {
		job := b.Succeeds(b.Put(echo.Request(args)))
		assert.True(t, slices.Equal(args, job.Args) && slices.Equal(args, job.Result), "%.80s", args)
	}
}

func TestARetryHasTheLargeArgsOfItsChain(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		echo.Handle(w, func(_ context.Context, run *warren.Run[json.RawMessage]) error {
			if run.Job.Retries == 0 {
				return errors.New("once more")
			}
			return run.SetResult(len(run.Args))
		})
	})
	for _, size := range []int{5000, 50_000} {
		job := b.Succeeds(b.Put(echo.Request(jsonOfSize(size))))
		assert.Equal(t, strconv.Itoa(size), string(job.Result))
		assert.Len(t, job.Args, size)
	}
}

func TestEveryDoorStoresEveryOption(t *testing.T) {
	b := newBed(t)
	due := time.Now().Add(time.Hour).Truncate(time.Second)
	const key = `k "', \ {NULL} é`
	request := echo.Request([]byte(`{"a":"\"\\"}`), warren.WithQueue("q"), warren.WithKey(key), warren.WithLatest(), warren.WithPriority(4),
		warren.WithNotBefore(due), warren.WithMaxRetries(0), warren.WithTimeout(90*time.Second), warren.WithMetadata([]byte(`{"by":1}`)))

	db, err := sql.Open("pgx", b.Config.DatabaseURL)
	require.NoError(t, err)
	defer db.Close()
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	throughDriver, err := b.EnqueueSQLTx(t.Context(), tx, request)
	require.NoError(t, err)
	require.NoError(t, tx.Commit())
	throughSQL := testbed.Value[int64](b, `select warren.enqueue('echo', '{"a":"\"\\"}', queue => 'q', key => $1, latest => true,
		priority => 4, not_before => $2, max_retries => 0, timeout => '90 s', metadata => '{"by":1}')`, key, due)

	for _, id := range []int64{b.Put(request), throughDriver.ID, throughSQL} {
		job := b.Get(id)
		assert.Equal(t, warren.Job{
			ID: id, Kind: "echo", State: warren.StateScheduled, Args: request.Args, Queue: "q", Key: key, Latest: true, Priority: 4,
			NotBefore: due, MaxRetries: new(0), Timeout: 90 * time.Second, Metadata: request.Metadata, FirstJobID: id,
			Current: warren.Link{ID: id, State: warren.StateScheduled}, EnqueuedAt: job.EnqueuedAt,
		}, job)
	}
}

func TestTheSQLDoorRefusesWithItsDocumentedState(t *testing.T) {
	b := newBed(t)
	for _, call := range []string{
		"null", "'a', latest => true", "'a', key => ''", "'a', to_json(repeat('x', 8388608))", "'a', not_before => 'infinity'",
	} {
		_, err := b.Pool.Exec(t.Context(), "select warren.enqueue("+call+")")
		pgErr, ok := errors.AsType[*pgconn.PgError](err)
		require.True(t, ok, call)
		assert.Equal(t, "22023", pgErr.Code, call)
	}
	job := b.Get(testbed.Value[int64](b, "select warren.enqueue('a')"))
	assert.Equal(t, []any{"{}", "default", 2}, []any{string(job.Args), job.Queue, job.Priority})
	assert.Equal(t, 1, countJobs(b))
}

func TestACancelledOrClosedEnqueueStoresNothing(t *testing.T) {
	b := newBed(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := b.Enqueue(ctx, echo.Request(nil))
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, warren.ErrOutcomeUnknown)
	b.Close()
	_, err = b.Enqueue(t.Context(), echo.Request(nil))
	require.ErrorIs(t, err, warren.ErrClosed)
	assert.Zero(t, countJobs(b))
}
