-- End: the one way out of live_job, for every outcome.
-- +goose Up
-- +goose StatementBegin

-- verdict      the job
-- succeeded    ends so
-- superseded   ends so
-- cancelled    ends so, as does a job that is cancelling with any verdict but succeeded
-- failed       ends so, and is retried if it has a retry left
-- permanent    fails for good
-- postponed    runs again without spending a retry; with max_retries 0 it fails, because it has started
-- unstarted    waits again; its handler was never called
create type warren.outcome as (
    id bigint, token bigint, key text, verdict text, result json, error text,
    delay interval, -- until the next run; null for the usual backoff
    superseded_by bigint,
    -- It stands for so many more runs without keys, whose ids and tokens follow on from its own.
    more integer
);

create function warren.backoff(retries integer, retry_delay interval) returns interval
language sql immutable as $$ select least(retries * retry_delay, '100 years') $$;

-- Stores outcomes whose keys are locked. Those whose token is no longer the job's are left out of stored.
-- completed_ids had committed their own success, whatever their verdicts.
-- A job that runs again goes to place -1: it was the head of its line when it started, and stays so.
create function warren.end_jobs(
    outcomes warren.outcome[], retry_delay interval, out stored bigint[], out completed_ids bigint[],
    out notices warren.notice[]
) language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    limited constant text[] := (select array_agg(name) from warren.queue_limit);
    freed text[]; -- a limited queue for each of its runs that ends
    gone text[];  -- and for each of its jobs that leaves no retry
    awaited_ids bigint[];
    pending_ids bigint[];
begin
    if exists (select from unnest(outcomes) where verdict in ('unstarted', 'postponed')) then
        perform from warren.live_job where id = any (array(select id from unnest(outcomes))) order by id for no key update;
        with put_back as (
            update warren.live_job j
            set token = 0, worker = null, started_at = null, not_before = moment + coalesce(o.delay, '0'),
                place = case when j.key is not null then -1 end
            from unnest(outcomes) o
            where j.id between o.id and o.id and j.token = o.token and not j.completed and not j.cancelling
              and o.verdict in ('unstarted', 'postponed') and (o.verdict = 'unstarted' or j.max_retries > 0)
            returning j.*
        )
        select array_agg(id), array_agg((id, kind, queue, priority, not_before - moment)::warren.notice),
               array_agg(queue) filter (where queue = any (limited))
        into stored, notices, freed
        from put_back;
    end if;

    with ended as (
        delete from warren.live_job j
        using unnest(outcomes) o
        where j.id between o.id and o.id + o.more and j.token = o.token + (j.id - o.id)
        returning -- first what most readers of this need, so that they unpack no more of the row
            case when not j.completed and not j.cancelling and o.verdict = 'failed' and j.retries < j.max_retries
                 then nextval('warren.job_id') end as next_job_id,
            j.id, j.pending, j.awaited, j.completed, j.started_at, j.queue, j.enqueued_at, j.not_before, j.max_retries, j.retries,
            j.args_size, j.priority, j.latest, j.paused, j.kind, j.worker, j.args, j.key, j.timeout, j.metadata,
            j.first_job_id, j.previous_job_id, j.idempotency_key, j.batch, j.after, o.superseded_by, o.delay,
            case when j.completed then 'succeeded'
                 when o.verdict in ('succeeded', 'superseded', 'cancelled') then o.verdict
                 when j.cancelling then 'cancelled'
                 else 'failed' end as state,
            coalesce(o.result, j.result) as result,
            case when not j.completed and not j.cancelling then o.error end as error
    ), recorded as (
        insert into warren.ended_job (id, first_job_id, previous_job_id, next_job_id, superseded_by, enqueued_at,
                                      not_before, started_at, ended_at, timeout, max_retries, retries, args_size,
                                      priority, latest, state, kind, queue, key, worker, args, metadata, result, error,
                                      idempotency_key, batch, after)
        select id, first_job_id, previous_job_id, next_job_id, superseded_by, enqueued_at,
               not_before, started_at, moment, timeout, max_retries, retries, args_size,
               priority, latest, state, kind, queue, key, worker, args, metadata, result, error, idempotency_key, batch, after
        from ended
    ), retried as (
        insert into warren.live_job (id, place, first_job_id, previous_job_id, enqueued_at, not_before, timeout,
                                     max_retries, retries, args_size, priority, latest, kind, queue, key, args,
                                     metadata, paused, idempotency_key, batch, after)
        select next_job_id, case when key is not null then -1 end, coalesce(first_job_id, id), id, moment,
               moment + coalesce(delay, warren.backoff(retries, retry_delay)), timeout,
               max_retries, retries + 1, args_size, priority, latest, kind, queue, key, args, metadata, paused,
               idempotency_key, batch, after
        from ended where next_job_id is not null
        returning (id, kind, queue, priority, not_before - moment)::warren.notice as notice
    )
    select stored || array_agg(id), notices || array(select notice from retried),
           freed || array_agg(queue collate "default") filter (where queue = any (limited) and started_at is not null),
           array_agg(queue) filter (where queue = any (limited) and next_job_id is null),
           array_agg(id) filter (where awaited), array_agg(id) filter (where pending), array_agg(id) filter (where completed)
    into stored, notices, freed, gone, awaited_ids, pending_ids, completed_ids
    from ended;

    if pending_ids is not null then
        delete from warren.dependency where job_id = any (pending_ids);
    end if;
    if awaited_ids is not null then
        insert into warren.ended_prerequisite select unnest(awaited_ids);
        perform set_config('warren.has_news', 'on', true);
    end if;
    if gone is not null then
        perform warren.tally(name, -cardinality(array_positions(gone, name::text collate "default")))
        from warren.queue_limit where name = any (gone) and max_waiting is not null;
    end if;
    if freed is not null then
        notices := notices || warren.refill(freed, freed);
    end if;
end $$;

-- Claimed jobs, as their worker gets them. The arrays from rare_id on have only the jobs that set any of those fields.
create type warren.runs as (
    started_at timestamptz[], -- one for all
    id bigint[], token bigint[], enqueued_at timestamptz[], not_before timestamptz[], max_retries integer[],
    priority smallint[], kind text[], queue text[], key text[], args json[],
    rare_id bigint[], first_job_id bigint[], previous_job_id bigint[], timeout interval[], retries integer[],
    args_size integer[], latest boolean[], metadata json[], idempotency_key text[], batch text[], after text[]
);

-- Ends runs and frees their keys. Runs whose keys are busy are left alone, for the caller to send again.
-- With slots, the worker w takes over up to so many of the keys, for the runs that are next on them.
create function warren.end_runs(
    outcomes warren.outcome[], retry_delay interval, w warren.worker, slots integer,
    out refused bigint[], out busy bigint[], out completed bigint[], out notices warren.notice[], out runs warren.runs
) language plpgsql as $$
declare
    keys text[] := array(select distinct key from unnest(outcomes) where key is not null);
    busy_keys text[];
    tokens bigint[];
    ended record;
begin
    if keys <> '{}' then
        busy_keys := warren.lock_keys(keys);
        if busy_keys <> '{}' then
            busy := array(select token from unnest(outcomes) where key in (select unnest(busy_keys)));
            outcomes := array(select o from unnest(outcomes) o where key is null or key not in (select unnest(busy_keys)));
        end if;
    end if;

    ended := warren.end_jobs(outcomes, retry_delay);
    notices := ended.notices;
    completed := ended.completed_ids;
    if coalesce(cardinality(ended.stored), 0) < (select sum(1 + more) from unnest(outcomes)) then
        refused := array(select generate_series(id, id + more) from unnest(outcomes) except all select unnest(ended.stored));
    end if;

    if keys <> '{}' then
        select array_agg(key), array_agg(token) into keys, tokens from unnest(outcomes) where key is not null;
        perform warren.join_lines(keys, clock_timestamp());
        if slots > 0 then
            runs := warren.pass_keys_on(w, slots, keys, tokens);
        end if;
        if cardinality(runs.id) is distinct from cardinality(keys) then
            notices := notices || warren.release_keys(keys, tokens);
        end if;
    end if;
end $$;

-- A worker's outcomes. refused has the ids of runs that were taken back; busy has tokens.
create procedure warren.finish(
    ids bigint[], tokens bigint[], keys text[], verdicts text[], results json[], errors text[], delays interval[],
    mores integer[], retry_delay interval, worker_id text, epoch bigint, slots integer,
    out refused bigint[], out busy bigint[], out completed bigint[], out notices warren.notices, out runs warren.runs
) language plpgsql as $$
declare
    ended record;
    announce warren.notice[];
begin
    call warren.begin_work(moves_jobs => true);
    ended := warren.end_runs(array(
        select (id, token, key, verdict, result, error, delay, null, coalesce(more, 0))::warren.outcome
        from unnest(ids, tokens, keys, verdicts, results, errors, delays, mores)
            as u (id, token, key, verdict, result, error, delay, more)
        order by id -- as claims go: one that lost the race for these jobs locks them all the same
    ), retry_delay, case when slots > 0 then warren.claimant(worker_id, epoch, false) end, slots);
    runs := ended.runs;
    refused := ended.refused;
    busy := ended.busy;
    completed := ended.completed;
    announce := ended.notices;
    if warren.has_news() then
        call warren.then_check_dependants(null, busy, announce);
    end if;
    notices := warren.pack(announce);
    commit;
end $$;

-- A handler completes its job inside its own transaction by inserting here. The trigger runs at the commit, so
-- the job's row is never locked across a round trip, and a run that was taken back cannot commit.
-- The job keeps its key until the handler returns; whatever ends it then finds it completed.
create table warren.completion (
    job_id bigint not null,
    token  bigint not null,
    result json
) with (vacuum_truncate = off);

create function warren.complete() returns trigger language plpgsql set enable_seqscan = off set jit = off as $$
begin
    update warren.live_job set completed = true, result = new.result
    where id = new.job_id and token = new.token and not completed;
    if not found then
        raise object_not_in_prerequisite_state using
            message = format('job %s was taken back from this run or is completed already', new.job_id);
    end if;
    delete from warren.completion where ctid = new.ctid;
    return null;
end $$;

create constraint trigger complete after insert on warren.completion
    deferrable initially deferred for each row execute function warren.complete();

-- +goose StatementEnd
