//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/warrenjobs/warren"
)

// report says what happened, and fails unless it is all as it should be.
func (d *demo) report(ctx context.Context) error {
	var ran, superseded, retried, rescued, failed int
	for job, err := range d.client.Jobs(ctx, warren.Filter{Attempts: true}) {
		switch {
		case err != nil:
			return err
		case job.State == warren.StateSucceeded:
			ran++
		case job.State == warren.StateSuperseded:
			superseded++
		case job.NextJobID == 0:
			failed++
		case strings.Contains(job.Error, "was lost"):
			rescued++
		default:
			retried++
		}
	}
	fmt.Printf(`
  ran         %5d  jobs
  superseded  %5d  rebuilds, which a newer one made needless
  retried     %5d  attempts at the flaky job
  rescued     %5d  jobs of the killed worker

`, ran, superseded, retried, rescued)

	var entries, wrong int
	err := d.pool.QueryRow(ctx, `
		with fresh as (
			select biblio_id, row_number() over line as position, hold.id, row_number() over line <= copies
			from hold join biblio on biblio.id = biblio_id where not suspended
			window line as (partition by biblio_id order by urgent desc, hold.id)
		)
		select (select count(*) from fresh), count(distinct biblio_id)
		from ((table fresh except table holds_queue) union (table holds_queue except table fresh)) difference`,
	).Scan(&entries, &wrong)
	switch {
	case err != nil:
		return err
	case wrong > 0:
		return fmt.Errorf("the queues of %d records differ from a fresh recomputation", wrong)
	case failed > 0:
		return fmt.Errorf("%d jobs failed for good", failed)
	case superseded == 0 || retried == 0 || rescued == 0:
		return errors.New("a part of the demo did not happen")
	}
	fmt.Printf("The queues of all %d records (%d holds) equal a fresh recomputation.\n", records, entries)
	return nil
}
