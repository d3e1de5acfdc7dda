//go:build unix

package warren_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

var deaf = warren.NewKind[int]("deaf")

// workDeafly starts a worker of one slot, whose handler ignores its context until the test ends or it is released.
func workDeafly(b *testbed.Bed) (worker *warren.Worker, release func()) {
	released := make(chan struct{})
	b.Work(warren.WorkerConfig{Concurrency: 1, Lease: time.Second}, func(w *warren.Worker) {
		worker = w
		deaf.Handle(w, func(context.Context, *warren.Run[int]) error { <-released; return nil })
	})
	release = sync.OnceFunc(func() { close(released) })
	b.T.Cleanup(release)
	return worker, release
}

func TestALongJobAndAnOutageLeaveAWorkerHealthy(t *testing.T) {
	b := newBed(t)
	cutOff, postgres := b.ThroughDatabaseProxy()
	worker, release := workDeafly(cutOff)
	b.Put(deaf.Request(0, warren.WithKey("a")))
	b.Until("it runs the job", func() bool { return worker.Status().Running == 1 })
	require.NoError(t, worker.Ready())

	postgres.Refuse()
	b.Until("it is not ready", func() bool { return worker.Ready() != nil })
	assert.Never(t, func() bool { return worker.Healthy() != nil }, 5*time.Second, 20*time.Millisecond)
	assert.Equal(t, 1, worker.Status().Stuck)
	postgres.Heal()
	b.Until("it is ready", func() bool { return worker.Ready() == nil })
	release()
	b.Drained()
}

func TestAWorkerWhoseHandlersAllIgnoreTheirTimeoutsIsUnhealthy(t *testing.T) {
	b := newBed(t)
	worker, release := workDeafly(b)
	b.Put(deaf.Request(0, warren.WithTimeout(time.Millisecond), warren.WithMaxRetries(0)))
	b.Until("it is unhealthy", func() bool { return worker.Healthy() != nil })
	assert.ErrorContains(t, worker.Ready(), "every slot")
	release()
	b.Until("it is healthy", func() bool { return worker.Healthy() == nil })
	b.Drained()
}

// gate is a log that blocks while it is locked, like a pipe that nobody reads.
type gate struct{ sync.RWMutex }

func (g *gate) Write(p []byte) (int, error) {
	g.RLock()
	defer g.RUnlock()
	return len(p), nil
}

func TestAWorkerWhoseLoopsStandStillIsUnhealthy(t *testing.T) {
	var log gate
	b, postgres := newBed(t).With(func(c *warren.Config) { c.Logger = new(zerolog.New(&log)) }).ThroughDatabaseProxy()
	worker, _ := workDeafly(b)
	b.Until("it leads", func() bool { return worker.Status().Leads })
	log.Lock()
	defer log.Unlock()
	postgres.Refuse() // which the loops try to log
	b.Until("it is unhealthy", func() bool { return worker.Healthy() != nil })
	assert.ErrorContains(t, worker.Healthy(), "has been stuck for")
	postgres.Heal()
}

func TestEachRunIsObservedAndCountedAsItReallyEnded(t *testing.T) {
	b := newBed(t)
	kind := warren.NewKind[string]("task", warren.KindMaxRetries(0))
	outcomes := make(chan warren.Outcome, 10)
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		w.Observe(func(o warren.Observation) { outcomes <- o.Outcome })
		kind.Handle(w, func(ctx context.Context, run *warren.Run[string]) error {
			switch run.Args {
			case "panic":
				panic("no")
			case "permanent":
				return warren.Permanent(errors.New("no"))
			}
			_ = pgx.BeginFunc(ctx, b.Pool, func(tx pgx.Tx) error {
				if err := run.CompleteTx(ctx, tx); err != nil || run.Args == "commit" {
					return err
				}
				return errors.New("roll back")
			})
			return nil
		})
	})
	for args, want := range map[string]warren.Outcome{
		"commit": warren.OutcomeSucceeded, "roll back": warren.OutcomeFailed, "panic": warren.OutcomeFailed, "permanent": warren.OutcomePermanent,
	} {
		b.Put(kind.Request(args))
		assert.Equal(t, want, testbed.Receive(t, outcomes), args)
	}
	b.Until("the runs are in the activity", func() bool {
		steps, err := b.Activity(t.Context(), 15*time.Minute, time.Minute)
		require.NoError(t, err)
		require.Len(t, steps, 15)
		before, now := steps[13], steps[14]
		return before.Succeeded+now.Succeeded == 1 && before.Failed+now.Failed == 3 && max(before.MeanWait, now.MeanWait) > 0
	})
	_, err := b.Activity(t.Context(), time.Hour, time.Second)
	assert.ErrorIs(t, err, warren.ErrInvalidRequest)
}

func TestAHandlersLoggerNamesItsJob(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		deaf.Handle(w, func(ctx context.Context, _ *warren.Run[int]) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			zerolog.Ctx(ctx).Info().Msg("hello")
			return nil
		})
	})
	b.PutAll(deaf.Request(0), deaf.Request(0, warren.WithKey("a")))
	b.Logged(`"job_id":1,"kind":"deaf","queue":"default","retries":0,"time"`)
	b.Logged(`"job_id":2,"kind":"deaf","queue":"default","retries":0,"key":"a"`)
}
