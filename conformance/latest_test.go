//go:build unix

// Guarantee 4: the newest wins, where asked.

package conformance_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func latest(kind warren.Kind[string], name string) warren.Request {
	return kind.Request(name, warren.WithKey("k"), warren.WithLatest())
}

func TestTheLastOfEachUnbrokenRunSupersedesTheOthers(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		j := newJournal()
		b.Work(config{}, handling(j.handle))
		b.Reaches(b.Put(latest(task, "hold")), warren.StateRunning)
		ids := b.PutAll(
			latest(task, "a1"), latest(task, "a2"), latest(task, "a3"),
			latest(chore, "another kind"),
			latest(task, "b1"), latest(task, "b2"),
			task.Request("plain 1", warren.WithKey("k")), task.Request("plain 2", warren.WithKey("k")),
			latest(task, "c1"))
		j.release()
		b.Drained()

		assert.Equal(t, []string{"hold", "a3", "another kind", "b2", "plain 1", "plain 2", "c1"}, j.started())
		for old, winner := range map[int]int{0: 2, 1: 2, 4: 5} {
			job := b.Get(ids[old])
			assert.Equal(t, warren.StateSuperseded, job.State)
			assert.Equal(t, ids[winner], job.SupersededBy)
			assert.Equal(t, ids[winner], b.Succeeds(ids[old]).ID, "Wait follows the superseder")
		}
	})
}

func TestANewerJobDoesNotWaitOutTheHeadsRetryDelay(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Work(config{}, handling(func(_ context.Context, r *run) error {
			if r.Args == "stale" {
				return warren.RetryAfter(time.Hour, errors.New("down"))
			}
			return nil
		}))
		stale := b.Put(latest(task, "stale"))
		retry := b.Reaches(stale, warren.StateFailed).NextJobID
		fresh := b.Put(latest(task, "fresh"))
		assert.Equal(t, fresh, b.Succeeds(stale).ID)
		assert.Equal(t, fresh, b.Get(retry).SupersededBy)
	})
}

func TestTheLastOfARunStartsOnItsOwnQueue(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		here, there := newJournal(), newJournal()
		b.Work(config{}, handling(here.handle))
		b.Work(config{Queues: []string{"there"}}, handling(there.handle))
		b.Reaches(b.Put(latest(task, "hold")), warren.StateRunning)
		b.PutAll(latest(task, "old"), latest(task, "new").With(warren.WithQueue("there")))
		here.release()
		b.Drained()
		assert.Equal(t, []string{"hold"}, here.started())
		assert.Equal(t, []string{"new"}, there.started())
	})
}

func TestARecordsLastChangeIsAlwaysSeen(t *testing.T) {
	inEachMode(t, func(t *testing.T, b *bed) {
		b.Exec("create table change (id serial)")
		var seen atomic.Int64
		for range 2 {
			b.Work(config{}, handling(func(ctx context.Context, _ *run) error {
				var count int64
				err := b.Pool.QueryRow(ctx, "select count(*) from change").Scan(&count)
				seen.Store(count)
				return err
			}))
		}
		for round := range int64(8) {
			var writers errgroup.Group
			for range 3 {
				writers.Go(func() (err error) {
					for i := 0; i < 5 && err == nil; i++ {
						err = pgx.BeginFunc(t.Context(), b.Pool, func(tx pgx.Tx) error { // the job's id is drawn first
							_, err := tx.Exec(t.Context(), `select warren.enqueue('task', '""', key => 'k', latest => true);
								select pg_sleep(random() / 200); insert into change default values`)
							return err
						})
					}
					return err
				})
			}
			require.NoError(t, writers.Wait())
			b.Drained()
			require.Equal(t, 15*(round+1), seen.Load())
		}
		assert.Positive(t, testbed.Value[int](b, "select count(*) from warren.jobs where state = 'superseded'"))
	})
}
