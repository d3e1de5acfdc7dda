//go:build unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func ran(job int64, from, to instant, changes int) *runRecord {
	return &runRecord{started: started{Job: job, ClaimedAt: from, At: from}, returned: returned{At: to, OK: true, Changes: changes}}
}

// soundHistory is a write and an at-most-once job from one call, and then two refreshes from another, all on one key.
func soundHistory() *history {
	return &history{
		calls: map[string]*callRecord{
			"a": {call{ID: "a", At: 10, Jobs: 2}, &answer{At: 20, Stored: true}},
			"b": {call{ID: "b", At: 30, Jobs: 2}, &answer{At: 40, Stored: true}},
			"c": {call{ID: "c", At: 30, Jobs: 1}, &answer{At: 40}},
			"d": {call{ID: "d", At: 30, Jobs: 1}, nil},
		},
		attempts: map[int64]*attempt{
			1: {ID: 1, Chain: 1, Kind: "write", Key: "k", State: "succeeded", Args: jobArgs{Call: "a"}},
			2: {ID: 2, Chain: 2, Kind: "plain", Key: "k", State: "succeeded", Once: true, Args: jobArgs{Call: "a", Index: 1}},
			3: {ID: 3, Chain: 3, Kind: "refresh", Key: "k", State: "superseded", SupersededBy: 4, Args: jobArgs{Call: "b"}},
			4: {ID: 4, Chain: 4, Kind: "refresh", Key: "k", State: "succeeded", Args: jobArgs{Call: "b", Index: 1}},
		},
		runs:     []*runRecord{ran(1, 100, 110, 0), ran(2, 120, 130, 0), ran(4, 140, 150, 1)},
		effects:  []effect{{Chain: 1, Job: 1, CommittedAt: 105}},
		changes:  map[string]int{"k": 1},
		controls: map[controlKey]*control{},
	}
}

func TestTheCheckerFindsEachKindOfViolationAndNothingElse(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*history)
		want  []rule
	}{
		"sound":                {func(*history) {}, nil},
		"a call vanished":      {func(h *history) { h.calls["c"].answer.Stored = true }, []rule{ruleLost}},
		"half a call":          {func(h *history) { h.calls["b"].Jobs, h.calls["b"].answer = 3, nil }, []rule{ruleLost}},
		"a job never ended":    {func(h *history) { h.attempts[2].State = "queued" }, []rule{ruleLost}},
		"a success never ran":  {func(h *history) { h.runs[1].OK = false }, []rule{ruleLost}},
		"a missing retry":      {func(h *history) { h.attempts[4].State = "failed" }, []rule{ruleLost}},
		"a false superseder":   {func(h *history) { h.attempts[3].SupersededBy = 2 }, []rule{ruleLost}},
		"a rollback was kept":  {func(h *history) { h.calls["b"].answer.Stored = false }, []rule{rulePhantom}},
		"a run of no job":      {func(h *history) { h.runs = append(h.runs, ran(9, 0, 1, 0)) }, []rule{rulePhantom}},
		"an overlap":           {func(h *history) { h.runs[0].returned.At = 125 }, []rule{ruleOverlap}},
		"a frozen overlap":     {func(h *history) { h.runs[0].returned.At, h.runs[0].frozenPastLease = 125, true }, nil},
		"a frozen run's write": {func(h *history) { h.runs[0].frozenPastLease, h.effects[0].CommittedAt = true, 125 }, []rule{ruleLateWrite}},
		"order across calls":   {func(h *history) { h.runs[1] = ran(2, 160, 170, 0) }, []rule{ruleOrder}},
		"order within a call": {
			func(h *history) { h.attempts[1].Args.Index, h.attempts[2].Args.Index = 1, 0 }, []rule{ruleOrder},
		},
		"an early superseder": {func(h *history) { h.calls["b"].At, h.calls["b"].answer.At = 145, 146 }, []rule{ruleSuperseded}},
		"a change unseen":     {func(h *history) { h.changes["k"] = 2 }, []rule{ruleUnseen}},
		"a second start":      {func(h *history) { h.runs = append(h.runs, ran(2, 132, 134, 0)) }, []rule{ruleTwice}},
		"an effect twice":     {func(h *history) { h.effects = append(h.effects, h.effects[0]) }, []rule{ruleEffect}},
		"an effect missing":   {func(h *history) { h.effects = nil }, []rule{ruleEffect}},
		"a lock during a job": {func(h *history) {
			h.runs = append(h.runs, &runRecord{started: started{Lock: "k", At: 122}, returned: returned{At: 123}})
		}, []rule{ruleOverlap}},
		"a cancel that nobody asked for": {func(h *history) { h.attempts[2].State = "cancelled" }, []rule{ruleLost}},
		"a start after a cancel":         {func(h *history) { h.controls[controlKey{2, "cancel"}] = &control{To: 50} }, []rule{ruleControl}},
		"a start while paused": {func(h *history) {
			h.controls[controlKey{2, "pause"}], h.controls[controlKey{2, "resume"}] = &control{To: 50}, &control{From: 200}
		}, []rule{ruleControl}},
		"too many at once": {func(h *history) {
			h.calls["d"].Jobs = maxRunning + 1
			for id := int64(10); id <= 10+maxRunning; id++ {
				h.attempts[id] = &attempt{ID: id, Chain: id, Queue: limitedQueue, State: "succeeded", Args: jobArgs{Call: "d"}}
				h.runs = append(h.runs, ran(id, 100, 110, 0))
			}
		}, []rule{ruleLimit}},
		"a dependant in time":  {func(h *history) { h.attempts[4].After = []int64{2} }, nil},
		"a dependant too soon": {func(h *history) { h.attempts[2].After = []int64{4} }, []rule{ruleDependency}},
		"a submission lost": {func(h *history) {
			h.calls["submitter"], h.wipes = &callRecord{call{At: 10, Jobs: 1}, &answer{At: 20, Stored: true}}, []instant{5}
		}, []rule{ruleLost}},
		"a counter adrift": {func(h *history) { h.counted = 1 }, []rule{ruleLimit}},
		"a repair":         {func(h *history) { h.repairs = 1 }, []rule{ruleRepair}},
		"a lock left":      {func(h *history) { h.locksLeft = 1 }, []rule{ruleLockLeft}},
	} {
		h := soundHistory()
		c.spoil(h)
		var found []rule
		for _, v := range h.check() {
			found = append(found, v.rule)
		}
		assert.Equal(t, c.want, found, name)
	}
}
