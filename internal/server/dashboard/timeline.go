package dashboard

import (
	"cmp"
	"time"

	"github.com/warrenjobs/warren"
)

// timeline lays the attempts on one key along one axis of time.
type timeline struct {
	From, To time.Time
	Lanes    []lane
}

type lane struct {
	warren.Job
	Spans []span
}

// span is a stretch of an attempt's life. X and Width are in percent of the axis.
type span struct {
	Class, Label string
	X, Width     float64
}

// newTimeline takes jobs as they stood at now.
func newTimeline(jobs []warren.Job, now time.Time) (t timeline) {
	for i, job := range jobs {
		if i == 0 || job.EnqueuedAt.Before(t.From) {
			t.From = job.EnqueuedAt
		}
		t.To = later(t.To, later(job.EnqueuedAt, cmp.Or(job.EndedAt, now)))
	}
	for _, job := range jobs {
		t.Lanes = append(t.Lanes, lane{job, t.spans(job, cmp.Or(job.EndedAt, now))})
	}
	return t
}

func (t timeline) spans(job warren.Job, end time.Time) (spans []span) {
	start := end
	if hasRun(job) {
		start = job.StartedAt
	}
	due := later(job.EnqueuedAt, job.NotBefore)
	if due.After(start) {
		due = start
	}
	if due.Sub(job.EnqueuedAt) > time.Millisecond {
		spans = append(spans, t.span("scheduled", "not due for", job.EnqueuedAt, due))
	}
	if start.After(due) {
		spans = append(spans, t.span("waiting", "waited", due, start))
	}
	if hasRun(job) {
		spans = append(spans, t.span(string(job.State), "ran", start, end))
	} else if job.State.Ended() {
		mark := t.span(string(job.State), "", end, end)
		mark.Label = string(job.State)
		spans = append(spans, mark)
	}
	return spans
}

// span gives even an instant a width that can be seen.
func (t timeline) span(class, verb string, from, to time.Time) span {
	const leastWidth = 0.6
	whole := max(t.To.Sub(t.From), time.Millisecond).Seconds()
	width := max(100*to.Sub(from).Seconds()/whole, leastWidth)
	return span{class, verb + " " + duration(to.Sub(from)), min(100*from.Sub(t.From).Seconds()/whole, 100-width), width}
}

// Ticks labels the start, the middle and the end of the axis.
func (t timeline) Ticks() (labels []string) {
	length, layout := t.To.Sub(t.From), time.TimeOnly
	if length > 12*time.Hour {
		layout = "2 Jan 15:04"
	} else if length < 10*time.Second {
		layout = "15:04:05.000"
	}
	for _, at := range []time.Time{t.From, t.From.Add(length / 2), t.To} {
		labels = append(labels, at.UTC().Format(layout))
	}
	return labels
}

// hasRun is false for a job that waits again after a snooze or an interruption.
func hasRun(job warren.Job) bool {
	return !job.StartedAt.IsZero() && (job.State == warren.StateRunning || job.State.Ended())
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
