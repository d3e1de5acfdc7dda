package engine

import (
	"context"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// lend lets the finisher claim the jobs that are next on the keys it frees, unless other jobs want the slots. If the
// claimant has slots, takeBack must follow.
func (d *dispatcher) lend() (claimant store.Claimant) {
	if !d.mu.TryLock() {
		return claimant
	}
	now, lease := time.Now(), d.lease.state()
	d.inbox.collect(now, d.feed.Take(), d.contended.release(now))
	othersWait := len(d.inbox.front(1)) > 0 || d.sweeps.finding || d.sweeps.due(now)
	if !othersWait && !d.unsure && lease.worker == d.worker && lease.safe(now) && !d.stopping() {
		claimant = d.claimant(min(d.roster.free(), maxClaim))
	}
	if claimant.Slots == 0 {
		d.mu.Unlock()
		d.lookAgain.Send()
	}
	return claimant
}

func (d *dispatcher) takeBack(ctx context.Context, runs []store.Run, err error) {
	defer d.lookAgain.Send()
	defer d.mu.Unlock()
	if d.unsure = err != nil; err == nil {
		d.start(ctx, d.worker, runs, nil)
	}
}
