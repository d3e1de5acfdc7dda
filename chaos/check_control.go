//go:build unix

package main

import (
	"cmp"
	"slices"
)

// checkControl: no job is claimed while it is paused, or after it was cancelled unless it was then retried.
func (c *checker) checkControl(r *runRecord, a *attempt) {
	for action, undo := range map[string]string{"pause": "resume", "cancel": "retry"} {
		done, undone := c.controls[controlKey{a.Chain, action}], c.controls[controlKey{a.Chain, undo}]
		if done != nil && r.ClaimedAt > done.To && (undone == nil || r.ClaimedAt < undone.From) {
			c.report(ruleControl, "job %d was claimed after its %s", a.ID, action)
		}
	}
}

// retriedByHand reports whether the admin had given the chain a fresh start by then.
func (c *checker) retriedByHand(chain int64, at instant) bool {
	retry := c.controls[controlKey{chain, "retry"}]
	return retry != nil && retry.From < at
}

// checkLimit: the limited queue never runs more than it may. Its jobs have keys, so they stop before their lease ends.
func (c *checker) checkLimit() {
	type event struct {
		at     instant
		change int
	}
	var events []event
	for _, r := range c.runs {
		if a := c.attempts[r.Job]; a != nil && a.Queue == limitedQueue && !r.frozenPastLease {
			events = append(events, event{r.started.At, 1}, event{r.returned.At, -1})
		}
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(a.at, b.at), a.change-b.change) })
	running := 0
	for _, e := range events {
		if running += e.change; running > maxRunning {
			c.report(ruleLimit, "%d jobs ran at once at %d", running, e.at)
		}
	}
	if c.counted != 0 {
		c.report(ruleLimit, "the queue is empty, but its counters are off by %d", c.counted)
	}
}
