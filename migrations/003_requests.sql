-- Requests: the checks that enqueue makes, in this order. A request that uses no feature skips that feature's.
-- +goose Up
-- +goose StatementBegin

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
        when delay not between '0' and '100 years' then 'delay must be from 0 to 100 years'
        when not_before > now() + '100 years' then 'not_before must be within 100 years'
        when max_retries not between 0 and 10000 then 'max_retries must be from 0 to 10000'
        when timeout not between '1 ms' and '100 years' then 'timeout must be from 1 ms to 100 years'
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

-- +goose StatementEnd
