//go:build unix

package testbed

import (
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
)

// ThroughDatabaseProxy returns the same installation, reached through a proxy in front of Postgres.
func (b *Bed) ThroughDatabaseProxy() (*Bed, *proxy.Proxy) {
	return b.through(func(c *warren.Config) *string { return &c.DatabaseURL })
}

// ThroughBrokerProxy returns the same installation, reached through a proxy in front of the mode's broker port.
func (b *Bed) ThroughBrokerProxy() (*Bed, *proxy.Proxy) {
	return b.through(func(c *warren.Config) *string {
		if c.Mode == warren.ModeSTOMP {
			return &c.STOMPURL
		}
		return &c.AMQPURL
	})
}

func (b *Bed) through(url func(*warren.Config) *string) (*Bed, *proxy.Proxy) {
	b.T.Helper()
	p, err := proxy.Start(*url(&b.Config))
	require.NoError(b.T, err)
	other := b.With(func(c *warren.Config) { *url(c) = p.URL() })
	b.T.Cleanup(p.Close) // before the client closes, which would otherwise wait on silent connections
	return other, p
}

// Channel is an application's own AMQP channel.
func (b *Bed) Channel() *amqp.Channel {
	b.T.Helper()
	conn, err := amqp.Dial(Stack(b.T).RabbitMQ.AMQPURL())
	require.NoError(b.T, err)
	b.T.Cleanup(func() { _ = conn.Close() })
	channel, err := conn.Channel()
	require.NoError(b.T, err)
	return channel
}

// BrokerQueue is what RabbitMQ says of a queue.
type BrokerQueue struct{ Ready, Unacked, Consumers int }

// BrokerQueues returns this installation's queues, by their names without the namespace.
func (b *Bed) BrokerQueues() map[string]BrokerQueue {
	b.T.Helper()
	table, err := Stack(b.T).RabbitMQ.Control(b.T.Context(), "list_queues", "--silent",
		"name", "messages_ready", "messages_unacknowledged", "consumers")
	require.NoError(b.T, err)
	queues := map[string]BrokerQueue{}
	for line := range strings.Lines(table) {
		if line, ours := strings.CutPrefix(line, b.Config.Namespace+"."); ours {
			cells := strings.Fields(line)
			number := func(i int) int {
				n, err := strconv.Atoi(cells[i])
				require.NoError(b.T, err)
				return n
			}
			queues[cells[0]] = BrokerQueue{Ready: number(1), Unacked: number(2), Consumers: number(3)}
		}
	}
	return queues
}

// InMode waits until every worker says that it is really in the mode.
func (b *Bed) InMode(mode warren.Mode) {
	b.T.Helper()
	b.Until("the workers are in mode "+string(mode), func() bool {
		return Value[bool](b, "select coalesce(bool_and(mode = $1), false) from warren.worker", mode)
	})
}
