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
			model: model{jobs: map[int64]*job{}, lines: map[string][]*job{}, sessions: map[string]int64{}, maxRunning: -1, maxWaiting: -1},
			pool:  pool, store: store.New(pool), workers: map[string][]string{},
		}
		for _, table := range []string{"live_job", "ended_job", "record_lock", "worker", "queue_limit", "outbox"} {
			m.exec(t, "delete from warren."+table)
		}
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
	require.Equal(t, m.accepts(len(requests)), !answers[len(answers)-1].QueueFull)
	if !m.accepts(len(requests)) {
		return
	}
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
	for _, j := range m.where(m.mayStart) {
		t.Fatalf("the wake-up of job %d was lost", j.id)
	}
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
	c := store.Claimant{Worker: j.worker, Slots: rapid.IntRange(0, 1).Draw(t, "slots")}
	done, err := m.store.Finish(t.Context(), []store.Outcome{outcome}, time.Hour, c)
	require.NoError(t, err)
	require.Empty(t, done.Refused)
	m.end(j, outcome.Verdict, *outcome.Delay == 0, m.retryOf(t, j))
	m.ended = append(m.ended, outcome)
	m.started(t, c, store.Claimed{Runs: done.Runs, Notices: done.Notices})
}

// FinishAll lets every run succeed at once, beside the stale outcomes of some that are over. Runs that were claimed
// together then travel as stretches.
func (m *machine) FinishAll(t *rapid.T) {
	running := m.where(func(j *job) bool { return j.state == "running" })
	var outcomes []store.Outcome
	var stale []int64
	for _, j := range running {
		outcomes = append(outcomes, store.Outcome{ID: j.id, Token: j.token, Key: j.Key, Verdict: store.Succeeded})
	}
	for _, o := range m.ended {
		if m.jobs[o.ID].state != "running" && !slices.Contains(stale, o.ID) {
			outcomes, stale = append(outcomes, store.Outcome{ID: o.ID, Token: o.Token, Key: o.Key, Verdict: store.Succeeded}), append(stale, o.ID)
		}
	}
	done, err := m.store.Finish(t.Context(), slices.Clone(outcomes), time.Hour, store.Claimant{})
	require.NoError(t, err)
	require.ElementsMatch(t, stale, done.Refused)
	for _, j := range running {
		m.end(j, store.Succeeded, false, nil)
	}
	m.ended = append(m.ended, outcomes[:len(running)]...)
	m.hear(done.Notices)
}

// FinishAgain sends the outcome of a run that is over, as after a lost reply or a rescue.
func (m *machine) FinishAgain(t *rapid.T) {
	outcome := pick(t, m.ended)
	done, err := m.store.Finish(t.Context(), []store.Outcome{outcome}, time.Hour, store.Claimant{Worker: m.anyWorker(t), Slots: 1})
	require.NoError(t, err)
	require.Equal(t, []int64{outcome.ID}, done.Refused)
	require.Empty(t, done.Runs)
	m.hear(done.Notices)
}

func (m *machine) Rescue(t *rapid.T) {
	dead := m.anyWorker(t)
	m.register(t, m.workers[dead])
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
	delete(m.workers, dead)
}

// relay does for the outbox what the leading worker does.
func (m *machine) relay(t *rapid.T) {
	notices, err := m.store.Relay(t.Context(), 0)
	require.NoError(t, err)
	m.hear(notices)
}

func (m *machine) Control(t *rapid.T) {
	j := pick(t, m.where(func(j *job) bool { return !j.retried }))
	action := pick(t, []store.Action{store.Cancel, store.Pause, store.Resume, store.Resume, store.Retry})
	done, busy, err := m.store.Control(t.Context(), action, []int64{j.id})
	require.NoError(t, err)
	require.Empty(t, busy)
	live := j.state == "waiting" || j.state == "running"
	require.Equal(t, live != (action == store.Retry) || action == store.Cancel && j.state == "cancelled", len(done) == 1)
	switch {
	case len(done) == 0:
	case action == store.Retry:
		request := j.Request
		request.Delay, j.retried = 0, true
		m.add(m.retryOf(t, j)(), request)
	case action == store.Cancel:
		m.cancel(j)
	default:
		j.paused = action == store.Pause && !j.cancelling
	}
	m.relay(t)
}

func (m *machine) SetQueue(t *rapid.T) {
	m.paused, m.maxRunning, m.maxWaiting = rapid.IntRange(0, 4).Draw(t, "pause") == 4, pick(t, []int{-1, 1, 2, 3}),
		pick(t, []int{-1, 20, 5, 0})
	require.NoError(t, m.store.SetQueue(t.Context(), "default",
		store.Limits{Paused: &m.paused, MaxRunning: &m.maxRunning, MaxWaiting: &m.maxWaiting}))
	m.relay(t)
}

// Session takes a key, or gives it back if a session has it.
func (m *machine) Session(t *rapid.T) {
	key := pick(t, []string{"a", "b"})
	if token := m.sessions[key]; token != 0 {
		busy, err := m.store.Release(t.Context(), token)
		require.NoError(t, err)
		require.False(t, busy)
		delete(m.sessions, key)
		m.relay(t)
	} else if token, err := m.store.Acquire(t.Context(), []string{key}, 0, "session", time.Hour); m.held(key) {
		require.ErrorIs(t, err, store.ErrLockTimeout)
	} else {
		require.NoError(t, err)
		m.sessions[key] = token
	}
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
	for key, token := range m.sessions {
		held = append(held, fmt.Sprint(key, " ", token))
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
	t.Log(read(`select concat_ws(' ', id, kind, key, case when latest then 'latest' end, case when token <> 0 then 'running' end,
		case when parked then 'parked' end, case when paused then 'paused' end) || ',' from warren.live_job order by id`),
		read("select q::text from warren.queue_limit q"), m.mailbox)
	require.ElementsMatch(t, held, read("select concat_ws(' ', key, job_id, token) from warren.record_lock"))
}
