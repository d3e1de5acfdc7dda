package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	maxClaim = 2000
	// A claim is offered this many ids more than it needs, because some are of jobs that have run already.
	spareIDs = 200
	// A worker with deliveries in hand takes this many of the most urgent jobs from Postgres each poll interval.
	busySweep = 16

	// A worker hands back its deliveries when it has been full for maxFull, or has held one for maxHold.
	maxFull = 50 * time.Millisecond
	maxHold = 500 * time.Millisecond
	// It then feeds from Postgres until it has room to spare, but no longer than this, so that the ids of the jobs
	// it took there do not pile up in the broker.
	maxPause = 2 * time.Second
	// After a claim that found many keys in use, a worker's claims take turns with those of others for a while.
	manyBusy  = 8
	inTurnFor = 2 * time.Second
)

// dispatcher fills a worker's free slots. One claim is in flight at a time, and what arrives meanwhile joins the next.
type dispatcher struct {
	*Worker
	stopping  func() bool
	mu        sync.Mutex // held by whoever may claim: the dispatcher's own loop or, on loan, the finisher
	sweeps    sweeps
	contended *contended
	database  trouble

	worker     string
	epoch      int64
	unsure     bool // a claim may have committed without our hearing of it
	lookAhead  int  // beyond the free slots, while many jobs cannot have their keys
	sweepsTurn bool
	fullSince  time.Time
	pausedAt   time.Time
	metBusyAt  time.Time
}

func newDispatcher(w *Worker) *dispatcher {
	return &dispatcher{
		Worker: w, sweeps: sweeps{interval: w.cfg.PollInterval, sendScout: wake.New()}, contended: newContended(),
		database: w.newTrouble("claim jobs"),
	}
}

// dispatch claims and starts jobs until ctx is done. It reports whether it knows of every job that it claimed.
func (w *Worker) dispatch(ctx, alive context.Context) (sure bool) {
	var feeding sync.WaitGroup
	feedCtx, stopFeed := context.WithCancel(alive)
	if w.feed != nil {
		feeding.Go(func() { w.feed.Run(feedCtx) })
	}
	d := w.dispatcher
	for ctx.Err() == nil {
		w.health.claiming.stop() // the finisher answers for a loan
		d.mu.Lock()
		w.health.claiming.nextWithin(d.database.bound())
		wait := d.step(alive)
		if d.mu.Unlock(); wait > 0 {
			w.health.claiming.nextWithin(wait)
			w.lookAgain.Wait(ctx, wait)
		}
	}
	w.health.claiming.stop()
	d.mu.Lock() // for good

	w.inbox.close()
	w.inbox.collect(time.Now(), nil, nil)
	d.handBack(time.Now())
	stopFeed()
	feeding.Wait()
	if d.unsure {
		_ = d.database.try(alive, d.adopt) // if this fails too, the worker is left to be rescued
	}
	return !d.unsure
}

// step does the next thing that needs doing, and returns how long there is nothing to do.
func (d *dispatcher) step(ctx context.Context) (wait time.Duration) {
	now := time.Now()
	d.inbox.collect(now, d.feed.Take(), d.contended.release(now))
	d.sweeps.hearScout()
	lease := d.lease.state()
	if lease.worker != d.worker {
		d.worker, d.epoch, d.unsure = lease.worker, 0, false
	}
	if !lease.safe(now) {
		d.handBack(now)
		return d.cfg.Lease // a renewal wakes us
	}

	action, wait := d.choose(now)
	if action == nil {
		return wait
	}
	if err := d.database.try(ctx, action); err != nil {
		d.unsure = true
		d.handBack(now)
		d.database.rest(ctx)
	}
	return 0
}

// choose picks the next call to Postgres or, if there is none, the time until there may be.
func (d *dispatcher) choose(now time.Time) (action func(context.Context) error, wait time.Duration) {
	if d.unsure {
		return d.adopt, 0
	}
	free := min(d.roster.free(), maxClaim)
	if d.crew.worthAwaiting(free) {
		return nil, d.cfg.PollInterval
	}
	heldSince, hoarding := d.inbox.hoarding()
	if free == 0 {
		if d.fullSince.IsZero() {
			d.fullSince = now
		}
		if !hoarding {
			return nil, d.cfg.PollInterval
		}
		if wait := maxFull - now.Sub(d.fullSince); wait > 0 {
			return nil, wait
		}
		return d.shed, 0
	}
	d.fullSince = time.Time{}
	if hoarding && now.Sub(heldSince) > maxHold {
		d.handBack(now)
	}
	if !d.pausedAt.IsZero() && (!d.sweeps.finding || now.Sub(d.pausedAt) > maxPause) {
		d.pausedAt = time.Time{}
		d.feed.Resume()
	}

	ids := d.inbox.front(d.look(free) + spareIDs)
	// Jobs that this worker woke itself take turns with the sweep, or a few busy keys would starve all else.
	d.sweepsTurn = !d.sweepsTurn
	switch due := d.sweeps.due(now); {
	case due && d.inbox.deliveries > 0:
		return func(ctx context.Context) error { return d.sweep(ctx, min(free, busySweep)) }, 0
	case due || d.sweeps.finding && d.inbox.deliveries == 0 && (len(ids) == 0 || d.sweepsTurn):
		return func(ctx context.Context) error { return d.sweep(ctx, free) }, 0
	case len(ids) > 0:
		return func(ctx context.Context) error { _, err := d.claim(ctx, ids, free); return err }, 0
	}
	return nil, d.contended.wait(now, d.sweeps.next.Sub(now))
}

func (d *dispatcher) look(slots int) int { return min(max(slots+d.lookAhead, 1), maxClaim) }

func (d *dispatcher) claimant(slots int) store.Claimant {
	return store.Claimant{Worker: d.worker, Epoch: d.epoch, Slots: slots, Look: d.look(slots), InTurn: time.Since(d.metBusyAt) < inTurnFor}
}

// claim offers ids from the front of the inbox. Their deliveries are acked here, after the commit that took the
// jobs' locks and before the handlers run.
func (d *dispatcher) claim(ctx context.Context, ids []int64, slots int) (store.Claimed, error) {
	got, err := d.store.Claim(ctx, d.claimant(slots), ids)
	if err != nil {
		return got, err
	}
	d.inbox.settle(got.Examined)
	if len(got.Unknown) > 0 {
		d.log.Warn().Int("count", len(got.Unknown)).Ints64("job_ids", got.Unknown[:min(len(got.Unknown), 10)]).
			Msg("dropped ids that name no job in this database")
	}
	d.act(ctx, got, ids[:got.Examined])
	return got, nil
}

func (d *dispatcher) sweep(ctx context.Context, slots int) error {
	claimant, began := d.claimant(slots), time.Now()
	got, bookmark, err := d.store.Sweep(ctx, claimant, d.sweeps.from(began))
	if err != nil {
		return err
	}
	d.sweeps.record(began, bookmark, len(got.Runs) > 0 || got.Parked > 0 || got.Examined == claimant.Look)
	d.act(ctx, got, nil)
	return nil
}

func (d *dispatcher) act(ctx context.Context, got store.Claimed, offered []int64) {
	d.start(ctx, d.worker, got.Runs, nil)
	d.announce(got.Notices)
	d.contended.update(time.Now(), offered, got.Busy)
	d.lookAhead = 2 * (got.Parked + len(got.Busy))
	if len(got.Busy) >= manyBusy {
		d.metBusyAt = time.Now()
	}
	if got.OpensIn != nil {
		d.sweeps.fullPassBy(time.Now().Add(*got.OpensIn))
	}
}

// shed is for a worker that stays full. It deals with the ids that need no slot, and hands back the rest as soon
// as it meets one that does.
func (d *dispatcher) shed(ctx context.Context) error {
	d.lookAhead = max(d.lookAhead, spareIDs)
	ids := d.inbox.front(d.look(0))
	got, err := d.claim(ctx, ids, 0)
	if err == nil && got.Examined < len(ids) {
		d.handBack(time.Now())
	}
	return err
}

// handBack lets other workers have all that this one has heard of.
func (d *dispatcher) handBack(now time.Time) {
	if d.inbox.deliveries > 0 {
		d.feed.Pause()
		d.pausedAt, d.sweeps.finding = now, true
	}
	d.broker.publish(d.inbox.giveUp())
}

// adopt puts back the jobs of a claim whose reply was lost. They would otherwise stay running for ever.
func (d *dispatcher) adopt(ctx context.Context) error {
	epoch, runs, err := d.store.Adopt(ctx, d.worker, d.roster.tokens())
	if errors.Is(err, store.ErrWorkerLost) {
		d.lease.check.Send()
	}
	if err != nil {
		return err
	}
	d.epoch, d.unsure = epoch, false
	d.sweeps.fullPassBy(time.Now()) // what that claim would have announced is lost too
	d.start(ctx, d.worker, runs, errUnstarted)
	return nil
}
