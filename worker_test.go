//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

type rawRun = warren.Run[json.RawMessage]

func TestMiddlewareWrapsEnqueuesAndHandlersTheFirstOutermost(t *testing.T) {
	type trailKey struct{}
	stamp := func(name string) warren.EnqueueMiddleware {
		return func(next warren.EnqueueFunc) warren.EnqueueFunc {
			return func(ctx context.Context, requests []warren.Request) ([]warren.Enqueued, error) {
				requests[0].Key += name
				return next(ctx, requests)
			}
		}
	}
	trail := func(name string) warren.Middleware {
		return func(ctx context.Context, _ *warren.Job, next func(context.Context) error) error {
			before, _ := ctx.Value(trailKey{}).(string)
			return warren.Permanent(next(context.WithValue(ctx, trailKey{}, before+name)))
		}
	}
	b := newBed(t).With(func(c *warren.Config) { c.EnqueueMiddleware = []warren.EnqueueMiddleware{stamp("a"), stamp("b")} })
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		w.Use(trail("c"))
		echo.Handle(w, func(ctx context.Context, run *rawRun) error {
			return errors.New(run.Job.Key + ctx.Value(trailKey{}).(string))
		})
		w.Use(trail("d"))
	})
	requests := []warren.Request{echo.Request(nil)}
	job := b.End(b.PutAll(requests...)[0])
	assert.Equal(t, "abcd", job.Error)
	assert.Zero(t, job.Retries)
	assert.Empty(t, requests[0].Key, "the caller's slice was changed")
}

func TestAHandlerSeesTheStoredJob(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		echo.Handle(w, func(ctx context.Context, run *rawRun) error {
			stored, err := b.Job(ctx, run.Job.ID)
			assert.NoError(t, err)
			assert.Equal(t, stored, run.Job)
			if run.Job.Retries == 0 {
				return errors.New("once more")
			}
			return nil
		})
	})
	b.Succeeds(b.Put(echo.Request([]byte("[1]"), warren.WithKey("k"), warren.WithLatest(), warren.WithPriority(1),
		warren.WithTimeout(time.Minute), warren.WithMetadata([]byte("{}")))))
}

func TestAWorkerFillsItsSlotsAndNoMore(t *testing.T) {
	b := newBed(t)
	var started atomic.Int32
	release := make(chan struct{})
	b.PutAll(slices.Repeat([]warren.Request{echo.Request(nil)}, 1500)...)
	b.Work(warren.WorkerConfig{Concurrency: 1200}, func(w *warren.Worker) {
		echo.Handle(w, func(context.Context, *rawRun) error {
			started.Add(1)
			<-release
			return nil
		})
	})
	b.Until("a heartbeat shows it full", func() bool { return started.Load() >= 1200 && b.Fleet()[0].Running >= 1200 })
	assert.Equal(t, 1200, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'running'"))
	close(release)
	b.Drained()
}

func TestHandlersThatUseUpTheLentPoolCostNoLease(t *testing.T) {
	b := newBed(t)
	pool, err := pgxpool.New(t.Context(), b.Config.DatabaseURL+"?pool_max_conns=2")
	require.NoError(t, err)
	defer pool.Close()
	lent := *b
	lent.Client, err = warren.New(t.Context(), pool, b.Config)
	require.NoError(t, err)
	defer lent.Close()

	const lease = 2 * time.Second
	stop := lent.Work(warren.WorkerConfig{Lease: lease}, func(w *warren.Worker) {
		echo.Handle(w, func(ctx context.Context, run *rawRun) error {
			_, err := pool.Exec(ctx, "select pg_sleep($1::text::int)", string(run.Args))
			return err
		})
	})
	b.Work(warren.WorkerConfig{Lease: lease, Queues: []string{"rescuer"}}, echoing)
	for _, id := range b.PutAll(echo.Request([]byte("5"), warren.WithKey("a")), echo.Request([]byte("5"), warren.WithKey("b"))) {
		assert.Equal(t, id, b.Succeeds(id).ID)
	}
	require.NoError(t, stop())
	assert.NotContains(t, b.Log.String(), "lease")
}

func TestJobsRunWhereTheDatabaseDefaultsToSerializable(t *testing.T) {
	b := newBed(t)
	b = b.With(func(c *warren.Config) { c.DatabaseURL += "?default_transaction_isolation=serializable" })
	require.NoError(t, b.SetQueue(t.Context(), "default", warren.QueueLimits{MaxRunning: new(2), MaxWaiting: new(1000)}))
	for range 3 {
		b.Work(warren.WorkerConfig{}, echoing)
	}
	for range 100 {
		b.Put(echo.Request(nil, warren.WithKey("k")))
	}
	b.Drained()
	assert.NotContains(t, b.Log.String(), "cannot")
}

func TestRunReportsMistakesInItsHandlers(t *testing.T) {
	b := newBed(t)
	noop := func(context.Context, *warren.Run[int]) error { return nil }
	for message, handle := range map[string]func(*warren.Worker){
		"has no handlers":                  func(*warren.Worker) {},
		`kind "echo": it has two handlers`: func(w *warren.Worker) { echoing(w); echoing(w) },
		"a name is 1 to 128 bytes":         func(w *warren.Worker) { warren.NewKind[int]("").Handle(w, noop) },
		"max_retries must be from 0":       func(w *warren.Worker) { warren.NewKind[int]("a", warren.KindMaxRetries(-1)).Handle(w, noop) },
	} {
		worker, err := b.NewWorker(warren.WorkerConfig{})
		require.NoError(t, err)
		handle(worker)
		err = worker.Run(t.Context())
		require.ErrorIs(t, err, warren.ErrInvalidConfig)
		assert.ErrorContains(t, err, message)
	}
}

func TestTheRepairPassWakesAJobThatIsParkedBehindNothing(t *testing.T) {
	b := newBed(t)
	id := b.Put(echo.Request(nil, warren.WithKey("k")))
	b.Exec("update warren.live_job set parked = true")
	b.With(func(c *warren.Config) { c.Logger = new(zerolog.Nop()) }).Work(warren.WorkerConfig{}, echoing)
	b.Succeeds(id)
}

// A plan that was made for empty tables could read all of them for each batch of the next burst.
func TestTheWorkForEachJobStaysSmallWhenTheTablesWereAnalysedEmpty(t *testing.T) {
	b := newBed(t)
	b.Exec("alter table warren.live_job set (autovacuum_enabled = off); alter table warren.record_lock set (autovacuum_enabled = off)")
	b.Exec("vacuum analyze")
	burst := func(groups int) {
		var requests []warren.Request
		for n := range groups {
			name := strconv.Itoa(n)
			keyed := echo.Request(nil, warren.WithKey(name), warren.WithLatest())
			requests = append(requests, keyed, keyed, echo.Request(nil, warren.WithRef(name)), echo.Request(nil, warren.WithAfterRefs(name)))
		}
		b.Succeeds(b.PutAll(requests...)[len(requests)-1])
		b.Drained()
	}
	worker := b.With(func(c *warren.Config) { c.DatabaseURL += "?application_name=worker" })
	stop := worker.Work(warren.WorkerConfig{Concurrency: 50, PollInterval: 100 * time.Millisecond}, echoing)
	burst(1)
	burst(5000)
	require.NoError(t, stop())
	worker.Close()
	b.Until("the worker's statistics are in", func() bool {
		return !testbed.Value[bool](b, "select exists (select from pg_stat_activity where application_name = 'worker')")
	})
	rowsRead := testbed.Value[int](b, "select sum(seq_tup_read + idx_tup_fetch) from pg_stat_user_tables where schemaname = 'warren'")
	t.Log(rowsRead)
	assert.InDelta(t, 25, rowsRead/20_000, 23, "rows read for each job")
}
