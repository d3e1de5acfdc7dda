package warren

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"
)

// ConfigFromEnv reads WARREN_DATABASE_URL, WARREN_MODE, WARREN_AMQP_URL, WARREN_STOMP_URL, WARREN_NAMESPACE and
// WARREN_AUTO_MIGRATE. An empty variable is an unset one. An error names the variable and shows no password.
func ConfigFromEnv() (Config, error) {
	// All text, because envconfig takes an empty variable for a value, and quotes values in its errors.
	var env struct {
		DatabaseURL string `envconfig:"WARREN_DATABASE_URL"`
		Mode        string `envconfig:"WARREN_MODE"`
		AMQPURL     string `envconfig:"WARREN_AMQP_URL"`
		STOMPURL    string `envconfig:"WARREN_STOMP_URL"`
		Namespace   string `envconfig:"WARREN_NAMESPACE"`
		AutoMigrate string `envconfig:"WARREN_AUTO_MIGRATE"`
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
	if _, err := cfg.resolved(); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

// WorkerConfigFromEnv reads WARREN_QUEUES, WARREN_CONCURRENCY, WARREN_DEFAULT_MAX_RETRIES, WARREN_RETRY_DELAY,
// WARREN_POLL_INTERVAL, WARREN_LEASE and WARREN_SHUTDOWN_GRACE, and fills in the defaults of those that are unset.
func WorkerConfigFromEnv() (WorkerConfig, error) {
	var env struct {
		Queues            string `envconfig:"WARREN_QUEUES"`
		Concurrency       string `envconfig:"WARREN_CONCURRENCY"`
		DefaultMaxRetries string `envconfig:"WARREN_DEFAULT_MAX_RETRIES"`
		RetryDelay        string `envconfig:"WARREN_RETRY_DELAY"`
		PollInterval      string `envconfig:"WARREN_POLL_INTERVAL"`
		Lease             string `envconfig:"WARREN_LEASE"`
		ShutdownGrace     string `envconfig:"WARREN_SHUTDOWN_GRACE"`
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
	const number, duration = "a whole number", "a duration with a unit, like 30s or 5m"
	err := cmp.Or(
		parseInto(&cfg.Concurrency, "WARREN_CONCURRENCY", env.Concurrency, strconv.Atoi, number),
		parseInto(cfg.DefaultMaxRetries, "WARREN_DEFAULT_MAX_RETRIES", env.DefaultMaxRetries, strconv.Atoi, number),
		parseInto(cfg.RetryDelay, "WARREN_RETRY_DELAY", env.RetryDelay, time.ParseDuration, duration),
		parseInto(&cfg.PollInterval, "WARREN_POLL_INTERVAL", env.PollInterval, time.ParseDuration, duration),
		parseInto(&cfg.Lease, "WARREN_LEASE", env.Lease, time.ParseDuration, duration),
		parseInto(cfg.ShutdownGrace, "WARREN_SHUTDOWN_GRACE", env.ShutdownGrace, time.ParseDuration, duration),
	)
	return cfg, cmp.Or(err, cfg.check())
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
