-- The jobs as users see them.
-- +goose Up
-- +goose StatementBegin

-- The job that a waiting, due job stands behind: one that it is to run after, else the holder of its key,
-- else the head of its line. It runs as its owner, so that a role can be granted the view alone.
create function warren.blocker(job bigint) returns bigint
language plpgsql stable security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    j warren.live_job;
begin
    select * into j from warren.live_job where id = job;
    if j.pending then
        return (select l.id from warren.dependency d,
                     lateral (select id from warren.live_job where id = (select warren.last_link(d.after_id, true))
                              offset 0) l
                where d.job_id = job limit 1);
    end if;
    return coalesce((select job_id from warren.record_lock where key = j.key), (
        select head.id
        from (select * from warren.live_job where key = j.key and place is not null
              order by place, not_before, id limit 1) head
        where head.id <> j.id
          and (j.place is not null or head.place < 0 or head.not_before <= j.not_before)
          and (j.parked or head.paused or not (head.latest and j.latest and head.kind = j.kind)) -- else it supersedes it
    ));
end $$;

-- Public. Every attempt, live and ended.
create view warren.jobs as
select id, kind, queue, key,
       case when ended_at is not null then state
            when started_at is not null then 'running'
            when not_before > statement_timestamp() then 'scheduled'
            when gated and (warren.blocker(id) is not null
                            or (select holder from warren.record_lock l where l.key = j.key and job_id is null) is not null)
                then 'blocked'
            else 'queued' end as state,
       coalesce(args, (select args from warren.large_args a where a.first_job_id = coalesce(j.first_job_id, j.id))) as args,
       latest, priority, not_before, max_retries, timeout, metadata, retries,
       coalesce(first_job_id, id) as first_job_id, previous_job_id, next_job_id, superseded_by,
       case when gated and not_before <= statement_timestamp() then warren.blocker(id) end as blocked_by,
       worker, enqueued_at, started_at, ended_at, result, error, paused,
       case when gated then (select holder from warren.record_lock l where l.key = j.key and job_id is null) end as locked_by,
       (select json_strip_nulls(json_build_object('done', done, 'total', total, 'message', message))
        from warren.job_progress where job_id = j.id) as progress,
       (select json_agg(json_build_object('level', level, 'text', text) order by token, number)
        from warren.job_message where job_id = j.id) as messages,
       idempotency_key, batch, after
from (
    select id, kind, queue, key, args, latest, priority, not_before, max_retries, timeout, metadata, retries, first_job_id,
           previous_job_id, worker, enqueued_at, started_at, result, idempotency_key, batch, after,
           paused, token = 0 and (key is not null or pending) as gated, null as state, null::bigint as next_job_id,
           null::bigint as superseded_by, null::timestamptz as ended_at, null as error
    from warren.live_job
    union all
    select id, kind, queue, key, args, latest, priority, not_before, max_retries, timeout, metadata, retries, first_job_id,
           previous_job_id, worker, enqueued_at, started_at, result, idempotency_key, batch, after,
           false, false, state, next_job_id, superseded_by, ended_at, error
    from warren.ended_job
) j;

-- One row of the view. Planning a query on the view takes ten times as long as this does, whose plan is kept.
create function warren.read_job(job bigint) returns setof warren.jobs
language plpgsql stable strict set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return query select * from warren.jobs where id = job;
end $$;

create function warren.state_of(job bigint) returns text
language plpgsql stable strict set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
    return (select state from warren.jobs where id = job);
end $$;

-- The last link of a job's chain or, with superseders, of the chain that does its work now.
create function warren.last_link(job bigint, superseders boolean) returns bigint
language plpgsql stable strict set enable_seqscan = off set jit = off as $$
declare
    next bigint;
begin
    loop
        select coalesce(next_job_id, case when superseders then superseded_by end) into next
        from warren.ended_job where id = job;
        exit when next is null;
        job := next;
    end loop;
    return job;
end $$;

-- +goose StatementEnd
