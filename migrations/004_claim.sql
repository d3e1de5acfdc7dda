-- How a job starts, and what its worker says while it runs.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- Claim: the one way for a job to start, whether its id came from the broker or from a sweep.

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
--
-- Claims that want the same keys only undo each other's work, so workers that have met busy keys lately ask to go
-- in_turn. They wait for that before they hold any row.
create function warren.claimant(worker_id text, worker_epoch bigint, in_turn boolean) returns warren.worker
language plpgsql as $$
declare
    w warren.worker;
begin
    if in_turn then
        perform pg_advisory_xact_lock(warren.advisory('claims in turn', ''));
    end if;
    select * into w from warren.worker where id = worker_id and epoch = worker_epoch and not lost for key share;
    if not found then
        raise object_not_in_prerequisite_state using
            message = format('worker %s no longer has epoch %s', worker_id, worker_epoch);
    end if;
    return w;
end $$;

-- The stretches of consecutive ids in an array, each with the position of its first. Jobs that were enqueued together
-- tend to be claimed together, and one walk along the index costs far less than a descent for each.
create function warren.spans(ids bigint[]) returns table (low bigint, high bigint, n bigint) language sql immutable as $$
    select id, id + (lead(n, 1, cardinality(ids) + 1::bigint) over () - n - 1), n
    from unnest(ids) with ordinality u (id, n) where case when id > 0 then id - 1 is distinct from ids[n - 1] else true end
$$;

create function warren.can_run(w warren.worker, kind text, queue text, not_before timestamptz, moment timestamptz)
returns boolean language sql immutable as $$ select not_before <= moment and kind = any (w.kinds) and queue = any (w.queues) $$;

-- A waiting job at position n of the ids that a worker offers to run.
create type warren.offer as (n integer, id bigint, queue text, key text, supersedes bigint[]);

-- The key gate. An offer for a keyed job stands for its whole line: turns has the job that is next in each line,
-- if the key is free and this worker can start it now. The other offers are parked. A key that an application
-- waits for is left to it.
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
        busy := array(select id from unnest(offers) where key in (select unnest(busy_keys)));
        offers := array(select o from unnest(offers) o where key not in (select unnest(busy_keys)));
        locked := array(select distinct key from unnest(offers));
    end if;
    perform warren.join_lines(locked, offered_at);

    with line as (
        select o.*, next.id as next_id, next.queue, next.supersedes,
               warren.can_run(w, next.kind, next.queue, next.not_before, clock_timestamp()) and not next.paused as ready,
               (select warren.is_any_key_wanted()) and warren.is_taken(warren.advisory('wanted', o.key)) as wanted
        from (select key, min(n) as n, array_agg(id) as ids from unnest(offers) group by key) o
        left join lateral (
            select * from warren.next_in_line(o.key)
            where (select token is null from warren.record_lock where key = o.key)
            offset 0
        ) next on true
    )
    select array(select (n, next_id, queue, key, supersedes)::warren.offer from line where ready and not wanted),
           busy || array(select next_id from line where ready and wanted),
           array(select unnest(array_remove(ids, next_id)) from line where ids <> array[next_id])
    into turns, busy, to_park;
end $$;

-- The queue gate: drops the offers that these queues' limits leave no room for. opens_in is when a rate allows more.
-- The rows of the offers that remain are locked here without waiting, because we now hold the queues'.
create function warren.admit(
    inout offers warren.offer[], limited text[], out busy bigint[], out opens_in interval
) language plpgsql as $$
declare
    q warren.queue_limit;
    gate record;
begin
    -- An id that was announced twice must not take two places.
    offers := array(select job from (select distinct on (id) o as job, n from unnest(offers) o order by id, n) once
                    order by n);
    foreach q in array array(
        select l from warren.queue_limit l where name = any (limited) order by name for no key update
    ) loop
        gate := warren.room_to_run(q);
        if gate.room < (select count(*) from unnest(offers) where queue = q.name) then
            opens_in := least(opens_in, gate.opens_in);
            offers := array(
                select (n, id, queue, key, supersedes)::warren.offer
                from (select *, row_number() over (partition by queue order by n) as place from unnest(offers)) o
                where queue <> q.name or place <= gate.room order by n);
        end if;
    end loop;
    busy := array(select o.id from unnest(offers) o
                  where not exists (select from warren.live_job where id = o.id for no key update skip locked));
    if busy <> '{}' then
        offers := array(select o from unnest(offers) o where id not in (select unnest(busy)));
    end if;
end $$;

-- Marks jobs as running, in the order of their ids.
create function warren.start_jobs(w warren.worker, ids bigint[]) returns warren.runs
language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    runs warren.runs;
begin
    with started as (
        update warren.live_job j
        set token = nextval('warren.run_token'), worker = w.id, started_at = moment, parked = false,
            max_retries = coalesce(j.max_retries, w.max_retries[array_position(w.kinds, j.kind)])
        from (select low, high from warren.spans(ids) order by low) span
        where j.id between low and high and j.token = 0 and j.not_before <= moment and not j.paused
        returning j.latest or j.args is null
                      or num_nonnulls(first_job_id, timeout, metadata, idempotency_key, batch, after) > 0 as rare,
                  id, token, enqueued_at, not_before, max_retries, priority, kind, queue, key, args,
                  first_job_id, previous_job_id, timeout, retries, args_size, latest, metadata, idempotency_key, batch, after
    )
    select array[moment], array_agg(id), array_agg(token), array_agg(enqueued_at), array_agg(not_before),
           array_agg(max_retries), array_agg(priority), array_agg(kind), array_agg(queue), array_agg(key),
           -- Args above 16 KiB are left out: the worker fetches those as its memory allows.
           array_agg(coalesce(args, case when args_size <= 16384 then warren.args_of(coalesce(first_job_id, id)) end)),
           array_agg(id) filter (where rare), array_agg(first_job_id) filter (where rare),
           array_agg(previous_job_id) filter (where rare), array_agg(timeout) filter (where rare),
           array_agg(retries) filter (where rare), array_agg(args_size) filter (where rare),
           array_agg(latest) filter (where rare), array_agg(metadata) filter (where rare),
           array_agg(idempotency_key) filter (where rare), array_agg(batch) filter (where rare),
           array_agg(array_to_json(after)::text) filter (where rare)
    into runs
    from started;

    return runs;
end $$;

-- Gives the runs their locked keys, and ends the jobs that they supersede.
create function warren.hand_over_keys(w warren.worker, runs warren.runs, started warren.offer[]) returns void
language plpgsql as $$
declare
    superseded constant warren.outcome[] := array(
        select (old, 0, s.key, 'superseded', null, null, null, s.id, 0)::warren.outcome
        from unnest(started) s, unnest(s.supersedes) old where s.supersedes is not null);
begin
    update warren.record_lock l
    set token = r.token, job_id = r.id, holder = w.id, queued_at = r.not_before, since = runs.started_at[1], expires_at = null
    from unnest(runs.id, runs.token, runs.key, runs.not_before) r (id, token, key, not_before)
    where l.key between r.key and r.key;
    if cardinality(superseded) > 0 then
        perform warren.end_jobs(superseded, w.retry_delay);
    end if;
end $$;

-- Goes through ids in order until it has seen look waiting jobs, and starts at most slots of them.
-- Each of the first examined ids is then running, ended, parked, held back by a pause or a limit, in busy, in
-- dependants for the caller to have checked, or in notices if it is worth announcing again.
-- The worker keeps the rest for its next claim.
create function warren.claim_jobs(
    w warren.worker, ids bigint[], slots integer, look integer,
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out unknown bigint[],
    out notices warren.notice[], out opens_in interval, out dependants bigint[]
) language plpgsql as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    ungated bigint[];    -- these need only a slot
    ungated_at bigint[]; -- their positions
    startable warren.offer[];
    keyed warren.offer[];
    not_now integer[];
    waiting integer;
    limited text[] := (select array_agg(name) from warren.queue_limit where name = any (w.queues));
    gate record;
    room record;
begin
    select array_agg(id) filter (where next_gate = 0), array_agg(n) filter (where next_gate = 0),
           array_agg(n) filter (where next_gate = 1),
           array_agg(id) filter (where next_gate = 2),
           array_agg((n, id, queue, key, null)::warren.offer) filter (where next_gate = 3),
           array_agg((n, id, queue, null, null)::warren.offer) filter (where next_gate = 4),
           count(*), case when count(*) = look then max(n) else cardinality(ids) end
    into ungated, ungated_at, not_now, dependants, keyed, startable, waiting, examined
    from (
        select span.n + (j.id - low) as n, j.id, j.queue, j.key,
               case when not warren.can_run(w, j.kind, j.queue, j.not_before, moment) then 1
                    when j.pending then 2
                    when j.key is not null then 3
                    when j.queue = any (limited) then 4
                    else 0 end as next_gate
        from warren.spans(ids) span,
             lateral (select id, key, kind, queue, not_before, token, parked, paused, pending from warren.live_job
                      where id between low and high order by id offset 0) j
        where j.token = 0 and not j.parked and not j.paused -- in there, "not parked" could lure the planner to live_job_due
        limit look
    ) offered;

    parked := 0;
    if keyed is not null then
        gate := warren.take_turns(w, keyed, moment);
        busy := gate.busy;
        startable := array(select o from unnest(startable || gate.turns) o order by n);
    end if;
    if limited is not null then
        if exists (select from unnest(startable || keyed) where queue = any (limited)) then
            room := warren.admit(startable, limited);
            startable := room.offers;
            busy := busy || room.busy;
            opens_in := room.opens_in;
        else
            limited := null;
        end if;
    end if;
    if coalesce(cardinality(ungated), 0) + coalesce(cardinality(startable), 0) > slots then
        examined := (select n - 1 from unnest(ungated_at || array(select n::bigint from unnest(startable))) n
                     order by n offset slots limit 1);
        ungated := array(select id from unnest(ungated, ungated_at) u (id, n) where n <= examined);
        startable := array(select o from unnest(startable) o where n <= examined);
    end if;
    if cardinality(startable) > 0 then
        runs := warren.start_jobs(w, ungated || array(select id from unnest(startable) order by id));
    elsif cardinality(ungated) > 0 then
        runs := warren.start_jobs(w, ungated);
    end if;

    if keyed is not null then
        perform warren.hand_over_keys(w, runs, startable);
        update warren.live_job set parked = true where id = any (gate.to_park) and token = 0;
        parked := cardinality(gate.to_park);
        notices := notices || warren.release_keys(array(select unnest(gate.locked) except select unnest(runs.key)));
    end if;
    if limited is not null then
        perform warren.count_starts(queue, count(*)::integer) from unnest(runs.queue) queue
        where queue = any (limited) group by queue;
        if parked > 0 or exists (select from unnest(startable) where supersedes <> '{}') then
            notices := notices || warren.refill(limited, null); -- those may have been announced for free places
        end if;
    end if;

    parked := parked + coalesce(cardinality(dependants), 0);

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
    worker_id text, epoch bigint, slots integer, look integer, in_turn boolean, ids bigint[],
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out unknown bigint[],
    out notices warren.notices, out opens_in interval
) language plpgsql as $$
declare
    claimed record;
begin
    call warren.begin_work(moves_jobs => true);
    claimed := warren.claim_jobs(warren.claimant(worker_id, epoch, in_turn), ids, slots, look);
    runs := claimed.runs;
    examined := claimed.examined;
    parked := claimed.parked;
    busy := claimed.busy;
    unknown := claimed.unknown;
    opens_in := claimed.opens_in;
    call warren.conclude(claimed.dependants, claimed.notices, busy, notices);
end $$;

-- For a worker that does not know whether its last claim committed: waits that claim out, shuts out any that is
-- still on its way, and returns the worker's runs other than those it knows. epoch is null if the worker is lost.
create procedure warren.adopt(
    worker_id text, known_tokens bigint[], out epoch bigint, out ids bigint[], out tokens bigint[], out keys text[]
) language plpgsql as $$
begin
    call warren.begin_work(moves_jobs => false);
    update warren.worker w set epoch = w.epoch + 1 where id = worker_id and not lost returning w.epoch into epoch;
    if found then
        select array_agg(id), array_agg(token), array_agg(coalesce(key, '')) into ids, tokens, keys
        from warren.live_job where worker = worker_id and token not in (select unnest(known_tokens));
    end if;
    commit;
end $$;

-- =====================================================================================================================
-- Sweep: how a worker finds due jobs without a message.

-- How far a sweep has come among the jobs of one queue and priority.
create type warren.lane as (queue text, priority smallint, not_before timestamptz, id bigint);

-- A bookmark just before the first job of each lane that a sweep from the heads would find. It changes nothing, so a
-- worker can leave this slow part of such a sweep to another connection.
create function warren.scout(queues text[], kinds text[]) returns text
language sql stable set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off set jit = off as $$
    select array_agg((q, p, coalesce(first.not_before, now() - interval '1 s'), coalesce(first.id - 1, 0))::warren.lane)::text
    from unnest(queues) q cross join generate_series(1, 4) p
    left join lateral (
        select not_before, id from warren.live_job
        where not parked and queue = q and priority = p::smallint and not_before <= now() - interval '1 s'
          and token = 0 and not paused and kind = any (kinds)
        order by not_before, id limit 1
    ) first on true
$$;

-- Finds due jobs, the most urgent first, and claims them; those it found but could not deal with are in busy.
-- It goes on from the bookmark of the worker's last sweep, so that it does not wade again through rows that an
-- old snapshot keeps from vacuum. A null bookmark starts from the heads, and so finds jobs that committed late.
create procedure warren.sweep(
    worker_id text, epoch bigint, slots integer, look integer, in_turn boolean, inout bookmark text,
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out notices warren.notices,
    out opens_in interval
) language plpgsql as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    w warren.worker;
    lane warren.lane;
    lanes warren.lane[];
    ids bigint[] := '{}';
    closed text[];
    alone boolean;
    claimed record;
begin
    call warren.begin_work(moves_jobs => true);
    w := warren.claimant(worker_id, sweep.epoch, in_turn);
    -- A sweep that runs alone need not lock what it finds. One that comes meanwhile waits for it.
    alone := pg_try_advisory_xact_lock(warren.advisory('sweep', w.queues::text));
    if not alone then
        perform pg_advisory_xact_lock_shared(warren.advisory('sweep', w.queues::text));
    end if;
    select coalesce(array_agg(q.name), '{}'), min(gate.opens_in) into closed, opens_in
    from warren.queue_limit q, warren.room_to_run(q) gate where q.name = any (w.queues) and gate.room = 0;
    for lane in
        select * from unnest(coalesce(bookmark::warren.lane[], array(
            select (q, p, '-infinity', 0)::warren.lane from unnest(w.queues) q, generate_series(1, 4) p)))
        order by priority, random()
    loop
        if cardinality(ids) < look and lane.queue <> all (closed) then
            -- The row lock makes sweeps that run together take different jobs. A keyed job must not be locked
            -- before its key is.
            select ids || array_agg(id), max(not_before), (array_agg(id))[count(*)]
            into ids, lane.not_before, lane.id
            from (
                select j.id, j.not_before from warren.live_job j
                where not j.parked and j.queue = lane.queue and j.priority = lane.priority
                  and (j.not_before, j.id) > (lane.not_before, lane.id) and j.not_before <= moment
                  and j.token = 0 and not j.paused and j.kind = any (w.kinds)
                  and (alone or j.key is not null or exists (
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
        opens_in := least(opens_in, claimed.opens_in);
        call warren.conclude(claimed.dependants, claimed.notices, busy, notices);
    end if;
    commit;
end $$;

-- =====================================================================================================================
-- The heartbeat.

-- Renews a lease, unless the worker is lost.
-- leads is true for one live worker, with a broker if any has one. overdue says that there is something to rescue.
-- cancelled and paused are the tokens of the worker's runs that were asked to be so.
create procedure warren.heartbeat(
    worker_id text, current_mode text, running_ids bigint[], stuck_ids bigint[],
    out renewed boolean, out leads boolean, out overdue boolean, out cancelled bigint[], out paused bigint[]
) language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
begin
    call warren.begin_work(moves_jobs => false);
    update warren.worker
    set seen_at = moment, mode = current_mode, running = coalesce(cardinality(running_ids), 0), stuck = stuck_ids
    where id = worker_id and not lost;
    renewed := found;
    leads := worker_id is not distinct from (
        select id from warren.worker where not lost and seen_at > moment - interval '2.5 s'
        order by mode = 'polling', started_at, id limit 1);
    overdue := exists (select from warren.worker where lost or seen_at + lease < moment)
            or exists (select from warren.record_lock where expires_at < moment)
            or exists (select from warren.ended_prerequisite);
    select array_agg(j.token) filter (where j.cancelling), array_agg(j.token) filter (where j.paused)
    into cancelled, paused
    from warren.live_job j where j.id = any (running_ids) and j.worker = worker_id;
    commit;
end $$;

-- =====================================================================================================================
-- Reports: the progress and messages of running jobs.

-- Stores what runs have reported. A run that was taken back is ignored, and sending a report twice does no harm.
create procedure warren.report(
    ids bigint[], tokens bigint[], versions bigint[], dones bigint[], totals bigint[], texts text[],
    message_ids bigint[], message_tokens bigint[], numbers integer[], levels text[], message_texts text[]
) language plpgsql as $$
begin
    call warren.begin_work(moves_jobs => false);
    insert into warren.job_progress as p
    select r.id, r.token, r.version, coalesce(r.done, 0), r.total, r.message
    from unnest(ids, tokens, versions, dones, totals, texts) r (id, token, version, done, total, message)
    where r.token = (select token from warren.live_job where id = r.id)
    order by r.id
    on conflict (job_id) do update
    set token = excluded.token, version = excluded.version, done = excluded.done, total = excluded.total,
        message = excluded.message
    where (excluded.token, excluded.version) > (p.token, p.version);

    insert into warren.job_message
    select m.id, m.token, m.number, m.level, coalesce(m.text, '')
    from unnest(message_ids, message_tokens, numbers, levels, message_texts) m (id, token, number, level, text)
    where m.token = (select token from warren.live_job where id = m.id)
    order by m.id, m.number
    on conflict do nothing;
    commit;
end $$;

-- +goose StatementEnd
