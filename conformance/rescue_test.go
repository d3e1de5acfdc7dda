//go:build unix

// Guarantees 6 and 7: a dead worker costs seconds; at least once, and at most once where asked.

package conformance_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
	"github.com/warrenjobs/warren/internal/testbed"
)

const (
	lease    = 2 * time.Second
	leaseEnv = "WARREN_LEASE=2s"
	// sleeper starts a child that would outlast any test, and writes down its process id.
	sleeper = `[kinds.task]
command = ["sh", "-c", "sleep 600 & echo $! > child.$WARREN_JOB_ID; wait"]`
)

func TestAKilledOrFrozenWorkersJobsAreTakenBackAndItsCommandsDie(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			inModes(t, testbed.Modes, func(t *testing.T, b *bed) {
				victim := b.Spawn(sleeper, leaseEnv)
				ids := b.PutAll(task.Request("keyed", warren.WithKey("k")), task.Request("once", warren.WithMaxRetries(0)),
					task.Request("behind", warren.WithKey("k")))
				keyedChild, otherChild := victim.Line("child.1"), victim.Line("child.2")
				j := newJournal()
				b.Work(config{Lease: lease}, handling(func(ctx context.Context, r *run) error {
					assert.False(t, testbed.Alive(keyedChild), "the key has two holders")
					return j.handle(ctx, r)
				}))

				victim.Signal(signal)
				struck := time.Now()
				lost := b.Reaches(ids[0], warren.StateFailed)
				assert.Less(t, lost.EndedAt.Sub(struck), lease+2*time.Second)
				assert.Contains(t, lost.Error, "was lost")
				b.Drained()
				assert.Equal(t, []string{"keyed", "behind"}, j.started())
				assert.Equal(t, 1, b.Succeeds(ids[0]).Retries)
				assert.Equal(t, warren.Link{ID: ids[1], State: warren.StateFailed}, b.Get(ids[1]).Current)
				b.Until("the other command is dead", func() bool { return !testbed.Alive(otherChild) })

				if signal == syscall.SIGSTOP {
					victim.Signal(syscall.SIGCONT)
					b.Logged("outcomes refused")
					b.Until("the worker has registered afresh", func() bool { return len(b.Fleet()) == 2 })
					assert.Equal(t, lost.Error, b.Get(ids[0]).Error)
					assert.Equal(t, 4, testbed.Value[int](b, "select count(*) from warren.jobs"))
				}
			})
		})
	}
}

func TestAHealthyJobOutlastsTenLeases(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		for range 2 {
			b.Work(config{Lease: lease}, handling(func(ctx context.Context, _ *run) error {
				select {
				case <-time.After(10 * lease):
				case <-ctx.Done():
					t.Error("interrupted:", context.Cause(ctx))
				}
				return nil
			}))
		}
		id := b.Put(task.Request("", warren.WithKey("k")))
		assert.Equal(t, id, b.Succeeds(id).ID)
	})
}

// complete writes the job's name to the table effect, together with the job's success.
func complete(ctx context.Context, b *bed, r *run, beforeCommit func()) error {
	return pgx.BeginFunc(ctx, b.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "insert into effect values ($1, $2)", r.Args, r.Job.Retries); err != nil {
			return err
		}
		defer beforeCommit()
		return r.CompleteTx(ctx, tx)
	})
}

func TestARunThatWasTakenBackCannotCommit(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Exec("create table effect (name text, retries int)")
		far, network := b.ThroughDatabaseProxy()
		inside, goOn, late := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		far.Work(config{Lease: lease}, handling(func(ctx context.Context, r *run) error {
			late <- complete(context.WithoutCancel(ctx), b, r, func() {
				close(inside)
				<-goOn
			})
			return nil
		}))
		id := b.Put(task.Request("write", warren.WithKey("k")))
		testbed.Receive(t, inside)
		network.Refuse()

		b.Work(config{Lease: lease}, handling(func(ctx context.Context, r *run) error { return complete(ctx, b, r, func() {}) }))
		b.Succeeds(id) // although the first run's transaction is still open
		close(goOn)
		require.ErrorContains(t, testbed.Receive(t, late), "was taken back")
		network.Heal()
		b.Logged("outcomes refused")
		assert.Equal(t, []int{1}, testbed.Value[[]int](b, "select array_agg(retries) from effect"))
		assert.Equal(t, warren.StateFailed, b.Get(id).State)
	})
}

func TestAJobThatCommittedItsCompletionIsNotRunAgainWhenItsWorkerIsLost(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Exec("create table effect (name text, retries int)")
		far, network := b.ThroughDatabaseProxy()
		far.Work(config{Lease: lease}, handling(func(ctx context.Context, r *run) error {
			assert.NoError(t, r.SetResult("written"))
			err := complete(ctx, b, r, func() {})
			network.Refuse()
			return err
		}))
		id := b.Put(task.Request("write"))
		b.Until("it has committed", func() bool { return testbed.Value[bool](b, "select exists (table effect)") })

		j := newJournal()
		b.Work(config{Lease: lease}, handling(j.handle))
		job := b.Succeeds(id)
		assert.Equal(t, id, job.ID)
		assert.JSONEq(t, `"written"`, string(job.Result))
		assert.Empty(t, j.started())
		network.Heal()
	})
}

func TestAWorkerOutOfTouchStopsItsKeyedJobsAndLetsTheOthersRunOn(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		far, network := b.ThroughDatabaseProxy()
		j, interrupted := newJournal(), make(chan time.Time, 2)
		far.Work(config{Lease: lease, PollInterval: 100 * time.Millisecond}, handling(func(ctx context.Context, r *run) error {
			err := j.handle(ctx, r)
			if err != nil {
				assert.ErrorIs(t, context.Cause(ctx), warren.ErrLeaseLost)
				assert.NotEmpty(t, r.Job.Key)
				interrupted <- time.Now()
			}
			return err
		}))
		ids := b.PutAll(task.Request("hold", warren.WithKey("k")), task.Request("hold"))
		b.Until("both run", func() bool { return len(j.started()) == 2 })
		network.Swallow(proxy.Both)

		stoppedAt := testbed.Receive(t, interrupted)
		assert.True(t, stoppedAt.Before(b.Fleet()[0].SeenAt.Add(lease)), "it held its key to the end of the lease")
		b.Until("the lease is over", func() bool { return !b.Fleet()[0].Alive })
		network.Heal()
		network.Cut()
		j.release()
		for _, id := range ids {
			assert.Equal(t, id, b.Succeeds(id).ID, "nobody took it back, so it spent no retry")
		}
		assert.Len(t, j.started(), 3)
	})
}

func TestNobodyIsDeclaredDeadBecausePostgresWasAway(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const lease = 4 * time.Second
		early, earlyNetwork := b.ThroughDatabaseProxy()
		late, lateNetwork := b.ThroughDatabaseProxy()
		j := newJournal()
		late.Work(config{Lease: lease}, handling(j.handle))
		id := b.Put(task.Request("hold"))
		b.Reaches(id, warren.StateRunning)
		early.Work(config{Lease: lease}, handling(j.handle))

		earlyNetwork.Refuse()
		lateNetwork.Refuse()
		b.Until("both leases are over", func() bool { fleet := b.Fleet(); return !fleet[0].Alive && !fleet[1].Alive })
		earlyNetwork.Heal()
		b.Until("one is back", func() bool { return b.Fleet()[1].Alive })
		back := b.Fleet()[1].SeenAt
		b.Until("it has had time to rescue", func() bool { fleet := b.Fleet(); return fleet[len(fleet)-1].SeenAt.Sub(back) > lease/4 })
		lateNetwork.Heal()
		j.release()
		assert.Equal(t, id, b.Succeeds(id).ID)
	})
}
