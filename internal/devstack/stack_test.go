//go:build unix

package devstack_test

import (
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/devstack"
)

func TestAStackKeepsItsDataAndURLsThroughKillsAndRestarts(t *testing.T) {
	dir, err := devstack.TempDir()
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	stack, err := devstack.Start(t.Context(), devstack.Options{Dir: dir})
	require.NoError(t, err)
	defer func() { stack.Close() }()
	databaseURL, brokerURL := stack.Postgres.URL("postgres"), stack.RabbitMQ.AMQPURL()

	execute := func(sql string) error {
		conn, err := pgx.Connect(t.Context(), databaseURL)
		if err != nil {
			return err
		}
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), sql)
		return err
	}
	dialBroker := func() error {
		conn, err := amqp.Dial(brokerURL)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	require.NoError(t, execute("create table kept ()"))
	require.NoError(t, dialBroker())

	_, err = devstack.Start(t.Context(), devstack.Options{Dir: dir})
	require.ErrorContains(t, err, "in use by another process")

	stack.Postgres.Kill()
	stack.RabbitMQ.Kill()
	require.Error(t, execute("select"))
	require.Error(t, dialBroker())
	require.NoError(t, stack.Postgres.Start(t.Context()))
	require.NoError(t, execute("table kept"))

	require.NoError(t, stack.Close())
	stack, err = devstack.Start(t.Context(), devstack.Options{Dir: dir})
	require.NoError(t, err)
	require.NoError(t, execute("table kept"))
	require.NoError(t, dialBroker())
}
