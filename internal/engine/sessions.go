package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// Sessions takes record locks for an application, and keeps them. Waiting and renewing each have connections of
// their own, so that neither the application nor a crowd of waiters can cost a session its lease.
type Sessions struct {
	lease             time.Duration
	waiting, renewing *store.Store
	closePools        func()
	open              context.Context //nolint:containedctx // every session ends with it
	closeAll          context.CancelFunc

	mu      sync.Mutex
	keepers sync.WaitGroup
}

// OpenSessions opens no connection until a lock is asked for.
func OpenSessions(ctx context.Context, shared *store.Store, lease time.Duration) (*Sessions, error) {
	waiting, closeWaiting, err := shared.Dedicated(ctx)
	if err != nil {
		return nil, err
	}
	renewing, closeRenewing, err := shared.Dedicated(ctx)
	if err != nil {
		closeWaiting()
		return nil, err
	}
	s := &Sessions{lease: lease, waiting: waiting, renewing: renewing, closePools: func() { closeWaiting(); closeRenewing() }}
	s.open, s.closeAll = context.WithCancel(context.WithoutCancel(ctx))
	return s, nil
}

// Close frees every session's keys.
func (s *Sessions) Close() {
	s.mu.Lock()
	s.closeAll()
	s.mu.Unlock()
	s.keepers.Wait()
	s.closePools()
}

// A lease is cut in fifths. A session renews after one, and gives up after three. Its keys lapse after four, which
// leaves the last for a worker to notice that and wake the jobs in line.
func (s *Sessions) fifths(n time.Duration) time.Duration { return s.lease / 5 * n }

// Session holds keys until it is closed or loses its lease.
type Session struct {
	Token int64

	sessions *Sessions
	keys     int
	held     context.Context //nolint:containedctx // it is handed to the application
	end      context.CancelCauseFunc
	closing  context.CancelFunc
	released chan struct{}
	err      error
}

// Lock waits up to timeout for all of the keys.
func (s *Sessions) Lock(ctx context.Context, keys []string, timeout time.Duration) (*Session, error) {
	s.mu.Lock()
	if s.open.Err() != nil {
		s.mu.Unlock()
		return nil, ErrClosed
	}
	s.keepers.Add(1)
	s.mu.Unlock()
	defer s.keepers.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()

	keys, sent := slices.Compact(slices.Sorted(slices.Values(keys))), time.Now()
	token, err := s.waiting.Acquire(ctx, keys, timeout, "session "+newName(), s.fifths(4))
	if err != nil {
		return nil, err
	}
	session := &Session{Token: token, sessions: s, keys: len(keys), released: make(chan struct{})}
	if time.Since(sent) > s.fifths(1)/4 { // we cannot tell how much of the wait came after the lease began
		sent = time.Now()
		if err := session.renew(ctx); err != nil {
			return nil, errors.Join(err, session.release(ctx))
		}
	}
	var wanted context.Context
	wanted, session.closing = context.WithCancel(s.open)
	session.held, session.end = context.WithCancelCause(wanted)
	s.keepers.Go(func() {
		defer close(session.released)
		session.keep(sent)
		<-wanted.Done() // a session that is in doubt lets its keys lapse, which gives its work the time to stop
		session.err = session.release(wanted)
	})
	return session, nil
}

// Context is done when the keys are no longer safely held.
func (s *Session) Context() context.Context { return s.held }

// Close frees the keys.
func (s *Session) Close() error {
	s.closing()
	<-s.released
	return s.err
}

func (s *Session) keep(renewed time.Time) {
	fifths := s.sessions.fifths
	alarm := time.AfterFunc(time.Until(renewed.Add(fifths(3))), func() { s.end(ErrLeaseLost) })
	defer alarm.Stop()
	for pause := fifths(1); wake.Sleep(s.held, pause); {
		sent := time.Now()
		switch err := s.renew(context.WithoutCancel(s.held)); {
		case err == nil:
			alarm.Reset(time.Until(sent.Add(fifths(3))))
			pause = fifths(1)
		case errors.Is(err, ErrLeaseLost):
			s.end(err)
		default:
			pause = fifths(1) / 10
		}
	}
}

func (s *Session) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.sessions.fifths(1))
	defer cancel()
	renewed, err := s.sessions.renewing.Renew(ctx, s.Token, s.keys, s.sessions.fifths(4))
	if err == nil && !renewed {
		return ErrLeaseLost
	}
	return err
}

func (s *Session) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.sessions.fifths(2))
	defer cancel()
	for pause := time.Millisecond; ; pause *= 2 {
		busy, err := s.sessions.renewing.Release(ctx, s.Token)
		if err == nil && !busy {
			return nil
		}
		if !wake.Sleep(ctx, pause) {
			return errors.Join(err, ctx.Err())
		}
	}
}
