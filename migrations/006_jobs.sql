-- How people see jobs and control them.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- The jobs as users see them.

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

-- =====================================================================================================================
-- Control: cancel, pause, resume and retry by hand. Each acts on the last link of a job's chain.

-- Pairs each id with its chain's last link.
create type warren.target as (asked bigint, id bigint);

create function warren.targets(ids bigint[]) returns warren.target[] language sql stable as $$
    select array(select (id, warren.last_link(id, false))::warren.target from unnest(ids) id)
$$;

-- action is cancel, pause or resume. done has the ids whose chains are now as asked, and busy those to send again.
-- A running job is only marked: its worker hears of that with its next heartbeat.
create procedure warren.control(action text, ids bigint[], out done bigint[], out busy bigint[])
language plpgsql as $$
declare
    targets warren.target[];
    links bigint[];
    keys text[];
    busy_keys text[];
    held bigint[];
    queues text[];
    notices warren.notice[];
begin
    call warren.begin_work(moves_jobs => true);
    targets := warren.targets(ids);
    links := array(select id from unnest(targets));
    keys := array(select distinct key from (select key, token from warren.live_job where id = any (links) offset 0) j
                  where key is not null and token = 0);
    busy_keys := warren.lock_keys(keys);
    keys := array(select unnest(keys) except select unnest(busy_keys));
    held := array(select id from warren.live_job
                  where id = any (links) and (token <> 0 or key is null or key in (select unnest(keys)))
                  for no key update skip locked);

    with marked as (
        update warren.live_job set cancelling = cancelling or action = 'cancel', paused = action = 'pause' and not cancelling
        where id = any (held)
        returning id, kind, queue, priority, not_before, token
    )
    select array_agg(distinct queue),
           array_agg((id, kind, queue, priority, '0')::warren.notice) filter (where action = 'resume' and token = 0)
    into queues, notices
    from marked;
    if action = 'cancel' then
        notices := (warren.end_jobs(array(select (id, 0, null, 'cancelled', null, null, null, null, 0)::warren.outcome
                                          from unnest(held) id), '0')).notices;
    end if;
    perform warren.join_lines(keys, clock_timestamp());
    perform warren.announce(notices || warren.release_keys(keys) || warren.refill(queues, null));

    -- A link that we did not get is busy, unless it had ended for good.
    select array_agg(asked) filter (where got or action = 'cancel' and ending = 'cancelled'),
           array_agg(asked) filter (where not got and ending is null)
    into done, busy
    from (select asked, id in (select unnest(held)) as got,
                 (select state from warren.ended_job where id = t.id and next_job_id is null) as ending
          from unnest(targets) t offset 0) outcome;
    if warren.has_news() then
        notices := null;
        call warren.then_check_dependants(null, busy, notices);
        perform warren.announce(notices);
    end if;
    commit;
end $$;

-- Gives each chain that has ended a new link, with a fresh set of retries, at the back of its line.
-- One that never got to start waits again for the jobs that it is to run after.
-- Like every retry, it is never refused for a full queue.
create procedure warren.retry(ids bigint[], out done bigint[]) language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    targets warren.target[];
    retried bigint[];
    notices warren.notice[];
begin
    call warren.begin_work(moves_jobs => true);
    targets := warren.targets(ids);
    with linked as (
        update warren.ended_job set next_job_id = nextval('warren.job_id')
        where id = any (array(select id from unnest(targets))) and next_job_id is null
        returning *, after is not null and started_at is null and retries = 0 as waits
    ), added as (
        insert into warren.live_job (id, place, first_job_id, previous_job_id, enqueued_at, not_before, timeout,
                                     max_retries, args_size, priority, latest, kind, queue, key, args, metadata,
                                     idempotency_key, batch, after, pending)
        select next_job_id, case when key is not null and not waits then next_job_id end, coalesce(first_job_id, id), id,
               moment, moment, timeout, max_retries, args_size, priority, latest, kind, queue, key, args, metadata,
               idempotency_key, batch, after, waits
        from linked
        returning id, previous_job_id, pending, after, (id, kind, queue, priority, '0')::warren.notice as notice
    ), depending as (
        insert into warren.dependency select id, unnest(after) from added where pending
    )
    select array_agg(previous_job_id), array_agg(notice) into retried, notices from added;
    perform warren.tally(n.queue, count(*))
    from unnest(notices) n join warren.queue_limit q on q.name = n.queue and q.max_waiting is not null
    group by n.queue;
    perform warren.announce(notices);
    done := array(select asked from unnest(targets) where id in (select unnest(retried)));
    commit;
end $$;

-- +goose StatementEnd
