-- Purge: the removal of chains that ended long ago.
-- +goose Up
-- +goose StatementBegin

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
