-- Queue limits. Only a queue that is paused or has a limit has a row in queue_limit; the others pay for none of this.
--
-- A transaction locks those rows last, all at once and in order, and waits for no job's row while it holds them.
-- +goose Up
-- +goose StatementBegin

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
