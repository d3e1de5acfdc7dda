-- Enqueue: the one way in, for every door.
-- +goose Up
-- +goose StatementBegin

-- Answers each request with an id or a refusal. A null array is a field that no request sets; afters holds arrays as
-- text, and problems what the door has found wrong already.
--
-- The first row is the answer to the first request, and has the ids of all, 0 for none. Further rows are only for the
-- requests whose answers differ from that one.
--
-- all_or_nothing   one refusal stores none of them
-- relay            a worker announces them after the commit
-- exact            see warren.check_room
-- keep_refused     see warren.keep_refused; those get an id too
--
-- It parks no job: by the time it commits, what it saw of a key's line may be long out of date.
create function warren.enqueue_jobs(
    kinds text[], argses json[], queues text[], keys text[], latests boolean[], priorities integer[],
    delays interval[], not_befores timestamptz[], retry_limits integer[], timeouts interval[], metadatas json[],
    idempotency_keys text[], batches text[], afters text[], problems text[],
    all_or_nothing boolean, relay boolean, exact boolean, keep_refused boolean
) returns table (
    n integer, job_ids bigint[], duplicate boolean, refusal text, queue_full boolean, queue text, priority integer, wait interval
) language plpgsql
set plan_cache_mode = force_generic_plan set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    inline_limit constant integer := 1500;
    well_spelt constant boolean := warren.is_kind(array_to_string(kinds, '')) and warren.is_queue(array_to_string(queues, '')) is not false;
    requests warren.request[];
    any_refused boolean;
    any_large boolean;
    limited text[];
    ids bigint[];
    twin record;
    first warren.request;
begin
    select array_agg((n, refusal, false, null, args_size, priority, max_retries, latest,
                      case when refusal is null then greatest(moment, not_before, moment + delay) end, timeout, kind, queue,
                      key, args, metadata, idempotency_key, batch, nullif(after::bigint[], '{}'))::warren.request),
           bool_or(refusal is not null), bool_or(args_size > inline_limit)
    into requests, any_refused, any_large
    from (
        select *, coalesce(problem, warren.refusal(kind, args_size, queue, key, latest, priority, delay, not_before, max_retries,
                                                   timeout, metadata, idempotency_key, batch, well_spelt)) as refusal
        from (
            select n, kind, coalesce(args, '{}') as args, coalesce(octet_length(args::text), 2) as args_size,
                   coalesce(queue, 'default') as queue, key, coalesce(latest, false) as latest,
                   coalesce(priority, 2) as priority, delay, not_before, max_retries, timeout, metadata,
                   idempotency_key, batch, after, problem
            from unnest(kinds, argses, queues, keys, latests, priorities, delays, not_befores, retry_limits, timeouts,
                        metadatas, idempotency_keys, batches, afters, problems) with ordinality
                as u (kind, args, queue, key, latest, priority, delay, not_before, max_retries, timeout, metadata,
                      idempotency_key, batch, after, problem, n)
        ) with_defaults
        offset 0
    ) checked;

    if afters is not null then
        requests := warren.check_prerequisites(requests);
    end if;
    if idempotency_keys is not null then
        requests := warren.find_repeats(requests);
    end if;
    select array_agg(name order by name) into limited from warren.queue_limit
    where max_waiting is not null
      and (name = any (queues) or name = 'default' and (queues is null or array_position(queues, null) > 0));
    if limited is not null then
        requests := warren.check_room(requests, limited, exact);
    end if;

    if num_nonnulls(afters, idempotency_keys, limited) > 0 then
        any_refused := exists (select from unnest(requests) where refusal is not null);
    end if;

    ids := array(
        select case when (r).repeats > 0 then (r).repeats
                    when (r).repeats is null and ((r).refusal is null or keep_refused) then nextval('warren.job_id') end
        from (select unnest(requests) as r) each_one where not (all_or_nothing and any_refused));
    if idempotency_keys is not null then
        for twin in select n, -repeats as original from unnest(requests) where repeats < 0 and cardinality(ids) > 0 loop
            ids[twin.n] := ids[twin.original];
            requests[twin.n].refusal := requests[twin.original].refusal;
            requests[twin.n].queue_full := requests[twin.original].queue_full;
        end loop;
        perform warren.bind_keys(requests, ids);
    end if;
    if keep_refused then
        perform warren.keep_refused(requests, ids);
    end if;

    insert into warren.live_job (id, place, enqueued_at, not_before, timeout, max_retries, args_size, priority,
                                 latest, pending, kind, queue, key, args, metadata, idempotency_key, batch, after)
    select ids[n], case when key is not null and due_at = moment and after is null then ids[n] end, moment, due_at,
           timeout, max_retries, args_size, priority, latest, after is not null, kind, queue, key,
           case when args_size <= inline_limit then args end, metadata, idempotency_key, batch,
           case when after is not null then array(select coalesce(ids[-least(a, 0)], a) from unnest(after) a) end
    from unnest(requests) where ids[n] is not null and refusal is null and repeats is null;
    if any_large then
        insert into warren.large_args
        select ids[n], args from unnest(requests)
        where args_size > inline_limit and ids[n] is not null and refusal is null and repeats is null;
    end if;
    if afters is not null then
        insert into warren.dependency
        select ids[n], coalesce(ids[-least(a, 0)], a) from unnest(requests), unnest(after) a
        where ids[n] is not null and refusal is null and repeats is null;
    end if;
    if relay and 0 < any (ids) then -- an id that needs no announcing does no harm
        insert into warren.outbox values (array_remove(ids, null));
    end if;
    if limited is not null then
        perform warren.tally(queue, count(*)) from unnest(requests)
        where queue = any (limited) and ids[n] is not null and refusal is null and repeats is null group by queue;
    end if;

    first := requests[1];
    return query
    select n, case when n = 1 then array_replace(ids, null, 0) end, repeats is not null, refusal, queue_full, queue, priority,
           due_at - moment
    from unnest(requests)
    where n = 1 or (repeats is null, refusal, due_at, priority, queue)
                   is distinct from (first.repeats is null, first.refusal, first.due_at, first.priority, first.queue);
end $$;

create function warren.enqueue_one(
    kind text, args json, queue text, key text, latest boolean, priority integer, delay interval,
    not_before timestamptz, max_retries integer, timeout interval, metadata json, idempotency_key text, batch text,
    after bigint[], null_if_full boolean
) returns bigint language plpgsql as $$
declare
    answer record;
begin
    select nullif(a.job_ids[1], 0) as id, a.refusal, a.queue_full into answer
    from warren.enqueue_jobs(
        array[kind], array[args], array[enqueue_one.queue], array[key], array[latest], array[enqueue_one.priority],
        array[delay], array[not_before], array[max_retries], array[timeout], array[metadata],
        case when idempotency_key is not null then array[idempotency_key] end, array[batch],
        case when after is not null then array[after::text] end, null,
        all_or_nothing => true, relay => true, exact => false, keep_refused => false) a;
    if answer.queue_full and not null_if_full then
        raise configuration_limit_exceeded using message = answer.refusal;
    elsif answer.refusal is not null and not answer.queue_full then
        raise invalid_parameter_value using message = answer.refusal;
    end if;
    return answer.id;
end $$;

-- Public. Returns the job's id. It raises invalid_parameter_value (22023) for a bad request, and
-- configuration_limit_exceeded (53400) for a full queue. It runs as its owner, so a role can be granted this alone.
create function warren.enqueue(
    kind text, args json default null, queue text default null, key text default null, latest boolean default null,
    priority integer default null, delay interval default null, not_before timestamptz default null,
    max_retries integer default null, timeout interval default null, metadata json default null,
    idempotency_key text default null, batch text default null, after bigint[] default null
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return warren.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, null_if_full => false);
end $$;

-- Public. The same, but it returns null for a full queue.
create function warren.try_enqueue(
    kind text, args json default null, queue text default null, key text default null, latest boolean default null,
    priority integer default null, delay interval default null, not_before timestamptz default null,
    max_retries integer default null, timeout interval default null, metadata json default null,
    idempotency_key text default null, batch text default null, after bigint[] default null
) returns bigint language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
    return warren.enqueue_one($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, null_if_full => true);
end $$;

revoke execute on function warren.enqueue, warren.try_enqueue from public;

-- Empties part of the outbox and returns what to announce. Losing the reply only leaves those jobs to the sweep.
--
-- It waits for a row until patience has passed: a look from here costs a tenth of a call. It looks less often if
-- looking has become slow, as it does under an old snapshot.
create procedure warren.relay(patience interval, out notices warren.notices) language plpgsql as $$
declare
    give_up constant timestamptz := clock_timestamp() + patience;
    looked_at timestamptz;
    ids bigint[];
begin
    loop
        looked_at := clock_timestamp();
        exit when exists (select from warren.outbox);
        if looked_at >= give_up then
            return;
        end if;
        perform pg_sleep_for(least(greatest('10 ms', 5 * (clock_timestamp() - looked_at)), '1 s'));
        commit;
    end loop;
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
