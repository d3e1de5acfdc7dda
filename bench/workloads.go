package main

import (
	"slices"

	"github.com/warrenjobs/warren"
)

const (
	drainName = "drain at the best concurrency"
	jobRate   = "jobs/s"
	drainJobs = 300_000
	chunk     = 10_000
)

// workloads are the comparisons, with each system's candidate tunings.
func workloads(marks *sheet) []workload {
	return slices.Concat(drains(), enqueues(), latencies(), serialDrains(marks), []workload{{
		name: "WAL from enqueue to outcome", better: lower, measure: walBytes,
		metrics: []metric{{"bytes a job", versusPeers("a third of River's", lower, 1.0/3, riverSystem)}},
		entrants: []entrant{
			{warrenAMQP, 50_000, []tuning{{Slots: 2000}}},
			{riverSystem, 50_000, []tuning{{Slots: 2000, PollMillis: 5}}},
			{graphileSystem, 50_000, []tuning{{Slots: 24, LocalQueue: 2000}}},
		},
	}})
}

func versusBestPeer(text string, better direction, factor float64) mark {
	return versusPeers(text, better, factor, riverSystem, graphileSystem)
}

func inEachMode(jobs int, tunings ...tuning) []entrant {
	return []entrant{{warrenAMQP, jobs, tunings}, {warrenSTOMP, jobs, tunings}, {warrenPolling, jobs, tunings}}
}

func drains() []workload {
	return []workload{{
		name: drainName, better: higher, measure: drainOver(0),
		metrics: []metric{{jobRate, versusBestPeer("2x the best peer", higher, 2)}},
		entrants: append(inEachMode(drainJobs, tuning{Slots: 2000}, tuning{Slots: 10_000}),
			entrant{riverSystem, drainJobs, []tuning{
				{Slots: 2000, PollMillis: 5, Chunk: chunk},
				{Slots: 10_000, PollMillis: 5, Chunk: chunk}, // the most that it allows
				{Slots: 2000, PollMillis: 5, Chunk: chunk, Workers: 2},
			}},
			entrant{graphileSystem, drainJobs, []tuning{
				{Slots: 24, LocalQueue: 500, Chunk: chunk, Workers: 4}, // as in its own performance test
				{Slots: 24, LocalQueue: 2000, Chunk: chunk, Workers: 2},
				{Slots: 24, LocalQueue: 5000, Chunk: chunk, Workers: 2},
			}}),
	}, {
		name: "drain with 100 slots", better: higher, measure: drainOver(0),
		metrics: []metric{{jobRate, versusPeers("3x River", higher, 3, riverSystem)}},
		entrants: append(inEachMode(drainJobs, tuning{Slots: 100}),
			entrant{riverSystem, 100_000, []tuning{
				{Slots: 100, PollMillis: 5, Chunk: chunk},
				{Slots: 50, PollMillis: 5, Chunk: chunk, Workers: 2},
			}},
			// Its local queue claims beyond its slots.
			entrant{graphileSystem, 200_000, []tuning{{Slots: 50, LocalQueue: 5000, Chunk: chunk, Workers: 2}}}),
	}}
}

func enqueues() []workload {
	wholeOrInChunks := []tuning{{}, {Chunk: chunk}}
	return []workload{{
		name: "bulk enqueue", better: higher, measure: bulkEnqueue,
		metrics: []metric{{jobRate, versusBestPeer("2x the best peer", higher, 2)}},
		entrants: []entrant{
			{warrenAMQP, drainJobs, wholeOrInChunks},
			{riverSystem, drainJobs, wholeOrInChunks},
			{graphileSystem, drainJobs, append(wholeOrInChunks, tuning{Chunk: chunk, AddJobs: true})},
		},
	}, {
		name: "32 callers enqueue singly, end to end", better: higher, measure: endToEnd,
		metrics: []metric{{jobRate, versusBestPeer("5x the best peer", higher, 5)}},
		entrants: []entrant{
			{warrenAMQP, 50_000, []tuning{{Slots: 100}, {Slots: 2000}}},
			{riverSystem, 12_000, []tuning{{Slots: 100, PollMillis: 5}, {Slots: 2000, PollMillis: 100}}},
			{graphileSystem, 5000, []tuning{
				{Slots: 24, LocalQueue: 500},
				{Slots: 24, LocalQueue: 500, RefetchMillis: 50},
				{Slots: 24, LocalQueue: 500, RefetchMillis: 50, OwnProducer: true},
			}},
		},
	}}
}

func latencies() []workload {
	const jobs = 5 * latencyRate
	hundredSlots := []tuning{{Slots: 100}}
	below := versusBestPeer("below the best peer's", lower, 1)
	fromCommit := func(name string, enqueue door) workload {
		return workload{
			name: name, better: lower, measure: latency,
			metrics:  []metric{{"p50 ms", mark{}}, {"p99 ms", under("under 50 ms", 50)}},
			entrants: []entrant{{warrenSystem(warren.ModeAMQP, enqueue), jobs, hundredSlots}},
		}
	}
	return []workload{{
		name: "enqueue to start at 200/s", better: lower, measure: latency,
		metrics: []metric{{"p50 ms", below}, {"p99 ms", below}},
		entrants: []entrant{
			{warrenAMQP, jobs, hundredSlots},
			{riverSystem, jobs, []tuning{{Slots: 100, PollMillis: 1}, {Slots: 100, PollMillis: 100}}},
			{graphileSystem, jobs, []tuning{{Slots: 4}, {Slots: 24, LocalQueue: 25}}},
		},
	}, fromCommit("commit to start, EnqueueTx", enqueueInGoTx), fromCommit("commit to start, warren.enqueue", enqueueInSQLTx)}
}

func serialDrains(marks *sheet) []workload {
	aboveRiver := marks.versusCell("above River's unkeyed drain", higher, 1, rowName(drainName, warrenAMQP, jobRate), riverSystem.column)
	// graphile-worker is not told when a named queue becomes free, so it needs a short poll interval.
	return []workload{{
		name: "keyed: 10,000 serial keys", better: higher, measure: drainOver(10_000),
		metrics: []metric{{jobRate, aboveRiver}},
		entrants: []entrant{
			{warrenAMQP, 200_000, []tuning{{Slots: 2000}, {Slots: 10_000}}},
			{graphileSystem, 90_000, []tuning{{Slots: 24, LocalQueue: 2000, PollMillis: 1}}},
		},
	}, {
		name: "keyed: one hot key", better: higher, measure: drainOver(1),
		metrics: []metric{{jobRate, versusPeers("2x graphile-worker's named queue", higher, 2, graphileSystem)}},
		entrants: []entrant{
			{warrenAMQP, 3000, []tuning{{Slots: 10}}},
			{graphileSystem, 3000, []tuning{
				{Slots: 4, PollMillis: 1},
				{Slots: 1, PollMillis: 1, Pool: 2}, // one connection listens, so on the other each fetch follows the last outcome
			}},
		},
	}}
}
