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
-- With exact, it takes turns with other such calls on queues that have max_waiting; an application's own transaction
-- must not, because it may stay open.
--
-- It parks no job: by the time it commits, what it saw of a key's line may be long out of date.
create function warren.enqueue_jobs(
    kinds text[], argses json[], queues text[], keys text[], latests boolean[], priorities integer[],
    delays interval[], not_befores timestamptz[], retry_limits integer[], timeouts interval[], metadatas json[],
    all_or_nothing boolean, relay boolean, exact boolean
) returns table (id bigint, refusal text, queue_full boolean, queue text, priority smallint, wait interval)
language plpgsql set plan_cache_mode = force_generic_plan set jit = off as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    inline_limit constant integer := 1500;
    limited text[];
    limits integer[];
    rooms bigint[];
begin
    select array_agg(name order by name) into limited from warren.queue_limit
    where max_waiting is not null
      and (name = any (queues) or name = 'default' and (queues is null or array_position(queues, null) > 0));
    if limited is not null then
        if exact and current_setting('transaction_isolation') <> 'read committed' then
            raise inappropriate_isolation_level_for_branch_transaction;
        elsif exact then
            perform pg_advisory_xact_lock(warren.advisory('admit', name)) from unnest(limited) name;
        end if;
        select array_agg(name), array_agg(max_waiting), array_agg(warren.room_to_wait(q)) into limited, limits, rooms
        from warren.queue_limit q where name = any (limited) and max_waiting is not null;
    end if;

    return query
    with request as materialized (
        select r.*,
               warren.refusal(kind, args_size, queue, key, latest, priority, delay, not_before, max_retries,
                              timeout, metadata) as refusal
        from (
            select n, kind, coalesce(args, '{}') as args, coalesce(octet_length(args::text), 2) as args_size,
                   coalesce(queue, 'default') as queue, key, coalesce(latest, false) as latest,
                   coalesce(priority, 2) as priority, delay, not_before, max_retries, timeout, metadata
            from unnest(kinds, argses, queues, keys, latests, priorities, delays, not_befores, retry_limits,
                        timeouts, metadatas) with ordinality
                as u (kind, args, queue, key, latest, priority, delay, not_before, max_retries, timeout, metadata, n)
            offset 0
        ) r
    ), overflow as materialized (
        select n
        from (select n, queue, row_number() over (partition by queue order by n) as place
              from request where limited is not null and refusal is null and queue = any (limited)) ranked
        where place > rooms[array_position(limited, queue)]
    ), answer as materialized (
        select r.*, limited is not null and n in (table overflow) as queue_full,
               case when refusal is null and not (limited is not null and n in (table overflow))
                     and not (all_or_nothing
                              and (exists (table overflow) or exists (select from request where refusal is not null)))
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
    ), tallied as materialized (
        select warren.tally(queue, count(*)) from answer
        where limited is not null and id is not null and queue = any (limited) group by queue
    )
    select id,
           case when queue_full
                then format('queue "%s" is full: its max_waiting is %s', queue, limits[array_position(limited, queue)])
                else refusal end,
           queue_full, queue, case when id is not null then priority::smallint end, due_at - moment
    from answer
    where (select count(*) from tallied) is not null; -- a query that nothing reads would not be run
end $$;

create function warren.enqueue_one(
    kind text, args json, queue text, key text, latest boolean, priority integer, delay interval,
    not_before timestamptz, max_retries integer, timeout interval, metadata json, null_if_full boolean
) returns bigint language plpgsql as $$
declare
    answer record;
begin
    select a.id, a.refusal, a.queue_full into answer
    from warren.enqueue_jobs(array[kind], array[args], array[enqueue_one.queue], array[key], array[latest],
                             array[enqueue_one.priority], array[delay], array[not_before], array[max_retries],
                             array[timeout], array[metadata], all_or_nothing => true, relay => true, exact => false) a;
    if answer.queue_full and not null_if_full then
        raise configuration_limit_exceeded using message = answer.refusal;
    elsif answer.refusal is not null and not answer.queue_full then
        raise invalid_parameter_value using message = answer.refusal;
    end if;
    return answer.id;
end $$;

-- Public. Returns the job's id. It raises invalid_parameter_value (22023) for a bad request, and
-- configuration_limit_exceeded (53400) for a full queue.
create function warren.enqueue(
    kind text, args json default null, queue text default null, key text default null, latest boolean default null,
    priority integer default null, delay interval default null, not_before timestamptz default null,
    max_retries integer default null, timeout interval default null, metadata json default null
) returns bigint language sql as $$
    select warren.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, null_if_full => false)
$$;

-- Public. The same, but it returns null for a full queue.
create function warren.try_enqueue(
    kind text, args json default null, queue text default null, key text default null, latest boolean default null,
    priority integer default null, delay interval default null, not_before timestamptz default null,
    max_retries integer default null, timeout interval default null, metadata json default null
) returns bigint language sql as $$
    select warren.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, null_if_full => true)
$$;

-- Empties part of the outbox and returns what to announce. Losing the reply only leaves those jobs to the sweep.
create procedure warren.relay(out notices warren.notices) language plpgsql as $$
declare
    ids bigint[];
begin
    call warren.begin_work(moves_jobs => false);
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
