package broker

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/wake"
)

// maxUnsent bounds the ids that wait for a slow or absent broker. Further ones are left to the workers' sweeps.
const maxUnsent = 1 << 20

// Announcement says that a job is worth claiming after Wait.
type Announcement struct {
	ID       int64
	Queue    string
	Priority int16 // the job's: 1 is the most urgent
	Wait     time.Duration
}

// route is what ids must share to travel in one message.
type route struct {
	queue    string
	priority uint8
	tier     time.Duration
}

// Publisher announces job ids in the background.
type Publisher struct {
	namespace Namespace
	link      *link
	added     wake.Signal

	mu     sync.Mutex
	unsent map[route][]int64
	count  int
}

// NewPublisher returns a Publisher that does nothing until it is Run.
func NewPublisher(dial Dialer, namespace Namespace, log zerolog.Logger) *Publisher {
	return &Publisher{
		namespace: namespace,
		link:      newLink(dial, log.With().Str("connection", "publisher").Logger()),
		added:     wake.New(),
		unsent:    map[route][]int64{},
	}
}

// Up reports whether the broker is connected. A nil Publisher, as in polling mode, never is.
func (p *Publisher) Up() bool { return p != nil && p.link.up.Load() }

// AwaitFirstTry gives a running Publisher a moment to connect, so that a short-lived program can use it too.
func (p *Publisher) AwaitFirstTry(ctx context.Context) { p.link.tried.Wait(ctx, 250*time.Millisecond) }

// Announce queues ids to be sent and returns at once. A nil Publisher drops them.
func (p *Publisher) Announce(jobs iter.Seq[Announcement]) {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for job := range jobs {
		if p.count == maxUnsent {
			break
		}
		r := route{job.Queue, uint8(MaxPriority + 1 - job.Priority), tierFor(job.Wait)}
		p.unsent[r] = append(p.unsent[r], job.ID)
		p.count++
	}
	if p.count > 0 {
		p.added.Send()
	}
}

// Run publishes until ctx is done, and then for a moment more what is left.
func (p *Publisher) Run(ctx context.Context) {
	defer p.link.close()
	for ctx.Err() == nil {
		p.link.use(ctx, 2*time.Second, func(conn Conn) error { return p.serve(ctx, conn) })
	}
	p.link.up.Store(false)
}

func (p *Publisher) serve(ctx context.Context, conn Conn) error {
	p.link.working()
	for {
		select {
		case <-p.added:
			if err := p.flush(conn); err != nil {
				return err
			}
		case <-conn.Done():
			return conn.Err()
		case <-ctx.Done():
			return p.flush(conn)
		}
	}
}

func (p *Publisher) flush(conn Conn) error {
	p.mu.Lock()
	unsent := p.unsent
	p.unsent, p.count = map[route][]int64{}, 0
	p.mu.Unlock()

	for r, ids := range unsent {
		queue := p.namespace.WorkQueue(r.queue)
		if r.tier > 0 {
			if err := conn.Declare(queue); err != nil { // or the ids would expire into nothing
				return err
			}
			queue = p.namespace.delayQueue(r.queue, r.tier)
		}
		for chunk := range slices.Chunk(ids, idsPerMessage) {
			if err := conn.Publish(queue, Message{Body: EncodeIDs(chunk), Priority: r.priority, TTL: r.tier}); err != nil {
				return err
			}
		}
	}
	return nil
}
