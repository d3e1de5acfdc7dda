-- How a job ends, and is purged at last.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- End: the one way out of live_job, for every outcome.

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

-- Starts the next job on each of the locked keys that these runs have just held, if the worker can run it. That saves
-- a busy key the second commit of each job. It leaves queues with limits to a claim, which locks their rows last.
create function warren.pass_keys_on(w warren.worker, slots integer, keys text[], tokens bigint[]) returns warren.runs
language plpgsql as $$
declare
    turns warren.offer[];
    ids bigint[];
    runs warren.runs;
begin
    select array_agg((0, id, queue, key, supersedes)::warren.offer), array_agg(id) into turns, ids
    from (
        select next.id, next.queue, held.key, next.supersedes
        from unnest(keys, tokens) held (key, token), warren.next_in_line(held.key) next
        where held.token = (select token from warren.record_lock where key = held.key)
          and warren.can_run(w, next.kind, next.queue, next.not_before, clock_timestamp()) and not next.paused
          and not warren.is_taken(warren.advisory('wanted', held.key))
          and not exists (select from warren.queue_limit where name = any (w.queues))
        limit slots
    ) ready;
    if turns is not null then
        runs := warren.start_jobs(w, ids);
        perform warren.hand_over_keys(w, runs, turns);
    end if;
    return runs;
end $$;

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
begin
    call warren.begin_work(moves_jobs => true);
    ended := warren.end_runs(array(
        select (id, token, key, verdict, result, error, delay, null, coalesce(more, 0))::warren.outcome
        from (select unnest(ids) as id, unnest(tokens) as token, unnest(keys) as key, unnest(verdicts) as verdict,
                     unnest(results) as result, unnest(errors) as error, unnest(delays) as delay, unnest(mores) as more) given
        order by id -- as claims go: one that lost the race for these jobs locks them all the same
    ), retry_delay, case when slots > 0 then warren.claimant(worker_id, epoch, false) end, slots);
    runs := ended.runs;
    refused := ended.refused;
    busy := ended.busy;
    completed := ended.completed;
    call warren.conclude(null, ended.notices, busy, notices);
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

-- =====================================================================================================================
-- Rescue: the end of the runs of lost workers, and the search for jobs that nothing would start.

-- Takes back the jobs of workers whose lease ran out, and the keys of sessions whose lease did. It skips whatever is
-- locked, and is called again until their rows are gone.
--
-- A worker cannot renew while Postgres is away, so none is declared lost until the server has been up, and the
-- caller in steady touch with it, for that worker's whole lease. steady is null if the caller never lost touch.
create procedure warren.rescue(steady interval, out rescued bigint[], out notices warren.notices)
language plpgsql as $$
declare
    w warren.worker;
    running bigint[];
    outcomes warren.outcome[];
    ended record;
    announce warren.notice[];
    keys text[];
    tokens bigint[];
    none_busy bigint[];
begin
    call warren.begin_work(moves_jobs => true);
    select array_agg(key), array_agg(token) into keys, tokens
    from (select key, token from warren.record_lock where expires_at < now() limit 20000 for update skip locked) lapsed;
    perform warren.join_lines(keys, clock_timestamp());
    announce := warren.release_keys(keys, tokens);

    for w in
        select * from warren.worker
        where lost or greatest(seen_at, pg_postmaster_start_time(), now() - steady) + lease < now()
        for update skip locked
    loop
        update warren.worker set lost = true, epoch = epoch + 1 where id = w.id and not lost;
        running := array(select id from warren.live_job where worker = w.id);
        -- One of these jobs may have killed the worker. Their retries are spread out, the more widely the more
        -- often they have failed, so that it does not take the same neighbours down again.
        outcomes := array(
            select (id, token, key, 'failed', null, format('worker %s was lost while it ran the job', w.id),
                    warren.backoff(retries, w.retry_delay) + random() * greatest('1 s', least(retries, 10) * w.lease),
                    null, 0)::warren.outcome
            from warren.live_job where id = any (running) and worker = w.id for update skip locked);
        ended := warren.end_runs(outcomes, w.retry_delay, w, slots => 0);
        announce := announce || ended.notices;
        rescued := rescued || array(select id from unnest(outcomes) where token not in (select unnest(ended.busy)));
        if cardinality(outcomes) = cardinality(running) and ended.busy is null then
            delete from warren.worker where id = w.id;
        end if;
    end loop;
    call warren.then_check_dependants(null, none_busy, announce);
    notices := warren.pack(announce);
    commit;
end $$;

-- The kinds that wait near the front of a queue while no live worker serves them there.
create function warren.unserved(of_queue text) returns setof text language sql stable set enable_sort = off set jit = off as $$
    select kind
    from (select kind from (select kind from warren.live_job where queue = of_queue and not parked
                            order by priority, not_before limit 10000) front
          group by kind offset 0) kinds
    where not warren.is_served(kind, of_queue)
$$;

-- A safety net that should never catch anything: wakes jobs that are parked behind nothing. It looks at up to
-- 1000 lines after the key in bookmark, and moves that on; '' starts over.
create procedure warren.repair(inout bookmark text, out notices warren.notices) language plpgsql as $$
declare
    keys text[];
    busy_keys text[];
begin
    call warren.begin_work(moves_jobs => false);
    with recursive line (key, n) as (
        select bookmark collate "C", 0
        union all
        select (select key from warren.live_job where key > line.key and place is not null order by key limit 1), n + 1
        from line where key is not null and n < 1000
    )
    select coalesce(max(key) filter (where n = 1000), ''),
           array_agg(key) filter (where n > 0
               and not exists (select from warren.record_lock l where l.key = line.key offset 0)
               and exists (select from warren.next_in_line(line.key) where parked and not paused)
               -- An offer for any job of a line moves the line on, so none may be due to come.
               and not exists (select from warren.live_job j
                               where j.key = line.key and j.place is not null and j.parked is false and not j.paused
                                 and j.not_before <= now() and warren.is_served(j.kind, j.queue) offset 0))
    into bookmark, keys
    from line;
    if keys is not null then
        busy_keys := warren.lock_keys(keys);
        notices := warren.pack(warren.release_keys(array(select unnest(keys) except select unnest(busy_keys))));
    end if;
    commit;
end $$;

-- =====================================================================================================================
-- Purge: the removal of chains that ended long ago.

-- Takes one small step from the bookmark, and moves that on; 0 is both the start and the end. Chains go whole, by
-- the state and the end of their last link.
--
-- It needs no index of its own: ids rise with the time of enqueue, and no job ends before it is enqueued.
create procedure warren.purge(
    age interval, failed_age interval, dry_run boolean, inout bookmark bigint, out chains integer
) language plpgsql as $$
declare
    step constant integer := 2000;
    last_links bigint[];
    links bigint[];
begin
    call warren.begin_work(moves_jobs => false);
    select array_agg(id) filter (
               where next_job_id is null and ended_at < now() - case state when 'failed' then failed_age else age end),
           case when count(*) = step and min(enqueued_at) < now() - least(age, failed_age) then max(id) else 0 end
    into last_links, bookmark
    from (select id, next_job_id, state, enqueued_at, ended_at from warren.ended_job
          where id > bookmark order by id limit step) page;

    if not dry_run then -- the lock keeps a retry by hand from adding a link meanwhile
        last_links := array(select id from warren.ended_job where id = any (last_links) and next_job_id is null
                            for update skip locked);
    end if;
    -- A chain stays while a job is still to run after it.
    with recursive chain (last, id) as (
        select id, id from unnest(last_links) id
        union all
        select last, previous_job_id
        from chain, lateral (select previous_job_id from warren.ended_job where id = chain.id offset 0) link
        where previous_job_id is not null
    )
    select array_agg(id) filter (where id = last), array_agg(id) into last_links, links
    from chain
    where last not in (select last from chain c where exists (select from warren.dependency where after_id = c.id offset 0));

    if not dry_run then
        with gone as (delete from warren.ended_job where id = any (links) returning id, kind, idempotency_key)
        delete from warren.idempotency_key k using gone
        where k.key between gone.idempotency_key and gone.idempotency_key and k.kind between gone.kind and gone.kind
          and k.job_id - gone.id = 0;
        delete from warren.large_args where first_job_id = any (links);
        delete from warren.job_progress where job_id = any (links);
        delete from warren.job_message where job_id = any (links);
    end if;
    chains := coalesce(cardinality(last_links), 0);
    commit;
end $$;

-- +goose StatementEnd
