package warren

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// maxCauses bounds how far WhyWaiting follows jobs that wait for jobs that wait.
const maxCauses = 4

// Reason is one thing that keeps a job from starting.
type Reason struct {
	// Text is a sentence for people. Its wording may change.
	Text string `json:"text"`
	// JobID is the other job that the text names, if it names one.
	JobID int64 `json:"job_id,omitzero"`
}

// WhyWaiting says in plain words what keeps a job from starting now and, if that is another waiting job, what keeps that
// one. There are no reasons for a job that is running, has ended or does not exist.
func (c *Client) WhyWaiting(ctx context.Context, jobID int64) ([]Reason, error) {
	var all []Reason
	id, subject := jobID, "It"
	for range maxCauses {
		wait, err := c.store.Wait(ctx, id)
		if errors.Is(err, ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, reason := range reasons(wait) {
			if reason.Text = subject + " " + reason.Text + "."; id != jobID && reason.JobID == 0 {
				reason.JobID = id
			}
			all = append(all, reason)
		}
		if id = wait.BlockedBy; id == 0 {
			break
		}
		subject = fmt.Sprintf("In turn, job %d", id)
	}
	return all, nil
}

// reasons are sentences without their subject.
func reasons(w store.Wait) (all []Reason) {
	if w.Paused {
		all = append(all, Reason{Text: "is paused until someone resumes it"})
	}
	for _, reason := range []Reason{whyNotDue(w), whyBlocked(w), whyLimited(w), whyUnserved(w)} {
		if reason.Text != "" {
			all = append(all, reason)
		}
	}
	if len(all) == 0 {
		return []Reason{whyNotYet(w)}
	}
	return all
}

// whyNotYet is for a job that has passed every gate.
func whyNotYet(w store.Wait) Reason {
	slots := fmt.Sprintf("the workers that serve it are using %d of %d slots", w.Occupied, w.Slots)
	switch {
	case w.Ahead == store.MaxAhead:
		return Reason{Text: fmt.Sprintf("waits its turn behind %d or more jobs of its queue; %s", w.Ahead, slots)}
	case w.Ahead > 0:
		return Reason{Text: fmt.Sprintf("waits its turn as number %d of its queue; %s", w.Ahead+1, slots)}
	case w.Occupied >= w.Slots:
		return Reason{Text: "waits for a free slot: " + slots}
	}
	return Reason{Text: "is ready, and starts as soon as a worker gets to it"}
}

func whyNotDue(w store.Wait) Reason {
	switch {
	case w.DueIn == 0:
		return Reason{}
	case w.Retries > 0:
		return Reason{Text: fmt.Sprintf("is a retry that waits out its delay, for another %s", roughly(w.DueIn))}
	}
	return Reason{Text: fmt.Sprintf("is not due for another %s", roughly(w.DueIn))}
}

func whyBlocked(w store.Wait) Reason {
	const behind = "waits for job %d, which "
	var text string
	switch {
	case w.BlockedBy != 0 && w.Prerequisites > 1:
		text = fmt.Sprintf(behind+"must succeed first, and for up to %d more", w.BlockedBy, w.Prerequisites-1)
	case w.BlockedBy != 0 && w.Prerequisites == 1:
		text = fmt.Sprintf(behind+"must succeed first", w.BlockedBy)
	case w.LockedBy != "":
		return Reason{Text: fmt.Sprintf("waits for the key %q, which is locked by %s", w.Key, w.LockedBy)}
	case w.LockedByAnApp:
		return Reason{Text: fmt.Sprintf("waits for the key %q, which an application's open transaction has locked", w.Key)}
	case State(w.BlockerState) == StateRunning:
		text = fmt.Sprintf(behind+"is running and holds the key %q", w.BlockedBy, w.Key)
	case w.BlockedBy != 0:
		text = fmt.Sprintf(behind+"is ahead of it on the key %q", w.BlockedBy, w.Key)
	}
	return Reason{Text: text, JobID: w.BlockedBy}
}

func whyLimited(w store.Wait) Reason {
	queue := fmt.Sprintf("is on the queue %q, which ", w.Queue)
	switch {
	case *w.Limits.Paused:
		return Reason{Text: queue + "is paused"}
	case w.MaxRunning != nil && w.QueueRunning >= *w.MaxRunning:
		return Reason{Text: queue + fmt.Sprint("is at its max_running of ", *w.MaxRunning)}
	case w.RateOpensIn != nil:
		return Reason{Text: queue + fmt.Sprintf("has used up its rate of %s for another %s",
			Rate{*w.RateJobs, *w.RatePeriod}, roughly(*w.RateOpensIn))}
	}
	return Reason{}
}

func whyUnserved(w store.Wait) Reason {
	switch {
	case w.QueueWorkers == 0:
		return Reason{Text: fmt.Sprintf("has no worker: no live worker serves the queue %q", w.Queue)}
	case w.Workers == 0:
		return Reason{Text: fmt.Sprintf("has no worker: no live worker of the queue %q has a handler for the kind %q", w.Queue, w.Kind)}
	}
	return Reason{}
}

func roughly(d time.Duration) time.Duration { return max(d.Round(time.Second), time.Second) }
