-- The tables. A job is a row of live_job until it ends, and a row of ended_job from then on.
-- +goose Up
-- +goose StatementBegin

-- Both sequences keep the default cache of 1: the order of their values is the order of time, across sessions.
create sequence warren.job_id;
create sequence warren.run_token;

-- A claim changes no indexed column, so with room on the page it is a heap-only update.
create table warren.live_job (
    id              bigint primary key,
    -- Names the current run, and fences it: nothing is stored for a run without it. 0 while the job waits.
    token           bigint not null default 0,
    -- A key's line is ordered by (place, not_before, id). Null without a key, and until a delayed job is due.
    place           bigint,
    first_job_id    bigint, -- null in a chain's first link
    previous_job_id bigint,
    enqueued_at     timestamptz not null,
    not_before      timestamptz not null,
    started_at      timestamptz,
    timeout         interval,
    max_retries     integer, -- null until a claim settles it, unless the request did
    retries         integer not null default 0,
    args_size       integer not null,
    priority        smallint not null,
    latest          boolean not null,
    -- It waits for its key, out of the sweeps' sight, until warren.release_keys wakes it.
    parked          boolean not null default false,
    -- The handler's own transaction has committed the job's success, with this result.
    completed       boolean not null default false,
    result          json,
    kind            text not null,
    queue           text collate "C" not null,
    key             text collate "C",
    worker          text,
    args            json, -- null if they are in large_args
    metadata        json
) with (fillfactor = 45, vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05);

create index live_job_due on warren.live_job (queue, priority, not_before, id) where not parked;
create index live_job_line on warren.live_job (key, place, not_before, id) where place is not null;
create index live_job_delayed on warren.live_job (key, not_before) where key is not null and place is null;

create table warren.ended_job (
    id              bigint primary key,
    first_job_id    bigint,
    previous_job_id bigint,
    next_job_id     bigint,
    superseded_by   bigint,
    enqueued_at     timestamptz not null,
    not_before      timestamptz not null,
    started_at      timestamptz,
    ended_at        timestamptz not null,
    timeout         interval,
    max_retries     integer,
    retries         integer not null,
    priority        smallint not null,
    latest          boolean not null,
    state           text not null,
    kind            text not null,
    queue           text collate "C" not null,
    key             text collate "C",
    worker          text,
    args            json,
    metadata        json,
    result          json,
    error           text
);

-- Large args are written once for a whole chain, so that claims, ends and retries never copy them.
create table warren.large_args (
    first_job_id bigint primary key,
    args         json not null
);

-- A row for each key that is held. A row without a token exists only inside the transaction that made it,
-- which uses it to keep others off the key's line.
create table warren.record_lock (
    key       text collate "C" primary key,
    token     bigint,
    job_id    bigint,
    worker    text,
    queued_at timestamptz,
    since     timestamptz
) with (fillfactor = 30, vacuum_truncate = off);

create table warren.worker (
    id          text primary key,
    -- Raised to shut out claims that are still on their way.
    epoch       bigint not null default 0,
    -- Its lease ran out and its jobs are being taken back. There is no way back from this.
    lost        boolean not null default false,
    mode        text not null,
    queues      text[] not null,
    kinds       text[] not null,
    max_retries integer[] not null, -- for each of kinds
    slots       integer not null,
    running     integer not null default 0,
    stuck       bigint[],
    retry_delay interval not null,
    lease       interval not null,
    started_at  timestamptz not null,
    seen_at     timestamptz not null,
    -- Makes the epoch a key column: raising it then waits for claims in flight, while a heartbeat does not.
    unique (id, epoch)
) with (fillfactor = 20, vacuum_truncate = off);

-- Jobs that their producer could not announce. A worker relays them once the row is committed.
create table warren.outbox (
    job_ids bigint[] not null
) with (vacuum_truncate = off);

-- What a worker should hear: this job is worth claiming after the wait.
create type warren.notice as (id bigint, kind text, queue text, priority smallint, wait interval);

-- Replies carry many rows as one row of arrays: sending an array of rows costs the server 1 kB for each field.
create type warren.notices as (id bigint[], kind text[], queue text[], priority smallint[], wait interval[]);

create function warren.pack(notices warren.notice[]) returns warren.notices language plpgsql immutable strict as $$
begin
    return (select (array_agg(id), array_agg(kind), array_agg(queue), array_agg(priority), array_agg(wait))::warren.notices
            from unnest(notices));
end $$;

-- Opens each procedure that workers call.
--
-- Those are procedures, not functions, so that they commit before they reply: a worker that freezes with a
-- reply half read then holds no lock.
--
-- They need READ COMMITTED, to see what the previous holder of a lock wrote. They also need plans that do not
-- follow the statistics, because live_job goes from empty to millions of rows between two ANALYZEs. The settings
-- below leave only index probes. Joins onto a table that is being changed are spelled "id between x and x": that
-- cannot be merged or hashed, so the planner is not tempted to walk the whole primary key.
create procedure warren.begin_work() language plpgsql as $$
begin
    if current_setting('transaction_isolation') <> 'read committed' then
        commit;
        set transaction isolation level read committed;
    end if;
    perform set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('jit', 'off', true);
end $$;

-- +goose StatementEnd
