package engine

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenjobs/warren/internal/wake"
)

const (
	// fullPassShare keeps full passes to about a fiftieth of a worker's time, unless they would be rarer than maxFullPassGap.
	fullPassShare  = 50
	maxFullPassGap = 10 * time.Second
	// A full pass that takes longer than slowPass is left to the scout, so that claims do not wait behind it.
	slowPass = 5 * time.Millisecond
)

// sweeps says when a worker looks in Postgres for due jobs, and from where.
//
// The sweep of each poll interval is a full pass, from the head of each queue, unless those have become slow
// because an old snapshot keeps dead rows there. Every other sweep goes on from the last one's bookmark.
type sweeps struct {
	interval time.Duration
	finding  bool // the last sweep found jobs, so the next need not wait for the interval

	next     time.Time
	nextFull time.Time
	slow     bool
	bookmark string

	sendScout wake.Signal
	scouted   atomic.Pointer[scouting]
}

// scouting is where a full pass would have found its first jobs.
type scouting struct {
	bookmark string
	began    time.Time
	took     time.Duration
}

func (s *sweeps) due(now time.Time) bool { return !now.Before(s.next) }

// from returns the bookmark for a sweep that begins now.
func (s *sweeps) from(now time.Time) string {
	switch {
	case !s.due(now) || now.Before(s.nextFull):
	case s.slow:
		s.nextFull = now.Add(maxFullPassGap)
		s.sendScout.Send()
	default:
		s.bookmark = ""
	}
	return s.bookmark
}

func (s *sweeps) record(began time.Time, bookmark string, found bool) {
	if s.bookmark == "" {
		s.pace(began, time.Since(began))
	}
	if s.due(began) {
		s.next = began.Add(s.interval)
	}
	s.bookmark, s.finding = bookmark, found
}

func (s *sweeps) pace(began time.Time, took time.Duration) {
	s.slow, s.nextFull = took > slowPass, began.Add(min(fullPassShare*took, maxFullPassGap))
}

// hearScout goes back to where the scout has found jobs, if it has returned.
func (s *sweeps) hearScout() {
	if found := s.scouted.Swap(nil); found != nil {
		asked := s.nextFull
		if s.pace(found.began, found.took); asked.Before(s.nextFull) {
			s.nextFull = asked
		}
		s.bookmark, s.finding = found.bookmark, true
	}
}

// fullPassBy brings the next full pass forward.
func (s *sweeps) fullPassBy(at time.Time) {
	if at.Before(s.next) {
		s.next = at
	}
	if at.Before(s.nextFull) {
		s.nextFull = at
	}
}

// scout does the slow part of full passes, whenever it is sent.
func (w *Worker) scout(ctx context.Context) {
	sweeps, database := &w.dispatcher.sweeps, w.newTrouble("look for overlooked jobs")
	kinds := slices.Sorted(maps.Keys(w.cfg.Handlers))
	for sweeps.sendScout.Await(ctx) {
		began := time.Now()
		err := database.try(ctx, func(ctx context.Context) error {
			bookmark, err := w.store.Scout(ctx, w.cfg.Queues, kinds)
			if err == nil {
				sweeps.scouted.Store(&scouting{bookmark, began, time.Since(began)})
				w.lookAgain.Send()
			}
			return err
		})
		if err != nil && database.rest(ctx) {
			sweeps.sendScout.Send()
		}
	}
}
