-- The jobs as users see them.
-- +goose Up
-- +goose StatementBegin

-- The job that a waiting, due job stands behind: one that it is to run after, else the holder of its key,
-- else the head of its line.
create function warren.blocker(job bigint) returns bigint
language plpgsql stable set enable_seqscan = off set jit = off as $$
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

-- The session that holds a key.
create function warren.session_on(line text) returns text language sql stable strict as $$
    select holder from warren.record_lock where key = line and job_id is null
$$;

create function warren.progress_of(job bigint) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
    return (select json_strip_nulls(json_build_object('done', done, 'total', total, 'message', message))
            from warren.job_progress where job_id = job);
end $$;

create function warren.messages_of(job bigint) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
    return (select json_agg(json_build_object('level', level, 'text', text) order by token, number)
            from warren.job_message where job_id = job);
end $$;

-- Public. Every attempt, live and ended.
create view warren.jobs as
select id, kind, queue, key,
       case when token <> 0 then 'running'
            when not_before > statement_timestamp() then 'scheduled'
            when (key is not null or pending) and (warren.blocker(id) is not null or warren.session_on(key) is not null)
                then 'blocked'
            else 'queued' end as state,
       coalesce(args, warren.args_of(coalesce(first_job_id, id))) as args,
       latest, priority, not_before, max_retries, timeout, metadata, retries,
       coalesce(first_job_id, id) as first_job_id, previous_job_id, null::bigint as next_job_id,
       null::bigint as superseded_by,
       case when token = 0 and (key is not null or pending) and not_before <= statement_timestamp()
            then warren.blocker(id) end as blocked_by,
       worker, enqueued_at, started_at, null::timestamptz as ended_at, result, null::text as error,
       paused, case when token = 0 then warren.session_on(key) end as locked_by,
       warren.progress_of(id) as progress, warren.messages_of(id) as messages, idempotency_key, batch, after
from warren.live_job
union all
select id, kind, queue, key, state,
       coalesce(args, warren.args_of(coalesce(first_job_id, id))),
       latest, priority, not_before, max_retries, timeout, metadata, retries,
       coalesce(first_job_id, id), previous_job_id, next_job_id, superseded_by, null,
       worker, enqueued_at, started_at, ended_at, result, error,
       false, null, warren.progress_of(id), warren.messages_of(id), idempotency_key, batch, after
from warren.ended_job;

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
