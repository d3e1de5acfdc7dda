//go:build unix

package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	limitedQueue = "limited"
	maxRunning   = 3
)

// administer keeps pausing, cancelling and retrying jobs, and pausing a queue, right through the faults. It leaves
// nothing paused, and acts on each chain once.
func (w *world) administer(ctx context.Context) {
	a, random, touched := w.caller.app, rand.New(rand.NewPCG(w.seed, 2)), map[int64]bool{}
	whole := context.WithoutCancel(ctx)
	for wake.Sleep(ctx, 50*time.Millisecond) {
		if random.IntN(40) == 0 {
			insist(whole, func(ctx context.Context) error { return a.client.PauseQueue(ctx, limitedQueue) })
			wake.Sleep(ctx, 100*time.Millisecond)
			insist(whole, func(ctx context.Context) error { return a.client.ResumeQueue(ctx, limitedQueue) })
		}
		var chain int64
		err := a.pool.QueryRow(ctx, `select coalesce(first_job_id, id) from warren.live_job
			where kind in ('plain', 'write') order by random() limit 1`).Scan(&chain)
		if err != nil || touched[chain] {
			continue
		}
		touched[chain] = true
		if random.IntN(2) == 0 {
			a.control(whole, chain, "pause", a.client.Pause)
			wake.Sleep(ctx, time.Duration(random.IntN(100))*time.Millisecond)
			a.control(whole, chain, "resume", a.client.Resume)
		} else if a.control(whole, chain, "cancel", a.client.Cancel); random.IntN(2) == 0 {
			a.control(whole, chain, "retry", a.client.Retry)
		}
	}
}

func (a *app) control(ctx context.Context, chain int64, action string, act func(context.Context, ...int64) ([]int64, error)) {
	c := &control{Chain: chain, Action: action, From: now()}
	insist(ctx, func(ctx context.Context) error {
		_, err := act(ctx, chain)
		return err
	})
	c.To = now()
	a.journal.write(entry{Control: c})
}

// insist tries until it works. It gives up only on a run that is failing anyway.
func insist(ctx context.Context, try func(context.Context) error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for try(ctx) != nil {
		if !wake.Sleep(ctx, 20*time.Millisecond) {
			return
		}
	}
}

// The tally is kept for max_waiting, so the queue gets one that is never reached.
var queueLimits = warren.QueueLimits{MaxRunning: new(maxRunning), MaxWaiting: new(100_000_000)}
