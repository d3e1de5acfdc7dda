-- Sweep: how a worker finds due jobs without a message.
-- +goose Up
-- +goose StatementBegin

-- How far a sweep has come among the jobs of one queue and priority.
create type warren.lane as (queue text, priority smallint, not_before timestamptz, id bigint);

-- Finds due jobs, the most urgent first, and claims them; those it found but could not deal with are in busy.
-- It goes on from the bookmark of the worker's last sweep, so that it does not wade again through rows that an
-- old snapshot keeps from vacuum. A null bookmark starts from the heads, and so finds jobs that committed late.
create procedure warren.sweep(
    worker_id text, epoch bigint, slots integer, look integer, in_turn boolean, inout bookmark text,
    out runs warren.runs, out examined integer, out parked integer, out busy bigint[], out notices warren.notices,
    out opens_in interval
) language plpgsql as $$
#variable_conflict use_column
declare
    moment constant timestamptz := clock_timestamp();
    w warren.worker;
    lane warren.lane;
    lanes warren.lane[];
    ids bigint[] := '{}';
    closed text[];
    alone boolean;
    claimed record;
    announce warren.notice[];
begin
    call warren.begin_work(moves_jobs => true);
    w := warren.claimant(worker_id, sweep.epoch, in_turn);
    -- A sweep that runs alone need not lock what it finds. One that comes meanwhile waits for it.
    alone := pg_try_advisory_xact_lock(warren.advisory('sweep', w.queues::text));
    if not alone then
        perform pg_advisory_xact_lock_shared(warren.advisory('sweep', w.queues::text));
    end if;
    select coalesce(array_agg(q.name), '{}'), min(gate.opens_in) into closed, opens_in
    from warren.queue_limit q, warren.room_to_run(q) gate where q.name = any (w.queues) and gate.room = 0;
    for lane in
        select * from unnest(coalesce(bookmark::warren.lane[], array(
            select (q, p, '-infinity', 0)::warren.lane from unnest(w.queues) q, generate_series(1, 4) p)))
        order by priority, random()
    loop
        if cardinality(ids) < look and lane.queue <> all (closed) then
            -- The row lock makes sweeps that run together take different jobs. A keyed job must not be locked
            -- before its key is.
            select ids || array_agg(id), max(not_before), (array_agg(id))[count(*)]
            into ids, lane.not_before, lane.id
            from (
                select j.id, j.not_before from warren.live_job j
                where not j.parked and j.queue = lane.queue and j.priority = lane.priority
                  and (j.not_before, j.id) > (lane.not_before, lane.id) and j.not_before <= moment
                  and j.token = 0 and not j.paused and j.kind = any (w.kinds)
                  and (alone or j.key is not null or exists (
                      select from warren.live_job where ctid = j.ctid and token = 0 for no key update skip locked))
                order by j.not_before, j.id
                limit look - cardinality(ids)
            ) due;
            if cardinality(ids) < look then -- at the lane's end; stay a little behind, for commits in flight
                lane := (lane.queue, lane.priority, moment - interval '1 s', 0);
            end if;
        end if;
        lanes := lanes || lane;
    end loop;
    bookmark := lanes::text;

    examined := cardinality(ids);
    parked := 0;
    if ids <> '{}' then
        claimed := warren.claim_jobs(w, ids, slots, look);
        runs := claimed.runs;
        parked := claimed.parked;
        busy := claimed.busy || ids[claimed.examined + 1:];
        announce := claimed.notices;
        if claimed.dependants is not null or warren.has_news() then
            call warren.then_check_dependants(claimed.dependants, busy, announce);
        end if;
        notices := warren.pack(announce);
        opens_in := least(opens_in, claimed.opens_in);
    end if;
    commit;
end $$;

-- +goose StatementEnd
