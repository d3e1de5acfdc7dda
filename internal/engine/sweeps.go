package engine

import "time"

// fullPassShare keeps full passes to about a fiftieth of a worker's time.
const fullPassShare = 50

// sweeps says when a worker looks in Postgres for due jobs, and from where.
//
// The sweep of each poll interval is a full pass, from the head of each queue, unless those have become slow
// because an old snapshot keeps dead rows there. Every other sweep goes on from the last one's bookmark.
type sweeps struct {
	interval time.Duration
	finding  bool // the last sweep found jobs, so the next need not wait for the interval
	next     time.Time
	nextFull time.Time
	bookmark string
}

func (s *sweeps) due(now time.Time) bool { return !now.Before(s.next) }

// from returns the bookmark for a sweep that begins now.
func (s *sweeps) from(now time.Time) string {
	if s.due(now) && !now.Before(s.nextFull) {
		s.bookmark = ""
	}
	return s.bookmark
}

func (s *sweeps) record(began time.Time, bookmark string, found bool) {
	if s.bookmark == "" {
		s.nextFull = began.Add(min(fullPassShare*time.Since(began), 10*time.Second))
	}
	if s.due(began) {
		s.next = began.Add(s.interval)
	}
	s.bookmark, s.finding = bookmark, found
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
