package broker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/wake"
)

const dialTimeout = 5 * time.Second

// link keeps one connection, and dials again for as long as it takes. Only one goroutine may use it, but any may
// read up.
type link struct {
	dial      Dialer
	heartbeat time.Duration
	log       zerolog.Logger
	up        atomic.Bool
	// tried is sent whenever the connection has come up or failed.
	tried wake.Signal

	conn    Conn
	since   time.Time
	pause   *backoff.ExponentialBackOff
	failing bool
}

func newLink(dial Dialer, log zerolog.Logger) *link {
	pause := backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.MaxInterval = 100*time.Millisecond, 2*time.Second
	return &link{dial: dial, heartbeat: Heartbeat, log: log, pause: pause, tried: wake.New()}
}

// use calls work with a live connection. If either fails, it pauses before it returns, so callers can just loop.
// Once ctx is done, the connection is closed under work after the grace, in case work is stuck in a write.
func (l *link) use(ctx context.Context, grace time.Duration, work func(Conn) error) {
	err := l.connect(ctx)
	if err == nil {
		conn, finished := l.conn, make(chan struct{})
		stop := context.AfterFunc(ctx, func() {
			select {
			case <-finished:
			case <-time.After(grace):
				conn.Close()
			}
		})
		err = work(conn)
		close(finished)
		stop()
	}
	if err != nil && ctx.Err() == nil {
		l.fail(ctx, err)
	}
}

func (l *link) connect(ctx context.Context) error {
	if l.conn != nil && l.conn.Err() == nil {
		return nil
	}
	l.close()
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := l.dial(ctx, l.heartbeat)
	if err == nil {
		l.conn = conn
	}
	return err
}

// working records that the connection does its job.
func (l *link) working() {
	if l.failing {
		l.log.Info().Msg("the broker is back")
	}
	if !l.up.Swap(true) {
		l.since = time.Now()
	}
	l.failing = false
	l.tried.Send()
}

func (l *link) fail(ctx context.Context, err error) {
	if l.up.Swap(false) && time.Since(l.since) > time.Second {
		l.pause.Reset()
	}
	l.close()
	if !l.failing {
		l.log.Warn().Err(err).Msg("cannot use the broker; workers poll Postgres until it is back")
	}
	l.failing = true
	l.tried.Send()
	wake.Sleep(ctx, l.pause.NextBackOff())
}

func (l *link) close() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}
