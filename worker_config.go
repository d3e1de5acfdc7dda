package warren

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Forever is the retention that keeps jobs until they are purged by hand.
const Forever = time.Duration(math.MaxInt64)

const (
	day             = 24 * time.Hour
	defaultLease    = 15 * time.Second
	maxRetriesLimit = 10_000
	maxConcurrency  = 100_000
)

// WorkerConfig is the settings of a [Worker]. A zero field is the default; a field where 0 has a meaning is a pointer.
type WorkerConfig struct {
	// Queues are those that the worker serves. The default is "default".
	Queues []string
	// Concurrency is how many jobs it runs at once. The default is 10.
	Concurrency int
	// DefaultMaxRetries applies where neither a job nor its kind sets a limit. The default is 3; 0 means none.
	DefaultMaxRetries *int
	// RetryDelay is the step of the backoff: retry n waits (n-1) times this. The default is 30 s.
	RetryDelay *time.Duration
	// PollInterval is how often the worker looks in Postgres for due jobs, in every mode. The default is 1 s.
	PollInterval time.Duration
	// Lease is how long the worker may be silent before its jobs are taken back. The default is 15 s, the least 1 s.
	Lease time.Duration
	// ShutdownGrace is how long a stopping worker waits before it interrupts its jobs. The default is 25 s.
	ShutdownGrace *time.Duration
	// Retention is how long a chain is kept after it has ended, and RetentionFailed the same for one that failed.
	// The defaults are 7 and 30 days. Where workers differ, the longest applies.
	Retention, RetentionFailed time.Duration
}

func (c WorkerConfig) withDefaults() WorkerConfig {
	if c.Queues = slices.Compact(slices.Sorted(slices.Values(c.Queues))); len(c.Queues) == 0 {
		c.Queues = []string{"default"}
	}
	c.Concurrency = cmp.Or(c.Concurrency, 10)
	c.DefaultMaxRetries = cmp.Or(c.DefaultMaxRetries, new(3))
	c.RetryDelay = cmp.Or(c.RetryDelay, new(30*time.Second))
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.Lease = cmp.Or(c.Lease, defaultLease)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, new(25*time.Second))
	c.Retention, c.RetentionFailed = cmp.Or(c.Retention, 7*day), cmp.Or(c.RetentionFailed, 30*day)
	return c
}

// check is for settings that have their defaults.
func (c WorkerConfig) check() error {
	for _, queue := range c.Queues {
		if err := checkBrokerName("WARREN_QUEUES", queue, 128); err != nil {
			return err
		}
	}
	return cmp.Or(
		within("WARREN_CONCURRENCY", c.Concurrency, 1, maxConcurrency),
		within("WARREN_DEFAULT_MAX_RETRIES", *c.DefaultMaxRetries, 0, maxRetriesLimit),
		within("WARREN_RETRY_DELAY", *c.RetryDelay, 0, 365*day),
		within("WARREN_POLL_INTERVAL", c.PollInterval, time.Millisecond, day),
		checkLease(c.Lease),
		within("WARREN_RETENTION", c.Retention, time.Second, Forever),
		within("WARREN_RETENTION_FAILED", c.RetentionFailed, time.Second, Forever),
		within("WARREN_SHUTDOWN_GRACE", *c.ShutdownGrace, 0, 365*day),
	)
}

func checkLease(lease time.Duration) error { return within("WARREN_LEASE", lease, time.Second, day) }

func within[T int | time.Duration](setting string, value, least, most T) error {
	if value < least && int64(most) == math.MaxInt64 {
		return invalidSetting(setting, fmt.Sprintf("must be at least %v", least))
	} else if value < least || value > most {
		return invalidSetting(setting, fmt.Sprintf("must be from %v to %v", least, most))
	}
	return nil
}
