package store

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Batch is how the last links of a batch's chains stand.
type Batch struct {
	States map[string]int
	// Underway is the sum of the fractions that its running jobs have reported.
	Underway float64
}

// Batch has no states if no job has the label.
func (s *Store) Batch(ctx context.Context, name string) (b Batch, err error) {
	err = s.queryRow(ctx, `
		select coalesce(json_object_agg(state, count), '{}'), coalesce(sum(underway), 0)
		from (select state, count(*),
		             sum(case when state = 'running' then (
		                 select least(greatest(done::float8 / total, 0), 1) from warren.job_progress where job_id = j.id and total > 0
		             ) end) as underway
		      from warren.jobs j where batch = $1 and next_job_id is null group by state) states`, name).Scan(&b.States, &b.Underway)
	return b, wrap("read a batch", err)
}

// Batches names those with the newest jobs, the newest first. It hops through the indexes from one label to the next.
func (s *Store) Batches(ctx context.Context, limit int) ([]string, error) {
	names, err := pgx.CollectRows(s.query(ctx, `
		with recursive label (name) as (
			select '' collate "C"
			union all
			select least((select min(batch) from warren.live_job where batch > name),
			             (select min(batch) from warren.ended_job where batch > name))
			from label where name is not null
		)
		select name from label where name <> ''
		order by greatest((select id from warren.live_job where batch between name and name order by batch desc, id desc limit 1),
		                  (select id from warren.ended_job where batch between name and name order by batch desc, id desc limit 1)) desc
		limit $1`, limit), pgx.RowTo[string])
	return names, wrap("list batches", err)
}
