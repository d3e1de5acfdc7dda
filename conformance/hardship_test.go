//go:build unix

// What has hurt the users of other job systems. The tests that disturb a shared server are not parallel.

package conformance_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func brokerBeds(t *testing.T) (beds []*bed) {
	t.Helper()
	for _, mode := range brokerModes {
		beds = append(beds, testbed.New(t, mode))
	}
	return beds
}

func TestAJobAndAWaitForItsKeyOutlastTheConsumerTimeout(t *testing.T) {
	setTimeout := func(ctx context.Context, timeout, tick int) {
		_, err := testbed.Stack(t).RabbitMQ.Control(ctx, "eval", fmt.Sprintf(
			"application:set_env(rabbit, consumer_timeout, %d), application:set_env(rabbit, channel_tick_interval, %d).", timeout, tick))
		require.NoError(t, err)
	}
	setTimeout(t.Context(), 1000, 100)
	defer setTimeout(context.WithoutCancel(t.Context()), 1_800_000, 60_000)

	beds, journals := brokerBeds(t), []*journal{newJournal(), newJournal()}
	for i, b := range beds {
		b.Work(config{}, handling(journals[i].handle))
		b.InMode(b.Config.Mode)
		b.Reaches(b.Put(task.Request("hold", warren.WithKey("k"))), warren.StateRunning)
		b.Put(task.Request("behind", warren.WithKey("k")))
	}
	for range 2 { // a consumer that does hold its message is thrown out, twice over
		channel := beds[0].Channel()
		queue, err := channel.QueueDeclare("", false, false, true, false, nil)
		require.NoError(t, err)
		require.NoError(t, channel.Publish("", queue.Name, false, false, amqp.Publishing{}))
		closed := channel.NotifyClose(make(chan *amqp.Error, 1))
		_, err = channel.Consume(queue.Name, "", false, false, false, false, nil)
		require.NoError(t, err)
		require.ErrorContains(t, testbed.Receive(t, closed), "timed out")
	}
	for i, b := range beds {
		journals[i].release()
		b.Succeeds(b.Put(task.Request("after", warren.WithKey("k"))))
		assert.Equal(t, []string{"hold", "behind", "after"}, journals[i].started())
		assert.NotContains(t, b.Log.String(), "cannot use the broker")
	}
}

func TestEveryWorkerConsumesAgainEachTimeTheBrokerRestarts(t *testing.T) {
	beds, rabbitMQ := brokerBeds(t), testbed.Stack(t).RabbitMQ
	for _, b := range beds {
		for _, queue := range []string{"a", "b"} {
			b.Work(config{Queues: []string{queue}}, handling(succeed))
		}
	}
	for _, stop := range []func(){rabbitMQ.Stop, rabbitMQ.Kill, func() { require.NoError(t, rabbitMQ.Wipe()) }} {
		stop()
		for _, b := range beds {
			b.InMode(warren.ModePolling)
		}
		require.NoError(t, rabbitMQ.Start(t.Context()))
		for _, b := range beds {
			b.InMode(b.Config.Mode)
			for _, queue := range []string{"a", "b"} {
				b.Succeeds(b.Put(task.Request("", warren.WithQueue(queue))))
			}
		}
	}
}

func TestABrokerThatBlocksPublishersHoldsUpNoEnqueue(t *testing.T) {
	beds, rabbitMQ := brokerBeds(t), testbed.Stack(t).RabbitMQ
	enqueueMany := func(b *bed) time.Duration {
		began := time.Now()
		for range 200 {
			b.Put(task.Request("", warren.WithQueue("unserved")))
		}
		return time.Since(began)
	}
	usual := enqueueMany(beds[0])
	for _, b := range beds {
		newSubmitter(b).publish(numbered(0, 1, false)...)
	}
	require.NoError(t, rabbitMQ.MemoryAlarm(t.Context(), true))
	defer func() { require.NoError(t, rabbitMQ.MemoryAlarm(context.WithoutCancel(t.Context()), false)) }()

	for _, b := range beds {
		b.Work(config{PollInterval: 50 * time.Millisecond}, handling(succeed))
		b.Until("the broker blocks the publisher", func() bool {
			before := b.BrokerQueues()["jobs.unserved"].Ready
			assert.Less(t, enqueueMany(b), 5*usual+time.Second)
			return b.BrokerQueues()["jobs.unserved"].Ready == before
		})
		b.Succeeds(b.Put(task.Request("")))
		b.Until("it drains submissions, which may be what fills the broker", func() bool {
			return testbed.Value[bool](b, "select exists (select from warren.jobs where key = 'k')")
		})
	}
}

func TestAJobThatKillsItsWorkersFailsAndItsNeighboursSucceed(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const handlers = `[kinds.task]
command = ["sh", "-c", "[ $WARREN_JOB_RETRIES = 0 ] && sleep 600; true"]
[kinds.chore]
command = ["sh", "-c", "sleep 0.1; kill -KILL $PPID"]`
		neighbours := b.PutAll(times(9, task.Request(""))...)
		killer := b.Put(chore.Request(""))
		deaths := 0
		for deadline := time.Now().Add(2 * time.Minute); b.Get(killer).Current.State != warren.StateFailed; {
			require.True(t, time.Now().Before(deadline))
			worker := b.Start(b.HandlersDir(handlers), []string{"WARREN_LEASE=1s", "WARREN_RETRY_DELAY=0"}, "run")
			b.Until("the worker dies or the killer has failed", func() bool {
				select {
				case <-worker.Exited():
					deaths++
					return true
				default:
					return b.Get(killer).Current.State == warren.StateFailed
				}
			})
		}
		assert.Equal(t, 4, deaths)
		assert.Contains(t, b.End(killer).Error, "was lost")
		for _, id := range neighbours {
			assert.Positive(t, b.Succeeds(id).Retries)
		}
	})
}

func TestABacklogOfTheLargestJobsLeavesAWorkerWithManySlotsWithinItsMemoryBound(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModeAMQP)
	args := json.RawMessage(`"` + strings.Repeat("x", warren.MaxPayloadBytes-2) + `"`)
	b.Exec("select warren.enqueue('task', $1) from generate_series(1, 100)", args) // 800 MiB
	worker := b.Spawn("[kinds.task]\ncommand = ['sh', '-c', 'sleep 0.5; wc -c']", "WARREN_CONCURRENCY=200")
	peak := worker.WatchMemory()
	b.Drained()
	assert.Equal(t, 100, testbed.Value[int](b, "select count(*) from warren.jobs where result::text = $1", fmt.Sprint(len(args))))
	worker.Signal(syscall.SIGTERM)
	t.Log(peak()>>20, "MiB")
	assert.Less(t, peak(), int64(400<<20))
}

// Jobs that nobody serves stand in for the dead rows that an old snapshot leaves at the head of a queue.
func TestALateCommitIsFoundBehindAHeadThatIsSlowToPass(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	b.PutAll(times(50_000, warren.Request{Kind: "unserved"})...)
	tx := b.Begin()
	late, err := b.EnqueueTx(t.Context(), tx, task.Request("late"))
	require.NoError(t, err)
	b.Work(config{}, handling(succeed))
	b.Succeeds(b.Put(task.Request("later", warren.WithDelay(1500*time.Millisecond))))
	require.NoError(t, tx.Commit(t.Context()))
	b.Succeeds(late.ID)
}
