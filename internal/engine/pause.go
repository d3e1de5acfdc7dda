package engine

import (
	"context"
	"sync"
	"time"
)

// pause is whether a run is asked to wait, and the clock of its timeout, which stands still while it does.
type pause struct {
	mu      sync.Mutex
	asked   chan struct{} // made when someone listens; closed while paused
	resumed chan struct{} // non-nil while paused
	waiters int

	clock    *time.Timer // nil without a timeout, and once it has run out
	deadline time.Time
	left     time.Duration // while there are waiters
}

func (p *pause) set(paused bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case paused && p.resumed == nil:
		p.resumed = make(chan struct{})
		close(p.askedLocked())
	case !paused && p.resumed != nil:
		close(p.resumed)
		p.asked, p.resumed = nil, nil
	}
}

func (p *pause) askedLocked() chan struct{} {
	if p.asked == nil {
		p.asked = make(chan struct{})
	}
	return p.asked
}

// Paused is closed when the run has been asked to pause.
func (r *Run) Paused() <-chan struct{} {
	r.pause.mu.Lock()
	defer r.pause.mu.Unlock()
	return r.pause.askedLocked()
}

// AwaitResume waits while the run is paused. It returns an error once ctx is done, or the run is interrupted.
func (r *Run) AwaitResume(ctx context.Context) error {
	if resumed := r.pause.enter(); resumed != nil {
		defer r.pause.leave()
		select {
		case <-resumed:
		case <-ctx.Done():
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	return ctx.Err()
}

func (p *pause) enter() (resumed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.resumed == nil {
		return nil
	}
	if p.waiters++; p.waiters == 1 && p.clock != nil {
		if p.left = time.Until(p.deadline); !p.clock.Stop() {
			p.clock = nil
		}
	}
	return p.resumed
}

func (p *pause) leave() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiters--; p.waiters == 0 && p.clock != nil {
		p.deadline = time.Now().Add(p.left)
		p.clock.Reset(p.left)
	}
}

func (p *pause) startClock(timeout time.Duration, runOut func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deadline, p.clock = time.Now().Add(timeout), time.AfterFunc(timeout, runOut)
}

func (p *pause) stopClock() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.clock != nil {
		p.clock.Stop()
		p.clock = nil
	}
}
