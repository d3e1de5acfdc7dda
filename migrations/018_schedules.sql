-- Schedules. A tick's job has the tick in its idempotency key, so any number of workers make it once.
-- +goose Up
-- +goose StatementBegin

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

-- +goose StatementEnd
