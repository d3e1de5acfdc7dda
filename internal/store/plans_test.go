//go:build unix

package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/testbed"
)

// Under an old snapshot the live table is analysed as nearly empty, while its indexes hold every job that has passed.
// A partial index may then look cheaper to read whole than the primary key does to probe.
func TestAJobsWayReadsFewIndexPagesAmongRowsThatAnOldSnapshotKeeps(t *testing.T) {
	const passed = 60_000
	for _, live := range []int{0, 5} {
		t.Run(fmt.Sprint(live, " live"), func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t, warren.ModePolling)
			snapshot, err := b.Pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
			require.NoError(t, err)
			defer snapshot.Rollback(t.Context()) //nolint:errcheck // it has changed nothing
			_, err = snapshot.Exec(t.Context(), "select")
			require.NoError(t, err)
			b.PutAll(slices.Repeat([]warren.Request{{Kind: "a"}, {Kind: "a", Key: "old"}}, passed/2)...)
			b.Exec("delete from warren.live_job")
			b.Exec("analyze warren.live_job")
			b.PutAll(slices.Repeat([]warren.Request{{Kind: "b"}}, live)...)
			b.Exec("vacuum warren.live_job") // which counts the table anew, but not its partial indexes
			ids := b.PutAll(warren.Request{Kind: "a"}, warren.Request{Kind: "a", Key: "new"}, warren.Request{Kind: "a", Key: "new"})
			require.NoError(t, store.New(b.Pool).Register(t.Context(),
				store.Registration{ID: "w", Queues: []string{"default"}, Kinds: []string{"a"}, MaxRetries: []int{0}}))

			tx := b.Begin()
			_, err = tx.Exec(t.Context(), "call warren.begin_work(true)")
			require.NoError(t, err)
			read := func() (pages int) {
				require.NoError(t, tx.QueryRow(t.Context(), `select sum(pg_stat_get_xact_blocks_fetched(indexrelid))
					from pg_index where indrelid = 'warren.live_job'::regclass`).Scan(&pages))
				return pages
			}
			before, passedOn := read(), []int64{}
			require.NoError(t, tx.QueryRow(t.Context(), `
				select (ended.runs).id
				from warren.worker w, warren.claim_jobs(w, $1, 3, 3) claimed, warren.end_runs(array(
					select (id, token, key, 'succeeded', null, null, null, null, 0)::warren.outcome
					from unnest((claimed.runs).id, (claimed.runs).token, (claimed.runs).key) run (id, token, key)), '0', w, 1) ended`,
				ids).Scan(&passedOn))
			assert.Equal(t, ids[2:], passedOn)
			assert.Less(t, read()-before, 150)
		})
	}
}
