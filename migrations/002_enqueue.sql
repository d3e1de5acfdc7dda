-- Enqueue: the one way in, for every door.
-- +goose Up
-- +goose StatementBegin

-- Why a request is refused, or null. Each reason begins with the field at fault.
create function warren.refusal(
    kind text, args_size integer, queue text, key text, latest boolean, priority integer, delay interval,
    not_before timestamptz, max_retries integer, timeout interval, metadata json
) returns text language sql stable as $$
    select case
        when kind is null or kind = '' then 'kind is required'
        when octet_length(kind) > 128 then 'kind is longer than the limit of 128 bytes'
        when kind ~ '[\x01-\x1f\x7f]' then 'kind must not contain control characters'
        when args_size > 8388608 then 'args must be within the limit of 8 MiB'
        when octet_length(queue) > 128 then 'queue is longer than the limit of 128 bytes'
        when queue <> 'default' and queue !~ '^[A-Za-z0-9_.:-]+$'
            then 'queue must be made of ASCII letters, digits and _ . : -'
        when key = '' then 'key must not be empty'
        when octet_length(key) > 1024 then 'key is longer than the limit of 1024 bytes'
        when latest and key is null then 'latest needs a key'
        when priority not between 1 and 4 then 'priority must be from 1 (first) to 4'
        when delay is not null and not_before is not null then 'delay and not_before exclude each other'
        when delay not between '0' and '100 years' then 'delay must be from 0 to 100 years'
        when not_before > now() + '100 years' then 'not_before must be within 100 years'
        when max_retries not between 0 and 10000 then 'max_retries must be from 0 to 10000'
        when timeout not between '1 ms' and '100 years' then 'timeout must be from 1 ms to 100 years'
        when json_typeof(metadata) <> 'object' then 'metadata must be a JSON object'
        when octet_length(metadata::text) > 16384 then 'metadata is larger than the limit of 16 KiB'
    end
$$;

-- Answers each request, in order, with an id or a refusal; a null array is a field that no request sets.
-- With all_or_nothing, one refusal stores none of them. With relay, a worker announces them after the commit.
--
-- It takes no lock and parks no job: by the time it commits, what it saw of a key's line may be long out of date.
create function warren.enqueue_jobs(
    kinds text[], argses json[], queues text[], keys text[], latests boolean[], priorities integer[],
    delays interval[], not_befores timestamptz[], retry_limits integer[], timeouts interval[], metadatas json[],
    all_or_nothing boolean, relay boolean
) returns table (id bigint, refusal text, queue text, priority smallint, wait interval)
language plpgsql set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    inline_limit constant integer := 1500;
begin
    return query
    with request as materialized (
        select r.*,
               warren.refusal(kind, args_size, queue, key, latest, priority, delay, not_before, max_retries,
                              timeout, metadata) as refusal
        from (
            select kind, coalesce(args, '{}') as args, coalesce(octet_length(args::text), 2) as args_size,
                   coalesce(queue, 'default') as queue, key, coalesce(latest, false) as latest,
                   coalesce(priority, 2) as priority, delay, not_before, max_retries, timeout, metadata
            from unnest(kinds, argses, queues, keys, latests, priorities, delays, not_befores, retry_limits,
                        timeouts, metadatas)
                as u (kind, args, queue, key, latest, priority, delay, not_before, max_retries, timeout, metadata)
            offset 0
        ) r
    ), answer as materialized (
        select r.*,
               case when refusal is null
                     and not (all_or_nothing and exists (select from request where refusal is not null))
                    then nextval('warren.job_id') end as id,
               case when refusal is null then greatest(moment, not_before, moment + delay) end as due_at
        from request r
    ), stored as (
        insert into warren.live_job (id, place, enqueued_at, not_before, timeout, max_retries, args_size, priority,
                                     latest, kind, queue, key, args, metadata)
        select id, case when key is not null and due_at = moment then id end, moment, due_at, timeout, max_retries,
               args_size, priority, latest, kind, queue, key, case when args_size <= inline_limit then args end,
               metadata
        from answer where id is not null
    ), stored_apart as (
        insert into warren.large_args select id, args from answer where id is not null and args_size > inline_limit
    ), relayed as (
        insert into warren.outbox select array_agg(id) from answer where relay and id is not null having count(*) > 0
    )
    select id, refusal, queue, case when id is not null then priority::smallint end, due_at - moment from answer;
end $$;

-- Public. Returns the job's id, or raises invalid_parameter_value (22023) with the reason.
create function warren.enqueue(
    kind text, args json default null, queue text default null, key text default null, latest boolean default null,
    priority integer default null, delay interval default null, not_before timestamptz default null,
    max_retries integer default null, timeout interval default null, metadata json default null
) returns bigint language plpgsql as $$
declare
    answer record;
begin
    select a.id, a.refusal into answer
    from warren.enqueue_jobs(array[kind], array[args], array[enqueue.queue], array[key], array[latest],
                             array[enqueue.priority], array[delay], array[not_before], array[max_retries],
                             array[timeout], array[metadata], all_or_nothing => true, relay => true) a;
    if answer.refusal is not null then
        raise invalid_parameter_value using message = answer.refusal;
    end if;
    return answer.id;
end $$;

-- Empties part of the outbox and returns what to announce. Losing the reply only leaves those jobs to the sweep.
create procedure warren.relay(out notices warren.notices) language plpgsql as $$
declare
    ids bigint[];
begin
    call warren.begin_work();
    with taken as (
        delete from warren.outbox
        where ctid = any (array(
            select ctid
            from (select ctid, sum(size) over (rows unbounded preceding) - size as ids_before
                  from (select ctid, cardinality(job_ids) as size from warren.outbox
                        limit 1000 for update skip locked) locked) counted
            where ids_before < 10000))
        returning job_ids
    )
    select array_agg(id) into ids from taken, unnest(job_ids) id;
    if ids is not null then
        notices := warren.pack(array(select (id, kind, queue, priority, not_before - clock_timestamp())::warren.notice
                                     from warren.live_job where id = any (ids) and token = 0));
    end if;
    commit;
end $$;

-- +goose StatementEnd
