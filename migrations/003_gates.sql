-- What a due job must pass to start, in this order. A job that uses no gate pays for none.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- Dependencies: jobs that wait for others to succeed.
--
-- A dependant is pending until then. Enqueue only writes down what it waits for, because those jobs may end before
-- that commits. Its first claim has it checked, which marks the jobs that are still live as awaited and parks it.
-- The end of an awaited job leaves a row in ended_prerequisite, which has its dependants checked again.
--
-- A check locks jobs of any key and queue, in no order. So it is a transaction of its own that never waits: what it
-- cannot have now is left for the next. A job's rows of dependency are changed only under its own row's lock.

-- A row of dependency, and the attempt that does its job's work now.
create type warren.edge as (tid tid, job_id bigint, link bigint);

-- Follows edges of locked dependants: drops those that are met, and moves the others on to their live attempts.
-- doomed is the dependants to cancel, and unsure those with a job that is changing just now.
create function warren.follow_edges(edges warren.edge[], out doomed warren.outcome[], out unsure bigint[])
language plpgsql as $$
declare
    marked constant bigint[] := array(
        select id from warren.live_job where id = any (array(select link from unnest(edges))) for no key update skip locked);
begin
    update warren.live_job set awaited = true where id = any (marked) and not awaited;
    with edge as materialized (
        select e.*, case when link in (select unnest(marked)) then 'live' else coalesce(
            (select case when next_job_id is null and superseded_by is null then state else 'changing' end
             from warren.ended_job where id = link),
            (select 'changing' from warren.live_job where id = link), 'was purged') end as fate
        from unnest(edges) e
    ), met as (
        delete from warren.dependency where ctid = any (array(select tid from edge where fate = 'succeeded'))
    ), moved as (
        update warren.dependency d set after_id = warren.last_link(after_id, true) -- which we have locked, so it is link
        where ctid = any (array(select tid from edge where fate = 'live')) and after_id <> warren.last_link(after_id, true)
    )
    select array(select distinct on (job_id)
                        (job_id, 0, null, 'cancelled', null,
                         format('job %s, which it was to run after, %s', link, replace(fate, 'cancelled', 'was cancelled')),
                         null, null, 0)::warren.outcome
                 from edge where fate not in ('live', 'succeeded', 'changing')),
           array(select distinct job_id from edge where fate = 'changing')
    into doomed, unsure;
end $$;

-- Checks the pending jobs in ids, and the dependants of jobs that have ended. Each of ids is then ready and announced,
-- parked, cancelled, or busy. A job that is ready joins its line as of now.
create function warren.check_dependants(
    ids bigint[], out busy bigint[], out notices warren.notice[], out got_further boolean
) language plpgsql as $$
declare
    news constant bigint[] := array(select id from warren.ended_prerequisite limit 5000);
    mine constant bigint[] := array(
        select id from warren.live_job
        where id = any (ids || array(select job_id from warren.dependency where after_id = any (news))) and pending
        for no key update skip locked);
    new_ones bigint[] := array(select unnest(ids) intersect select unnest(mine));
    followed record;
begin
    followed := warren.follow_edges(array(
        select (ctid, job_id, warren.last_link(after_id, true))::warren.edge
        from (select ctid, * from warren.dependency where job_id = any (new_ones)
              union
              select * from (select ctid, * from warren.dependency where after_id = any (news) offset 0) told
              where (job_id in (select unnest(mine))) is true) d));
    if cardinality(followed.doomed) > 0 then
        perform warren.end_jobs(followed.doomed, '0');
    end if;

    with ready as (
        update warren.live_job j set pending = false, parked = false, not_before = greatest(not_before, clock_timestamp())
        where id = any (mine) and not exists (select from warren.dependency where job_id = j.id offset 0)
        returning (id, kind, queue, priority, not_before - clock_timestamp())::warren.notice as notice
    )
    select array_agg(notice) into notices from ready;
    new_ones := array(select unnest(new_ones) except select unnest(followed.unsure));
    update warren.live_job set parked = true where id = any (new_ones) and pending;
    busy := array(select unnest(ids) except select unnest(new_ones));

    delete from warren.ended_prerequisite
    where ctid = any (array(select ctid from warren.ended_prerequisite p
                            where not exists (select from warren.dependency where after_id = p.id offset 0)
                            limit 5000 for update skip locked));
    got_further := found or cardinality(new_ones) > 0;
end $$;

-- Whether this transaction has ended a job that others wait for.
create function warren.has_news() returns boolean
language sql as $$ select current_setting('warren.has_news', true) is not distinct from 'on' $$;

-- Commits the caller's work, and then checks dependants for as long as that gets further, up to a second. One that
-- was cancelled may have dependants of its own, and another check may have left to us what we held. Whatever remains
-- is for warren.rescue.
create procedure warren.then_check_dependants(ids bigint[], inout busy bigint[], inout notices warren.notice[])
language plpgsql as $$
declare
    enough constant timestamptz := clock_timestamp() + interval '1 s';
    checked record;
begin
    loop
        commit;
        call warren.begin_work(moves_jobs => true);
        exit when ids is null and not exists (select from warren.ended_prerequisite);
        checked := warren.check_dependants(ids);
        busy := busy || checked.busy;
        notices := notices || checked.notices;
        ids := null;
        exit when not checked.got_further or clock_timestamp() > enough;
    end loop;
end $$;

-- Ends a claim or a finish: has the dependants checked that it met or may have freed, commits, and packs what to announce.
create procedure warren.conclude(dependants bigint[], announce warren.notice[], inout busy bigint[], out notices warren.notices)
language plpgsql as $$
begin
    if dependants is not null or warren.has_news() then
        call warren.then_check_dependants(dependants, busy, announce);
    end if;
    notices := warren.pack(announce);
    commit;
end $$;

-- =====================================================================================================================
-- Lines: which job of a key runs next.
--
-- Whatever may change that does three things in one transaction: lock_keys, then its change, then release_keys.
-- Reading the line in a later statement than the lock is what keeps a wake-up from being lost.

-- Inserts the keys' rows, in one order. Returns false, having inserted none, if that had to wait too long for
-- another transaction's insert: SKIP LOCKED cannot skip those.
create function warren.insert_keys(keys text[], patience text) returns boolean
language plpgsql set lock_timeout = 0 as $$
begin
    perform set_config('lock_timeout', patience, true);
    insert into warren.record_lock (key) select key from unnest(keys) key order by key collate "C";
    return true;
exception when lock_not_available or unique_violation then
    return false;
end $$;

-- Keeps other transactions off the lines of these distinct keys. It never queues behind one: it returns the
-- keys that it could not have, for the caller to try again later.
create function warren.lock_keys(keys text[]) returns text[] language plpgsql as $$
declare
    busy text[];
    missing text[];
    one text;
    give_up timestamptz;
begin
    select coalesce(array_agg(k.key) filter (where k.present), '{}'), array_agg(k.key) filter (where not k.present)
    into busy, missing
    from (
        select u.key, exists (select from warren.record_lock l where l.key = u.key offset 0) as present
        from unnest(keys) u (key)
        where not exists (select from warren.record_lock l where l.key = u.key for update skip locked)
        offset 0
    ) k;
    if missing is not null and not warren.insert_keys(missing, '10ms') then
        -- One by one then, for a moment. In a new order each time, so that no key is always left out.
        give_up := clock_timestamp() + interval '20 ms';
        foreach one in array array(select key from unnest(missing) key order by random()) loop
            if clock_timestamp() > give_up or not warren.insert_keys(array[one], '1ms') then
                busy := busy || one;
            end if;
        end loop;
    end if;
    return busy;
end $$;

-- Puts the delayed jobs that have come due into their locked keys' lines, each behind the last job that was
-- there at its due time: a late look must not let an older job run after a newer one.
create function warren.join_lines(keys text[], moment timestamptz) returns void language plpgsql as $$
begin
    update warren.live_job j
    set place = greatest(0, (
        select ahead.place from warren.live_job ahead
        where ahead.key = j.key and ahead.place is not null and ahead.not_before <= j.not_before
        order by ahead.place desc limit 1
    ))
    where j.key = any (keys) and j.place is null and not j.pending and j.not_before <= moment;
end $$;

-- Whether an application holds or waits for any key. If not, no key need be asked about.
create function warren.is_any_key_wanted() returns boolean language sql as $$
    select case when pg_try_advisory_lock(warren.advisory('wanted', '')) then not pg_advisory_unlock(warren.advisory('wanted', ''))
                else true end
$$;

-- The unbroken run of this kind's latest jobs at the head of a line. A paused job breaks it.
create function warren.latest_run(line text, of_kind text) returns bigint[] language plpgsql stable as $$
declare
    run bigint[] := '{}';
    job record;
begin
    for job in
        select id, latest, kind, paused from warren.live_job
        where key = line and place is not null order by place, not_before, id
    loop
        exit when not job.latest or job.paused or job.kind <> of_kind;
        run := run || job.id;
    end loop;
    return run;
end $$;

-- The job that gets a free key, and the jobs that it supersedes by starting. No row if the line is empty.
create function warren.next_in_line(line text)
returns table (
    id bigint, kind text, queue text, not_before timestamptz, parked boolean, paused boolean, supersedes bigint[]
) language sql stable as $$
    select next.*
    from (
        select * from warren.live_job where key = line and place is not null order by place, not_before, id limit 1
    ) head, lateral (
        select head.id, head.kind, head.queue, head.not_before, head.parked, head.paused, null::bigint[]
        where not head.latest or head.paused
        union all
        select last.id, last.kind, last.queue, last.not_before, last.parked, false, trim_array(run, 1)
        from warren.latest_run(line, head.kind) run,
             lateral (select * from warren.live_job where id = run[cardinality(run)] offset 0) last
        where head.latest and not head.paused
    ) next
$$;

-- Frees those of the locked keys that nobody holds, or that one of the ended runs held, and wakes the next job
-- of each. tokens runs beside keys; a null array means that no run ended.
create function warren.release_keys(keys text[], tokens bigint[] default null) returns warren.notice[]
language plpgsql as $$
declare
    notices warren.notice[];
begin
    with freed as (
        delete from warren.record_lock l
        using unnest(keys, tokens) u (key, token)
        where l.key between u.key and u.key and coalesce(l.token, u.token) is not distinct from u.token
        returning l.key
    ), woken as (
        update warren.live_job set parked = false
        where id = any (array(select next.id from freed, warren.next_in_line(freed.key) next where next.parked))
        returning (id, kind, queue, priority, not_before - clock_timestamp())::warren.notice as notice
    )
    select array_agg(notice) into notices from woken;
    return notices;
end $$;

-- =====================================================================================================================
-- Queue limits. Only a queue that is paused or has a limit has a row in queue_limit; the others pay for none of this.
--
-- A transaction locks those rows last, all at once and in order, and waits for no job's row while it holds them.

-- Where a transaction remembers its own part of a queue's tally.
create function warren.own_tally(of_queue text) returns text
language sql immutable as $$ select 'warren.tally_' || md5(of_queue) $$;

-- Changes the number of a queue's live jobs. A transaction's first change also folds the rows that nobody else is
-- folding into one, so that there are never many more rows than open transactions.
create function warren.tally(of_queue text, change bigint) returns bigint
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    own constant bigint := nullif(current_setting(warren.own_tally(of_queue), true), '');
begin
    if own is null and current_setting('transaction_isolation') = 'read committed' then
        with folded as (
            delete from warren.queue_tally
            where ctid = any (array(select ctid from warren.queue_tally where queue = of_queue for update skip locked))
            returning jobs
        )
        select change + coalesce(sum(jobs), 0) into change from folded;
    end if;
    insert into warren.queue_tally values (of_queue, pg_current_xact_id(), change);
    return set_config(warren.own_tally(of_queue), (coalesce(own, 0) + change)::text, true);
end $$;

-- The number of a queue's live jobs. It steps over this transaction's own rows, which may be many.
create function warren.tallied(of_queue text) returns bigint
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
    own constant xid8 := coalesce(pg_current_xact_id_if_assigned(), '0');
begin
    return (select coalesce(sum(jobs), 0) from warren.queue_tally where queue = of_queue and xact < own)
         + (select coalesce(sum(jobs), 0) from warren.queue_tally where queue = of_queue and xact > own)
         + coalesce(nullif(current_setting(warren.own_tally(of_queue), true), '')::bigint, 0);
end $$;

-- Sets a queue's tally right, under its 'set queue' lock. Only a transaction that was open when the limit was set
-- can put it wrong.
create function warren.recount(of_queue text) returns void language plpgsql as $$
declare
    drift bigint;
begin
    select count(*) - warren.tallied(of_queue) into drift from warren.live_job where queue = of_queue;
    perform warren.tally(of_queue, drift);
end $$;

-- How many more jobs a queue accepts. A free place under max_running counts, so max_waiting 0 means now or never.
create function warren.room_to_wait(q warren.queue_limit) returns bigint language sql stable as $$
    select q.max_waiting::bigint + greatest(q.running, q.max_running) - warren.tallied(q.name)
$$;

-- How many jobs of a queue may start now; null for any number. opens_in is set if it is the rate that is used up.
create function warren.room_to_run(q warren.queue_limit, out room integer, out opens_in interval)
language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
begin
    if q.rate_jobs is not null then
        select q.rate_jobs - coalesce(sum(jobs), 0), coalesce(min(at), moment) + q.rate_period - moment
        into room, opens_in
        from unnest(q.recent_starts) where at > moment - q.rate_period;
    end if;
    if q.paused or q.max_running - q.running < room then
        opens_in := null;
    end if;
    room := least(room, q.max_running - q.running, case when q.paused then 0 end);
    room := case when room < 0 then 0 else room end;
end $$;

-- Records starts on a locked queue. For the rate, starts that are close together merge at the later time: that
-- keeps the list short, and errs on the side of the limit.
create function warren.count_starts(of_queue text, started integer) returns void language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
begin
    update warren.queue_limit
    set running = running + started,
        was_full = was_full or coalesce(running + started >= max_running, false),
        recent_starts = case when rate_jobs is not null then array(
            select (max(at), sum(jobs))::warren.starts
            from unnest(recent_starts || (moment, started)::warren.starts) where at > moment - rate_period
            group by date_bin(rate_period / 32, at, 'epoch')) end
    where name = of_queue;
end $$;

-- Due jobs of a queue that nothing but its limits holds back, the most urgent first.
create function warren.front_of(of_queue text, how_many integer) returns warren.notice[] language plpgsql as $$
declare
    moment constant timestamptz := clock_timestamp();
    served constant text[] := array(select unnest(kinds) from warren.worker where of_queue = any (queues) and not lost);
begin
    return array(
        select (j.id, j.kind, of_queue, p, '0')::warren.notice
        from generate_series(1, 4) p, lateral (
            select id, kind from warren.live_job
            where not parked and queue = of_queue and priority = p::smallint and not_before <= moment
              and token = 0 and not paused and not pending and kind = any (served)
            order by not_before, id limit how_many
        ) j
        limit how_many);
end $$;

-- Gives back the places of ended runs, one for each time that a queue is in freed, and announces jobs to fill them.
-- A claim that a limit turns away announces nothing, so whatever may leave a place empty must call this.
create function warren.refill(queues text[], freed text[]) returns warren.notice[] language plpgsql as $$
declare
    q warren.queue_limit;
    places integer;
    wanted integer;
    front warren.notice[];
    notices warren.notice[];
begin
    foreach q in array array(
        select l from warren.queue_limit l where name = any (queues) order by name for no key update
    ) loop
        places := coalesce(cardinality(array_positions(freed, q.name::text collate "default")), 0);
        q.running := q.running - places;
        wanted := least(q.max_running - q.running, places + 200);
        if q.was_full and not q.paused and wanted > 0 then
            front := warren.front_of(q.name, wanted);
            notices := notices || front;
            q.was_full := cardinality(front) = wanted;
        end if;
        update warren.queue_limit set running = q.running, was_full = q.was_full where name = q.name;
    end loop;
    return notices;
end $$;

-- Has a worker announce these jobs after the commit.
create function warren.announce(notices warren.notice[]) returns void language sql as $$
    insert into warren.outbox
    select array_agg(id order by ordinality) from unnest(notices) with ordinality
    group by ordinality / 5000 order by ordinality / 5000
$$;

-- Changes a queue's limits. A null leaves one as it is, and -1 lifts it.
create procedure warren.set_queue(
    of_queue text, pause boolean, running_limit integer, waiting_limit integer, rate_limit integer, period interval
) language plpgsql as $$
declare
    old warren.queue_limit;
    q warren.queue_limit;
begin
    call warren.begin_work(moves_jobs => false);
    perform pg_advisory_xact_lock(warren.advisory('set queue', of_queue));
    select * into old from warren.queue_limit where name = of_queue for no key update;
    if not found then
        -- Claims and ends that are under way do not know to count: wait for them, and count afresh.
        perform pg_advisory_xact_lock(warren.advisory('moves jobs', ''));
        insert into warren.queue_limit (name, running)
        select of_queue, count(*) from warren.live_job where queue = of_queue and token <> 0
        returning * into old;
    end if;

    update warren.queue_limit
    set paused = coalesce(pause, paused),
        max_running = nullif(coalesce(running_limit, max_running), -1),
        max_waiting = nullif(coalesce(waiting_limit, max_waiting), -1),
        rate_jobs = nullif(coalesce(rate_limit, rate_jobs), -1),
        rate_period = case when rate_limit is null then rate_period when rate_limit > 0 then period end,
        was_full = coalesce(running_limit, max_running) > 0 is true
    where name = of_queue
    returning * into q;

    if q.max_waiting is not null and old.max_waiting is null then
        perform warren.recount(of_queue);
    end if;
    if not q.paused and (old.paused or old.max_running is not null and old.max_running is distinct from q.max_running
        or old.rate_jobs is not null and (old.rate_jobs, old.rate_period) is distinct from (q.rate_jobs, q.rate_period))
    then
        perform warren.announce(warren.front_of(of_queue, q.max_running));
    end if;
    if not q.paused and num_nonnulls(q.max_running, q.max_waiting, q.rate_jobs) = 0 then
        delete from warren.queue_limit where name = of_queue;
    end if;
    commit;
end $$;

create procedure warren.recount_queues() language plpgsql as $$
declare
    of_queue text;
begin
    foreach of_queue in array array(select name from warren.queue_limit where max_waiting is not null) loop
        call warren.begin_work(moves_jobs => false);
        perform pg_advisory_xact_lock(warren.advisory('set queue', of_queue));
        perform warren.recount(of_queue);
        commit;
    end loop;
end $$;

-- +goose StatementEnd
