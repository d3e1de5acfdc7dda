-- How applications take the record locks that keyed jobs hold, and how those are enforced.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- Record locks for applications.
--
-- A key has one of three holders. A job's or a session's is a committed row of record_lock with a token. A
-- transaction's is its own lock on a row without one; as others cannot read who has that, it also holds the key's
-- 'held' advisory lock. Whoever waits for a key holds its 'wanted' advisory lock, which queues the waiters and keeps
-- further jobs from starting.

create function warren.is_held(l warren.record_lock) returns boolean language sql as $$
    select l.token is not null and (l.expires_at is null or l.expires_at > clock_timestamp())
$$;

create function warren.acts_as(token bigint) returns boolean language sql stable as $$
    select coalesce(token::text = any (string_to_array(current_setting('warren.acts_as', true), ' ')), false)
$$;

create function warren.refuse(line text, l warren.record_lock) returns void language plpgsql as $$
begin
    raise lock_not_available using message = format('record "%s" is locked by %s', line, coalesce(
        case when warren.is_held(l) then coalesce('job ' || l.job_id || ' on ', '') || l.holder end,
        (select 'the transaction of Postgres backend ' || pid from pg_locks
         where locktype = 'advisory' and granted and objsubid = 1 and pid <> pg_backend_pid()
           and database = (select oid from pg_database where datname = current_database())
           and classid::bigint << 32 | objid::bigint = warren.advisory('held', line) limit 1),
        'a transaction that is writing it'));
end $$;

-- Locks a key's row until the transaction ends, and returns it. It makes one where there is none, because a
-- REPEATABLE READ transaction could not otherwise notice a holder that is newer than its snapshot. Such a row has
-- expired from the start, so that warren.rescue clears it away and wakes any job that waited for a lapsed session.
create function warren.grip(line text, exclusive boolean) returns warren.record_lock
language plpgsql set enable_seqscan = off set jit = off as $$
declare
    l warren.record_lock;
begin
    delete from warren.record_lock r where key = line and coalesce(token, 0) <> 0 and warren.is_held(r) is false;
    loop
        insert into warren.record_lock (key, expires_at) values (line, '-infinity') on conflict do nothing;
        if exclusive then
            select * into l from warren.record_lock where key = line for update;
        else
            select * into l from warren.record_lock where key = line for share;
        end if;
        exit when found;
    end loop;
    return l;
end $$;

-- One try for a key. It leaves no lock on the row of another holder, who could then not let go.
create function warren.try_grip(line text) returns boolean language plpgsql as $$
begin
    if (warren.grip(line, exclusive => true)).token is not null then
        raise object_in_use;
    end if;
    return true;
exception when object_in_use then
    return false;
end $$;

create function warren.lock_one(line text, deadline timestamptz) returns void
language plpgsql set lock_timeout = 0 set enable_seqscan = off set jit = off as $$
declare
    l warren.record_lock;
    queued boolean := false;
    milliseconds integer;
begin
    if line is null or octet_length(line) not between 1 and 1024 then
        raise invalid_parameter_value using message = 'key must be 1 to 1024 bytes';
    end if;
    loop
        select * into l from warren.record_lock where key = line;
        if warren.is_held(l) and warren.acts_as(l.token) then
            return;
        end if;
        -- The floor lets even a timeout of 0 outwait one of Warren's own short transactions.
        milliseconds := greatest(50, least(2e9, 1000 * date_part('epoch', deadline - clock_timestamp())));
        perform set_config('lock_timeout', milliseconds::text, true);
        if not queued then
            perform pg_advisory_xact_lock_shared(warren.advisory('wanted', '')), pg_advisory_xact_lock(warren.advisory('wanted', line));
            queued := true;
            continue;
        end if;
        if not warren.is_held(l) or current_setting('transaction_isolation') <> 'read committed' then
            exit when warren.try_grip(line);
        end if;
        if clock_timestamp() >= deadline then
            raise lock_not_available;
        end if;
        perform pg_sleep(0.005);
    end loop;
    perform pg_advisory_xact_lock(warren.advisory('held', line));
exception when lock_not_available then
    select * into l from warren.record_lock where key = line;
    perform warren.refuse(line, l);
end $$;

-- Public. Takes the keys until the transaction ends, and returns a fencing token. After the timeout it raises
-- lock_not_available (55P03), naming the holder.
create function warren.lock(keys text[], timeout interval default '30 s') returns bigint
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
    deadline constant timestamptz := clock_timestamp() + timeout;
    line text;
begin
    if coalesce(cardinality(keys), 0) not between 1 and 1000 then
        raise invalid_parameter_value using message = 'a lock takes 1 to 1000 keys';
    elsif timeout is null or timeout < '0' then
        raise invalid_parameter_value using message = 'timeout must not be null or negative';
    end if;
    for line in select distinct key collate "C" from unnest(keys) key order by 1 loop
        perform warren.lock_one(line, deadline);
    end loop;
    return nextval('warren.run_token');
end $$;

create function warren.lock(key text, timeout interval default '30 s') returns bigint
language sql as $$ select warren.lock(array[key], timeout) $$; -- the grant on the other covers this one too

revoke execute on function warren.lock(text[], interval) from public;

-- A session's lock: a transaction's that is made to outlast its commit, until it expires.
create procedure warren.acquire(keys text[], timeout interval, session text, lasts interval, out token bigint)
language plpgsql as $$
declare
    asked constant timestamptz := clock_timestamp();
begin
    call warren.begin_work(moves_jobs => false);
    token := warren.lock(keys, timeout);
    update warren.record_lock
    set token = acquire.token, holder = session, queued_at = asked, since = clock_timestamp(),
        expires_at = clock_timestamp() + lasts
    where key = any (keys);
    commit;
end $$;

-- renewed is false if the session has lost any of its keys.
create procedure warren.renew(lock_token bigint, keys integer, lasts interval, out renewed boolean)
language plpgsql as $$
declare
    kept integer;
begin
    call warren.begin_work(moves_jobs => false);
    update warren.record_lock l set expires_at = clock_timestamp() + lasts where token = lock_token and warren.is_held(l);
    get diagnostics kept = row_count;
    renewed := kept = keys;
    commit;
end $$;

-- Frees a session's keys. It is called again while any is busy.
create procedure warren.release(lock_token bigint, out busy boolean) language plpgsql as $$
declare
    keys text[];
begin
    call warren.begin_work(moves_jobs => false);
    keys := array(select key from warren.record_lock where token = lock_token for update skip locked);
    perform warren.join_lines(keys, clock_timestamp());
    perform warren.announce(warren.release_keys(keys, array_fill(lock_token, array[cardinality(keys)])));
    busy := exists (select from warren.record_lock where token = lock_token);
    commit;
end $$;

-- =====================================================================================================================
-- The guard, which makes a record lock binding on the tables that an application puts it on.

create function warren.lost(token bigint) returns void language plpgsql as $$
begin
    raise lock_not_available using message = format('lock token %s holds no record: its lock was lost or released', token);
end $$;

-- A holder's transaction is checked again at its commit, by the trigger on this table. Locking the key's row any
-- sooner would let a frozen holder block its own rescue.
create table warren.fence (token bigint not null) with (vacuum_truncate = off);

create function warren.check_fence() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
    -- An older snapshot cannot see renewals. It is safe all the same: nobody passes a lapsed row without deleting it.
    if not coalesce((
        select bool_and(warren.is_held(l) or current_setting('transaction_isolation') <> 'read committed')
        from (select l from warren.record_lock l where token = new.token for key share) locked
    ), false) then
        perform warren.lost(new.token);
    end if;
    delete from warren.fence where ctid = new.ctid;
    return null;
end $$;

create constraint trigger check_fence after insert on warren.fence
    deferrable initially deferred for each row execute function warren.check_fence();

-- Public. This transaction writes as the holder of the token, and commits only if that still is the holder.
create function warren.act_as(token bigint) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
begin
    if not exists (select from warren.record_lock l where l.token = act_as.token and warren.is_held(l)) then
        perform warren.lost(token);
    end if;
    insert into warren.fence values (token);
    perform set_config('warren.acts_as', concat_ws(' ', current_setting('warren.acts_as', true), token), true);
end $$;

revoke execute on function warren.act_as, warren.check_fence from public;

-- Lets this transaction write a record, or raises. Unless it is the holder, it keeps anyone from becoming that
-- until it ends.
create function warren.admit_write(line text) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
    l warren.record_lock;
begin
    select * into l from warren.record_lock where key = line;
    if warren.acts_as(l.token) then
        return;
    elsif warren.is_held(l) or warren.is_taken(warren.advisory('held', line)) then
        perform warren.refuse(line, l);
    end if;
    l := warren.grip(line, exclusive => false);
    if l.token is not null then
        perform warren.refuse(line, l);
    end if;
end $$;

-- Public. A row trigger whose arguments are a prefix and a column: the record's key is the one plus the other.
-- It must not run as its owner: the cast to text may be the caller's own code.
create function warren.guard() returns trigger language plpgsql as $$
declare
    old_key text;
    new_key text;
begin
    if tg_nargs <> 2 or tg_level <> 'ROW' then
        raise invalid_parameter_value using
            message = 'warren.guard is a trigger FOR EACH ROW with two arguments: the key''s prefix and a column';
    end if;
    execute format('select $1 || ($2).%1$I::text, $1 || ($3).%1$I::text', tg_argv[1])
    into old_key, new_key using tg_argv[0], old, new;
    if octet_length(old_key) between 1 and 1024 then -- no other can be locked
        perform warren.admit_write(old_key);
    end if;
    if octet_length(new_key) between 1 and 1024 and new_key is distinct from old_key then
        perform warren.admit_write(new_key);
    end if;
    return case tg_op when 'DELETE' then old else new end;
end $$;

-- +goose StatementEnd
