//go:build unix

package warren_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// setEnv sets NAME=value pairs, and empties every other Warren variable.
func setEnv(t *testing.T, pairs ...string) {
	t.Helper()
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "WARREN_") {
			t.Setenv(name, "")
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}

func TestAnEmptyVariableIsUnsetAndZeroIsZero(t *testing.T) {
	setEnv(t, "WARREN_CONCURRENCY=", "WARREN_QUEUES= ", "WARREN_LEASE=", "WARREN_PORT=tcp://injected", "LEASE=1s")
	cfg, err := warren.WorkerConfigFromEnv()
	require.NoError(t, err)
	assert.Equal(t, warren.WorkerConfig{
		Queues: []string{"default"}, Concurrency: 10, DefaultMaxRetries: new(3), RetryDelay: new(30 * time.Second),
		PollInterval: time.Second, Lease: 15 * time.Second, ShutdownGrace: new(25 * time.Second),
		Retention: 168 * time.Hour, RetentionFailed: 720 * time.Hour,
	}, cfg)

	setEnv(t, "WARREN_QUEUES=b, a,,b", "WARREN_DEFAULT_MAX_RETRIES=0", "WARREN_RETRY_DELAY=0", "WARREN_CONCURRENCY=010\r",
		"WARREN_RETENTION=Forever")
	cfg, err = warren.WorkerConfigFromEnv()
	require.NoError(t, err)
	assert.Equal(t, []any{[]string{"a", "b"}, 0, time.Duration(0), 10},
		[]any{cfg.Queues, *cfg.DefaultMaxRetries, *cfg.RetryDelay, cfg.Concurrency})
	assert.Equal(t, warren.Forever, cfg.Retention)
}

func TestAWrongVariableIsNamedAndNoPasswordIsShown(t *testing.T) {
	for _, pair := range []string{
		"WARREN_MODE=kafka", "WARREN_MODE=STOMP", "WARREN_MODE=amqp", "WARREN_AUTO_MIGRATE=s3cret", "WARREN_NAMESPACE=a b",
		"WARREN_NAMESPACE=amq", "WARREN_AMQP_URL=http://u:s3cret@h", "WARREN_AMQP_URL=amqp://u:s3cret%@h",
		"WARREN_STOMP_URL=stomp://u:1/s3cret@h",
		"WARREN_STOMP_URL=u:s3cret@h", "WARREN_DATABASE_URL=", "WARREN_DATABASE_URL=postgres://u:s3cret@h:port/d",
		"WARREN_DATABASE_URL=postgres://u:1/s3cret@h/d", "WARREN_DATABASE_URL=password='s3cret", "WARREN_CONCURRENCY=0",
		"WARREN_CONCURRENCY=many", "WARREN_LEASE=15", "WARREN_LEASE=10ms", "WARREN_POLL_INTERVAL=0s", "WARREN_RETRY_DELAY=-1s",
		"WARREN_DEFAULT_MAX_RETRIES=-1", "WARREN_QUEUES=a/b", "WARREN_SHUTDOWN_GRACE=soon", "WARREN_RETENTION=7d", "WARREN_RETENTION_FAILED=0",
	} {
		setEnv(t, pair)
		_, err := warren.WorkerConfigFromEnv()
		if err == nil {
			var cfg warren.Config
			if cfg, err = warren.ConfigFromEnv(); err == nil {
				_, err = warren.Open(t.Context(), cfg)
			}
		}
		require.ErrorIs(t, err, warren.ErrInvalidConfig, pair)
		assert.ErrorContains(t, err, strings.Split(pair, "=")[0])
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestAMissingOrOldSchemaNamesTheCommandThatMendsIt(t *testing.T) {
	b := newBed(t)
	b.Exec("delete from warren.migration where version_id = (select max(version_id) from warren.migration)")
	for _, url := range []string{testbed.EmptyDatabase(t), b.Config.DatabaseURL} {
		_, err := warren.Open(t.Context(), warren.Config{DatabaseURL: url})
		require.ErrorIs(t, err, warren.ErrSchemaOutdated)
		assert.ErrorContains(t, err, "worker migrate")
	}
}

func TestManyProcessesMayMigrateAtOnce(t *testing.T) {
	t.Parallel()
	cfg := warren.Config{DatabaseURL: testbed.EmptyDatabase(t) + "?pool_max_conns=1", AutoMigrate: true}
	var group errgroup.Group
	for range 8 {
		group.Go(func() error {
			client, err := warren.Open(t.Context(), cfg)
			if err != nil {
				return err
			}
			defer client.Close()
			_, err = client.Enqueue(t.Context(), echo.Request(nil))
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.NoError(t, warren.Migrate(t.Context(), cfg))
}
