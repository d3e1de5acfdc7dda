-- Reports: the progress and messages of running jobs.
-- +goose Up
-- +goose StatementBegin

-- Stores what runs have reported. A run that was taken back is ignored, and sending a report twice does no harm.
create procedure warren.report(
    ids bigint[], tokens bigint[], versions bigint[], dones bigint[], totals bigint[], texts text[],
    message_ids bigint[], message_tokens bigint[], numbers integer[], levels text[], message_texts text[]
) language plpgsql as $$
begin
    call warren.begin_work(moves_jobs => false);
    insert into warren.job_progress as p
    select r.id, r.token, r.version, coalesce(r.done, 0), r.total, r.message
    from unnest(ids, tokens, versions, dones, totals, texts) r (id, token, version, done, total, message)
    where r.token = (select token from warren.live_job where id = r.id)
    order by r.id
    on conflict (job_id) do update
    set token = excluded.token, version = excluded.version, done = excluded.done, total = excluded.total,
        message = excluded.message
    where (excluded.token, excluded.version) > (p.token, p.version);

    insert into warren.job_message
    select m.id, m.token, m.number, m.level, coalesce(m.text, '')
    from unnest(message_ids, message_tokens, numbers, levels, message_texts) m (id, token, number, level, text)
    where m.token = (select token from warren.live_job where id = m.id)
    order by m.id, m.number
    on conflict do nothing;
    commit;
end $$;

-- +goose StatementEnd
