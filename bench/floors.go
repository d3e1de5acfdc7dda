package main

import "context"

// The least that Postgres must do for a job in Warren's tables: no checks, no gates, no reply, no worker and no broker.
const (
	bareInsert = `
		insert into warren.live_job (id, enqueued_at, not_before, args_size, priority, latest, kind, queue, args)
		select nextval('warren.job_id'), now(), now(), 11, 2, false, 'noop', 'default', '{"n":12345}'
		from generate_series($1::bigint, $2::bigint)`
	bareClaim = `
		update warren.live_job set token = nextval('warren.run_token'), worker = 'host:12345:abcdef', started_at = now(), max_retries = 3
		where id between $1 and $2`
	bareEnd = `
		with ended as (delete from warren.live_job where id between $1 and $2 returning *)
		insert into warren.ended_job (id, enqueued_at, not_before, started_at, ended_at, max_retries, retries, args_size, priority,
		                              latest, state, kind, queue, worker, args)
		select id, enqueued_at, not_before, started_at, now(), max_retries, retries, args_size, priority, latest, 'succeeded', kind,
		       queue, worker, args
		from ended`
)

// floorFeatures show what bounds the comparisons: no client of these tables can be faster.
func floorFeatures() []feature {
	settled := inTurn(fill(plain), func(ctx context.Context, s *site, _ int) error { return s.settle(ctx) })
	return []feature{
		{name: "floor: bare inserts, 2 connections", jobs: drainJobs, run: bare(chunk, 2, bareInsert), verify: all(waiting)},
		{
			name: "floor: bare claims and ends of 2,000, 2 connections", jobs: drainJobs, prepare: settled,
			run: bare(2000, 2, bareClaim, bareEnd), verify: all(succeeded),
		},
		{
			name: "floor: bare claims and ends of one, 1 connection", jobs: 5000, prepare: settled,
			run: bare(1, 1, bareClaim, bareEnd), verify: all(succeeded),
		},
	}
}

// bare runs the statements, each with a commit of its own, for one range of ids after another.
func bare(size, connections int, statements ...string) step {
	return func(ctx context.Context, s *site, jobs int) error {
		return share((jobs+size-1)/size, connections, func(n int) error {
			for _, statement := range statements {
				if _, err := s.pool.Exec(ctx, statement, n*size+1, min((n+1)*size, jobs)); err != nil {
					return err
				}
			}
			return nil
		})
	}
}
