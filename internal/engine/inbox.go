package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
)

const priorities = 4

// parcel is ids that arrived together.
type parcel struct {
	ids     []int64
	arrived time.Time
	ack     func()         // for a delivery from the broker
	unsent  []store.Notice // for jobs that skipped the broker: what to announce if we cannot run them after all
}

// inbox holds the ids that a worker has heard of and not yet offered to a claim, the most urgent first.
// Any goroutine may post; the rest is the dispatcher's.
type inbox struct {
	lanes      [priorities][]parcel
	deliveries int

	mu     sync.Mutex
	posted []store.Notice
	closed bool
}

// post adds jobs that this worker made ready. It returns false if the worker has stopped claiming.
func (in *inbox) post(notices []store.Notice) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.posted = append(in.posted, notices...)
	}
	return !in.closed
}

func (in *inbox) close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.closed = true
}

// collect files what was posted, the deliveries, and ids that are worth another try.
func (in *inbox) collect(now time.Time, deliveries []broker.Delivery, again []int64) {
	in.mu.Lock()
	posted := in.posted
	in.posted = nil
	in.mu.Unlock()

	var own [priorities]parcel
	own[0].ids = again // they have had their wait in line
	for _, n := range posted {
		p := &own[n.Priority-1]
		p.ids, p.unsent = append(p.ids, n.ID), append(p.unsent, n)
	}
	for lane, p := range own {
		if p.arrived = now; len(p.ids) > 0 {
			in.lanes[lane] = append(in.lanes[lane], p)
		}
	}
	for _, d := range deliveries {
		in.lanes[d.Priority-1] = append(in.lanes[d.Priority-1], parcel{ids: d.IDs, arrived: now, ack: d.Ack})
		in.deliveries++
	}
}

// front returns up to n ids without removing them.
func (in *inbox) front(n int) []int64 {
	var ids []int64
	for _, lane := range in.lanes {
		for _, p := range lane {
			if ids = append(ids, p.ids[:min(len(p.ids), n-len(ids))]...); len(ids) == n {
				return ids
			}
		}
	}
	return ids
}

// settle removes the first n ids, which a committed claim has dealt with, and acks each delivery that has none left.
func (in *inbox) settle(n int) {
	for i := range in.lanes {
		for n > 0 && len(in.lanes[i]) > 0 {
			p := &in.lanes[i][0]
			taken := min(n, len(p.ids))
			if p.ids, n = p.ids[taken:], n-taken; len(p.ids) > 0 {
				return
			}
			if p.ack != nil {
				p.ack()
				in.deliveries--
			}
			in.lanes[i] = in.lanes[i][1:]
		}
	}
}

// hoarding returns the arrival of the oldest parcel that no other worker has heard of, if there is one.
func (in *inbox) hoarding() (since time.Time, found bool) {
	for _, lane := range in.lanes {
		i := slices.IndexFunc(lane, func(p parcel) bool { return p.ack != nil || p.unsent != nil })
		if i >= 0 && (!found || lane[i].arrived.Before(since)) {
			since, found = lane[i].arrived, true
		}
	}
	return since, found
}

// giveUp forgets the deliveries, and returns the jobs that skipped the broker. It keeps those jobs too, because
// in polling mode nothing would bring them back before the next interval.
func (in *inbox) giveUp() (unsent []store.Notice) {
	for i, lane := range in.lanes {
		in.lanes[i] = slices.DeleteFunc(lane, func(p parcel) bool { return p.ack != nil })
		for j := range in.lanes[i] {
			p := &in.lanes[i][j]
			unsent, p.unsent = append(unsent, p.unsent...), nil
		}
	}
	in.deliveries = 0
	return unsent
}
