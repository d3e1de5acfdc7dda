//go:build unix

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
)

// rule is a way in which a history can break the guarantees.
type rule string

const (
	ruleLost       rule = "job lost"
	rulePhantom    rule = "job stored that was refused or rolled back"
	ruleOverlap    rule = "overlap on a key"
	ruleLateWrite  rule = "write after the key was lost"
	ruleOrder      rule = "order broken"
	ruleSuperseded rule = "superseded by a run that could not have seen it"
	ruleUnseen     rule = "last change never seen"
	ruleTwice      rule = "started twice with max_retries 0"
	ruleEffect     rule = "effect not applied exactly once"
	ruleControl    rule = "pause or cancel ignored"
	ruleLimit      rule = "queue limit broken"
	ruleDependency rule = "started before a job that it was to run after had succeeded"
	ruleRepair     rule = "wake-up lost"
	ruleLockLeft   rule = "lock left behind"
)

type violation struct {
	rule   rule
	detail string
}

// checker judges a history. It shares no code with Warren, and trusts the job tables only where the journals cannot
// speak.
type checker struct {
	*history
	runsOf     map[int64][]*runRecord // by attempt, in order of start
	violations []violation
}

func (h *history) check() []violation {
	c := &checker{history: h, runsOf: map[int64][]*runRecord{}}
	slices.SortFunc(h.runs, func(a, b *runRecord) int { return cmp.Compare(a.started.At, b.started.At) })
	lines := map[string][]*runRecord{}
	for _, r := range h.runs {
		if r.Lock != "" {
			lines[r.Lock] = append(lines[r.Lock], r)
			continue
		}
		a := h.attempts[r.Job]
		if a == nil {
			c.report(rulePhantom, "job %d ran, but is in no table", r.Job)
			continue
		}
		c.checkControl(r, a)
		c.runsOf[a.ID] = append(c.runsOf[a.ID], r)
		if a.Key != "" {
			lines[a.Key] = append(lines[a.Key], r)
		}
	}
	c.checkCalls()
	c.checkLimit()
	for _, a := range h.attempts {
		c.checkEnd(a)
	}
	committedAt := c.checkEffects()
	for key, line := range lines {
		c.checkExclusion(key, line, committedAt)
		c.checkOrder(key, line)
	}
	for key, changes := range h.changes {
		if !slices.ContainsFunc(lines[key], func(r *runRecord) bool { return r.OK && r.Changes == changes }) {
			c.report(ruleUnseen, "no refresh of %s saw all of its %d changes", key, changes)
		}
	}
	if h.repairs > 0 {
		c.report(ruleRepair, "the repair pass had to wake %d jobs", h.repairs)
	}
	if h.locksLeft > 0 {
		c.report(ruleLockLeft, "%d keys are still held", h.locksLeft)
	}
	return c.violations
}

func (c *checker) report(r rule, format string, args ...any) {
	c.violations = append(c.violations, violation{r, fmt.Sprintf(format, args...)})
}

// checkCalls: an accepted call is stored whole and once, a refused one not at all, and one in doubt either way.
func (c *checker) checkCalls() {
	stored := map[string]int{}
	for _, a := range c.attempts {
		if a.ID == a.Chain {
			stored[a.Args.Call]++
		}
	}
	for id, call := range c.calls {
		switch n := stored[id]; {
		case n > call.Jobs || n > 0 && call.answer != nil && !call.answer.Stored:
			c.report(rulePhantom, "call %s left %d jobs", id, n)
		case strings.HasPrefix(id, "submitter") && c.mayBeWiped(call):
		case n < call.Jobs && (n > 0 || call.answer != nil && call.answer.Stored):
			c.report(ruleLost, "call %s left %d of its %d jobs", id, n, call.Jobs)
		}
	}
}

// mayBeWiped: a submission is the only copy until a worker stores it, which takes a while after a fault.
func (c *checker) mayBeWiped(call *callRecord) bool {
	return slices.ContainsFunc(c.wipes, func(at instant) bool {
		return at > call.At && (call.answer == nil || at < call.answer.At+instant(flowLimit.Microseconds()))
	})
}

// checkDependencies: a dependant starts only after a run of each of its jobs has succeeded.
func (c *checker) checkDependencies(a *attempt, first *runRecord) {
	for _, id := range a.After {
		met := false
		for link := c.attempts[id]; link != nil && !met; link = c.attempts[link.Next] {
			runs := c.runsOf[link.ID]
			met = link.State == "succeeded" && len(runs) > 0 && runs[len(runs)-1].started.At < first.started.At &&
				(link.Kind == write.Name() || runs[len(runs)-1].returned.At < first.started.At)
		}
		if !met {
			c.report(ruleDependency, "job %d, after job %d", a.ID, id)
		}
	}
}

// endedBadly reports whether a chain failed for good or was cancelled, even if it was then retried by hand.
func (c *checker) endedBadly(id int64) bool {
	for link := c.attempts[id]; link != nil; link = c.attempts[link.Next] {
		if link.State == "cancelled" || link.State == "failed" && (link.Once || link.Next == 0) {
			return true
		}
	}
	return false
}

// checkEnd: every attempt has ended, in a way that the journals bear out.
func (c *checker) checkEnd(a *attempt) {
	runs := c.runsOf[a.ID]
	if a.Once && (len(runs) > 1 || a.Next != 0 && !c.retriedByHand(a.Chain, math.MaxInt64)) {
		c.report(ruleTwice, "job %d", a.ID)
	}
	if len(runs) > 0 {
		c.checkDependencies(a, runs[0])
	}
	switch a.State {
	case "succeeded": // a write may have committed its success and then been killed
		if len(runs) == 0 || a.Kind != write.Name() && !slices.ContainsFunc(runs, func(r *runRecord) bool { return r.OK }) {
			c.report(ruleLost, "job %d is said to have succeeded, but no run of it did", a.ID)
		}
	case "failed":
		if a.Next == 0 && (!a.Once || a.Error == "") || a.Next != 0 && c.attempts[a.Next] == nil {
			c.report(ruleLost, "job %d failed and was not retried: %s", a.ID, a.Error)
		}
	case "cancelled":
		if c.controls[controlKey{a.Chain, "cancel"}] == nil && !slices.ContainsFunc(a.After, c.endedBadly) {
			c.report(ruleLost, "job %d was cancelled, but nobody asked for that", a.ID)
		}
	case "superseded":
		c.checkSuperseded(a)
	default:
		c.report(ruleLost, "job %d is still %s", a.ID, a.State)
	}
}

func (c *checker) checkSuperseded(a *attempt) {
	winner := c.attempts[a.SupersededBy]
	if winner == nil || a.Kind != refresh.Name() || winner.Kind != a.Kind || winner.Key != a.Key {
		c.report(ruleLost, "job %d is said to be superseded by job %d, which does not do its work", a.ID, a.SupersededBy)
	} else if runs := c.runsOf[winner.ID]; len(runs) > 0 && runs[0].started.At < c.calls[a.Args.Call].At {
		c.report(ruleSuperseded, "job %d, by job %d", a.ID, winner.ID)
	}
}

// checkEffects: a write that succeeded has one effect, and any other has none. It returns when each committed.
func (c *checker) checkEffects() map[int64]instant {
	committedAt, count := map[int64]instant{}, map[int64]int{}
	for _, e := range c.effects {
		committedAt[e.Job] = e.CommittedAt
		count[e.Job]++
	}
	for _, a := range c.attempts {
		want := 0
		if a.Kind == write.Name() && a.State == "succeeded" {
			want = 1
		}
		if count[a.ID] != want {
			c.report(ruleEffect, "job %d %s, and has %d effects", a.ID, a.State, count[a.ID])
		}
	}
	return committedAt
}

// checkExclusion: no run starts while another has the key. One that was frozen past its lease is excused, but no run
// may commit once its successor has started.
func (c *checker) checkExclusion(key string, line []*runRecord, committedAt map[int64]instant) {
	var last *runRecord // of those that are not excused, the one that ended last
	for i, r := range line {
		if at, wrote := committedAt[r.Job]; wrote {
			next := slices.IndexFunc(line[i:], func(n *runRecord) bool { return n.Job != r.Job && !n.frozenPastLease })
			if next >= 0 && at > line[i+next].started.At {
				c.report(ruleLateWrite, "job %d on %s, after job %d had started", r.Job, key, line[i+next].Job)
			}
		}
		if r.frozenPastLease {
			continue
		}
		if last != nil && r.started.At < last.returned.At {
			c.report(ruleOverlap, "jobs %d and %d on %s, for %d µs", last.Job, r.Job, key, last.returned.At-r.started.At)
		}
		if last == nil || r.returned.At > last.returned.At {
			last = r
		}
	}
}

// checkOrder: no job starts after one whose enqueue began after its own was answered, or that follows it in its call.
// A delayed job, or one that was retried by hand, has no place to keep.
func (c *checker) checkOrder(key string, line []*runRecord) {
	var newestCall instant
	furthest := map[string]int{}
	for _, r := range line {
		a := c.attempts[r.Job]
		if a == nil || a.Args.Delayed || r.frozenPastLease || c.retriedByHand(a.Chain, r.ClaimedAt) {
			continue
		}
		args := a.Args
		call := c.calls[args.Call]
		if call.answer != nil && !call.answer.ByBroker && call.answer.At < newestCall || args.Index < furthest[args.Call] {
			c.report(ruleOrder, "job %d on %s started after a later one", r.Job, key)
		}
		newestCall, furthest[args.Call] = max(newestCall, call.At), max(furthest[args.Call], args.Index)
	}
}
