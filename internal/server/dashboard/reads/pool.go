// Package reads shares the results of database reads between page loads, so that a slow query holds up no page and
// any number of pages cost the database no more than one.
package reads

import (
	"context"
	"sync"
	"time"
)

const (
	// maxPending bounds the reads of a pool that run or wait for their turn.
	maxPending  = 32
	readTimeout = 30 * time.Second
)

// Pool runs the reads of its queries, a few at a time. It owns them, so a read outlives the page that asked for it.
type Pool struct {
	turns   chan struct{}
	report  func(error)
	running sync.WaitGroup

	mu      sync.Mutex      // also guards the entries of its queries
	era     context.Context //nolint:containedctx // results belong to an era, whose end drops them and stops their reads
	endEra  context.CancelFunc
	pending int
	closed  bool
}

// NewPool returns a Pool that runs up to concurrency reads at once, and tells report of each that fails.
func NewPool(concurrency int, report func(error)) *Pool {
	p := &Pool{turns: make(chan struct{}, concurrency), report: report}
	p.era, p.endEra = context.WithCancel(context.Background())
	return p
}

// Drop forgets every result, and stops the reads under way: they may have missed the change that made it necessary.
func (p *Pool) Drop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEra()
	p.era, p.endEra = context.WithCancel(context.Background())
}

// Close stops the reads and waits for them. No other starts afterwards.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.endEra()
	p.mu.Unlock()
	p.running.Wait()
}

// inTurn runs read once it has a turn, and says how long it took without the wait for that.
func (p *Pool) inTurn(era context.Context, read func(context.Context) error) (took time.Duration, err error) {
	select {
	case p.turns <- struct{}{}:
		defer func() { <-p.turns }()
	case <-era.Done():
		return 0, era.Err()
	}
	ctx, cancel := context.WithTimeout(era, readTimeout)
	defer cancel()
	began := time.Now()
	err = read(ctx)
	took = time.Since(began)
	if err != nil && era.Err() == nil {
		p.report(err)
	}
	return took, err
}
