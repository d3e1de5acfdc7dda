-- Lines: which job of a key runs next.
--
-- Whatever may change that does three things in one transaction: lock_keys, then its change, then release_keys.
-- Reading the line in a later statement than the lock is what keeps a wake-up from being lost.
-- +goose Up
-- +goose StatementBegin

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

-- +goose StatementEnd
