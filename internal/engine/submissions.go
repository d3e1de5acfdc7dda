package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// A leader renews its term each heartbeat, and lets go of the broker if it cannot for three. A frozen one has been
// thrown off by the broker after four. So when the term is over, its messages are back at the head of the queue.
const (
	leadGivenUp = 3 * broker.IntakeHeartbeat
	leadLasts   = 5 * broker.IntakeHeartbeat
)

// takeSubmissions stores the requests from the exchange, whenever this worker can get the lead.
func (w *Worker) takeSubmissions(ctx context.Context) {
	if w.broker.DialSubmissions == nil {
		return
	}
	database := w.newTrouble("take submissions")
	intake := broker.NewIntake(w.broker.DialSubmissions, w.broker.Namespace, w.log)
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		var term int64
		sent := time.Now()
		_ = database.try(ctx, func(ctx context.Context) (err error) { // there is always a next time
			if term, err = w.store.LeadSubmissions(ctx, 0, leadLasts); errors.Is(err, store.ErrNotLeader) {
				return nil
			}
			return err
		})
		if pause = broker.IntakeHeartbeat; term != 0 {
			w.lead(ctx, intake, term, sent)
			pause *= 2 // the others go first, in case it is only this worker that cannot reach the broker
		}
	}
}

// lead consumes for one term, which ends with the first trouble on either side.
func (w *Worker) lead(ctx context.Context, intake *broker.Intake, term int64, renewed time.Time) {
	leading, resign := context.WithCancel(ctx)
	alarm := time.AfterFunc(time.Until(renewed.Add(leadGivenUp)), resign)
	defer alarm.Stop()
	var renewing sync.WaitGroup
	renewing.Go(func() {
		defer resign()
		for wake.Sleep(leading, broker.IntakeHeartbeat) {
			sent := time.Now()
			if _, err := w.store.LeadSubmissions(leading, term, leadLasts); err == nil {
				alarm.Reset(time.Until(sent.Add(leadGivenUp)))
			} else if errors.Is(err, store.ErrNotLeader) {
				return
			}
		}
	})
	s := &submitter{Worker: w, turn: store.SubmitTurn{Term: term}, database: w.newTrouble("store submissions")}
	handedBack := intake.Run(leading, s.take)
	resign()
	renewing.Wait()

	if handedBack { // or else the term must run out, while the broker notices that the connection is dead
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = w.store.LeadSubmissions(ctx, term, 0) // it also runs out by itself
	}
}

type submitter struct {
	*Worker
	turn     store.SubmitTurn
	database trouble
}

// submitted is the reply to a submission. A refused one has the id of its failed job.
type submitted struct {
	ID        int64  `json:"id"`
	Duplicate bool   `json:"duplicate,omitzero"`
	Error     string `json:"error,omitzero"`
	QueueFull bool   `json:"queue_full,omitzero"`
}

func (s *submitter) take(ctx context.Context, batch []broker.Received) (replies [][]byte, err error) {
	requests := make([]store.Request, len(batch))
	for i, message := range batch {
		requests[i] = s.cfg.ParseRequest(message.Body)
		requests[i].Problem = storable(requests[i].Problem, maxErrorBytes)
		if requests[i].IdempotencyKey == "" && message.ID != "" {
			requests[i].IdempotencyKey = "warren.submit:" + url.PathEscape(message.ID)
		}
	}
	for len(requests) > 0 {
		n := store.FirstBatch(requests)
		answers, err := s.save(ctx, requests[:n])
		if err != nil {
			return nil, err
		}
		for _, a := range answers {
			if a.Refusal != "" {
				s.log.Warn().Int64("job_id", a.ID).Str("error", a.Refusal).Msg("refused a submission; it is kept as a failed job")
			}
			var reply []byte
			if a.ID != 0 {
				reply, _ = json.Marshal(submitted{a.ID, a.Duplicate, a.Refusal, a.QueueFull}) // it always encodes
			}
			replies = append(replies, reply)
		}
		requests = requests[n:]
	}
	return replies, nil
}

// save keeps trying for as long as this worker leads.
func (s *submitter) save(ctx context.Context, requests []store.Request) (answers []store.Answer, err error) {
	s.turn.Batch++
	for {
		relay := !s.broker.Publisher.Up()
		// A stop must not cut this off: the batch would be stored and yet go back to the broker.
		err = s.database.try(context.WithoutCancel(ctx), func(ctx context.Context) (err error) {
			answers, err = s.store.Submit(ctx, s.turn, requests, relay)
			return err
		})
		switch {
		case err == nil && answers == nil:
			return make([]store.Answer, len(requests)), nil // stored by a try whose reply was lost
		case err == nil:
			if !relay {
				s.broker.announce(answers)
			}
			return answers, nil
		case store.BadValue(err) && len(requests) > 1: // one request must not hold up the others
			first, err := s.save(ctx, requests[:len(requests)/2])
			if err != nil {
				return nil, err
			}
			rest, err := s.save(ctx, requests[len(requests)/2:])
			return append(first, rest...), err
		case store.BadValue(err):
			requests[0] = store.Request{Problem: storable(err.Error(), maxErrorBytes)}
		}
		if errors.Is(err, store.ErrNotLeader) || !s.database.rest(ctx) {
			return nil, fmt.Errorf("store submissions: %w", err)
		}
	}
}
