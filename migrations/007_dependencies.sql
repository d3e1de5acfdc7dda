-- Dependencies: jobs that wait for others to succeed.
--
-- A dependant is pending until then. Enqueue only writes down what it waits for, because those jobs may end before
-- that commits. Its first claim has it checked, which marks the jobs that are still live as awaited and parks it.
-- The end of an awaited job leaves a row in ended_prerequisite, which has its dependants checked again.
--
-- A check locks jobs of any key and queue, in no order. So it is a transaction of its own that never waits: what it
-- cannot have now is left for the next. A job's rows of dependency are changed only under its own row's lock.
-- +goose Up
-- +goose StatementBegin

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

-- +goose StatementEnd
