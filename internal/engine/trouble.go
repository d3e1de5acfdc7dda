package engine

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/wake"
)

// trouble paces one loop's calls to Postgres through failures, and logs each spell of them once.
type trouble struct {
	log      zerolog.Logger
	doing    string
	patience time.Duration
	failures int
	timeouts int
}

// newTrouble is for a loop that does what doing says. An admin who asks for a short lease wants a silent connection
// given up soon, too.
func (w *Worker) newTrouble(doing string) trouble {
	return trouble{log: w.log, doing: doing, patience: min(max(w.cfg.Lease, 3*time.Second), 10*time.Second)}
}

// try bounds a call, so that a silent connection cannot hold a loop for ever. The bound doubles after each timeout,
// so that a call that really is slow gets through.
func (t *trouble) try(ctx context.Context, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, t.bound())
	defer cancel()
	err := call(bounded)
	if err == nil {
		t.timeouts = 0
	} else if errors.Is(bounded.Err(), context.DeadlineExceeded) {
		t.timeouts++
	}
	if ctx.Err() == nil {
		t.note(err)
	}
	return err
}

func (t *trouble) bound() time.Duration { return t.patience << min(t.timeouts, 8) }

func (t *trouble) note(err error) {
	if err == nil {
		if t.failures > 0 {
			t.log.Info().Msgf("can %s again", t.doing)
		}
		t.failures = 0
		return
	}
	if t.failures++; t.failures == 1 {
		t.log.Warn().Err(err).Msgf("cannot %s; trying again", t.doing)
	}
}

// rest pauses after a failure, from 20 ms up to about half a second. It returns false once ctx is done.
func (t *trouble) rest(ctx context.Context) bool {
	return wake.Sleep(ctx, 10*time.Millisecond<<min(t.failures, 6))
}
