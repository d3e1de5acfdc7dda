package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

const (
	reportInterval  = 250 * time.Millisecond
	maxMessages     = 1000
	maxMessageBytes = 4 << 10
)

// reports is what a run has said and Postgres has not yet taken. A run that says nothing has none.
type reports struct {
	mu           sync.Mutex
	progress     store.Report[store.Progress]
	progressSent int64
	messages     []store.Report[store.Message]
	messageCount int64
}

func (r *Run) lockReports() *reports {
	if r.reports.Load() == nil {
		r.reports.CompareAndSwap(nil, &reports{})
	}
	rs := r.reports.Load()
	rs.mu.Lock()
	return rs
}

// SetProgress replaces the run's progress.
func (r *Run) SetProgress(p store.Progress) {
	p.Message = storable(p.Message, maxMessageBytes)
	rs := r.lockReports()
	defer rs.mu.Unlock()
	rs.progress = store.Report[store.Progress]{JobID: r.ID, Token: r.Token, Number: rs.progress.Number + 1, Says: p}
}

// AddMessage adds to the run's messages, up to their limit.
func (r *Run) AddMessage(level, text string) {
	m := store.Message{Level: storable(cmp.Or(level, "info"), 32), Text: storable(text, maxMessageBytes)}
	rs := r.lockReports()
	defer rs.mu.Unlock()
	if rs.messageCount++; rs.messageCount == maxMessages+1 {
		m = store.Message{Level: "warning", Text: "further messages were dropped: a run keeps 1,000"}
	} else if rs.messageCount > maxMessages {
		return
	}
	rs.messages = append(rs.messages, store.Report[store.Message]{JobID: r.ID, Token: r.Token, Number: rs.messageCount, Says: m})
}

// report stores what the running jobs have said, a few times a second and all in one transaction.
func (w *Worker) report(ctx context.Context) {
	database := w.newTrouble("store progress")
	for wake.Sleep(ctx, reportInterval) {
		var all []*reports
		w.roster.each(func(run *Run) {
			if rs := run.reports.Load(); rs != nil {
				all = append(all, rs)
			}
		})
		if len(all) > 0 {
			_ = database.try(ctx, func(ctx context.Context) error { return w.sendReports(ctx, all) }) // they stay unsent
		}
	}
}

func (w *Worker) sendReports(ctx context.Context, all []*reports) error {
	type mark struct{ progress, message int64 }
	var progress []store.Report[store.Progress]
	var messages []store.Report[store.Message]
	marks := make([]mark, len(all))
	for i, rs := range all {
		rs.mu.Lock()
		if rs.progress.Number > rs.progressSent {
			progress = append(progress, rs.progress)
		}
		messages, marks[i] = append(messages, rs.messages...), mark{rs.progress.Number, rs.messageCount}
		rs.mu.Unlock()
	}
	if len(progress)+len(messages) == 0 {
		return nil
	}
	if err := w.store.Report(ctx, progress, messages); err != nil {
		return err
	}
	for i, rs := range all {
		rs.mu.Lock()
		rs.progressSent = max(rs.progressSent, marks[i].progress)
		rs.messages = slices.DeleteFunc(rs.messages, func(m store.Report[store.Message]) bool { return m.Number <= marks[i].message })
		rs.mu.Unlock()
	}
	return nil
}
