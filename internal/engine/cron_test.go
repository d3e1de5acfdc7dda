package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ticks(t *testing.T, expression, zone, from string, n int) (all []string) {
	t.Helper()
	c, err := ParseCron(expression, zone)
	require.NoError(t, err)
	at, err := time.Parse(time.RFC3339, from)
	require.NoError(t, err)
	for range n {
		at = c.Next(at)
		all = append(all, at.Format("02 15:04 -07:00"))
	}
	return all
}

func TestATimeThatTheClockSkipsOrRepeatsTicksOnce(t *testing.T) {
	assert.Equal(t, []string{"27 02:30 +01:00", "28 03:00 +02:00", "29 02:30 +02:00"},
		ticks(t, "30 2 * * *", "Europe/Prague", "2027-03-27T00:00:00Z", 3))
	assert.Equal(t, []string{"30 02:30 +02:00", "31 02:30 +02:00", "01 02:30 +01:00"},
		ticks(t, "30 2 * * *", "Europe/Prague", "2027-10-30T00:00:00Z", 3))
	assert.Equal(t, []string{"01 02:30 +01:00"}, ticks(t, "30 2 * * *", "Europe/Prague", "2027-10-31T02:10:00+01:00", 1))
	assert.Equal(t, []string{"14 03:00 -04:00", "15 02:30 -04:00"}, ticks(t, "30 2 * * *", "America/New_York", "2027-03-13T12:00:00Z", 2))
}

func TestAScheduleForEveryHourKeepsItsPace(t *testing.T) {
	assert.Equal(t, []string{"31 01:30 +02:00", "31 02:30 +02:00", "31 02:30 +01:00", "31 03:30 +01:00"},
		ticks(t, "30 * * * *", "Europe/Prague", "2027-10-30T23:00:00Z", 4))
}

func TestADailyScheduleTicksOnceOnEveryDayOfTheYear(t *testing.T) {
	for _, zone := range []string{"Europe/Prague", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Pacific/Kiritimati"} {
		for _, expression := range []string{"0 0 * * *", "15 1 * * *", "15 2 * * *", "30 23 * * *"} {
			c, err := ParseCron(expression, zone)
			require.NoError(t, err)
			at := c.Next(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC))
			for range 365 {
				next := c.Next(at)
				require.InDelta(t, 24, next.Sub(at).Hours(), 1, "%s in %s after %s", expression, zone, at)
				at = next
			}
		}
	}
}

func FuzzCron(f *testing.F) {
	for _, seed := range []string{"0 3 * * *", "*/5 1-3 * * MON", "@daily", "@every 90s", "0 0 30 2 *", "TZ=", ""} {
		f.Add(seed)
	}
	from := time.Date(2027, 3, 28, 0, 59, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, expression string) {
		if c, err := ParseCron(expression, "Europe/Prague"); err == nil {
			require.True(t, c.Next(from).After(from))
		}
	})
}
