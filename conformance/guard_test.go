//go:build unix

package conformance_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

const lockNotAvailable = "55P03"

// library is an application with a guarded record table and child table, whose transactions have one isolation level.
type library struct {
	*bed
	level pgx.TxIsoLevel
}

func atEachLevel(t *testing.T, test func(*testing.T, library)) {
	t.Helper()
	t.Parallel()
	for i, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		t.Run(string(level), func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t, testbed.Modes[i])
			b.Exec(`create table biblio (id int primary key, title text); create table hold ("biblio id" int);
				insert into biblio values (1, 'one'), (2, 'two'); insert into hold values (1), (2);
				create trigger guard before insert or update or delete on biblio for each row execute function warren.guard('b:', 'id');
				create trigger guard before insert or update or delete on hold for each row execute function warren.guard('b:', 'biblio id')`)
			test(t, library{b, level})
		})
	}
}

func (l library) begin(sql ...string) pgx.Tx {
	l.T.Helper()
	tx := l.Begin()
	_, err := tx.Exec(l.T.Context(), "set transaction isolation level "+string(l.level)+";"+strings.Join(sql, ";"))
	require.NoError(l.T, err)
	return tx
}

// try runs statements in a transaction of their own.
func (l library) try(sql ...string) error {
	return pgx.BeginTxFunc(l.T.Context(), l.Pool, pgx.TxOptions{IsoLevel: l.level}, func(tx pgx.Tx) error {
		_, err := tx.Exec(l.T.Context(), strings.Join(sql, ";"))
		return err
	})
}

const rename = "update biblio set title = title || '!' where id = 1"

func actAs(token int64) string { return fmt.Sprintf("select warren.act_as(%d)", token) }

// holder takes the key b:1, and returns how it writes, how it lets go, and how errors name it.
type holder func(library) (write func() error, release func(), name string)

var holders = map[string]holder{
	"session": func(l library) (func() error, func(), string) {
		session := lock(l.bed, "b:1")
		return func() error { return l.try(actAs(session.Token), rename) }, func() { require.NoError(l.T, session.Close()) }, "session"
	},
	"transaction": func(l library) (func() error, func(), string) {
		tx := l.begin("select warren.lock('b:1', '1 s')")
		write := func() error {
			_, err := tx.Exec(l.T.Context(), "insert into hold values (1)")
			return err
		}
		return write, func() { require.NoError(l.T, tx.Commit(l.T.Context())) }, "the transaction"
	},
	"job": func(l library) (func() error, func(), string) {
		j, runs := newJournal(), make(chan *run, 1)
		l.Work(config{}, handling(func(ctx context.Context, r *run) error {
			runs <- r
			return j.handle(ctx, r)
		}))
		id := l.Put(task.Request("hold", warren.WithKey("b:1")))
		r := testbed.Receive(l.T, runs)
		write := func() error {
			tx := l.begin()
			require.NoError(l.T, r.ActAs(l.T.Context(), tx))
			_, err := tx.Exec(l.T.Context(), rename)
			require.NoError(l.T, err)
			return tx.Commit(l.T.Context())
		}
		return write, func() { j.release(); l.Succeeds(id) }, fmt.Sprint("job ", id)
	},
}

func TestOnlyTheHolderWritesALockedRecordAndAnyoneOnceItIsUnlocked(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l library) {
		for kind, take := range holders {
			write, release, name := take(l)
			for _, refused := range []string{
				"select warren.lock('b:1', '0')", rename, "delete from biblio where id = 1",
				"insert into hold values (1)", `delete from hold where "biblio id" = 1`,
				`update hold set "biblio id" = 3 where "biblio id" = 1`, `update hold set "biblio id" = 1 where "biblio id" = 2`,
			} {
				err := l.try(refused)
				assert.Equal(t, lockNotAvailable, sqlState(err), "%s: %s", kind, refused)
				assert.ErrorContains(t, err, `record "b:1" is locked by `+name)
			}
			require.NoError(t, write(), kind)
			require.NoError(t, l.try("select title from biblio where id = 1"), kind)
			require.NoError(t, l.try("insert into hold values (null), (4)"), kind)

			release()
			require.NoError(t, l.try("select warren.lock('b:1', '0')"), kind)
			require.NoError(t, l.try(rename, "insert into hold values (1)"), kind)
		}
	})
}

func TestAWriteInFlightCannotCommitInsideSomeonesLock(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l library) {
		l.Work(config{}, handling(succeed))
		writer := l.begin(rename)
		_, err := l.Lock(t.Context(), 50*time.Millisecond, "b:1")
		require.ErrorIs(t, err, warren.ErrLockTimeout)
		assert.Equal(t, lockNotAvailable, sqlState(l.try("select warren.lock('b:1', '0')")))
		id := l.Put(task.Request("", warren.WithKey("b:1")))
		l.Succeeds(l.Put(task.Request("", warren.WithKey("b:2"))))
		assert.Equal(t, warren.StateQueued, l.Get(id).State)
		require.NoError(t, writer.Commit(t.Context()))
		l.Succeeds(id)

		older := l.begin("table biblio") // its snapshot cannot see the lock
		lock(l.bed, "b:1")
		_, err = older.Exec(t.Context(), rename)
		assert.Contains(t, []string{lockNotAvailable, "40001"}, sqlState(err))
	})
}

func TestAHolderThatLostItsLeaseIsRefusedAndOneThatKeptItIsNot(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l library) {
		const lease = 3 * time.Second
		far, network := l.With(func(c *warren.Config) { c.LockLease = lease }).ThroughDatabaseProxy()
		session := lock(far, "b:1")
		renewal := testbed.Value[time.Time](l.bed, "select expires_at from warren.record_lock")
		long, doomed := l.begin(actAs(session.Token), rename), l.begin(actAs(session.Token), "insert into hold values (1)")
		l.Until("the lease that they saw is over", func() bool { return time.Now().After(renewal) })
		require.NoError(t, long.Commit(t.Context()))

		network.Refuse()
		l.Until("another writes", func() bool { return l.try(rename) == nil })
		assert.Contains(t, []string{lockNotAvailable, "40001"}, sqlState(doomed.Commit(t.Context())))
		assert.Equal(t, lockNotAvailable, sqlState(l.try(actAs(session.Token), rename)))
		assert.Equal(t, 2, testbed.Value[int](l.bed, "select count(*) from hold"))
	})
}

func TestAJobsOpenWriteNeitherBlocksItsRescueNorCommitsAfterIt(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l library) {
		far, network := l.ThroughDatabaseProxy()
		far.Work(config{Lease: lease}, handling(newJournal().handle))
		id := l.Put(task.Request("hold", warren.WithKey("b:1")))
		l.Reaches(id, warren.StateRunning)
		open := l.begin(actAs(testbed.Value[int64](l.bed, "select token from warren.record_lock")), rename)
		network.Refuse()

		l.Work(config{Lease: lease}, handling(succeed))
		l.Succeeds(id)
		assert.Contains(t, []string{lockNotAvailable, "40001"}, sqlState(open.Commit(t.Context())))
		network.Heal()
	})
}

func TestOneUpdateOfFiftyThousandGuardedRowsWorksAndLeavesNothingBehind(t *testing.T) {
	atEachLevel(t, func(t *testing.T, l library) {
		l.Exec(`alter table biblio disable trigger guard; insert into biblio select generate_series(3, 50000);
			alter table biblio enable trigger guard`)
		require.NoError(t, l.try("update biblio set title = 'new'"))
		l.Work(config{}, handling(succeed))
		l.Until("the keys' rows are gone", func() bool { return !testbed.Value[bool](l.bed, "select exists (table warren.record_lock)") })
	})
}
