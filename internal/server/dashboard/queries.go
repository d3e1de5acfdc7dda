package dashboard

import (
	"context"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

// all is the key of a query that has only one result.
type all struct{}

// queries is all that the pages read. Those that may scan a table have their own pool, so that they never hold up
// the probes of an index, and leave connections for the API.
type queries struct {
	probes, scans *reads.Pool

	job          *reads.Query[int64, jobDetail]
	chain        *reads.Query[chainKey, []warren.Job]
	dependencies *reads.Query[dependencyIDs, []warren.Job]
	activity     *reads.Query[period, []chart]
	workers      *reads.Query[all, []warren.WorkerInfo]
	schedules    *reads.Query[all, []warren.ScheduleInfo]

	jobs    *reads.Query[warren.Filter, jobList]
	tally   *reads.Query[warren.Filter, tally]
	queues  *reads.Query[all, []warren.QueueInfo]
	locks   *reads.Query[all, []warren.LockInfo]
	batches *reads.Query[all, []warren.Batch]
}

func newQueries(client *warren.Client, log zerolog.Logger) *queries {
	report := func(err error) {
		if isOutage(err) {
			log.Error().Err(err).Msg("cannot read for the dashboard")
		}
	}
	probes, scans := reads.NewPool(2, report), reads.NewPool(2, report)
	return &queries{
		probes: probes, scans: scans,

		job:          keyed(probes, client, readJob),
		chain:        keyed(probes, client, readChain),
		dependencies: keyed(probes, client, readDependencies),
		activity:     keyed(probes, client, readCharts),
		workers:      single(probes, client.Workers),
		schedules:    single(probes, client.Schedules),

		jobs:    keyed(scans, client, readJobs),
		tally:   keyed(scans, client, readTally),
		queues:  single(scans, client.Queues),
		locks:   single(scans, func(ctx context.Context) ([]warren.LockInfo, error) { return readLocks(ctx, client) }),
		batches: single(scans, func(ctx context.Context) ([]warren.Batch, error) { return client.Batches(ctx, maxBatches) }),
	}
}

func keyed[K comparable, V any](
	pool *reads.Pool, client *warren.Client, read func(context.Context, *warren.Client, K) (V, error),
) *reads.Query[K, V] {
	return reads.NewQuery(pool, func(ctx context.Context, key K) (V, error) { return read(ctx, client, key) })
}

func single[V any](pool *reads.Pool, read func(context.Context) (V, error)) *reads.Query[all, V] {
	return reads.NewQuery(pool, func(ctx context.Context, _ all) (V, error) { return read(ctx) })
}

func (q *queries) drop() {
	q.probes.Drop()
	q.scans.Drop()
}

func (q *queries) close() {
	q.probes.Close()
	q.scans.Close()
}
