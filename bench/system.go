package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
)

// noopArgs are the args of every job, in every system.
type noopArgs struct {
	N       int    `json:"n"`
	Padding string `json:"padding,omitempty"`
}

// system is a job system under measurement.
type system struct {
	name, column string
	// install, if set, fetches the system or says why it cannot run here.
	install func(context.Context) error
	// open sets the system up in the trial's database, for as long as the trial lasts. It is never timed.
	open func(context.Context, *trial, tuning) (driver, error)
	// unfinished is the rows of jobs without a committed outcome, as it would follow "from".
	unfinished string
	// succeeded counts the jobs with a good one.
	succeeded string
}

// driver uses a system in the ways that the workloads need.
type driver interface {
	// bulk enqueues as fast as it can. The jobs take turns on so many serial keys, or have none.
	bulk(ctx context.Context, jobs, keys int) error
	// singly enqueues from singleCallers callers, a job to a call.
	singly(ctx context.Context, jobs int) error
	// paced enqueues at an even rate, and returns the milliseconds from each job's enqueue to its start.
	paced(ctx context.Context, jobs, perSecond int) ([]float64, error)
	// startWorker works jobs until the trial ends.
	startWorker(ctx context.Context) error
}

// tuning is a way to set a system up. A zero field is the system's default.
type tuning struct {
	// Slots is the concurrency of each of the Workers: processes of graphile-worker, or clients of River.
	Slots   int `json:"slots"`
	Workers int `json:"-"`
	// Chunk splits a bulk enqueue into calls of so many jobs, which two callers share.
	Chunk int `json:"-"`
	// PollMillis is the peers' poll interval.
	PollMillis int `json:"pollMillis"`

	// The rest are graphile-worker's. LocalQueue also turns on its batching of outcomes, and Pool is its worker's connections.
	LocalQueue    int `json:"localQueue"`
	RefetchMillis int `json:"refetchMillis"`
	Pool          int `json:"pool"`
	// AddJobs enqueues in bulk through the JavaScript function instead of the SQL one.
	AddJobs bool `json:"addJobs"`
	// OwnProducer enqueues from a process that works no jobs.
	OwnProducer bool `json:"-"`
}

func (u tuning) workers() int { return cmp.Or(u.Workers, 1) }

// chunks says how to split a bulk enqueue.
func (u tuning) chunks(jobs int) (size, callers int) {
	if u.Chunk == 0 {
		return jobs, 1
	}
	return u.Chunk, 2
}

func (u tuning) String() string {
	var parts []string
	add := func(format string, n int) {
		if n != 0 {
			parts = append(parts, fmt.Sprintf(format, n))
		}
	}
	add("%d workers", u.Workers)
	add("%d slots", u.Slots)
	add("local queue %d", u.LocalQueue)
	add("refetch delay %d ms", u.RefetchMillis)
	add("a pool of %d", u.Pool)
	add("poll %d ms", u.PollMillis)
	add("chunks of %d", u.Chunk)
	if u.AddJobs {
		parts = append(parts, "addJobs")
	}
	if u.OwnProducer {
		parts = append(parts, "producer apart")
	}
	return cmp.Or(strings.Join(parts, ", "), "defaults")
}
