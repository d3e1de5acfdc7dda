//go:build unix

// Guarantee 5, ack follows the lock, and what else the broker is promised to do.

package conformance_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestADeliveryIsAckedAfterItsClaimCommitsAndBeforeItsHandlerEnds(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Lease: time.Minute}, handling(j.handle))
		b.InMode(b.Config.Mode)
		b.Exec(`create function stall() returns trigger language plpgsql as
			'begin perform pg_advisory_xact_lock_shared(1); return null; end';
			create constraint trigger stall after update on warren.live_job initially deferred
			for each row execute function stall()`)
		stall := b.Begin()
		_, err := stall.Exec(t.Context(), "select pg_advisory_xact_lock(1)")
		require.NoError(t, err)

		id := b.Put(task.Request("hold", warren.WithKey("k")))
		b.Until("the claim is at its commit", func() bool {
			return testbed.Value[bool](b, `select exists (select from pg_stat_activity
				where datname = current_database() and wait_event = 'advisory')`)
		})
		assert.Equal(t, 1, b.BrokerQueues()["jobs.default"].Unacked)
		assert.Empty(t, j.started())

		require.NoError(t, stall.Commit(t.Context()))
		b.Reaches(id, warren.StateRunning)
		b.Until("it is acked", func() bool { return b.BrokerQueues()["jobs.default"] == testbed.BrokerQueue{Consumers: 1} })
		assert.Equal(t, warren.StateRunning, b.Get(id).State)
	})
}

func TestAFullWorkerHandsBackWhatItCannotStart(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Concurrency: 1}, handling(j.handle))
		b.InMode(b.Config.Mode)
		b.PutAll(task.Request("hold"), task.Request("next"))
		b.Until("the message is back", func() bool { return b.BrokerQueues()["jobs.default"] == testbed.BrokerQueue{Ready: 1} })

		j.release()
		b.Drained()
		b.Until("the worker consumes again", func() bool { return b.BrokerQueues()["jobs.default"] == testbed.BrokerQueue{Consumers: 1} })
		assert.Equal(t, []string{"hold", "next"}, j.started())
	})
}

func TestEachModeUsesOnlyItsOwnProtocol(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b = b.With(func(c *warren.Config) {
			if c.Mode != warren.ModeAMQP {
				c.AMQPURL = ""
			}
			if c.Mode != warren.ModeSTOMP {
				c.STOMPURL = ""
			}
		})
		b.Work(config{}, handling(succeed))
		b.InMode(b.Config.Mode)
		b.Succeeds(b.Put(task.Request("", warren.WithDelay(390*time.Millisecond))))
		if queues := b.BrokerQueues(); b.Config.Mode == warren.ModePolling {
			assert.Empty(t, queues)
		} else {
			assert.Equal(t, 1, queues["jobs.default"].Consumers)
			assert.Contains(t, queues, "delay.100ms.default")
		}
	})
}

func TestAnApplicationAnnouncesJobsOnTheExchangeAndGarbageIsDropped(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		require.NoError(t, warren.Migrate(t.Context(), b.Config))
		b.Work(config{}, handling(succeed))
		b.InMode(b.Config.Mode)
		channel := b.Channel()
		publish := func(body string) {
			require.NoError(t, channel.Publish(b.Config.Namespace+".jobs", "default", false, false, amqp.Publishing{Body: []byte(body)}))
		}
		unannounced := func() int64 {
			return testbed.Value[int64](b, `select job_ids[1] from warren.enqueue_jobs('{task}', array['""'::json],
				null, null, null, null, null, null, null, null, null, null, null, null, null,
				all_or_nothing => true, relay => false, exact => false, keep_refused => false)`)
		}

		for _, garbage := range []string{"", "\x00\xff", "null", "[1]", `{"job_id":"7"}`, `{"job_ids":[1.5]}`, `{"job_id":987654321}`} {
			publish(garbage)
		}
		one, two, three := unannounced(), unannounced(), unannounced()
		publish(fmt.Sprintf(`{"job_id":%d}`, one))
		publish(fmt.Sprintf(`{"job_ids":[%d,-1,%d,%d,%d,%d,%d]}`, two, math.MinInt64, math.MaxInt64, one, three, three))
		b.Drained()
		b.Logged("dropped a message that does not announce jobs")
		b.Logged("987654321")
		b.Until("all is acked", func() bool { return b.BrokerQueues()["jobs.default"] == testbed.BrokerQueue{Consumers: 1} })
		assert.Equal(t, 3, testbed.Value[int](b, "select count(*) from warren.jobs"))
	})
}

func TestWorkersWithDifferentKindsShareAQueue(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{}, func(w *warren.Worker) { task.Handle(w, succeed) })
		b.Work(config{}, func(w *warren.Worker) { chore.Handle(w, succeed) })
		b.InMode(b.Config.Mode)
		for range 5 {
			b.PutAll(task.Request(""), chore.Request(""))
			b.Put(chore.Request(""))
		}
		b.Drained()
		assert.Equal(t, 15, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'succeeded'"))
	})
}
