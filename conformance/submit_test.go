//go:build unix

package conformance_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// submitter is an application that has only the broker.
type submitter struct {
	*bed
	channel *amqp.Channel
}

func newSubmitter(b *bed) submitter {
	require.NoError(b.T, warren.Migrate(b.T.Context(), b.Config))
	s := submitter{b, b.Channel()}
	require.NoError(b.T, s.channel.Confirm(false))
	return s
}

func (s submitter) publish(messages ...amqp.Publishing) {
	var last *amqp.DeferredConfirmation
	for _, m := range messages {
		var err error
		last, err = s.channel.PublishWithDeferredConfirm(s.Config.Namespace+".submit", "any key", true, false, m)
		require.NoError(s.T, err)
	}
	require.True(s.T, last.Wait())
}

// numbered is jobs on one key, with their numbers as their args.
func numbered(from, to int, withIDs bool) (messages []amqp.Publishing) {
	for n := from; n < to; n++ {
		body, _ := json.Marshal(task.Request(strconv.Itoa(n), warren.WithKey("k"), warren.WithQueue("unserved")))
		if messages = append(messages, amqp.Publishing{Body: body}); withIDs {
			messages[n-from].MessageId = fmt.Sprint("message ", n)
		}
	}
	return messages
}

func (s submitter) storedInOrder(count int) {
	s.T.Helper()
	s.Until("all are stored", func() bool { return testbed.Value[int](s.bed, "select count(*) from warren.jobs") >= count })
	s.Until("all are acked", func() bool { q := s.BrokerQueues()["submit"]; return q.Ready+q.Unacked == 0 })
	want := make([]string, count)
	for n := range want {
		want[n] = strconv.Itoa(n)
	}
	assert.Equal(s.T, want, testbed.Value[[]string](s.bed, "select array_agg(args#>>'{}' order by id) from warren.jobs"))
}

func TestOneOfSeveralWorkersStoresSubmissionsInOrderAndOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		s := newSubmitter(b)
		s.publish(numbered(0, 500, true)...)
		stop := b.Work(config{}, handling(succeed))
		s.storedInOrder(500)
		for range 2 {
			b.Work(config{}, handling(succeed))
		}
		s.publish(numbered(300, 800, true)...) // some for the second time
		require.NoError(t, stop())
		s.publish(numbered(800, 1000, true)...)
		s.storedInOrder(1000)
		b.Until("one worker consumes", func() bool { return b.BrokerQueues()["submit"].Consumers == 1 })
	})
}

func TestSubmissionsWaitInTheBrokerWhilePostgresIsAwayAndALostReplyRepeatsNone(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		s := newSubmitter(b)
		far, network := b.ThroughDatabaseProxy()
		far.Work(config{}, handling(succeed))
		s.publish(numbered(0, 1, false)...)
		s.storedInOrder(1)
		lost := network.LoseReply("warren.take_submit_turn")
		s.publish(numbered(1, 50, false)...)
		testbed.Receive(t, lost)
		s.storedInOrder(50)

		network.Refuse()
		s.publish(numbered(50, 300, false)...)
		b.Until("the worker has let go", func() bool { return b.BrokerQueues()["submit"] == testbed.BrokerQueue{Ready: 250} })
		network.Heal()
		s.storedInOrder(300)
	})
}

// From RabbitMQ 4 on, a quorum queue gives a message up after 20 deliveries.
func TestNoSubmissionIsLostThroughThirtyCrashesOfItsWorker(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		s := newSubmitter(b)
		s.publish(numbered(0, 50, true)...)
		stall := b.Begin()
		_, err := stall.Exec(t.Context(), "lock table warren.idempotency_key")
		require.NoError(t, err)
		const stalled = "from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
		for range 30 {
			worker := b.Spawn(sleeper)
			b.Until("it is storing them", func() bool { return testbed.Value[bool](b, "select exists (select "+stalled+")") })
			worker.Signal(syscall.SIGKILL)
			worker.Wait()
			b.Exec("select pg_terminate_backend(pid, 5000) " + stalled)
			b.Exec("update warren.installation set submit_led_until = now()") // only to spare us the wait
		}
		require.NoError(t, stall.Rollback(t.Context()))
		b.Spawn(sleeper)
		s.storedInOrder(50)
	})
}

func TestAFrozenLeadersSubmissionsKeepTheirPlaceAndItCannotStoreThemLater(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		s := newSubmitter(b)
		leader := b.Spawn(sleeper)
		s.publish(numbered(0, 1, false)...)
		s.storedInOrder(1)
		leader.Signal(syscall.SIGSTOP)
		s.publish(numbered(1, 300, false)...)
		b.Work(config{}, handling(succeed))
		s.storedInOrder(300)
		leader.Signal(syscall.SIGCONT)
		leader.Signal(syscall.SIGTERM)
		assert.Zero(t, leader.Wait())
		s.storedInOrder(300)
	})
}

func TestARefusedSubmissionIsKeptAsAFailedJobAndHoldsUpNoOther(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		s := newSubmitter(b)
		require.NoError(t, b.SetQueue(t.Context(), "full", limits{MaxWaiting: new(0)}))
		b.Work(config{Queues: []string{"default", "full"}}, handling(succeed))
		queue, err := s.channel.QueueDeclare("", false, true, true, false, nil)
		require.NoError(t, err)
		replies, err := s.channel.Consume(queue.Name, "", true, false, false, false, nil)
		require.NoError(t, err)

		cases := []struct{ body, kind, error string }{
			{"\x00\xff", "warren.rejected", "invalid character"},
			{`{"args":1}`, "warren.rejected", "kind is required"},
			{`{"kind":"task","colour":"red"}`, "task", `unknown field "colour"`},
			{`{"kind":"task","priority":9}`, "task", "priority must be"},
			{`{"kind":"task","after":[999]}`, "task", "after names job 999"},
			{`{"kind":"task","args":"x","queue":"full","key":"k"}`, "task", `queue "full" is full`},
			{`{"kind":"task","args":"fine"}`, "task", ""},
		}
		for round := range 2 { // the second time as redeliveries
			for i, c := range cases {
				id := strconv.Itoa(i)
				s.publish(amqp.Publishing{Body: []byte(c.body), MessageId: id, ReplyTo: queue.Name, CorrelationId: id})
				reply := testbed.Receive(t, replies)
				var said struct {
					ID        int64
					Duplicate bool
					Error     string
				}
				require.NoError(t, json.Unmarshal(reply.Body, &said))
				job := b.End(said.ID)
				assert.Equal(t, []any{id, round == 1, c.kind, c.error == ""}, []any{reply.CorrelationId, said.Duplicate, job.Kind, job.Error == ""})
				assert.Contains(t, job.Error, c.error)
				assert.True(t, round == 1 || said.Error == job.Error)
			}
		}
		assert.Equal(t, len(cases), testbed.Value[int](b, "select count(*) from warren.jobs"))
		full := testbed.Value[int64](b, "select id from warren.jobs where queue = 'full'")
		b.Does(b.Retry, full)
		assert.Equal(t, "k", b.Succeeds(full).Key)
	})
}

func TestASiteWithSTOMPAloneGetsItsSubmitQueue(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModeSTOMP).With(func(c *warren.Config) { c.AMQPURL = "" })
	b.Work(config{}, handling(succeed))
	b.Until("the queue is there", func() bool { return b.BrokerQueues()["submit"].Consumers == 1 })
	require.NoError(t, b.Channel().Publish("", b.Config.Namespace+".submit", false, false, numbered(0, 1, false)[0]))
	submitter{bed: b}.storedInOrder(1)
}

func TestASecondInstallationInANamespaceSaysSoLeavesItsMessagesAloneAndPolls(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, first *bed) {
		newSubmitter(first).publish(numbered(0, 3, false)...)
		first.Put(task.Request("the first's"))
		second := testbed.New(t, first.Config.Mode).With(func(c *warren.Config) { c.Namespace = first.Config.Namespace })
		second.Work(config{PollInterval: 20 * time.Millisecond}, handling(succeed))
		second.Logged(`"connection":"submissions","error":"the namespace ` + first.Config.Namespace + " belongs to another installation")
		second.Succeeds(second.Put(task.Request("the second's")))
		second.InMode(warren.ModePolling)

		first.Until("the broker has counted them", func() bool { // it counts a quorum queue only now and then
			queues := first.BrokerQueues()
			return queues["submit"] == testbed.BrokerQueue{Ready: 3} && queues["jobs.default"] == testbed.BrokerQueue{Ready: 1}
		})
		assert.Equal(t, 1, testbed.Value[int](second, "select count(*) from warren.jobs"))
	})
}
