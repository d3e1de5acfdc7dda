package warren

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warrenjobs/warren/internal/engine"
)

// Schedule enqueues a job at set times. Each tick makes exactly one job, however many workers have the schedule;
// after a time without any, one job makes up for all that were missed.
type Schedule struct {
	// Name tells it from the other schedules of the installation, in at most 128 bytes.
	Name string
	// Cron has five fields, from the minute to the day of the week, or is like @daily or @every 90s.
	Cron string
	// Timezone is an IANA name, like Europe/Prague. The default is UTC.
	Timezone string
	// Job cannot have an idempotency key, a due time or dependencies: each tick needs its own.
	Job Request
}

// Schedule makes the worker keep a schedule. Call it before Run, which reports any mistake.
func (w *Worker) Schedule(s Schedule) {
	w.mustNotHaveRun("Schedule")
	s.Timezone = cmp.Or(s.Timezone, "UTC")
	_, err := engine.ParseCron(s.Cron, s.Timezone)
	switch job := s.Job; {
	case s.Name == "" || len(s.Name) > 128 || checkText("name", s.Name) != nil:
		err = errors.New("a name is 1 to 128 bytes of text")
	case slices.ContainsFunc(w.schedules, func(other engine.Schedule) bool { return other.Name == s.Name }):
		err = errors.New("it is there twice")
	case job.IdempotencyKey != "" || !job.NotBefore.IsZero() || len(job.After)+len(job.AfterRefs) > 0:
		err = errors.New("its job cannot have idempotency_key, not_before or after")
	}
	if err = cmp.Or(err, s.Job.check()); err != nil {
		w.mistakes = errors.Join(w.mistakes, invalidSetting(fmt.Sprintf("schedule %q:", s.Name), err.Error()))
	}
	w.schedules = append(w.schedules, engine.Schedule{Name: s.Name, Cron: s.Cron, Timezone: s.Timezone, Job: s.Job.stored()})
}

// ScheduleInfo is a schedule that some worker has, or had.
type ScheduleInfo struct {
	Name     string `json:"name"`
	Cron     string `json:"cron"`
	Timezone string `json:"timezone"`
	Kind     string `json:"kind"`
	// Active is false if no worker has kept it for a minute.
	Active    bool      `json:"active"`
	NextAt    time.Time `json:"next_at"`
	LastAt    time.Time `json:"last_at,omitzero"`
	LastJobID int64     `json:"last_job_id,omitzero"`
}

// Schedules lists the schedules, by name.
func (c *Client) Schedules(ctx context.Context) ([]ScheduleInfo, error) {
	stored, err := c.store.Schedules(ctx)
	schedules := make([]ScheduleInfo, len(stored))
	for i, s := range stored {
		schedules[i] = ScheduleInfo{
			Name: s.Name, Cron: s.Cron, Timezone: s.Timezone, Kind: s.Kind, Active: s.Now.Sub(s.SeenAt) < time.Minute,
			NextAt: s.NextAt, LastAt: *cmp.Or(s.LastAt, &time.Time{}), LastJobID: s.LastJobID,
		}
	}
	return schedules, err
}
