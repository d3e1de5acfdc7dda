-- The guard, which makes a record lock binding on the tables that an application puts it on.
-- +goose Up
-- +goose StatementBegin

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
