//go:build unix

package conformance_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestAStoppingWorkerFinishesItsJobsAndClaimsNoMore(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		stop := b.Work(config{ShutdownGrace: new(time.Hour)}, handling(j.handle))
		ids := b.PutAll(task.Request("hold", warren.WithKey("k")), task.Request("behind", warren.WithKey("k")))
		b.Reaches(ids[0], warren.StateRunning)
		stopped := make(chan error)
		go func() { stopped <- stop() }()
		b.Logged("stopping")

		other := newJournal()
		b.Work(config{}, handling(other.handle))
		b.Succeeds(b.Put(task.Request("new")))
		j.release()
		require.NoError(t, testbed.Receive(t, stopped))
		assert.Equal(t, warren.StateSucceeded, b.Get(ids[0]).State)
		b.Succeeds(ids[1])
		assert.Equal(t, []string{"new", "behind"}, other.started())
		assert.Len(t, b.Fleet(), 1)
	})
}

func TestJobsThatOutlastTheGraceRunAgainForFreeUnlessTheyMayStartOnlyOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		worker := b.Spawn(sleeper, "WARREN_SHUTDOWN_GRACE=100ms")
		ids := b.PutAll(task.Request("again", warren.WithKey("k")), task.Request("once", warren.WithMaxRetries(0)))
		children := []string{worker.Line("child.1"), worker.Line("child.2")}
		worker.Signal(syscall.SIGTERM)
		assert.Equal(t, 0, worker.Wait())
		for _, child := range children {
			assert.False(t, testbed.Alive(child))
		}
		assert.Empty(t, b.Fleet())

		j := newJournal()
		b.Work(config{}, handling(j.handle))
		assert.Equal(t, ids[0], b.Succeeds(ids[0]).ID)
		once := b.End(ids[1])
		assert.Equal(t, warren.StateFailed, once.State)
		assert.Contains(t, once.Error, "shut down")
		assert.Equal(t, []string{"again"}, j.started())
	})
}

func TestHandlersThatIgnoreTheirTimeoutsKeepTheirSlotsAndKeysAndAreNamed(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Concurrency: 2, Lease: lease}, handling(func(ctx context.Context, r *run) error {
			return j.handle(context.WithoutCancel(ctx), r)
		}))
		deaf := task.Request("hold", warren.WithTimeout(10*time.Millisecond), warren.WithMaxRetries(0))
		ids := b.PutAll(deaf.With(warren.WithKey("k")), deaf)
		b.Logged(`"job_ids":[1,2],"slots":2`)
		b.Until("it is shown", func() bool { return len(b.Fleet()[0].Stuck) == 2 })

		b.Work(config{Lease: lease}, handling(j.handle))
		behind := b.Put(task.Request("behind", warren.WithKey("k")))
		b.Succeeds(b.Put(task.Request("free")))
		assert.Equal(t, ids[0], b.Get(behind).BlockedBy)
		j.release()
		b.Succeeds(behind)
		assert.Contains(t, b.End(ids[0]).Error, "timed out after 10ms")
	})
}
