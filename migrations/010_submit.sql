-- Submissions: requests that arrive through the broker. One worker at a time stores them, so that they keep their order.
-- +goose Up
-- +goose StatementBegin

-- One row. id tells this installation from others on the same broker.
create table warren.installation (
    id               uuid not null default gen_random_uuid(),
    -- Programs that know fewer migrations than this refuse to start. Only a migration that breaks them raises it.
    oldest_version   integer not null default 1,
    -- The lead over submissions: each new leader has a higher term, and numbers its batches.
    submit_term      bigint not null default 0,
    submit_batch     bigint not null default 0,
    submit_led_until timestamptz not null default '-infinity'
) with (fillfactor = 10, vacuum_truncate = off);

insert into warren.installation default values;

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
