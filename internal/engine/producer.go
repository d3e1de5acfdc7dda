package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// ErrClosed reports an enqueue after the client was closed.
var ErrClosed = errors.New("the client is closed")

// mergedTimeout keeps a silent connection from holding up every later caller for ever.
const mergedTimeout = 15 * time.Second

// Producer stores jobs and announces them after the commit. Single enqueues that arrive while one transaction is
// in flight share the next; with none in flight, one goes at once.
type Producer struct {
	store   *store.Store
	broker  Broker
	sending sync.WaitGroup

	mu       sync.Mutex
	waiting  []*ticket
	inFlight bool
	closed   bool
}

// ticket is one caller's part in a merged enqueue.
type ticket struct {
	request store.Request
	done    chan struct{}
	leave   func() // once it is sent: says that its caller no longer waits
	answer  store.Answer
	err     error
}

// NewProducer returns a Producer that the caller closes.
func NewProducer(s *store.Store, b Broker) *Producer { return &Producer{store: s, broker: b} }

// Close refuses further single enqueues, and waits for those under way.
func (p *Producer) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.sending.Wait()
}

// Enqueue stores all of the requests or none.
func (p *Producer) Enqueue(ctx context.Context, requests []store.Request) ([]store.Answer, error) {
	// An idempotency key may have to wait for another's open transaction, and must not keep other callers waiting too.
	if len(requests) == 1 && requests[0].IdempotencyKey == "" {
		answer, err := p.merge(ctx, requests[0])
		return []store.Answer{answer}, err
	}
	relay := !p.broker.Publisher.Up()
	answers, err := p.store.EnqueueAll(ctx, requests, relay)
	if err == nil && !relay && !slices.ContainsFunc(answers, func(a store.Answer) bool { return a.Refusal != "" }) {
		p.broker.announce(answers)
	}
	return answers, err
}

func (p *Producer) merge(ctx context.Context, request store.Request) (store.Answer, error) {
	if err := ctx.Err(); err != nil {
		return store.Answer{}, err
	}
	t := &ticket{request: request, done: make(chan struct{})}
	if err := p.join(t); err != nil {
		return store.Answer{}, err
	}
	select {
	case <-t.done:
		p.withdraw(t)
		return t.answer, t.err
	case <-ctx.Done():
		if p.withdraw(t) {
			return store.Answer{}, ctx.Err()
		}
		return store.Answer{}, fmt.Errorf("enqueue: %w: %w", store.ErrOutcomeUnknown, ctx.Err())
	}
}

func (p *Producer) join(t *ticket) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	p.waiting = append(p.waiting, t)
	if !p.inFlight {
		p.inFlight = true
		p.sending.Go(p.sendAll)
	}
	return nil
}

// withdraw reports whether the ticket was taken out before it was sent.
func (p *Producer) withdraw(t *ticket) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.leave != nil {
		t.leave()
		return false
	}
	p.waiting = slices.DeleteFunc(p.waiting, func(other *ticket) bool { return other == t })
	return true
}

// sendAll gives each batch a context of its own, which ends only when all of its callers have left.
func (p *Producer) sendAll() {
	for more := true; more; {
		ctx, cancel := context.WithTimeout(context.Background(), mergedTimeout)
		batch := p.take(cancel)
		if more = len(batch) > 0; more {
			p.send(ctx, batch)
			// Once the callers have their answers, those that come straight back are in time for the next batch.
			// They would otherwise settle into two groups that take turns, and each pay for two commits.
			<-ctx.Done()
			runtime.Gosched()
		}
		cancel()
	}
}

func (p *Producer) take(abandon func()) []*ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for bytes := 0; n < len(p.waiting) && store.BatchHasRoom(n, bytes); n++ {
		bytes += p.waiting[n].request.Size()
	}
	batch, callers := p.waiting[:n], n
	leave := func() {
		if callers--; callers == 0 {
			abandon()
		}
	}
	for _, t := range batch {
		t.leave = leave
	}
	p.waiting, p.inFlight = slices.Clone(p.waiting[n:]), n > 0
	return batch
}

func (p *Producer) send(ctx context.Context, batch []*ticket) {
	requests := make([]store.Request, len(batch))
	for i, t := range batch {
		requests[i] = t.request
	}
	relay := !p.broker.Publisher.Up()
	answers, err := p.store.EnqueueEach(ctx, requests, relay)
	if store.BadValue(err) && len(batch) > 1 { // one request must not fail the others
		p.send(ctx, batch[:len(batch)/2])
		p.send(ctx, batch[len(batch)/2:])
		return
	}
	if err == nil && !relay {
		p.broker.announce(answers)
	}
	for i, t := range batch {
		if t.err = err; err == nil {
			t.answer = answers[i]
		}
		close(t.done)
	}
}
