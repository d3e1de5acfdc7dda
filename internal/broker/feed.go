package broker

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/wake"
)

// prefetch is how many unacked messages a worker may hold from each queue.
const prefetch = 64

// Delivery is the ids of one message.
type Delivery struct {
	IDs      []int64
	Priority int16 // the jobs': 1 is the most urgent
	// Ack returns at once. It does nothing if the message has gone back to the broker.
	Ack func()
}

// Feed subscribes to work queues for a worker, and stays subscribed through the broker's absences.
// A nil Feed, as in polling mode, delivers nothing.
type Feed struct {
	queues  []Queue
	link    *link
	log     zerolog.Logger
	arrived wake.Signal
	changed wake.Signal

	mu         sync.Mutex
	paused     bool
	generation int // of the subscription; what belongs to an earlier one is void
	deliveries []Delivery
	acks       []func() error
}

// NewFeed returns a Feed that, once it is Run, signals arrived when there is something to Take.
func NewFeed(dial Dialer, namespace Namespace, queues []string, arrived wake.Signal, log zerolog.Logger) *Feed {
	f := &Feed{
		link:    newLink(dial, log.With().Str("connection", "consumer").Logger()),
		log:     log,
		arrived: arrived,
		changed: wake.New(),
	}
	for _, queue := range queues {
		f.queues = append(f.queues, namespace.WorkQueue(queue))
	}
	return f
}

// Up reports whether the last attempt to subscribe worked, and has not failed since.
func (f *Feed) Up() bool { return f != nil && f.link.up.Load() }

// Take returns what has arrived since the last call.
func (f *Feed) Take() []Delivery {
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	deliveries := f.deliveries
	f.deliveries = nil
	return deliveries
}

// Pause stops consuming, and hands back to the broker every message whose Ack has not been called.
func (f *Feed) Pause() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.paused, f.deliveries = true, nil
	f.generation++
	f.changed.Send()
}

// Resume undoes Pause.
func (f *Feed) Resume() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.paused = false
	f.changed.Send()
}

// Run consumes until ctx is done, and then hands back what is not acked.
func (f *Feed) Run(ctx context.Context) {
	defer f.link.close()
	for ctx.Err() == nil {
		f.mu.Lock()
		f.generation++
		f.deliveries, f.acks = nil, nil
		paused, generation := f.paused, f.generation
		f.mu.Unlock()
		if paused {
			select {
			case <-f.changed:
			case <-ctx.Done():
			}
			continue
		}
		f.link.use(ctx, time.Second, func(conn Conn) error { return f.subscribe(ctx, conn, generation) })
	}
}

// subscribe serves one subscription, until it is paused, stopped or broken.
func (f *Feed) subscribe(ctx context.Context, conn Conn, generation int) error {
	stop, err := conn.Subscribe(f.queues, prefetch, func(r Received) { f.receive(r, generation) })
	if err != nil {
		return err
	}
	defer stop()
	f.link.working()
	for {
		select {
		case <-f.changed:
		case <-ctx.Done():
		case <-conn.Done():
			return conn.Err()
		}
		f.mu.Lock()
		acks, over := f.acks, f.generation != generation || ctx.Err() != nil
		f.acks = nil
		f.mu.Unlock()
		for _, ack := range acks {
			if err := ack(); err != nil {
				return err
			}
		}
		if over {
			return nil
		}
	}
}

func (f *Feed) receive(r Received, generation int) {
	ack := func() {
		f.during(generation, func() { f.acks = append(f.acks, r.Ack) })
		f.changed.Send()
	}
	ids, err := decodeIDs(r.Body)
	if err != nil {
		f.log.Warn().Err(err).Int("bytes", len(r.Body)).Msg("dropped a message that does not announce jobs")
	}
	if len(ids) == 0 {
		ack()
		return
	}
	delivery := Delivery{IDs: ids, Priority: MaxPriority + 1 - int16(min(r.Priority, MaxPriority)), Ack: ack}
	f.during(generation, func() { f.deliveries = append(f.deliveries, delivery) })
	f.arrived.Send()
}

// during makes a change under the lock, unless that subscription is over.
func (f *Feed) during(generation int, change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.generation == generation {
		change()
	}
}
