package engine

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const everyHour = 1<<24 - 1

// Cron is the times of a schedule.
type Cron struct {
	times cron.Schedule
	zone  *time.Location
}

// ParseCron reads a cron expression and an IANA time zone.
func ParseCron(expression, timezone string) (Cron, error) {
	zone, err := time.LoadLocation(timezone)
	if err != nil || timezone == "Local" { // which would differ between workers
		return Cron{}, fmt.Errorf("timezone: %q is not an IANA name like Europe/Prague", timezone)
	}
	if strings.Contains(expression, "TZ=") {
		return Cron{}, errors.New("cron: give the time zone as timezone")
	}
	times, err := cron.ParseStandard(expression)
	if err != nil {
		return Cron{}, fmt.Errorf("cron: %w", err)
	}
	c := Cron{times, zone}
	if c.Next(time.Now()).IsZero() {
		return Cron{}, errors.New("cron: that time never comes")
	}
	return c, nil
}

// Next is the first tick after a time.
//
// A schedule that runs in every hour goes by the time that passes. Any other goes by the clock on the wall, where the
// library would skip a time that a change to summer time leaves out, and run twice one that the change back repeats.
func (c Cron) Next(after time.Time) (next time.Time) {
	after = after.In(c.zone)
	if spec, ok := c.times.(*cron.SpecSchedule); !ok || spec.Hour&everyHour == everyHour {
		return c.times.Next(after)
	}
	for wall := wallClock(after); ; {
		if wall = c.times.Next(wall); wall.IsZero() {
			return wall
		}
		if next = c.firstReading(wall); next.After(after) {
			return next
		}
	}
}

// wallClock is what a clock shows, as a time in UTC.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstReading is the first moment at which the clock shows that time, or jumps past it.
func (c Cron) firstReading(wall time.Time) time.Time {
	// No zone is a day from UTC, so this starts before the answer, and goes through the offsets from there.
	for t := wall.Add(-24 * time.Hour).In(c.zone); ; {
		_, end := t.ZoneBounds()
		if at := t.Add(max(wall.Sub(wallClock(t)), 0)); end.IsZero() || at.Before(end) {
			return at
		}
		t = end
	}
}
