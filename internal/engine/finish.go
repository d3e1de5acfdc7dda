package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// ending is a run's outcome, and its reports if it made any.
type ending struct {
	store.Outcome
	ended   Ended
	reports *reports
}

// finisher stores outcomes. Those that arrive while one transaction is in flight share the next.
type finisher struct {
	*Worker
	added     wake.Signal
	database  trouble
	contended *contended
	busy      map[int64]ending // by token
	outcomes  []store.Outcome

	mu      sync.Mutex
	pending []ending
}

func newFinisher(w *Worker) *finisher {
	return &finisher{
		Worker: w, added: wake.New(), database: w.newTrouble("store outcomes"),
		contended: newContended(), busy: map[int64]ending{},
	}
}

func (f *finisher) add(outcome ending) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, outcome)
}

// take returns the next batch, and reuses the memory of the one before.
func (f *finisher) take(spent []ending) []ending {
	clear(spent)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, token := range f.contended.release(time.Now()) {
		f.pending = append(f.pending, f.busy[token])
		delete(f.busy, token)
	}
	n := 0
	for bytes, now := 0, !f.crew.worthAwaiting(len(f.pending)); now && n < len(f.pending) && store.BatchHasRoom(n, bytes); n++ {
		bytes += len(f.pending[n].Result) + len(f.pending[n].Error)
	}
	batch := f.pending[:n]
	f.pending = append(spent[:0], f.pending[n:]...)
	return batch
}

func (f *finisher) run(ctx context.Context) {
	defer f.health.finishing.stop()
	var batch []ending
	for ctx.Err() == nil {
		if batch = f.take(batch); len(batch) > 0 {
			f.save(ctx, batch)
		} else {
			wait := f.contended.wait(time.Now(), time.Hour)
			f.health.finishing.nextWithin(wait)
			f.added.Wait(ctx, wait)
			f.health.finishing.nextWithin(0)
		}
	}
}

// save keeps trying until the batch is dealt with or ctx is done.
func (f *finisher) save(ctx context.Context, batch []ending) {
	for {
		f.health.finishing.nextWithin(f.database.bound())
		err := f.database.try(ctx, func(ctx context.Context) error { return f.send(ctx, batch) })
		switch {
		case err == nil:
			return
		case store.BadValue(err) && len(batch) > 1: // one outcome must not hold up the others
			f.save(ctx, batch[:len(batch)/2])
			f.save(ctx, batch[len(batch)/2:])
			return
		case store.BadValue(err):
			o := &batch[0]
			o.Verdict, o.Result, o.Delay, o.reports, o.Error = store.Permanent, nil, nil, nil, storable(err.Error(), maxErrorBytes)
		}
		if !f.database.rest(ctx) {
			return
		}
	}
}

func (f *finisher) send(ctx context.Context, batch []ending) error {
	var last []*reports
	keyed := false
	f.outcomes = f.outcomes[:0]
	defer func() { clear(f.outcomes) }()
	for _, e := range batch {
		keyed = keyed || e.Key != ""
		if f.outcomes = append(f.outcomes, e.Outcome); e.reports != nil {
			last = append(last, e.reports)
		}
	}
	if err := f.sendReports(ctx, last); err != nil { // first, so that whoever sees the end sees them too
		return err
	}
	var claimant store.Claimant
	if keyed {
		claimant = f.dispatcher.lend()
	}
	done, err := f.store.Finish(ctx, f.outcomes, f.cfg.RetryDelay, claimant)
	if claimant.Slots > 0 {
		f.dispatcher.takeBack(ctx, done.Runs, err)
	}
	if err != nil {
		return err
	}
	if len(done.Refused) > 0 && f.database.failures == 0 { // after a failure, they may just be our own, sent twice
		f.log.Warn().Ints64("job_ids", done.Refused).Msg("outcomes refused: these jobs were taken back from this worker")
	}
	slices.Sort(done.Busy)
	stored := make([]int64, 0, len(batch))
	for _, outcome := range batch {
		if has(done.Busy, outcome.Token) {
			f.busy[outcome.Token] = outcome
		} else {
			stored = append(stored, outcome.Token)
		}
	}
	f.contended.update(time.Now(), stored, done.Busy)
	f.observe(batch, done)
	f.announce(done.Notices)
	f.roster.remove(stored)
	return nil
}
