-- How a request becomes a job, whichever door it came through.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- Requests: the checks that enqueue makes, in this order. A request that uses no feature skips that feature's.

create type warren.request as (
    n integer, -- its position in the call
    refusal text,
    queue_full boolean,
    -- The job that it repeats: an id, or minus the position of an earlier request.
    repeats bigint,
    args_size integer, priority integer, max_retries integer, latest boolean, due_at timestamptz, timeout interval,
    kind text, queue text, key text, args json, metadata json, idempotency_key text, batch text,
    after bigint[] -- ids, or minus positions
);

create function warren.is_kind(name text) returns boolean language sql immutable as $$ select name !~ '[\x01-\x1f\x7f]' $$;
create function warren.is_queue(name text) returns boolean language sql immutable as $$ select name !~ '[^A-Za-z0-9_.:-]' $$;

-- Why a request is refused, or null. Each reason begins with the field at fault. well_spelt says that the call's kinds
-- and queues have all passed already: a pattern costs far less for their joined text than for each.
create function warren.refusal(
    kind text, args_size integer, queue text, key text, latest boolean, priority integer, delay interval,
    not_before timestamptz, max_retries integer, timeout interval, metadata json, idempotency_key text, batch text,
    well_spelt boolean
) returns text language sql stable as $$
    select case
        when kind is null or kind = '' then 'kind is required'
        when octet_length(kind) > 128 then 'kind is longer than the limit of 128 bytes'
        when not well_spelt and not warren.is_kind(kind) then 'kind must not contain control characters'
        when args_size > 8388608 then 'args must be within the limit of 8 MiB'
        when octet_length(queue) > 128 then 'queue is longer than the limit of 128 bytes'
        when queue = '' or not well_spelt and not warren.is_queue(queue)
            then 'queue must be made of ASCII letters, digits and _ . : -'
        when key = '' then 'key must not be empty'
        when octet_length(key) > 1024 then 'key is longer than the limit of 1024 bytes'
        when latest and key is null then 'latest needs a key'
        when priority not between 1 and 4 then 'priority must be from 1 (first) to 4'
        when delay is not null and not_before is not null then 'delay and not_before exclude each other'
        when delay not between '0' and '36525 days' then 'delay must be from 0 to 100 years'
        when not_before > now() + '100 years' then 'not_before must be within 100 years'
        when max_retries not between 0 and 10000 then 'max_retries must be from 0 to 10000'
        when timeout not between '1 ms' and '36525 days' then 'timeout must be from 1 ms to 100 years'
        when json_typeof(metadata) <> 'object' then 'metadata must be a JSON object'
        when octet_length(metadata::text) > 16384 then 'metadata is larger than the limit of 16 KiB'
        when octet_length(idempotency_key) not between 1 and 1024 then 'idempotency_key must be 1 to 1024 bytes'
        when octet_length(batch) not between 1 and 128 then 'batch must be 1 to 128 bytes'
    end
$$;

create function warren.check_prerequisites(inout requests warren.request[]) language plpgsql as $$
declare
    r warren.request;
begin
    foreach r in array array(select q from unnest(requests) q where after is not null and refusal is null) loop
        requests[r.n].refusal := case
            when cardinality(r.after) > 100000 then 'after names more than the limit of 100000 jobs'
            else (select format('after names job %s, which does not exist', coalesce(a::text, 'null'))
                  from unnest(r.after) a
                  where not coalesce(-a between 1 and r.n - 1, false)
                    and not exists (select from warren.live_job where id = a offset 0)
                    and not exists (select from warren.ended_job where id = a offset 0)
                  limit 1)
        end;
    end loop;
end $$;

-- Equal as JSON, since many languages write an object's members in another order each time.
create function warren.same_args(a json, b json) returns boolean language plpgsql immutable as $$
begin
    return a::text = b::text or a::jsonb = b::jsonb;
exception when data_exception then -- jsonb cannot hold all that json can
    return false;
end $$;

-- A broker's message id is kept like an idempotency key, but also when its request is refused.
create function warren.is_message_id(idempotency_key text) returns boolean
language sql immutable as $$ select idempotency_key like 'warren.submit:%' and octet_length(idempotency_key) <= 1024 $$;

-- The kind that a refused request is kept under, and whose idempotency keys it shares.
create function warren.scope(kind text) returns text language sql stable as $$
    select case when warren.refusal(kind, null, null, null, null, null, null, null, null, null, null, null, null, false) is null
                then kind else 'warren.rejected' end
$$;

-- Marks the requests that repeat a job. The keys of the others are reserved, under minus their positions, until
-- warren.bind_keys. Inserting a key waits for any open transaction that has inserted it too.
create function warren.find_repeats(inout requests warren.request[]) language plpgsql as $$
declare
    keyed constant warren.request[] := array(
        select q from unnest(requests) q
        where idempotency_key is not null and (refusal is null or warren.is_message_id(idempotency_key)));
    r warren.request;
    first bigint;
begin
    insert into warren.idempotency_key
    select warren.scope(kind), idempotency_key, -min(n) from unnest(keyed) group by 1, 2 order by 1, 2
    on conflict do nothing;
    foreach r in array keyed loop
        loop
            select job_id into first from warren.idempotency_key where kind = warren.scope(r.kind) and key = r.idempotency_key;
            exit when found; -- or else its job was purged just now
            insert into warren.idempotency_key values (warren.scope(r.kind), r.idempotency_key, -r.n) on conflict do nothing;
        end loop;
        continue when first = -r.n;
        if warren.same_args(r.args, case when first < 0 then requests[-first].args
                                         else (select args from warren.jobs where id = first) end) is not false then
            requests[r.n].repeats := first;
            requests[r.n].refusal := null;
        else
            requests[r.n].refusal := format('idempotency_key "%s" was used with other args%s', r.idempotency_key,
                                            case when first > 0 then ' for job ' || first end);
        end if;
    end loop;
end $$;

create function warren.bind_keys(requests warren.request[], ids bigint[]) returns void language plpgsql as $$
declare
    r warren.request;
begin
    foreach r in array array(select q from unnest(requests) q where idempotency_key is not null and repeats is null) loop
        if ids[r.n] is not null and (r.refusal is null or warren.is_message_id(r.idempotency_key)) then
            update warren.idempotency_key set job_id = ids[r.n]
            where kind = warren.scope(r.kind) and key = r.idempotency_key and job_id + r.n = 0;
        else
            delete from warren.idempotency_key where kind = warren.scope(r.kind) and key = r.idempotency_key and job_id + r.n = 0;
        end if;
    end loop;
end $$;

-- Refuses what does not fit these queues' max_waiting. With exact, it takes turns with other such calls; an
-- application's own transaction must not, because it may stay open.
create function warren.check_room(inout requests warren.request[], limited text[], exact boolean)
language plpgsql as $$
declare
    q record;
    place integer;
begin
    if exact and current_setting('transaction_isolation') <> 'read committed' then
        raise inappropriate_isolation_level_for_branch_transaction;
    elsif exact then
        perform pg_advisory_xact_lock(warren.advisory('admit', name)) from unnest(limited) name;
    end if;
    for q in
        select name, max_waiting, greatest(warren.room_to_wait(l), 0) as room
        from warren.queue_limit l where name = any (limited) and max_waiting is not null
    loop
        foreach place in array array(
            select n from unnest(requests) where queue = q.name and refusal is null and repeats is null offset q.room
        ) loop
            requests[place].refusal := format('queue "%s" is full: its max_waiting is %s', q.name, q.max_waiting);
            requests[place].queue_full := true;
        end loop;
    end loop;
end $$;

-- =====================================================================================================================
-- Enqueue: the one way in, for every door.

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
            from ( -- in a FROM clause each array would get a buffer, which is half of the cost of a single request
                select generate_series(1, cardinality(kinds)) as n, unnest(kinds) as kind, unnest(argses) as args,
                       unnest(queues) as queue, unnest(keys) as key, unnest(latests) as latest, unnest(priorities) as priority,
                       unnest(delays) as delay, unnest(not_befores) as not_before, unnest(retry_limits) as max_retries,
                       unnest(timeouts) as timeout, unnest(metadatas) as metadata, unnest(idempotency_keys) as idempotency_key,
                       unnest(batches) as batch, unnest(afters) as after, unnest(problems) as problem
            ) given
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

-- =====================================================================================================================
-- The relay, for jobs whose producer could not announce them.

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

-- =====================================================================================================================
-- Submissions: requests that arrive through the broker. One worker at a time stores them, so that they keep their order.

-- Extends the caller's term or, with term 0, begins a new one if the last is over. term is null if it does not lead.
create procedure warren.lead_submissions(inout term bigint, lasts interval) language plpgsql as $$
begin
    call warren.begin_work(moves_jobs => false);
    update warren.installation
    set submit_term = submit_term + (term = 0)::integer, submit_batch = case when term = 0 then 0 else submit_batch end,
        submit_led_until = clock_timestamp() + lasts
    where submit_term = term or term = 0 and submit_led_until < clock_timestamp()
    returning submit_term into term;
    commit;
end $$;

-- The fence of the enqueue that stores a batch. It raises for a leader that was replaced, and for a batch that was
-- stored before, as when the reply was lost.
create function warren.take_submit_turn(term bigint, batch bigint) returns boolean language plpgsql as $$
begin
    update warren.installation set submit_batch = batch where submit_term = term and submit_batch < batch;
    if found then
        return true;
    elsif exists (select from warren.installation where submit_term = term) then
        raise duplicate_object;
    end if;
    raise object_not_in_prerequisite_state;
end $$;

-- A refused submission has no caller to tell, so it is kept as a failed job. One that only met a full queue is
-- whole, and can be retried by hand.
create function warren.keep_refused(requests warren.request[], ids bigint[]) returns void language sql as $$
    insert into warren.ended_job (id, enqueued_at, not_before, ended_at, retries, state, error, kind, args, args_size,
                                  priority, latest, queue, key, timeout, max_retries, metadata, batch, after,
                                  idempotency_key)
    select ids[r.n], now(), now(), clock_timestamp(), 0, 'failed', r.refusal,
           warren.scope(r.kind), r.args, r.args_size,
           coalesce(whole.priority, 2), coalesce(whole.latest, false), coalesce(whole.queue, 'default'), whole.key,
           whole.timeout, whole.max_retries, whole.metadata, whole.batch, whole.after,
           case when warren.is_message_id(r.idempotency_key) then r.idempotency_key end
    from unnest(requests) r left join lateral (select r.* where r.queue_full) whole on true
    where r.refusal is not null and r.repeats is null
$$;

-- +goose StatementEnd
