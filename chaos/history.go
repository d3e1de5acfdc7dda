//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
)

// history is all that the checker knows: what producers and handlers wrote down, and what the tables hold.
type history struct {
	calls     map[string]*callRecord
	runs      []*runRecord
	attempts  map[int64]*attempt
	effects   []effect
	changes   map[string]int // by key
	controls  map[controlKey]*control
	counted   int // what the limited queue's counters still hold
	wipes     []instant
	repairs   int
	locksLeft int
}

type controlKey struct {
	chain  int64
	action string
}

type callRecord struct {
	call
	answer *answer
}

// runRecord is one call of a handler.
type runRecord struct {
	started
	returned        // At is the process's death if the handler never returned
	frozenPastLease bool
}

// attempt is a row of warren.jobs.
type attempt struct {
	ID, Chain, Next, SupersededBy  int64
	Kind, Queue, Key, State, Error string
	Once                           bool
	After                          []int64
	Args                           jobArgs
}

// effect is a row that a handler committed with its job's completion.
type effect struct {
	Chain, Job  int64
	CommittedAt instant
}

func (w *world) gather(ctx context.Context) (*history, error) {
	h := &history{calls: map[string]*callRecord{}, attempts: map[int64]*attempt{}, controls: map[controlKey]*control{}, wipes: w.wipes}
	if err := h.readLife(&life{path: filepath.Join(w.dir, "harness")}); err != nil {
		return nil, err
	}
	for _, n := range w.nodes {
		for _, l := range n.lives {
			log, err := os.ReadFile(l.path + ".log")
			if err == nil {
				err = h.readLife(l)
			}
			if err != nil {
				return nil, err
			}
			h.repairs += bytes.Count(log, []byte("parked behind nothing"))
			for _, bad := range []string{"DATA RACE", "deadlock detected"} {
				if bytes.Contains(log, []byte(bad)) {
					return nil, fmt.Errorf("the log of %s says %s", l.path, bad)
				}
			}
		}
	}
	return h, h.readTables(ctx, w)
}

func (h *history) readLife(l *life) error {
	runs := map[int64]*runRecord{}
	err := readJournal(l.path, func(e entry) {
		switch {
		case e.Call != nil:
			h.calls[e.Call.ID] = &callRecord{call: *e.Call}
		case e.Answer != nil:
			h.calls[e.Answer.Call].answer = e.Answer
		case e.Control != nil:
			h.controls[controlKey{e.Control.Chain, e.Control.Action}] = e.Control
		case e.Started != nil:
			runs[e.Started.Token] = &runRecord{started: *e.Started, returned: returned{At: l.diedAt}}
		case e.Returned != nil:
			runs[e.Returned.Token].returned = *e.Returned
		}
	})
	for _, r := range runs {
		for _, freeze := range l.freezes {
			if freeze.to-freeze.from > instant(lease.Microseconds()) && r.ClaimedAt < freeze.to && r.returned.At > freeze.from {
				r.frozenPastLease = true
			}
		}
		h.runs = append(h.runs, r)
	}
	return err
}

func (h *history) readTables(ctx context.Context, w *world) error {
	pool := w.caller.pool
	rows, _ := pool.Query(ctx, `
		select id, first_job_id, coalesce(next_job_id, 0), coalesce(superseded_by, 0), kind, queue, coalesce(key, ''), state,
		       coalesce(error, ''), max_retries is not distinct from 0, after, args
		from warren.jobs where kind <> 'probe'`)
	attempts, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[attempt])
	if err != nil {
		return err
	}
	for _, a := range attempts {
		h.attempts[a.ID] = a
	}
	rows, _ = pool.Query(ctx, "select chain, job, (extract(epoch from pg_xact_commit_timestamp(xmin)) * 1e6)::bigint from effect")
	if h.effects, err = pgx.CollectRows(rows, pgx.RowToStructByPos[effect]); err != nil {
		return err
	}
	return pool.QueryRow(ctx, `
		select coalesce(json_object_agg(key, count), '{}'), (select count(*) from warren.record_lock where job_id is not null),
		       (select abs(running) + abs(warren.tallied(name)) from warren.queue_limit)
		from (select key, count(*) from change group by key) changes`).Scan(&h.changes, &h.locksLeft, &h.counted)
}

func (h *history) summary() string {
	var jobs, superseded, rescued, failed, unknown, frozen, cancelled, locks, submitted, dependants int
	keys := map[string]bool{}
	count := func(n *int, when bool) {
		if when {
			*n++
		}
	}
	for _, a := range h.attempts {
		keys[a.Key] = true
		count(&jobs, a.ID == a.Chain)
		count(&superseded, a.State == "superseded")
		count(&cancelled, a.State == "cancelled")
		count(&submitted, a.ID == a.Chain && a.Args.Submitted)
		count(&dependants, a.ID == a.Chain && a.After != nil)
		count(&rescued, strings.Contains(a.Error, "was lost"))
		count(&failed, a.State == "failed" && a.Next == 0)
	}
	delete(keys, "")
	for _, c := range h.calls {
		count(&unknown, c.answer == nil)
	}
	for _, r := range h.runs {
		count(&locks, r.Lock != "")
		count(&frozen, r.frozenPastLease)
	}
	return fmt.Sprintf("%d jobs over %d keys: %d runs, %d superseded, %d rescued, %d frozen past their lease, %d transactional effects\n"+
		"%d submitted through the broker, %d dependants, %d cancelled, %d locks taken by applications\n"+
		"%d at-most-once jobs failed instead of starting again; %d enqueue calls had an unknown outcome",
		jobs, len(keys), len(h.runs)-locks, superseded, rescued, frozen, len(h.effects),
		submitted, dependants, cancelled, locks, failed, unknown)
}
