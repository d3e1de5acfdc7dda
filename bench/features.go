package main

import (
	"context"
	"fmt"
	"time"

	"github.com/warrenjobs/warren"
)

// feature is one use of Warren to time. prepare is not timed.
type feature struct {
	name         string
	jobs         int
	prepare, run func(context.Context, *site, int) error
}

func keyed(keys int, options ...warren.Option) func(int) warren.Request {
	return func(n int) warren.Request {
		return plain(n).With(warren.WithKey(fmt.Sprint("record:", n%keys))).With(options...)
	}
}

func plain(n int) warren.Request { return noop.Request(noopArgs{N: n}) }

func fill(request func(int) warren.Request) func(context.Context, *site, int) error {
	return func(ctx context.Context, s *site, jobs int) error {
		requests := make([]warren.Request, jobs)
		for n := range requests {
			requests[n] = request(n)
		}
		_, err := s.client.EnqueueMany(ctx, requests)
		return err
	}
}

func drainWith(slots int) func(context.Context, *site, int) error {
	return func(ctx context.Context, s *site, _ int) error {
		return s.whileWorking(ctx, slots, func() error { return nil })
	}
}

var features = []feature{
	{"enqueue: Go, one call", 300_000, nil, fill(plain)},
	{"enqueue: Go, one call, idempotency keys", 100_000, nil, fill(func(n int) warren.Request {
		return plain(n).With(warren.WithIdempotencyKey(fmt.Sprint(n)))
	})},
	{"enqueue: a file", 300_000, writeFile, enqueueFile},
	{"enqueue: SQL, one statement", 20_000, nil, func(ctx context.Context, s *site, jobs int) error {
		_, err := s.pool.Exec(ctx, "select warren.enqueue('noop') from generate_series(1, $1::int)", jobs)
		return err
	}},
	{"enqueue: HTTP, 32 callers", 10_000, startServer, postJobs},
	{"end to end: Go, 32 callers", 50_000, nil, func(ctx context.Context, s *site, jobs int) error {
		return s.whileWorking(ctx, 100, func() error {
			return callers(jobs, func(n int) error { _, err := s.client.Enqueue(ctx, plain(n)); return err })
		})
	}},
	{"end to end: the exchange", 30_000, nil, submitJobs},
	{"drain: 10 slots", 30_000, fill(plain), drainWith(10)},
	{"drain: 10,000 keys, 2,000 slots", 200_000, fill(keyed(10_000)), drainWith(2000)},
	{"drain: one key", 3000, fill(keyed(1)), drainWith(10)},
	{"drain: latest over 1,000 keys", 200_000, fill(keyed(1000, warren.WithLatest())), drainWith(100)},
	{"drain: max_running 100", 50_000, func(ctx context.Context, s *site, jobs int) error {
		if err := s.client.SetQueue(ctx, "default", warren.QueueLimits{MaxRunning: new(100), MaxWaiting: &jobs}); err != nil {
			return err
		}
		return fill(plain)(ctx, s, jobs)
	}, drainWith(200)},
	{"drain: each second job after the one before", 50_000, fill(func(n int) warren.Request {
		if n%2 == 0 {
			return plain(n).With(warren.WithRef(fmt.Sprint(n)))
		}
		return plain(n).With(warren.WithAfterRefs(fmt.Sprint(n - 1)))
	}), drainWith(100)},
	{"drain: a fan-in", 50_000, func(ctx context.Context, s *site, jobs int) error {
		refs := make([]string, jobs-1)
		return fill(func(n int) warren.Request {
			if n == len(refs) {
				return plain(n).With(warren.WithAfterRefs(refs...), warren.WithPriority(1))
			}
			refs[n] = fmt.Sprint(n)
			return plain(n).With(warren.WithRef(refs[n]))
		})(ctx, s, jobs)
	}, drainWith(100)},
	{"drain: a command, 10 slots", 2000, fill(plain), stockWorker(`command = ["true"]`, 10)},
	{"drain: 2 resident Python processes, 10 slots", 30_000, fill(plain), stockWorker(residentPython, 10)},
	{"drain: 2 resident Python processes, 100 slots", 100_000, fill(plain), stockWorker(residentPython, 100)},
	{"cancel by filter", 100_000, fill(keyed(10_000)), func(ctx context.Context, s *site, _ int) error {
		ids, err := s.client.IDs(ctx, warren.Filter{Live: true})
		if err == nil {
			_, err = s.client.Cancel(ctx, ids...)
		}
		return err
	}},
}

const residentPython = `resident = 2
command = ["python3", "-c", '''
import json, sys
answers = open(3, "w", buffering=1)
for line in sys.stdin:
    print(json.dumps({"result": json.loads(line)["args"]["n"]}), file=answers)
''']`

func (f feature) measure(ctx context.Context, s *site) (perSecond float64, err error) {
	if f.prepare != nil {
		if err := f.prepare(ctx, s, f.jobs); err != nil {
			return 0, err
		}
	}
	if *explain {
		if err := resetStatements(ctx, s.pool); err != nil {
			return 0, err
		}
	}
	began := time.Now()
	if err := f.run(ctx, s, f.jobs); err != nil {
		return 0, err
	}
	took := time.Since(began)
	if *explain {
		err = printStatements(ctx, s.pool)
	}
	var stored int
	if err == nil {
		err = s.pool.QueryRow(ctx, "select count(*) from warren.jobs where state <> 'failed'").Scan(&stored)
	}
	if err == nil && stored != f.jobs {
		err = fmt.Errorf("%d of %d jobs are there and have not failed", stored, f.jobs)
	}
	return float64(f.jobs) / took.Seconds(), err
}
