//go:build unix

package conformance_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func lock(b *bed, keys ...string) *warren.Lock {
	b.T.Helper()
	l, err := b.Lock(b.T.Context(), testbed.Patience, keys...)
	require.NoError(b.T, err)
	return l
}

func TestJobsWaitForASessionAndASessionForJobs(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(j.handle))
		session := lock(b, "a", "b", "a")
		ids := b.PutAll(task.Request("hold", warren.WithKey("a")), task.Request("b", warren.WithKey("b")))
		b.Succeeds(b.Put(task.Request("free", warren.WithDelay(100*time.Millisecond))))
		assert.Equal(t, []string{"free"}, j.started())
		assert.Contains(t, b.Reaches(ids[0], warren.StateBlocked).LockedBy, "session")
		_, err := b.Lock(t.Context(), 0, "c", "b")
		require.ErrorIs(t, err, warren.ErrLockTimeout)
		require.ErrorContains(t, err, `record "b" is locked by session`)

		require.NoError(t, session.Close())
		require.Error(t, session.Context().Err())
		b.Succeeds(ids[1])
		b.Reaches(ids[0], warren.StateRunning)
		began := time.Now()
		_, err = b.Lock(t.Context(), 300*time.Millisecond, "a", "b")
		require.ErrorContains(t, err, fmt.Sprintf(`record "a" is locked by job %d on`, ids[0]))
		assert.GreaterOrEqual(t, time.Since(began), 300*time.Millisecond)
		locks, err := b.Locks(t.Context())
		require.NoError(t, err)
		assert.Len(t, locks, 1, "a lock that failed kept nothing")

		j.release()
		assert.Greater(t, lock(b, "a").Token, locks[0].Token)
	})
}

func TestJobsWaitForATransactionsLockAndOthersGoOn(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{Concurrency: 2}, handling(j.handle))
		tx := b.Begin()
		_, err := tx.Exec(t.Context(), "select warren.lock('k', interval '300 ms')")
		require.NoError(t, err)
		b.PutAll(times(300, task.Request("behind", warren.WithKey("k")))...)
		b.Succeeds(b.Put(task.Request("free", warren.WithKey("other"))))
		assert.Equal(t, []string{"free"}, j.started())
		_, err = b.Lock(t.Context(), 0, "k")
		require.ErrorContains(t, err, "locked by the transaction of Postgres backend")

		require.NoError(t, tx.Commit(t.Context()))
		b.Drained()
	})
}

func TestABusyKeyDoesNotStarveALock(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		for range 2 {
			b.Work(config{}, handling(lasting(20*time.Millisecond)))
		}
		b.Succeeds(b.PutAll(times(5000, task.Request("", warren.WithKey("k")))...)[0])
		count := func() int { return testbed.Value[int](b, "select count(*) from warren.ended_job") }
		for range 3 {
			session, err := b.Lock(t.Context(), 5*time.Second, "k")
			require.NoError(t, err)
			assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.live_job where token <> 0"))
			before := count()
			require.NoError(t, session.Close())
			b.Until("the line goes on", func() bool { return count() > before })

			b.Exec("select warren.lock('k', '5 s')")
			before = count()
			b.Until("the line goes on", func() bool { return count() > before })
		}
	})
}

func TestASessionLastsWhileItIsRenewedAndItsKeysAreFreedWithinTheLeaseOnceItIsNot(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		const lease = 3 * time.Second
		b.Work(config{Lease: lease}, handling(succeed))
		far, network := b.With(func(c *warren.Config) { c.LockLease = lease }).ThroughDatabaseProxy()
		session := lock(far, "k")
		id := b.Put(task.Request("", warren.WithKey("k")))
		b.Succeeds(b.Put(task.Request("outlasts the lease", warren.WithDelay(lease+time.Second))))
		require.NoError(t, session.Context().Err())

		network.Refuse()
		cut := time.Now()
		testbed.Receive(t, session.Context().Done())
		told := time.Now()
		require.ErrorIs(t, context.Cause(session.Context()), warren.ErrLeaseLost)
		assert.WithinRange(t, b.Succeeds(id).StartedAt, told, cut.Add(lease+500*time.Millisecond))
	})
}

func TestClosingAClientFreesItsLocksAtOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		other := b.With(func(*warren.Config) {})
		session := lock(other, "k")
		other.Close()
		require.NoError(t, session.Close())
		_, err := b.Lock(t.Context(), 0, "k")
		require.NoError(t, err)
		_, err = other.Lock(t.Context(), 0, "x")
		require.ErrorIs(t, err, warren.ErrClosed)
		_, err = b.Lock(t.Context(), 0, "")
		require.ErrorIs(t, err, warren.ErrInvalidRequest)
	})
}
