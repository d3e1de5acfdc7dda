package dashboard

import (
	"cmp"
	"context"
	"slices"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

const (
	maxRows    = 200
	maxBatches = 30
)

var (
	workersPage   = parsePage("workers")
	locksPage     = parsePage("locks")
	schedulesPage = parsePage("schedules")
	batchesPage   = parsePage("batches")
)

// listing is the start of a list, and how many More rows it has.
type listing[T any] struct {
	reads.Result[[]T]
	More int
}

func listed[T any](result reads.Result[[]T]) listing[T] {
	more := max(len(result.Value)-maxRows, 0)
	result.Value = result.Value[:len(result.Value)-more]
	return listing[T]{result, more}
}

func (d *Dashboard) workers(v *visit) {
	show(v, workersPage, listed(await(v, d.queries.workers.Ask(all{}))))
}

func (d *Dashboard) locks(v *visit) {
	show(v, locksPage, listed(await(v, d.queries.locks.Ask(all{}))))
}

func (d *Dashboard) schedules(v *visit) {
	show(v, schedulesPage, listed(await(v, d.queries.schedules.Ask(all{}))))
}

type batchesView struct {
	reads.Result[[]warren.Batch]
	States []warren.State
	Most   int
}

func (d *Dashboard) batches(v *visit) {
	show(v, batchesPage, batchesView{await(v, d.queries.batches.Ask(all{})), states, maxBatches})
}

// readLocks puts the longest lines first, so that a list that is cut short still has them.
func readLocks(ctx context.Context, client *warren.Client) ([]warren.LockInfo, error) {
	locks, err := client.Locks(ctx)
	slices.SortStableFunc(locks, func(a, b warren.LockInfo) int { return cmp.Compare(b.Waiting, a.Waiting) })
	return locks, err
}
