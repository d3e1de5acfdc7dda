package broker

import (
	"fmt"
	"time"
)

// MaxPriority is the x-max-priority of a work queue. A job's priority p travels as MaxPriority + 1 - p.
const MaxPriority = 3

// Queue is a durable classic queue. Its name and arguments are a stored format: RabbitMQ refuses to declare an
// existing queue with others.
type Queue struct {
	Name string
	// A work queue has priorities, and is bound to Exchange by RoutingKey where the protocol can do that.
	Exchange, RoutingKey string
	// A delay queue has no consumer: its messages expire into the queue named here.
	DeadLetterTo string
}

// Namespace is the prefix of every exchange and queue of one installation.
type Namespace string

// WorkQueue is where workers get the ids of a Warren queue's jobs.
func (n Namespace) WorkQueue(queue string) Queue {
	exchange := string(n) + ".jobs"
	return Queue{Name: exchange + "." + queue, Exchange: exchange, RoutingKey: queue}
}

// delayQueue holds ids for one tier. A message expires only at its queue's head, so all in a queue have one TTL.
func (n Namespace) delayQueue(queue string, tier time.Duration) Queue {
	return Queue{
		Name:         fmt.Sprintf("%s.delay.%dms.%s", n, tier.Milliseconds(), queue),
		DeadLetterTo: n.WorkQueue(queue).Name,
	}
}

// Each tier is four times the one before, from 25 ms to about 7 hours.
const (
	shortestTier = 25 * time.Millisecond
	longestTier  = shortestTier << 20
)

// tierFor is the next hop toward a due time: the longest tier that does not pass it, or else the shortest.
// It is 0 for a job that is due.
func tierFor(wait time.Duration) time.Duration {
	if wait <= 0 {
		return 0
	}
	tier := shortestTier
	for tier < longestTier && tier*4 <= wait {
		tier *= 4
	}
	return tier
}
