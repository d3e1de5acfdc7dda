//go:build unix

package store_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/testbed"
)

// The seed is fixed unless -rapid.seed says otherwise; 0 draws one.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "60", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	testbed.Main(m, devstack.Options{WithoutRabbitMQ: true})
}

func TestTheStoreAgreesWithItsModelInAnyOrderOfOperations(t *testing.T) {
	pool, err := pgxpool.New(t.Context(), testbed.Database(t))
	require.NoError(t, err)
	defer pool.Close()
	rapid.Check(t, func(t *rapid.T) {
		m := &machine{
			model: model{jobs: map[int64]*job{}, lines: map[string][]*job{}}, pool: pool, store: store.New(pool),
			workers: map[string][]string{},
		}
		m.exec(t, "delete from warren.live_job; delete from warren.ended_job; delete from warren.record_lock; delete from warren.worker")
		for _, kinds := range [][]string{{"x"}, {"x", "y"}} {
			m.register(t, kinds)
		}
		t.Repeat(rapid.StateMachineActions(m))
		m.Settle(t)
	})
}

// machine drives the store and the model side by side. Its exported methods are the operations.
type machine struct {
	model
	pool    *pgxpool.Pool
	store   *store.Store
	workers map[string][]string // their kinds
	named   int
	// mailbox is a broker that loses nothing: the due ids that were announced and not yet examined.
	mailbox []int64
	ended   []store.Outcome
}

func (m *machine) exec(t *rapid.T, sql string, params ...any) {
	_, err := m.pool.Exec(context.Background(), sql, params...)
	require.NoError(t, err)
}

func (m *machine) register(t *rapid.T, kinds []string) {
	m.named++
	id := fmt.Sprint("worker", m.named)
	m.workers[id] = kinds
	require.NoError(t, m.store.Register(t.Context(), store.Registration{
		ID: id, Queues: []string{"default"}, Kinds: kinds, MaxRetries: make([]int, len(kinds)), RetryDelay: time.Hour, Lease: time.Hour,
	}))
}

// hear keeps what is due. The rest comes back through ComeDue, as it would through a delay queue.
func (m *machine) hear(notices []store.Notice) {
	for _, n := range notices {
		if m.jobs[n.ID].due {
			m.mailbox = append(m.mailbox, n.ID)
		}
	}
}

func pick[T any](t *rapid.T, from []T) T {
	if len(from) == 0 {
		t.Skip("nothing to pick")
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, "pick")]
}

func (m *machine) anyWorker(t *rapid.T) string { return pick(t, slices.Sorted(maps.Keys(m.workers))) }

func (m *machine) Enqueue(t *rapid.T) {
	requests := make([]store.Request, rapid.IntRange(1, 4).Draw(t, "jobs"))
	for i := range requests {
		key := pick(t, []string{"a", "a", "b", ""})
		requests[i] = store.Request{
			Kind: pick(t, []string{"x", "x", "y"}), Key: key, Latest: key != "" && pick(t, []bool{true, true, false}),
			Priority: pick(t, []int{1, 2, 4}), MaxRetries: new(pick(t, []int{2, 1, 0})), Delay: pick(t, []time.Duration{0, 0, 0, time.Hour}),
		}
	}
	answers, err := m.store.EnqueueAll(t.Context(), requests, false)
	require.NoError(t, err)
	for i, answer := range answers {
		m.add(answer.ID, requests[i])
		m.hear([]store.Notice{answer.Notice})
	}
}

func (m *machine) ComeDue(t *rapid.T) {
	j := pick(t, m.where(func(j *job) bool { return j.state == "waiting" && !j.due }))
	m.exec(t, "update warren.live_job set not_before = clock_timestamp() where id = $1", j.id)
	m.comeDue(j)
	m.mailbox = append(m.mailbox, j.id)
}

// Claim delivers the mailbox in any order, and sometimes an id a second time.
func (m *machine) Claim(t *rapid.T) {
	m.mailbox = rapid.Permutation(append(m.mailbox, pick(t, m.where(func(*job) bool { return true })).id)).Draw(t, "order")
	slots := rapid.IntRange(0, 3).Draw(t, "slots")
	m.claim(t, store.Claimant{Worker: m.anyWorker(t), Slots: slots, Look: max(1, slots+rapid.IntRange(0, 3).Draw(t, "ahead"))})
}

func (m *machine) claim(t *rapid.T, c store.Claimant) {
	got, err := m.store.Claim(t.Context(), c, m.mailbox)
	require.NoError(t, err)
	require.Empty(t, got.Unknown)
	require.Empty(t, got.Busy)
	m.mailbox = m.mailbox[got.Examined:]
	m.started(t, c, got)
}

func (m *machine) Sweep(t *rapid.T) {
	slots := rapid.IntRange(1, 3).Draw(t, "slots")
	c := store.Claimant{Worker: m.anyWorker(t), Slots: slots, Look: slots + rapid.IntRange(0, 3).Draw(t, "ahead")}
	got, _, err := m.store.Sweep(t.Context(), c, "")
	require.NoError(t, err)
	m.started(t, c, got)
}

func (m *machine) started(t *rapid.T, c store.Claimant, got store.Claimed) {
	require.LessOrEqual(t, len(got.Runs), c.Slots)
	for _, run := range got.Runs {
		j := m.jobs[run.ID]
		require.True(t, m.mayStart(j), "job %d must not start now", j.id)
		require.Contains(t, m.workers[c.Worker], j.Kind)
		m.start(j, run.Token, c.Worker)
	}
	m.hear(got.Notices)
}

// Settle: once every announcement is delivered, nothing that could start is left waiting.
func (m *machine) Settle(t *rapid.T) {
	for id, kinds := range m.workers {
		for len(kinds) == 2 && len(m.mailbox) > 0 {
			m.claim(t, store.Claimant{Worker: id, Slots: 1000, Look: 1000})
		}
	}
	require.Empty(t, m.where(m.mayStart), "a wake-up was lost")
}

func (m *machine) retryOf(t *rapid.T, j *job) func() int64 {
	return func() int64 {
		stored, err := m.store.Job(t.Context(), j.id)
		require.NoError(t, err)
		require.NotZero(t, stored.NextJobID, "job %d was not retried", j.id)
		return stored.NextJobID
	}
}

func (m *machine) Finish(t *rapid.T) {
	j := pick(t, m.where(func(j *job) bool { return j.state == "running" }))
	outcome := store.Outcome{
		ID: j.id, Token: j.token, Key: j.Key, Delay: new(pick(t, []time.Duration{0, time.Hour})),
		Verdict: pick(t, []store.Verdict{store.Succeeded, store.Failed, store.Failed, store.Permanent, store.Postponed, store.Unstarted}),
	}
	done, err := m.store.Finish(t.Context(), []store.Outcome{outcome}, time.Hour)
	require.NoError(t, err)
	require.Empty(t, done.Refused)
	m.end(j, outcome.Verdict, *outcome.Delay == 0, m.retryOf(t, j))
	m.ended = append(m.ended, outcome)
	m.hear(done.Notices)
}

// FinishAgain sends the outcome of a run that is over, as after a lost reply or a rescue.
func (m *machine) FinishAgain(t *rapid.T) {
	outcome := pick(t, m.ended)
	done, err := m.store.Finish(t.Context(), []store.Outcome{outcome}, time.Hour)
	require.NoError(t, err)
	require.Equal(t, []int64{outcome.ID}, done.Refused)
	m.hear(done.Notices)
}

func (m *machine) Rescue(t *rapid.T) {
	dead := m.anyWorker(t)
	m.exec(t, "update warren.worker set lease = '0' where id = $1", dead)
	rescued, notices, err := m.store.Rescue(t.Context(), 0)
	require.NoError(t, err)
	m.exec(t, "update warren.live_job set not_before = not_before + '1 hour' where previous_job_id = any ($1)", rescued)
	for _, j := range m.where(func(j *job) bool { return j.state == "running" && j.worker == dead }) {
		m.ended = append(m.ended, store.Outcome{ID: j.id, Token: j.token, Key: j.Key, Verdict: store.Succeeded})
		m.end(j, store.Failed, false, m.retryOf(t, j))
	}
	m.hear(notices)
	_, err = m.store.Claim(t.Context(), store.Claimant{Worker: dead, Slots: 1, Look: 1}, m.mailbox)
	require.ErrorContains(t, err, "no longer has epoch")
	m.register(t, m.workers[dead])
	delete(m.workers, dead)
}

// Check runs after every operation.
func (m *machine) Check(t *rapid.T) {
	var want, held []string
	for _, j := range m.where(func(*job) bool { return true }) {
		want = append(want, fmt.Sprint(j.id, " ", j.state, " ", j.retries, j.supersededBy))
		if j.state == "running" && j.Key != "" {
			held = append(held, fmt.Sprint(j.Key, " ", j.id, j.token))
		}
	}
	read := func(sql string) []string {
		rows, _ := m.pool.Query(t.Context(), sql)
		lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
		require.NoError(t, err)
		return lines
	}
	require.ElementsMatch(t, want, read(`select concat_ws(' ', id,
		case when state in ('scheduled', 'queued', 'blocked') then 'waiting' else state end, retries, coalesce(superseded_by, 0))
		from warren.jobs`))
	require.ElementsMatch(t, held, read("select concat_ws(' ', key, job_id, token) from warren.record_lock"))
}
