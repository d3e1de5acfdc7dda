//go:build unix

// Guarantee 1: nothing accepted is lost.

package conformance_test

import (
	"database/sql"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestACommittedJobRunsAndARolledBackOneNever(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		ctx, j := t.Context(), newJournal()
		b.Work(config{}, handling(j.handle))
		db, err := sql.Open("pgx", b.AppURL())
		require.NoError(t, err)
		defer db.Close()

		for _, name := range []string{"rolled back", "committed"} {
			request := task.Request(name)
			tx := b.Begin()
			_, err := b.EnqueueTx(ctx, tx, request)
			require.NoError(t, err)
			_, err = b.EnqueueManyTx(ctx, tx, times(2, request))
			require.NoError(t, err)
			_, err = tx.Exec(ctx, "select warren.enqueue('task', to_json($1::text))", name)
			require.NoError(t, err)
			sqlTx, err := db.BeginTx(ctx, nil)
			require.NoError(t, err)
			_, err = b.EnqueueSQLTx(ctx, sqlTx, request)
			require.NoError(t, err)
			_, err = b.EnqueueManySQLTx(ctx, sqlTx, times(2, request))
			require.NoError(t, err)

			b.Succeeds(b.Put(task.Request("meanwhile")))
			assert.NotContains(t, j.started(), name)
			if name == "committed" {
				require.NoError(t, tx.Commit(ctx))
				require.NoError(t, sqlTx.Commit())
			} else {
				require.NoError(t, tx.Rollback(ctx))
				require.NoError(t, sqlTx.Rollback())
			}
		}
		b.Drained()
		assert.Len(t, j.started(), 2+7)
		assert.NotContains(t, j.started(), "rolled back")
	})
}

func TestAJobThatCommitsLongAfterItsEnqueueIsFound(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{}, handling(succeed))
		tx := b.Begin()
		late, err := b.EnqueueTx(t.Context(), tx, task.Request("late"))
		require.NoError(t, err)
		b.Succeeds(b.Put(task.Request("a sweep passes the late one's place", warren.WithDelay(1500*time.Millisecond))))
		require.NoError(t, tx.Commit(t.Context()))
		b.Succeeds(late.ID)
	})
}

func TestWorkersPollWhileTheBrokerIsAwayAndGoBackToIt(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		b, network := b.ThroughBrokerProxy()
		stop := b.Work(config{PollInterval: 50 * time.Millisecond}, handling(succeed))
		b.InMode(b.Config.Mode)

		network.Refuse()
		b.Succeeds(b.Put(task.Request("at once")))
		b.InMode(warren.ModePolling)
		b.Succeeds(b.Put(task.Request("delayed", warren.WithDelay(100*time.Millisecond))))
		b.Work(config{Queues: []string{"no-sweeps"}}, handling(succeed)) // starts without its broker

		network.Heal()
		b.InMode(b.Config.Mode)
		require.NoError(t, stop())
		b.Succeeds(b.Put(task.Request("only the broker can bring this", warren.WithQueue("no-sweeps"))))
	})
}

func TestASilentBrokerHoldsUpNeitherEnqueueNorJobs(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		b, network := b.ThroughBrokerProxy()
		stop := b.Work(config{PollInterval: 50 * time.Millisecond}, handling(succeed))
		b.InMode(b.Config.Mode)
		network.Swallow(proxy.Both)

		began := time.Now()
		for range 20 {
			b.Succeeds(b.Put(task.Request("")))
		}
		require.NoError(t, stop())
		b.Close()
		assert.Less(t, time.Since(began), 14*time.Second, "it waited for the broker's heartbeat to time out")
	})
}

func TestJobsWhoseMessagesWerePurgedStillRun(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		b.PutAll(times(300, task.Request(""))...)
		b.Until("the ids are in the broker", func() bool { return b.BrokerQueues()["jobs.default"].Ready == 3 })
		_, err := b.Channel().QueuePurge(b.Config.Namespace+".jobs.default", false)
		require.NoError(t, err)

		b.Work(config{}, handling(succeed))
		b.Drained()
		assert.Equal(t, 300, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'succeeded'"))
	})
}

func TestAWorkerDeclaresItsQueueAgainWhenItIsDeleted(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		b.Work(config{}, handling(succeed))
		b.InMode(b.Config.Mode)
		b.Succeeds(b.Put(task.Request("")))
		_, err := b.Channel().QueueDelete(b.Config.Namespace+".jobs.default", false, false, false)
		require.NoError(t, err)
		b.Logged("the broker is back")
		b.Succeeds(b.Put(task.Request("")))
	})
}

func TestAClaimWhoseReplyIsLostStillRunsItsJobOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		far, network := b.ThroughDatabaseProxy()
		j := newJournal()
		far.Work(config{Concurrency: 1}, handling(j.handle))
		b.InMode(b.Config.Mode)
		b.Succeeds(b.Put(task.Request("before")))
		b.Reaches(b.Put(task.Request("hold")), warren.StateRunning)
		id := b.Put(task.Request("once", warren.WithMaxRetries(0), warren.WithKey("k")))
		if b.Config.Mode != warren.ModePolling {
			b.Until("the worker has handed it back", func() bool { return b.BrokerQueues()["jobs.default"] == testbed.BrokerQueue{Ready: 1} })
		}

		lost := network.LoseReply("call warren.sweep") // the next slot is filled from Postgres
		j.release()
		testbed.Receive(t, lost)
		assert.Equal(t, id, b.Succeeds(id).ID)
		assert.Equal(t, []string{"before", "hold", "once"}, j.started())
	})
}

func TestAnOutcomeWhoseReplyIsLostIsStoredOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		far, network := b.ThroughDatabaseProxy()
		j := newJournal()
		far.Work(config{PollInterval: 100 * time.Millisecond}, handling(j.handle))
		b.Succeeds(b.Put(task.Request("before")))
		ids := b.PutAll(task.Request("hold", warren.WithKey("k")), task.Request("next", warren.WithKey("k")))
		b.Reaches(ids[0], warren.StateRunning)
		lost := network.LoseReply("call warren.finish")
		j.release()
		testbed.Receive(t, lost)
		b.Succeeds(ids[1])
		assert.Equal(t, []string{"before", "hold", "next"}, j.started())
	})
}

func TestAnEnqueueWhoseReplyIsLostSaysSoAndIsNotSentAgain(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		far, network := b.ThroughDatabaseProxy()
		far.Put(task.Request("before"))
		network.LoseReply("in doubt")
		_, err := far.Enqueue(t.Context(), task.Request("in doubt"))
		require.ErrorIs(t, err, warren.ErrOutcomeUnknown)
		assert.Equal(t, 2, testbed.Value[int](b, "select count(*) from warren.jobs"))

		network.Refuse()
		_, err = far.Enqueue(t.Context(), task.Request("never sent"))
		require.Error(t, err)
		assert.NotErrorIs(t, err, warren.ErrOutcomeUnknown)
	})
}
