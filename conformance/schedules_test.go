//go:build unix

package conformance_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func scheduling(cron string) func(*warren.Worker) {
	return func(w *warren.Worker) {
		handling(succeed)(w)
		w.Schedule(warren.Schedule{Name: "tick", Cron: cron, Timezone: "Europe/Prague", Job: task.Request("")})
	}
}

func TestEachTickMakesOneJobAcrossWorkersAndRestarts(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{}, scheduling("@every 1s"))
		b.Work(config{}, scheduling("@every 1s"))
		for ticks := 1; ticks <= 4; ticks++ {
			stop := b.Work(config{}, scheduling("@every 1s"))
			b.Until("it has ticked", func() bool {
				return testbed.Value[int](b, "select count(*) from warren.jobs where state = 'succeeded'") >= ticks
			})
			require.NoError(t, stop())
		}
		seconds := testbed.Value[[]time.Time](b, "select array_agg(right(idempotency_key, 20)::timestamptz order by id) from warren.jobs")
		for i := range len(seconds) - 1 {
			assert.GreaterOrEqual(t, seconds[i+1].Sub(seconds[i]), time.Second)
		}
		assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.jobs where enqueued_at < right(idempotency_key, 20)::timestamptz"))
	})
}

func TestAfterDowntimeOneJobCatchesUp(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const newYear = "0 3 1 1 *"
		schedule := func() warren.ScheduleInfo {
			all, err := b.Schedules(t.Context())
			require.NoError(t, err)
			return append(all, warren.ScheduleInfo{})[0]
		}
		stop := b.Work(config{}, scheduling(newYear))
		b.Until("it is defined", func() bool { return schedule().Active })
		require.NoError(t, stop())
		next := schedule().NextAt
		b.Exec("update warren.schedule set next_at = next_at - interval '5 years'")

		for range 3 {
			b.Work(config{}, scheduling(newYear))
		}
		b.Until("it has caught up", func() bool { return schedule().NextAt.Equal(next) })
		b.Succeeds(schedule().LastJobID)
		assert.Equal(t, 1, testbed.Value[int](b, "select count(*) from warren.jobs"))
	})
}
