package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	sustainedName  = "sustained 5,000/s for 5 minutes under an old snapshot"
	sustainedRate  = 5000
	sustainedSlots = 1000
	minutes        = 5
)

// measureSustained keeps vacuum from removing any row, as a long report or a dump does.
func measureSustained(ctx context.Context, l *lab) {
	l.repeatLong(sustainedName, func() error {
		return l.try(ctx, minutes*time.Minute+patience, func(ctx context.Context, t *trial) error {
			d, err := warrenAMQP.open(ctx, t, tuning{Slots: sustainedSlots})
			if err != nil {
				return err
			}
			return pgx.BeginTxFunc(ctx, t.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(snapshot pgx.Tx) error {
				if _, err := snapshot.Exec(ctx, "select"); err != nil {
					return err
				}
				return sustain(ctx, t, d)
			})
		})
	})
}

func sustain(ctx context.Context, t *trial, d driver) error {
	minute := t.duration(time.Minute)
	perMinute := int(minute.Seconds() * sustainedRate)
	progress("%s: under way for %s", sustainedName, minutes*minute)
	waits, took, err := timeWaits(ctx, t, warrenAMQP, d, minutes*perMinute, sustainedRate)
	if err != nil {
		return err
	}
	var p99 []float64
	for stretch := range slices.Chunk(waits, perMinute) {
		p99 = append(p99, percentile(stretch, 99))
		progress("sustained: minute %d: p50 %.2f ms, p99 %.2f ms", len(p99), percentile(stretch, 50), percentile(stretch, 99))
	}
	// Counting from the load's planned end also catches enqueues that have fallen behind.
	t.record("sustained: from the load's end to the last outcome, ms", under("no backlog", 1000), millis(took-minutes*minute))
	const first = "sustained: p99 to start in the first minute, ms"
	t.record(first, mark{}, p99[0])
	nearFirst := t.marks.versusCell("within 2x the first's", lower, 2, first, warrenColumn)
	t.record("sustained: p99 to start in the last minute, ms", nearFirst, p99[minutes-1])
	return nil
}
