package warren

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"
)

const number, duration = "a whole number", "a duration with a unit, like 30s or 5m"

// ConfigFromEnv reads WARREN_DATABASE_URL, WARREN_MODE, WARREN_AMQP_URL, WARREN_STOMP_URL, WARREN_NAMESPACE,
// WARREN_AUTO_MIGRATE and WARREN_LEASE.
// An empty variable is an unset one. An error names the variable and shows no password.
func ConfigFromEnv() (Config, error) {
	// All text, because envconfig takes an empty variable for a value, and quotes values in its errors.
	var env struct {
		DatabaseURL string `envconfig:"WARREN_DATABASE_URL"`
		Mode        string `envconfig:"WARREN_MODE"`
		AMQPURL     string `envconfig:"WARREN_AMQP_URL"`
		STOMPURL    string `envconfig:"WARREN_STOMP_URL"`
		Namespace   string `envconfig:"WARREN_NAMESPACE"`
		AutoMigrate string `envconfig:"WARREN_AUTO_MIGRATE"`
		Lease       string `envconfig:"WARREN_LEASE"`
	}
	if err := envconfig.Process("", &env); err != nil {
		return Config{}, err
	}
	trim := strings.TrimSpace
	cfg := Config{
		DatabaseURL: trim(env.DatabaseURL), Mode: Mode(trim(env.Mode)), AMQPURL: trim(env.AMQPURL),
		STOMPURL: trim(env.STOMPURL), Namespace: trim(env.Namespace),
	}
	var err error
	if cfg.AutoMigrate, err = strconv.ParseBool(cmp.Or(trim(env.AutoMigrate), "false")); err != nil {
		return Config{}, invalidSetting("WARREN_AUTO_MIGRATE", "must be true or false")
	}
	if err := parseInto(&cfg.LockLease, "WARREN_LEASE", env.Lease, time.ParseDuration, duration); err != nil {
		return Config{}, err
	}
	if _, err := cfg.resolved(); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

// WorkerConfigFromEnv reads WARREN_QUEUES, WARREN_CONCURRENCY, WARREN_DEFAULT_MAX_RETRIES, WARREN_RETRY_DELAY,
// WARREN_POLL_INTERVAL, WARREN_LEASE, WARREN_SHUTDOWN_GRACE, WARREN_RETENTION and WARREN_RETENTION_FAILED,
// and fills in the defaults of those that are unset.
func WorkerConfigFromEnv() (WorkerConfig, error) {
	var env struct {
		Queues            string `envconfig:"WARREN_QUEUES"`
		Concurrency       string `envconfig:"WARREN_CONCURRENCY"`
		DefaultMaxRetries string `envconfig:"WARREN_DEFAULT_MAX_RETRIES"`
		RetryDelay        string `envconfig:"WARREN_RETRY_DELAY"`
		PollInterval      string `envconfig:"WARREN_POLL_INTERVAL"`
		Lease             string `envconfig:"WARREN_LEASE"`
		ShutdownGrace     string `envconfig:"WARREN_SHUTDOWN_GRACE"`
		Retention         string `envconfig:"WARREN_RETENTION"`
		RetentionFailed   string `envconfig:"WARREN_RETENTION_FAILED"`
	}
	if err := envconfig.Process("", &env); err != nil {
		return WorkerConfig{}, err
	}
	var cfg WorkerConfig
	for queue := range strings.SplitSeq(env.Queues, ",") {
		if queue = strings.TrimSpace(queue); queue != "" {
			cfg.Queues = append(cfg.Queues, queue)
		}
	}
	cfg = cfg.withDefaults()
	err := cmp.Or(
		parseInto(&cfg.Concurrency, "WARREN_CONCURRENCY", env.Concurrency, strconv.Atoi, number),
		parseInto(cfg.DefaultMaxRetries, "WARREN_DEFAULT_MAX_RETRIES", env.DefaultMaxRetries, strconv.Atoi, number),
		parseInto(cfg.RetryDelay, "WARREN_RETRY_DELAY", env.RetryDelay, time.ParseDuration, duration),
		parseInto(&cfg.PollInterval, "WARREN_POLL_INTERVAL", env.PollInterval, time.ParseDuration, duration),
		parseInto(&cfg.Lease, "WARREN_LEASE", env.Lease, time.ParseDuration, duration),
		parseInto(cfg.ShutdownGrace, "WARREN_SHUTDOWN_GRACE", env.ShutdownGrace, time.ParseDuration, duration),
		parseInto(&cfg.Retention, "WARREN_RETENTION", env.Retention, parseRetention, duration+", or forever"),
		parseInto(&cfg.RetentionFailed, "WARREN_RETENTION_FAILED", env.RetentionFailed, parseRetention, duration+", or forever"),
	)
	return cfg, cmp.Or(err, cfg.check())
}

func parseRetention(text string) (time.Duration, error) {
	if strings.EqualFold(text, "forever") {
		return Forever, nil
	}
	return time.ParseDuration(text)
}

// parseInto leaves the target as it is if the variable is unset.
func parseInto[T int | time.Duration](target *T, variable, text string, parse func(string) (T, error), want string) error {
	if text = strings.TrimSpace(text); text == "" {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		return invalidSetting(variable, "must be "+want)
	}
	*target = value
	return nil
}
