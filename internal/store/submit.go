package store

import (
	"context"
	"errors"
	"time"
)

// ErrNotLeader reports that another worker stores submissions.
var ErrNotLeader = errors.New("another worker has the lead over submissions")

// Installation tells this database from others that use the same broker. A copy under another name is another.
func (s *Store) Installation(ctx context.Context) (id string, err error) {
	err = s.queryRow(ctx, "select md5(id || current_database()) from warren.installation").Scan(&id)
	return id, wrap("read the installation's id", err)
}

// LeadSubmissions makes the caller's term last so long from now or, with term 0, begins a new one if it can.
func (s *Store) LeadSubmissions(ctx context.Context, term int64, lasts time.Duration) (int64, error) {
	var led *int64
	if err := s.queryRow(ctx, "call warren.lead_submissions($1, $2)", term, lasts).Scan(&led); err != nil {
		return 0, wrap("lead submissions", err)
	} else if led == nil {
		return 0, ErrNotLeader
	}
	return *led, nil
}

// SubmitTurn names one batch of submissions: a leader numbers them from 1.
type SubmitTurn struct{ Term, Batch int64 }

// Submit stores a batch, the refused requests as failed jobs. It may be sent again after any error; if it was stored
// the first time, there are no answers.
func (s *Store) Submit(ctx context.Context, turn SubmitTurn, requests []Request, relay bool) ([]Answer, error) {
	answers, err := s.enqueueOwn(ctx, requests, enqueueMode{relay: relay, exact: true, turn: turn})
	switch {
	case hasCode(err, duplicateObject):
		return nil, nil
	case hasCode(err, notInPrerequisiteState):
		return nil, ErrNotLeader
	}
	return answers, err
}
