package warren

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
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
}

func (c WorkerConfig) withDefaults() WorkerConfig {
	if c.Queues = slices.Compact(slices.Sorted(slices.Values(c.Queues))); len(c.Queues) == 0 {
		c.Queues = []string{"default"}
	}
	c.Concurrency = cmp.Or(c.Concurrency, 10)
	c.DefaultMaxRetries = cmp.Or(c.DefaultMaxRetries, new(3))
	c.RetryDelay = cmp.Or(c.RetryDelay, new(30*time.Second))
	c.PollInterval = cmp.Or(c.PollInterval, time.Second)
	c.Lease = cmp.Or(c.Lease, 15*time.Second)
	c.ShutdownGrace = cmp.Or(c.ShutdownGrace, new(25*time.Second))
	return c
}

// check is for settings that have their defaults.
func (c WorkerConfig) check() error {
	for _, queue := range c.Queues {
		if err := checkBrokerName("WARREN_QUEUES", queue, 128); err != nil {
			return err
		}
	}
	const day = 24 * time.Hour
	return cmp.Or(
		within("WARREN_CONCURRENCY", c.Concurrency, 1, maxConcurrency),
		within("WARREN_DEFAULT_MAX_RETRIES", *c.DefaultMaxRetries, 0, maxRetriesLimit),
		within("WARREN_RETRY_DELAY", *c.RetryDelay, 0, 365*day),
		within("WARREN_POLL_INTERVAL", c.PollInterval, time.Millisecond, day),
		within("WARREN_LEASE", c.Lease, time.Second, day),
		within("WARREN_SHUTDOWN_GRACE", *c.ShutdownGrace, 0, 365*day),
	)
}

func within[T int | time.Duration](setting string, value, least, most T) error {
	if value < least || value > most {
		return invalidSetting(setting, fmt.Sprintf("must be from %v to %v", least, most))
	}
	return nil
}
