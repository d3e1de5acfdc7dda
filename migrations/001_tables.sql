-- Warren's schema. These files read in the order in which a job meets them:
--
--   tables    what is stored, and what the operations pass to each other
--   enqueue   how a request becomes a job
--   gates     what a job must pass to start: its dependencies, its key's line, its queue's limits
--   claim     how it starts, and what its worker says while it runs
--   end       how it ends, by its handler or by a rescue, and is purged at last
--   jobs      how people see it and control it
--   locks     how applications take the same record locks
--
-- A comment that begins "Public" marks what applications may use. The rest may change in any version.

-- +goose Up
-- +goose StatementBegin

-- =====================================================================================================================
-- The tables. A job is a row of live_job until it ends, and a row of ended_job from then on.

-- Both sequences keep the default cache of 1: the order of their values is the order of time, across sessions.
create sequence warren.job_id;
create sequence warren.run_token;

-- A claim changes no indexed column, so with room on the page it is a heap-only update.
create table warren.live_job (
    id              bigint primary key,
    -- Names the current run, and fences it: nothing is stored for a run without it. 0 while the job waits.
    token           bigint not null default 0,
    -- A key's line is ordered by (place, not_before, id). Null without a key, and until the job is ready.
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
    -- It waits for its key or for other jobs, out of the sweeps' sight, until they wake it.
    parked          boolean not null default false,
    paused          boolean not null default false,
    -- It still waits for some of the jobs in after, and others wait for it. See the gates.
    pending         boolean not null default false,
    awaited         boolean not null default false,
    -- It is running, and was asked to stop. Whatever ends the run then cancels the job, unless it succeeded.
    cancelling      boolean not null default false,
    -- The handler's own transaction has committed the job's success, with this result.
    completed       boolean not null default false,
    result          json,
    kind            text not null,
    queue           text collate "C" not null,
    key             text collate "C",
    worker          text,
    args            json, -- null if they are in large_args
    metadata        json,
    idempotency_key text,
    batch           text collate "C",
    after           bigint[]
) with (fillfactor = 45, vacuum_truncate = off, autovacuum_vacuum_scale_factor = 0.05);

create index live_job_due on warren.live_job (queue, priority, not_before, id) where not parked;
create index live_job_line on warren.live_job (key, place, not_before, id) where place is not null;
create index live_job_delayed on warren.live_job (key, not_before)
    where key is not null and place is null and not pending;
create index live_job_pending on warren.live_job (key) where key is not null and pending;
create index live_job_batch on warren.live_job (batch, id) where batch is not null;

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
    args_size       integer not null,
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
    error           text,
    idempotency_key text,
    batch           text collate "C",
    after           bigint[]
);

-- Each index is partial, so that a plain job that succeeds pays for none.
create index ended_job_batch on warren.ended_job (batch, id) where batch is not null;
create index ended_job_key on warren.ended_job (key, id) where key is not null;
create index ended_job_state on warren.ended_job (state, id) where state in ('failed', 'cancelled');

-- The runs that ended in each ten seconds of the last day, as their workers counted them.
create table warren.activity (
    at           timestamptz primary key,
    succeeded    bigint not null,
    failed       bigint not null,
    started      bigint not null,
    total_wait   double precision not null, -- in seconds
    longest_wait interval not null
) with (fillfactor = 70);

create table warren.idempotency_key (
    kind   text collate "C",
    key    text collate "C",
    job_id bigint not null,
    primary key (kind, key)
) with (fillfactor = 70);

-- What a pending job still waits for.
create table warren.dependency (job_id bigint not null, after_id bigint not null) with (vacuum_truncate = off);

create index dependency_job on warren.dependency (job_id);
create index dependency_after on warren.dependency (after_id);

-- Awaited jobs that have ended, until no row of dependency names them.
create table warren.ended_prerequisite (id bigint not null);

-- Large args are written once for a whole chain, so that claims, ends and retries never copy them.
create table warren.large_args (
    first_job_id bigint primary key,
    args         json not null
);

do $$ begin
    alter table warren.large_args alter args set compression lz4; -- several times as fast as the default
exception when feature_not_supported then -- in a server that was built without it
end $$;

create table warren.job_progress (
    job_id  bigint primary key,
    token   bigint not null,
    version bigint not null, -- rises with each report of the run
    done    bigint not null,
    total   bigint,
    message text
) with (fillfactor = 70);

create table warren.job_message (
    job_id bigint,
    token  bigint,
    number integer,
    level  text not null,
    text   text not null,
    primary key (job_id, token, number)
);

-- A row for each key that a job or a session holds. A row without a token is nobody's: a transaction has made it
-- only to lock it, and so keep others off the key.
create table warren.record_lock (
    key        text collate "C" primary key,
    token      bigint,
    job_id     bigint,
    holder     text, -- a worker or a session
    queued_at  timestamptz,
    since      timestamptz,
    expires_at timestamptz -- null for a job's, which lasts as long as its worker's lease
) with (vacuum_truncate = off);

create index record_lock_token on warren.record_lock (token) where token is not null;
create index record_lock_expiry on warren.record_lock (expires_at) where expires_at is not null;

create type warren.starts as (at timestamptz, jobs integer);

create table warren.queue_limit (
    name          text collate "C" primary key,
    paused        boolean not null default false,
    max_running   integer,
    max_waiting   integer,
    rate_jobs     integer,
    rate_period   interval,
    running       integer not null,
    -- It has been at max_running since it last ran dry, so jobs may be waiting that no message names.
    was_full      boolean not null default false,
    recent_starts warren.starts[]
) with (fillfactor = 10, vacuum_truncate = off);

-- The number of live jobs of a queue with max_waiting is the sum of its rows here. No single counter could be
-- changed by applications' open transactions without their blocking each other.
create table warren.queue_tally (
    queue text collate "C" not null,
    xact  xid8 not null,
    jobs  bigint not null
) with (vacuum_truncate = off);

create index queue_tally_queue on warren.queue_tally (queue, xact);

create table warren.worker (
    id               text primary key,
    -- Raised to shut out claims that are still on their way.
    epoch            bigint not null default 0,
    -- Its lease ran out and its jobs are being taken back. There is no way back from this.
    lost             boolean not null default false,
    mode             text not null,
    queues           text[] not null,
    kinds            text[] not null,
    max_retries      integer[] not null, -- for each of kinds
    slots            integer not null,
    running          integer not null default 0,
    stuck            bigint[],
    retry_delay      interval not null,
    lease            interval not null,
    retention        interval not null,
    retention_failed interval not null,
    started_at       timestamptz not null,
    seen_at          timestamptz not null,
    -- Makes the epoch a key column: raising it then waits for claims in flight, while a heartbeat does not.
    unique (id, epoch)
) with (fillfactor = 20, vacuum_truncate = off);

-- Jobs that their producer could not announce. A worker relays them once the row is committed.
-- It is read whole and often, so unlike the other busy tables it lets vacuum shrink it after a burst.
create table warren.outbox (
    job_ids bigint[] not null
);

-- A tick's job has the tick in its idempotency key, so any number of workers make it once.
create table warren.schedule (
    name        text collate "C" primary key,
    cron        text not null,
    timezone    text not null,
    kind        text not null,
    next_at     timestamptz not null,
    last_at     timestamptz,
    last_job_id bigint,
    seen_at     timestamptz not null -- when a worker that has the schedule last looked
) with (fillfactor = 30);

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

-- =====================================================================================================================
-- What the operations pass to each other, and to workers.

-- What a worker should hear: this job is worth claiming after the wait.
create type warren.notice as (id bigint, kind text, queue text, priority smallint, wait interval);

-- Replies carry many rows as one row of arrays: sending an array of rows costs the server 1 kB for each field.
create type warren.notices as (id bigint[], kind text[], queue text[], priority smallint[], wait interval[]);

create function warren.pack(notices warren.notice[]) returns warren.notices language plpgsql immutable strict as $$
begin
    return (select (array_agg(id), array_agg(kind), array_agg(queue), array_agg(priority), array_agg(wait))::warren.notices
            from unnest(notices));
end $$;

-- Claimed jobs, as their worker gets them. The arrays from rare_id on have only the jobs that set any of those fields.
create type warren.runs as (
    started_at timestamptz[], -- one for all
    id bigint[], token bigint[], enqueued_at timestamptz[], not_before timestamptz[], max_retries integer[],
    priority smallint[], kind text[], queue text[], key text[], args json[],
    rare_id bigint[], first_job_id bigint[], previous_job_id bigint[], timeout interval[], retries integer[],
    args_size integer[], latest boolean[], metadata json[], idempotency_key text[], batch text[], after text[]
);

-- How a run ended, or why a waiting job does.
--
-- verdict      the job
-- succeeded    ends so
-- superseded   ends so
-- cancelled    ends so, as does a job that is cancelling with any verdict but succeeded
-- failed       ends so, and is retried if it has a retry left
-- permanent    fails for good
-- postponed    runs again without spending a retry; with max_retries 0 it fails, because it has started
-- unstarted    waits again; its handler was never called
create type warren.outcome as (
    id bigint, token bigint, key text, verdict text, result json, error text,
    delay interval, -- until the next run; null for the usual backoff
    superseded_by bigint,
    -- It stands for so many more runs without keys, whose ids and tokens follow on from its own.
    more integer
);

-- =====================================================================================================================
-- What they all use.

create function warren.advisory(purpose text, name text) returns bigint language sql immutable as $$
    select hashtextextended('warren ' || purpose || ' ' || name collate "C", 0)
$$;

-- Whether another session has an advisory lock. It keeps none itself, because all sessions share a small table of them.
create function warren.is_taken(advisory bigint) returns boolean language sql as $$
    select case when pg_try_advisory_lock_shared(advisory) then not pg_advisory_unlock_shared(advisory) else true end
$$;

-- Opens each procedure that workers call.
--
-- Those are procedures, not functions, so that they commit before they reply: a worker that freezes with a
-- reply half read then holds no lock.
--
-- They need READ COMMITTED, to see what the previous holder of a lock wrote. They also need plans that do not
-- follow the statistics, because live_job goes from empty to millions of rows between two ANALYZEs. The settings
-- below leave only index probes. Joins onto a table that is being changed are spelled "id between x and x": that
-- cannot be merged or hashed, so the planner is not tempted to walk the whole primary key.
--
-- Those that start or end jobs say so, for warren.set_queue to wait them out.
create procedure warren.begin_work(moves_jobs boolean) language plpgsql as $$
begin
    if current_setting('transaction_isolation') <> 'read committed' then
        commit;
        set transaction isolation level read committed;
    end if;
    perform set_config('plan_cache_mode', 'force_generic_plan', true),
            set_config('enable_seqscan', 'off', true),
            set_config('enable_bitmapscan', 'off', true),
            set_config('jit', 'off', true),
            case when moves_jobs then pg_advisory_xact_lock_shared(warren.advisory('moves jobs', '')) end;
end $$;

-- +goose StatementEnd
