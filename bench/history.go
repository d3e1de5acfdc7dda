package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Some values of the made-up history, for reads to ask for.
const (
	rareKind  = "rare"
	someKey   = "record:8"
	someBatch = "batch-0"
)

// seedJobs is how many real jobs the history is copied from.
const seedJobs = 1000

// variations give the columns that differ between a seed and its copy with the id n. $3 is the time of id 0, and $4 the time
// from one id to the next. Ids rise with time, as real ones do.
var variations = map[string]string{
	"id":          "n",
	"kind":        "case when n % 500000 = 1999 then '" + rareKind + "' else 'kind-' || n % 20 end",
	"queue":       "'queue-' || n % 5",
	"key":         "case when n % 2 = 0 then 'record:' || n % 2000 * (1 + n / 2000 % 500) end",
	"batch":       "case when n / 10000 % 10 = 0 then 'batch-' || n / 10000 end",
	"state":       "case when n % 5000 = 1 then 'failed' else 'succeeded' end",
	"error":       "case when n % 5000 = 1 then 'connection refused' end",
	"enqueued_at": "$3::timestamptz + n * $4::interval",
	"not_before":  "$3::timestamptz + n * $4::interval",
	"started_at":  "$3::timestamptz + n * $4::interval + (started_at - enqueued_at)",
	"ended_at":    "$3::timestamptz + n * $4::interval + (ended_at - enqueued_at)",
}

// history fills a site with ended jobs far faster than running them would. It alone knows Warren's private tables.
type history struct {
	*site
	size    int
	zero    time.Time
	spacing time.Duration
}

// newHistory runs the seeds, and plans for so many jobs in all. They end within the default retention, so none is purged.
func newHistory(ctx context.Context, s *site, planned int) (*history, error) {
	const span = 5 * 24 * time.Hour
	h := &history{site: s, size: seedJobs, zero: time.Now().Add(-span - time.Hour), spacing: span / time.Duration(2*planned)}
	return h, s.run(ctx, seedJobs, fill(plain), drain(100, succeed))
}

// growTo adds copies of the seeds, with the next ids.
func (h *history) growTo(ctx context.Context, size int) error {
	if size <= h.size {
		return nil
	}
	progress("large: growing the history to %s jobs", formatFigure(float64(size)))
	rows, _ := h.pool.Query(ctx, `select attname::text from pg_attribute
	                              where attrelid = 'warren.ended_job'::regclass and attnum > 0 and not attisdropped order by attnum`)
	columns, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for i, column := range columns {
		columns[i] = cmp.Or(variations[column], column)
	}
	added := size - h.size
	var last int
	if err := h.pool.QueryRow(ctx, "select setval('warren.job_id', nextval('warren.job_id') + $1 - 1)", added).Scan(&last); err != nil {
		return err
	}
	h.size = size
	_, err = h.pool.Exec(ctx, fmt.Sprintf(`
		with seed as materialized (select * from warren.ended_job where id <= %[1]d order by id)
		insert into warren.ended_job
		select %[2]s
		from generate_series($1::bigint, $2::bigint, %[1]d) base, lateral (select base + id - 1 as n, * from seed offset 0) copy
		where n <= $2`, seedJobs, strings.Join(columns, ", ")), last-added+1, last, h.zero, h.spacing)
	if err != nil {
		return err
	}
	return h.expectJobs(ctx, size, "ended_at is not null")
}
