-- Claim: the one way for a job to start, whether its id came from the broker or from a sweep.
-- +goose Up
-- +goose StatementBegin

-- Claimed jobs, as their worker gets them.
create type warren.runs as (
    id bigint[], token bigint[], first_job_id bigint[], previous_job_id bigint[], enqueued_at timestamptz[],
    not_before timestamptz[], started_at timestamptz[], timeout interval[], max_retries integer[], retries integer[],
    args_size integer[], priority smallint[], latest boolean[], kind text[], queue text[], key text[], args json[],
    metadata json[]
);

create function warren.args_of(chain bigint) returns json language plpgsql stable set enable_seqscan = off as $$
begin
    return (select args from warren.large_args where first_job_id = chain);
end $$;

create function warren.is_served(kind text, queue text) returns boolean language sql stable as $$
    select exists (
        select from warren.worker w
        where not w.lost and w.seen_at + w.lease > now() and kind = any (w.kinds) and queue = any (w.queues)
    )
$$;

-- Holds the worker's epoch steady until the commit, or raises.
create function warren.claimant(worker_id text, worker_epoch bigint) returns warren.worker language plpgsql as $$
declare
    w warren.worker;
begin
    select * into w from warren.worker where id = worker_id and epoch = worker_epoch and not lost for key share;
    if not found then
        raise object_not_in_prerequisite_state using
            message = format('worker %s no longer has epoch %s', worker_id, worker_epoch);
    end if;
    return w;
end $$;

-- A waiting job at position n of the ids that a worker offers to run.
create type warren.offer as (n integer, id bigint, key text, supersedes bigint[]);

-- The key gate. An offer for a keyed job stands for its whole line: turns has the job that is next in each line,
-- if the key is free and this worker can start it now. The other offers are parked.
create function warren.take_turns(
    w warren.worker, offers warren.offer[], offered_at timestamptz,
    out turns warren.offer[], out locked text[], out busy bigint[], out to_park bigint[]
) language plpgsql as $$
declare
    busy_keys text[];
begin
    locked := array(select distinct key from unnest(offers));
    busy_keys := warren.lock_keys(locked);
    if busy_keys <> '{}' then
        busy := array(select id from unnest(offers) where key = any (busy_keys));
        locked := array(select unnest(locked) except select unnest(busy_keys));
    end if;
    perform warren.join_lines(locked, offered_at);

    with line as (
        select o.*, next.id as next_id, next.supersedes,
               next.not_before <= clock_timestamp() and next.kind = any (w.kinds) and next.queue = any (w.queues)
                   as ready
        from (select key, min(n) as n, array_agg(id) as ids from unnest(offers) where key <> all (busy_keys)
              group by key) o
        left join lateral (
            select * from warren.next_in_line(o.key)
            where (select token is null from warren.record_lock where key = o.key)
            offset 0
        ) next on true
    )
    select array(select (n, next_id, key, supersedes)::warren.offer from line where ready),
           array(select unnest(array_remove(ids, next_id)) from line where ids <> array[next_id])
    into turns, to_park;
end $$;

-- Marks jobs as running, and gives the keyed ones their locked keys.
create function warren.start_jobs(w warren.worker, starting warren.offer[], keyed boolean) returns warren.runs
language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    runs warren.runs;
    superseded warren.outcome[];
begin
    with started as (
        update warren.live_job j
        set token = nextval('warren.run_token'), worker = w.id, started_at = moment, parked = false,
            max_retries = coalesce(j.max_retries, w.max_retries[array_position(w.kinds, j.kind)])
        where j.id = any (array(select id from unnest(starting))) and j.token = 0 and j.not_before <= moment
        returning id, token, first_job_id, previous_job_id, enqueued_at, not_before, started_at, timeout, max_retries,
                  retries, args_size, priority, latest, kind, queue, key, args, metadata
    )
    select array_agg(id), array_agg(token), array_agg(first_job_id), array_agg(previous_job_id),
           array_agg(enqueued_at), array_agg(not_before), array_agg(started_at), array_agg(timeout),
           array_agg(max_retries), array_agg(retries), array_agg(args_size), array_agg(priority), array_agg(latest),
           array_agg(kind), array_agg(queue), array_agg(key),
           -- Args above 16 KiB are left out: the worker fetches those as its memory allows.
           array_agg(coalesce(args, case when args_size <= 16384 then warren.args_of(coalesce(first_job_id, id)) end)),
           array_agg(metadata)
    into runs
    from started;

    if keyed then
        update warren.record_lock l
        set token = r.token, job_id = r.id, worker = w.id, queued_at = r.not_before, since = moment
        from unnest(runs.id, runs.token, runs.key, runs.not_before) r (id, token, key, not_before)
        where l.key between r.key and r.key;

        superseded := array(select (old, 0, s.key, 'superseded', null, null, null, s.id)::warren.outcome
                            from unnest(starting) s, unnest(s.supersedes) old where s.supersedes is not null);
        if cardinality(superseded) > 0 then
            perform warren.end_jobs(superseded, w.retry_delay);
        end if;
    end if;
    return runs;
end $$;

-- Goes through ids in order until it has seen look waiting jobs, and starts at most slots of them.
-- Each of the first examined ids is then running, ended, parked, in busy, or in notices if it is worth
-- announcing again. The worker keeps the rest for its next claim.
create function warren.claim_jobs(
    w warren.worker, ids bigint[], slots integer, look integer,
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out unknown bigint[],
    out notices warren.notice[]
) language plpgsql as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    startable warren.offer[];
    keyed warren.offer[];
    not_now integer[];
    waiting integer;
    gate record;
begin
    select array_agg((n, id, null, null)::warren.offer) filter (where ready and key is null),
           array_agg((n, id, key, null)::warren.offer) filter (where ready and key is not null),
           array_agg(n) filter (where not ready),
           count(*), case when count(*) = look then max(n) else cardinality(ids) end
    into startable, keyed, not_now, waiting, examined
    from (
        select o.n, j.id, j.key, j.not_before <= moment and j.kind = any (w.kinds) and j.queue = any (w.queues) as ready
        from unnest(ids) with ordinality o (id, n),
             lateral (select id, key, kind, queue, not_before, token, parked from warren.live_job where id = o.id
                      offset 0) j
        where j.token = 0 and not j.parked
        limit look
    ) offered;

    if keyed is not null then
        gate := warren.take_turns(w, keyed, moment);
        busy := gate.busy;
        startable := array(select o from unnest(startable || gate.turns) o order by n);
    end if;
    if cardinality(startable) > slots then
        examined := startable[slots + 1].n - 1;
        startable := startable[:slots];
    end if;
    if cardinality(startable) > 0 then
        runs := warren.start_jobs(w, startable, keyed is not null);
    end if;

    parked := 0;
    if keyed is not null then
        update warren.live_job set parked = true where id = any (gate.to_park) and token = 0;
        get diagnostics parked = row_count;
        notices := warren.release_keys(array(select unnest(gate.locked) except select unnest(runs.key)));
    end if;

    -- A job that is not due hops on. One that only other workers serve is passed on, ever more slowly, until
    -- it is old enough to leave to their sweeps.
    if not_now is not null then
        notices := notices || array(
            select (id, kind, queue, priority, greatest(not_before - moment, (moment - not_before) / 4))::warren.notice
            from warren.live_job
            where id = any (array(select ids[n] from unnest(not_now) n where n <= examined))
              and (not_before > moment or not_before > moment - interval '10 s' and warren.is_served(kind, queue)));
    end if;
    if waiting < examined then
        unknown := array(
            select o.id from unnest(ids[:examined]) o (id)
            where not exists (select from warren.ended_job where id = o.id offset 0)
              and not exists (select from warren.live_job where id = o.id offset 0));
    end if;
end $$;

create procedure warren.claim(
    worker_id text, epoch bigint, slots integer, look integer, ids bigint[],
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out unknown bigint[],
    out notices warren.notices
) language plpgsql as $$
declare
    claimed record;
begin
    call warren.begin_work();
    claimed := warren.claim_jobs(warren.claimant(worker_id, epoch), ids, slots, look);
    runs := claimed.runs;
    examined := claimed.examined;
    parked := claimed.parked;
    busy := claimed.busy;
    unknown := claimed.unknown;
    notices := warren.pack(claimed.notices);
    commit;
end $$;

-- How far a sweep has come among the jobs of one queue and priority.
create type warren.lane as (queue text, priority smallint, not_before timestamptz, id bigint);

-- Finds due jobs, the most urgent first, and claims them; those it found but could not deal with are in busy.
-- It goes on from the bookmark of the worker's last sweep, so that it does not wade again through rows that an
-- old snapshot keeps from vacuum. A null bookmark starts from the heads, and so finds jobs that committed late.
create procedure warren.sweep(
    worker_id text, epoch bigint, slots integer, look integer, inout bookmark text,
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out notices warren.notices
) language plpgsql as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    w warren.worker;
    lane warren.lane;
    lanes warren.lane[];
    ids bigint[] := '{}';
    claimed record;
begin
    call warren.begin_work();
    w := warren.claimant(worker_id, sweep.epoch);
    for lane in
        select * from unnest(coalesce(bookmark::warren.lane[], array(
            select (q, p, '-infinity', 0)::warren.lane from unnest(w.queues) q, generate_series(1, 4) p)))
        order by priority, random()
    loop
        if cardinality(ids) < look then
            -- The row lock makes sweeps that run together take different jobs. A keyed job must not be locked
            -- before its key is.
            select ids || array_agg(id), max(not_before), (array_agg(id))[count(*)]
            into ids, lane.not_before, lane.id
            from (
                select j.id, j.not_before from warren.live_job j
                where not j.parked and j.queue = lane.queue and j.priority = lane.priority
                  and (j.not_before, j.id) > (lane.not_before, lane.id) and j.not_before <= moment
                  and j.token = 0 and j.kind = any (w.kinds)
                  and (j.key is not null or exists (
                      select from warren.live_job where ctid = j.ctid and token = 0 for no key update skip locked))
                order by j.not_before, j.id
                limit look - cardinality(ids)
            ) due;
            if cardinality(ids) < look then -- at the lane's end; stay a little behind, for commits in flight
                lane := (lane.queue, lane.priority, moment - interval '1 s', 0);
            end if;
        end if;
        lanes := lanes || lane;
    end loop;
    bookmark := lanes::text;

    examined := cardinality(ids);
    parked := 0;
    if ids <> '{}' then
        claimed := warren.claim_jobs(w, ids, slots, look);
        runs := claimed.runs;
        parked := claimed.parked;
        busy := claimed.busy || ids[claimed.examined + 1:];
        notices := warren.pack(claimed.notices);
    end if;
    commit;
end $$;

-- For a worker that does not know whether its last claim committed: waits that claim out, shuts out any that is
-- still on its way, and returns the worker's runs other than those it knows. epoch is null if the worker is lost.
create procedure warren.adopt(
    worker_id text, known_tokens bigint[], out epoch bigint, out ids bigint[], out tokens bigint[], out keys text[]
) language plpgsql as $$
begin
    call warren.begin_work();
    update warren.worker w set epoch = w.epoch + 1 where id = worker_id and not lost returning w.epoch into epoch;
    if found then
        select array_agg(id), array_agg(token), array_agg(coalesce(key, '')) into ids, tokens, keys
        from warren.live_job where worker = worker_id and token <> all (known_tokens);
    end if;
    commit;
end $$;

-- +goose StatementEnd
