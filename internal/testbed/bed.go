//go:build unix

package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
)

// Patience is how long a test waits for something that should happen at once.
const Patience = 30 * time.Second

// Modes is all of them.
var Modes = []warren.Mode{warren.ModeAMQP, warren.ModeSTOMP, warren.ModePolling}

// Bed is one test's installation of Warren, with a client in one mode. Its methods fail the test on any error.
type Bed struct {
	*warren.Client
	T      *testing.T
	Config warren.Config
	Pool   *pgxpool.Pool // the application's
	Log    *Log
}

// New returns a Bed that is cleaned up with the test.
func New(t *testing.T, mode warren.Mode) *Bed {
	t.Helper()
	b := &Bed{T: t, Log: NewLog(t), Config: warren.Config{DatabaseURL: Database(t), Mode: mode, Namespace: rand.Text()}}
	if rabbitMQ := Stack(t).RabbitMQ; rabbitMQ != nil {
		b.Config.AMQPURL, b.Config.STOMPURL = rabbitMQ.AMQPURL(), rabbitMQ.STOMPURL()
	}
	b.Config.Logger = new(zerolog.New(b.Log).Level(zerolog.InfoLevel).With().Timestamp().Logger())
	var err error
	b.Pool, err = pgxpool.New(t.Context(), b.AppURL())
	require.NoError(t, err)
	t.Cleanup(b.Pool.Close)
	return b.With(func(*warren.Config) {})
}

// AppURL is the database's URL for the application's own statements, which must not be prepared behind PgBouncer.
// Warren needs no such setting.
func (b *Bed) AppURL() string {
	return b.Config.DatabaseURL + "?default_query_exec_mode=cache_describe"
}

// With returns the same installation, through another client with other settings.
func (b *Bed) With(change func(*warren.Config)) *Bed {
	b.T.Helper()
	other := *b
	change(&other.Config)
	var err error
	other.Client, err = warren.Open(b.T.Context(), other.Config)
	require.NoError(b.T, err)
	b.T.Cleanup(other.Close)
	return &other
}

// PollInterval makes a test in a broker mode fail if a job has to wait for a sweep.
func (b *Bed) PollInterval() time.Duration {
	if b.Config.Mode == warren.ModePolling {
		return 20 * time.Millisecond
	}
	return time.Hour
}

// Work starts a worker and returns once it is registered. stop, also called at cleanup, returns what Run did.
func (b *Bed) Work(cfg warren.WorkerConfig, handle func(*warren.Worker)) (stop func() error) {
	b.T.Helper()
	cfg.PollInterval = cmp.Or(cfg.PollInterval, b.PollInterval())
	cfg.ShutdownGrace = cmp.Or(cfg.ShutdownGrace, new(time.Duration(0)))
	cfg.Lease = cmp.Or(cfg.Lease, 5*time.Second)
	worker, err := b.NewWorker(cfg)
	require.NoError(b.T, err)
	handle(worker)

	ctx, cancel := context.WithCancel(context.WithoutCancel(b.T.Context()))
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(ctx) }()
	stopped := false
	stop = sync.OnceValue(func() error {
		cancel()
		stopped = true
		return <-ended
	})
	b.T.Cleanup(func() {
		if !stopped {
			assert.NoError(b.T, stop())
		}
	})
	b.Until("the worker has a lease", func() bool { return !worker.LeaseExpiry().IsZero() })
	return stop
}

// Until waits for a condition.
func (b *Bed) Until(what string, condition func() bool) {
	b.T.Helper()
	Until(b.T, what, condition)
}

// Until waits for a condition.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		require.FailNow(t, "gave up waiting for a value")
	}
	return value
}

// Put enqueues one job.
func (b *Bed) Put(request warren.Request) int64 {
	b.T.Helper()
	return b.PutAll(request)[0]
}

// PutAll enqueues jobs in one call.
func (b *Bed) PutAll(requests ...warren.Request) (ids []int64) {
	b.T.Helper()
	all, err := b.EnqueueMany(b.T.Context(), requests)
	require.NoError(b.T, err)
	for _, enqueued := range all {
		ids = append(ids, enqueued.ID)
	}
	return ids
}

// Does calls Cancel or its like, which must take effect for each id.
func (b *Bed) Does(action func(context.Context, ...int64) ([]int64, error), ids ...int64) {
	b.T.Helper()
	done, err := action(b.T.Context(), ids...)
	require.NoError(b.T, err)
	require.ElementsMatch(b.T, ids, done)
}

// Get reads one attempt.
func (b *Bed) Get(id int64) warren.Job {
	b.T.Helper()
	job, err := b.Job(b.T.Context(), id)
	require.NoError(b.T, err)
	return job
}

// End waits for a job to end for good, and returns its last attempt.
func (b *Bed) End(id int64) warren.Job {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.T.Context(), Patience)
	defer cancel()
	job, err := b.Wait(ctx, id)
	require.NoError(b.T, err)
	return job
}

// Succeeds is End for a job that must succeed.
func (b *Bed) Succeeds(id int64) warren.Job {
	b.T.Helper()
	job := b.End(id)
	require.Equal(b.T, warren.StateSucceeded, job.State, job.Error)
	return job
}

// Reaches waits for an attempt to be in a state.
func (b *Bed) Reaches(id int64, state warren.State) (job warren.Job) {
	b.T.Helper()
	b.Until("the job is "+string(state), func() bool { job = b.Get(id); return job.State == state })
	return job
}

// Chain reads the attempts from id on.
func (b *Bed) Chain(id int64) (chain []warren.Job) {
	b.T.Helper()
	for ; id != 0; id = chain[len(chain)-1].NextJobID {
		chain = append(chain, b.Get(id))
	}
	return chain
}

// Drained waits until every job has ended.
func (b *Bed) Drained() {
	b.T.Helper()
	b.Until("every job has ended", func() bool {
		return !Value[bool](b, "select exists (select from warren.jobs where ended_at is null)")
	})
}

// Fleet lists the workers.
func (b *Bed) Fleet() []warren.WorkerInfo {
	b.T.Helper()
	workers, err := b.Workers(b.T.Context())
	require.NoError(b.T, err)
	return workers
}

// Exec runs a statement as the application.
func (b *Bed) Exec(sql string, params ...any) {
	b.T.Helper()
	_, err := b.Pool.Exec(b.T.Context(), sql, params...)
	require.NoError(b.T, err)
}

// Begin opens a transaction as the application. It is rolled back at cleanup unless it has ended.
func (b *Bed) Begin() pgx.Tx {
	b.T.Helper()
	tx, err := b.Pool.Begin(b.T.Context())
	require.NoError(b.T, err)
	b.T.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	return tx
}

// Value reads one value as the application.
func Value[T any](b *Bed, sql string, params ...any) (value T) {
	b.T.Helper()
	require.NoError(b.T, b.Pool.QueryRow(b.T.Context(), sql, params...).Scan(&value))
	return value
}
