-- Dependencies: jobs that wait for others to succeed.
--
-- A dependant is pending until then. Enqueue only writes down what it waits for, because those jobs may end before
-- that commits. The dependant's first claim looks, marks the jobs that are still live as awaited, and parks it; the
-- end of an awaited job looks after its dependants. A dependant's row is locked before its rows of dependency are.
-- +goose Up
-- +goose StatementBegin

-- Lets go those of these locked dependants that wait for nothing more. They join their lines as of now.
create function warren.release_dependants(ids bigint[]) returns warren.notice[] language plpgsql as $$
declare
    notices warren.notice[];
begin
    with ready as (
        update warren.live_job j set pending = false, parked = false, not_before = greatest(not_before, clock_timestamp())
        where id = any (ids) and pending and not exists (select from warren.dependency where job_id = j.id offset 0)
        returning (id, kind, queue, priority, not_before - clock_timestamp())::warren.notice as notice
    )
    select array_agg(notice) into notices from ready;
    return notices;
end $$;

-- The dependency gate. Each of the pending jobs is then ready and announced, parked, cancelled, or busy.
create function warren.await_prerequisites(ids bigint[], out busy bigint[], out notices warren.notice[])
language plpgsql as $$
declare
    mine constant bigint[] := array(select id from warren.live_job where id = any (ids) and pending for no key update skip locked);
    awaited_ids bigint[];
    doomed warren.outcome[];
    unsure bigint[];
begin
    busy := array(select unnest(ids) except select unnest(mine));
    update warren.dependency set after_id = warren.last_link(after_id, true)
    where job_id = any (mine) and after_id <> warren.last_link(after_id, true);
    awaited_ids := array(select id from warren.live_job
                         where id = any (array(select after_id from warren.dependency where job_id = any (mine)))
                         for no key update skip locked);
    update warren.live_job set awaited = true where id = any (awaited_ids) and not awaited;

    -- What we could not mark has ended for good, is gone, or is changing under us.
    with other as (
        select d.ctid, d.job_id, d.after_id, coalesce(
            (select case when next_job_id is null and superseded_by is null then state else 'changing' end
             from warren.ended_job where id = d.after_id),
            (select 'changing' from warren.live_job where id = d.after_id), 'was purged') as fate
        from warren.dependency d where d.job_id = any (mine) and d.after_id not in (select unnest(awaited_ids))
    ), met as (
        delete from warren.dependency where ctid = any (array(select ctid from other where fate = 'succeeded'))
    )
    select array(select distinct on (job_id)
                        (job_id, 0, null, 'cancelled', null,
                         format('job %s, which it was to run after, %s', after_id, replace(fate, 'cancelled', 'was cancelled')),
                         null, null)::warren.outcome
                 from other where fate not in ('succeeded', 'changing')),
           array(select distinct job_id from other where fate = 'changing')
    into doomed, unsure;

    if cardinality(doomed) > 0 then
        notices := (warren.end_jobs(doomed, '0')).notices;
    end if;
    notices := notices || warren.release_dependants(mine);
    update warren.live_job set parked = true where id = any (array(select unnest(mine) except select unnest(unsure))) and pending;
    busy := busy || unsure;
end $$;

-- For awaited jobs that have just ended. Their dependants go on to wait for a retry or a superseder. One whose job
-- ended badly is woken, for its claim to cancel it; so a long chain of them unwinds in small transactions.
create function warren.tell_dependants(ended bigint[]) returns warren.notice[] language plpgsql as $$
declare
    dependants constant bigint[] := array(
        select id from warren.live_job
        where id = any (array(select job_id from warren.dependency where after_id = any (ended))) for no key update);
    notices warren.notice[];
begin
    with edge as (
        select d.ctid, d.job_id, e.state, coalesce(e.next_job_id, e.superseded_by) as successor
        from warren.dependency d, lateral (select * from warren.ended_job where id = d.after_id offset 0) e
        where d.after_id = any (ended)
    ), met as (
        delete from warren.dependency where ctid = any (array(select ctid from edge where state = 'succeeded'))
    ), followed as (
        update warren.live_job set awaited = true where id = any (array(select successor from edge)) and not awaited
    ), woken as (
        update warren.live_job set parked = false
        where id = any (array(select job_id from edge where state <> 'succeeded' and successor is null))
        returning (id, kind, queue, priority, not_before - clock_timestamp())::warren.notice as notice
    )
    select array_agg(notice) into notices from woken;
    update warren.dependency set after_id = warren.last_link(after_id, true) where after_id = any (ended);
    return notices || warren.release_dependants(dependants);
end $$;

-- +goose StatementEnd
