package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/warrenjobs/warren"
)

// features run on a new database without statistics. A drain includes the worker's start, and has 100 slots unless it says otherwise.
func features(l *lab) []feature {
	return slices.Concat(enqueueFeatures(), drainFeatures(l), handlerFeatures(), fleetFeatures(l), argsFeatures(), adminFeatures(l),
		floorFeatures())
}

func enqueueFeature(name string, jobs int, prepare, run step) feature {
	return feature{name: "enqueue: " + name, jobs: jobs, prepare: prepare, run: run, verify: all(waiting)}
}

func drainFeature(name string, jobs int, prepare, run step) feature {
	return feature{name: "drain: " + name, jobs: jobs, prepare: prepare, run: run, verify: all(succeeded)}
}

func (f feature) verifying(condition string) feature {
	f.verify = all(condition)
	return f
}

func enqueueFeatures() []feature {
	idempotent := func(n int) warren.Request { return plain(n).With(warren.WithIdempotencyKey(fmt.Sprint(n))) }
	return []feature{
		enqueueFeature("Go, one call, idempotency keys", 100_000, nil, fill(idempotent)),
		enqueueFeature("a file", 300_000, writeFile, enqueueFile),
		enqueueFeature("the command line, a call each, 2 callers", 100, nil, enqueueByCommands),
		enqueueFeature("SQL, one statement", 20_000, nil, enqueueInOneStatement),
		enqueueFeature("SQL, 32 connections", 10_000, nil, enqueueFromConnections),
		enqueueFeature("HTTP, 32 callers", 10_000, serve, postEach(plain)),
		enqueueFeature("HTTP bulk, 10,000 a call", 200_000, serve, postInBulk),
		{name: "end to end: the exchange", jobs: 20_000, run: submitToExchange, verify: all(succeeded)},
	}
}

func drainFeatures(l *lab) []feature {
	usual := drain(100, succeed)
	ownKey := func(n int) warren.Request { return plain(n).With(warren.WithKey(recordKey(n))) }
	maxRunning := warren.QueueLimits{MaxRunning: new(100), MaxWaiting: new(1_000_000_000)}
	rate := warren.QueueLimits{Rate: &warren.Rate{Jobs: 2000, Period: 100 * time.Millisecond}}
	return []feature{
		drainFeature("10 slots", 15_000, fill(plain), drain(10, succeed)),
		drainFeature("a key each, 2,000 slots", 80_000, fill(ownKey), drain(2000, succeed)),
		drainFeature("Zipf keys over 10,000 records, 2,000 slots", 15_000, fillSkewed, drain(2000, succeed)),
		drainFeature("latest over 1,000 keys", 150_000, fill(keyed(l.count(1000), warren.WithLatest())), usual).
			verifying("state in ('succeeded', 'superseded')"),
		drainFeature("stale statistics, 2,000 slots", 150_000, inTurn(analyseEmpty, fill(plain)), drain(2000, succeed)),
		drainFeature("stale statistics, 10,000 keys, 2,000 slots", 60_000, inTurn(analyseEmpty, fill(keyed(l.count(10_000)))),
			drain(2000, succeed)),
		drainFeature("max_running 100", 50_000, inTurn(limit(maxRunning), fill(plain)), drain(200, succeed)),
		drainFeature("a rate limit of 2,000 in 100 ms", 30_000, inTurn(limit(rate), fill(plain)), usual),
		drainFeature("each second job after the one before", 40_000, fill(chained(2)), usual),
		drainFeature("one long chain of dependencies", 500, fill(chained(math.MaxInt)), usual),
		drainFeature("a fan-in", 40_000, fillFanIn, usual),
		drainFeature("delayed jobs, from when they are due", 50_000, fillDelayed, awaitDrain).
			verifying(succeeded + " and started_at >= not_before"),
		drainFeature("each job fails once and is retried", 30_000, fill(plain), drain(100, failOnce)).
			verifying(succeeded + " and retries = 1"),
		drainFeature("each job reports progress 10 times", 40_000, fill(plain), drain(100, reportProgress)).
			verifying(succeeded + " and progress ->> 'done' = '10'"),
		drainFeature("2,000 slots, no dashboard", 400_000, fill(plain), drain(2000, succeed)),
		drainFeature("2,000 slots, 5 dashboard pages reloaded each second", 400_000, inTurn(fill(plain), serve),
			inTurn(watchDashboard, drain(2000, succeed))),
	}
}

const residentPython = `resident = 2
command = ["python3", "-c", '''
import json, sys
answers = open(3, "w", buffering=1)
for line in sys.stdin:
    print(json.dumps({"result": json.loads(line)["args"]["n"]}), file=answers)
''']`

func handlerFeatures() []feature {
	return []feature{
		drainFeature("a command, 10 slots", 2000, fill(plain), drainByStockWorker(`command = ["true"]`, 10)),
		drainFeature("2 resident Python processes, 10 slots", 10_000, fill(plain), drainByStockWorker(residentPython, 10)),
		drainFeature("2 resident Python processes, 100 slots", 40_000, fill(plain), drainByStockWorker(residentPython, 100)),
	}
}

// fleetFeatures keep the slots in all the same, so that only the number of processes differs.
func fleetFeatures(l *lab) (fleets []feature) {
	for _, processes := range []int{1, 4, 16} {
		name, run := fmt.Sprintf("worker processes: %d, with 1,600 slots in all", processes), drainByFleet(processes, 1600/processes)
		fleets = append(fleets,
			drainFeature(name, 150_000, fill(plain), run),
			drainFeature(name+", 10,000 keys", 40_000, fill(keyed(l.count(10_000))), run))
	}
	return fleets
}

func argsFeatures() (sized []feature) {
	for _, size := range []struct {
		name string
		// The bytes of each job's args, and how many jobs go through Go and through the slower doors.
		bytes, manyJobs, fewJobs int
	}{{"100 B", 100, 100_000, 2000}, {"10 kB", 10_000, 8000, 1500}, {"100 kB", 100_000, 800, 500}, {"1 MB", 1_000_000, 80, 60}} {
		request, name := padded(size.bytes), "args of "+size.name
		whole := fmt.Sprint(" and octet_length(args::text) >= ", size.bytes)
		for _, f := range []feature{
			enqueueFeature(name+", Go", size.manyJobs, nil, fill(request)).verifying(waiting + whole),
			enqueueFeature(name+", HTTP", size.fewJobs, serve, postEach(request)).verifying(waiting + whole),
			drainFeature(name+", Go", size.manyJobs, fill(request), drain(100, succeed)),
			drainFeature(name+", a command, 10 slots", size.fewJobs, fill(request), drainByStockWorker(`command = ["wc", "-c"]`, 10)).
				verifying(fmt.Sprint("result::text::int >= ", size.bytes)),
		} {
			f.argsBytes = size.bytes
			sized = append(sized, f)
		}
	}
	return sized
}

func adminFeatures(l *lab) []feature {
	ended := inTurn(fill(plain), drain(2000, succeed))
	failed := inTurn(fill(plain), drain(2000, failForGood))
	noneLeft := func(ctx context.Context, s *site, _ int) error { return s.expectJobs(ctx, 0, "true") }
	return []feature{
		{name: "cancel by filter", jobs: 60_000, prepare: fill(keyed(l.count(10_000))), run: cancelAll, verify: all("state = 'cancelled'")},
		{name: "retry by filter", jobs: 50_000, prepare: failed, run: retryFailed, verify: all(waiting + " and previous_job_id is not null")},
		{name: "purge", jobs: 150_000, prepare: ended, run: purgeAll, verify: noneLeft},
		{name: "list: Go", jobs: 40_000, prepare: ended, run: listing(listByClient), verify: all(succeeded)},
		{name: "list: HTTP", jobs: 40_000, prepare: inTurn(ended, serve), run: listing(listByHTTP), verify: all(succeeded)},
		{name: "list: the command line", jobs: 40_000, prepare: ended, run: listing(listByCommand), verify: all(succeeded)},
	}
}
