package broker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestHopsReachAnyDelayQuicklyAndPassItByLessThanTheShortestTier(t *testing.T) {
	for delay := time.Microsecond; delay < 7*24*time.Hour; delay += delay/7 + 1 {
		left, hops := delay, 0
		for ; tierFor(left) > 0; hops++ {
			left -= tierFor(left)
		}
		assert.Less(t, -left, shortestTier, delay)
		assert.Less(t, hops, 60, delay)
	}
}

// Queues outlive an upgrade, so these names must never change.
func TestQueueNames(t *testing.T) {
	const namespace = Namespace("warren")
	assert.Equal(t, Queue{Name: "warren.jobs.geo", Exchange: "warren.jobs", RoutingKey: "geo", Priorities: true}, namespace.WorkQueue("geo"))
	assert.Equal(t, Queue{Name: "warren.delay.25600ms.geo", DeadLetterTo: "warren.jobs.geo"},
		namespace.delayQueue("geo", tierFor(30*time.Second)))
}
