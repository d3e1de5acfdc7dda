package engine

import (
	"slices"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
)

// Broker is a worker's or a producer's way to RabbitMQ. Dial and Publisher are nil in polling mode, and
// DialSubmissions only if there is no broker at all.
type Broker struct {
	Mode                  string
	Dial, DialSubmissions broker.Dialer
	Namespace             broker.Namespace
	Publisher             *broker.Publisher
}

// announce tells the workers of the jobs that an enqueue has committed.
func (b Broker) announce(answers []store.Answer) {
	notices := make([]store.Notice, 0, len(answers))
	for _, answer := range answers {
		if answer.New() {
			notices = append(notices, answer.Notice)
		}
	}
	b.publish(notices)
}

// announce routes the jobs that this worker's own commits made ready. Those that it can run now skip the broker.
func (w *Worker) announce(notices []store.Notice) {
	var own, others []store.Notice
	for _, n := range notices {
		if _, serves := w.cfg.Handlers[n.Kind]; serves && n.Wait <= 0 && slices.Contains(w.cfg.Queues, n.Queue) {
			own = append(own, n)
		} else {
			others = append(others, n)
		}
	}
	if len(own) > 0 {
		if !w.inbox.post(own) {
			others = notices
		}
		w.lookAgain.Send()
	}
	w.broker.publish(others)
}

func (b Broker) publish(notices []store.Notice) {
	if len(notices) == 0 {
		return
	}
	b.Publisher.Announce(func(yield func(broker.Announcement) bool) {
		for _, n := range notices {
			if !yield(broker.Announcement{ID: n.ID, Queue: n.Queue, Priority: n.Priority, Wait: n.Wait}) {
				return
			}
		}
	})
}
