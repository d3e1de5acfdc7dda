package broker

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// MaxPriority is the x-max-priority of a work queue. A job's priority p travels as MaxPriority + 1 - p.
const MaxPriority = 3

// Queue is a durable queue. Its name and arguments are a stored format: RabbitMQ refuses to declare an existing queue
// with others. It has only arguments that both protocols can set.
type Queue struct {
	Name string
	// It is bound to Exchange where the protocol can do that: by RoutingKey or, without one, for all.
	Exchange, RoutingKey string
	Priorities           bool
	// Quorum is for messages that are the only copy: a classic queue confirms before it has written to disk.
	Quorum bool
	// Empty says that it never has a message.
	Empty bool
	// DeadLetterTo is the queue that gets the messages that expire, or that were delivered too often.
	DeadLetterTo string
}

// Type is the queue's x-queue-type.
func (q Queue) Type() string {
	if q.Quorum {
		return "quorum"
	}
	return "classic"
}

// Namespace is the prefix of every exchange and queue of one installation.
type Namespace string

// WorkQueue is where workers get the ids of a Warren queue's jobs.
func (n Namespace) WorkQueue(queue string) Queue {
	exchange := string(n) + ".jobs"
	return Queue{Name: exchange + "." + queue, Exchange: exchange, RoutingKey: queue, Priorities: true}
}

// SubmitQueues hold requests from applications. From version 4, RabbitMQ takes a message out of a quorum queue after
// 20 deliveries, and STOMP cannot raise that limit; such messages go to returned, which has none.
func (n Namespace) SubmitQueues() (submit, returned Queue) {
	name := string(n) + ".submit"
	returned = Queue{Name: name + ".returned"}
	return Queue{Name: name, Exchange: name, Quorum: true, DeadLetterTo: returned.Name}, returned
}

// ErrForeignNamespace is the error of a dialer from Owned.
var ErrForeignNamespace = errors.New("belongs to another installation of Warren")

// Owned makes a dialer refuse a namespace that another installation uses. The first to come declares a queue with
// its id among the arguments, and RabbitMQ then refuses any other.
func (n Namespace) Owned(dial Dialer, installation string) Dialer {
	marker := Queue{Name: string(n) + ".owner", Empty: true, DeadLetterTo: "installation." + installation}
	return func(ctx context.Context, heartbeat time.Duration) (Conn, error) {
		conn, err := dial(ctx, heartbeat)
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, conn.Close)()
		if err = conn.Declare(marker); err == nil {
			return conn, nil
		}
		conn.Close()
		if errors.Is(err, ErrMismatch) {
			return nil, fmt.Errorf("the namespace %s %w: set another WARREN_NAMESPACE or, if that installation is gone, delete the queue %s",
				n, ErrForeignNamespace, marker.Name)
		}
		return nil, err
	}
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
