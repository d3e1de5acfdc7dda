package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/store"
	"github.com/warrenjobs/warren/internal/wake"
)

// visitInterval is how soon a worker sees that another has changed a schedule.
const visitInterval = 15 * time.Second

// ErrBadSchedule marks a schedule whose job Postgres refuses.
var ErrBadSchedule = errors.New("its job is refused")

// Schedule is one whose times have been checked.
type Schedule struct {
	Name, Cron, Timezone string
	Job                  store.Request
}

// defineSchedules also tries each one's job, so that a mistake shows now and not in the night.
func (w *Worker) defineSchedules(ctx context.Context) error {
	for _, s := range w.cfg.Schedules {
		err := w.store.InTx(ctx, func(tx store.Tx) error {
			answers, err := store.EnqueueTx(ctx, tx, []store.Request{s.Job})
			if err == nil && answers[0].Refusal != "" && !answers[0].QueueFull {
				return fmt.Errorf("schedule %q: %w: %s", s.Name, ErrBadSchedule, answers[0].Refusal)
			}
			return cmp.Or(err, store.ErrRollBack)
		})
		if err != nil {
			return err
		}
		times, _ := ParseCron(s.Cron, s.Timezone)
		now, err := w.store.Now(ctx)
		if err == nil {
			err = w.store.DefineSchedule(ctx,
				store.Schedule{Name: s.Name, Cron: s.Cron, Timezone: s.Timezone, Kind: s.Job.Kind, NextAt: times.Next(now)})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *Worker) keepSchedule(ctx context.Context, s Schedule) {
	database := w.newTrouble(fmt.Sprintf("keep the schedule %q", s.Name))
	for pause := time.Duration(0); wake.Sleep(ctx, pause); {
		pause = time.Second
		_ = database.try(ctx, func(ctx context.Context) error { // a tick that failed is still due
			untilNext, err := w.tick(ctx, s)
			if err == nil {
				pause = min(untilNext, visitInterval)
			}
			return err
		})
	}
}

// tick makes the job that is due, if one is. It goes by the stored times, so that workers of two versions agree.
func (w *Worker) tick(ctx context.Context, s Schedule) (untilNext time.Duration, err error) {
	stored, err := w.store.VisitSchedule(ctx, s.Name)
	if err != nil || stored.NextAt.After(stored.Now) {
		return stored.NextAt.Sub(stored.Now), err
	}
	times, err := ParseCron(stored.Cron, stored.Timezone)
	if err != nil {
		return 0, err
	}
	s.Job.IdempotencyKey = fmt.Sprintf("warren.schedule:%s:%s", s.Name, stored.NextAt.UTC().Format(time.RFC3339))
	answers, err := w.store.EnqueueAll(ctx, []store.Request{s.Job}, false)
	if err != nil {
		return 0, err
	}
	// The job was tried at the start, so any other refusal means that a worker with other args has made this tick's.
	if answers[0].QueueFull {
		return 0, errors.New(answers[0].Refusal)
	} else if answers[0].New() {
		w.announce([]store.Notice{answers[0].Notice})
	}
	return 0, w.store.AdvanceSchedule(ctx, s.Name, stored.NextAt, times.Next(stored.Now), answers[0].ID)
}
