-- Upkeep: leases, the rescue of lost workers' jobs, and the repair of lines.
-- +goose Up
-- +goose StatementBegin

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

-- +goose StatementEnd
