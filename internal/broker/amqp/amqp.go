// Package amqp connects to RabbitMQ over AMQP 0-9-1.
package amqp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/warrenjobs/warren/internal/broker"
)

// Dialer returns a dialer for an amqp:// or amqps:// URL.
func Dialer(url string) broker.Dialer {
	return func(ctx context.Context, heartbeat time.Duration) (broker.Conn, error) {
		c, err := dial(ctx, url, heartbeat)
		if err != nil {
			return nil, fmt.Errorf("connect over AMQP: %w", err)
		}
		return c, nil
	}
}

type conn struct {
	*broker.Ending
	socket   net.Conn
	conn     *amqp091.Connection
	channel  *amqp091.Channel // for declaring and publishing
	declared map[string]bool
	watchers sync.WaitGroup
	closing  sync.Once
}

func dial(ctx context.Context, url string, heartbeat time.Duration) (*conn, error) {
	c := &conn{Ending: broker.NewEnding(), declared: map[string]bool{}}
	keep := func() bool { return true }
	var err error
	c.conn, err = amqp091.DialConfig(url, amqp091.Config{
		Heartbeat:  heartbeat,
		Properties: amqp091.Table{"product": "warren", "connection_name": "warren"},
		Dial: func(network, address string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err == nil {
				c.socket, keep = socket, context.AfterFunc(ctx, func() { _ = socket.Close() })
			}
			return socket, err
		},
	})
	defer keep()
	if err == nil {
		c.channel, err = c.conn.Channel()
	}
	if err != nil {
		if c.socket != nil {
			_ = c.socket.Close()
		}
		return nil, err
	}
	closed := c.channel.NotifyClose(make(chan *amqp091.Error, 1))
	returned := c.channel.NotifyReturn(make(chan amqp091.Return, 1))
	c.watchers.Go(func() {
		for r := range returned { // a new connection declares the queue again
			c.End(fmt.Errorf("the queue for %s was deleted", r.RoutingKey))
		}
		c.End(closeReason(<-closed))
	})
	return c, nil
}

func closeReason(err *amqp091.Error) error {
	if err == nil {
		return net.ErrClosed
	}
	return err
}

func (c *conn) Declare(q broker.Queue) error {
	if c.declared[q.Name] {
		return nil
	}
	if err := declare(c.channel, q); err != nil {
		return err
	}
	c.declared[q.Name] = true
	return nil
}

func declare(channel *amqp091.Channel, q broker.Queue) error {
	args := amqp091.Table{"x-queue-type": q.Type()}
	if q.DeadLetterTo != "" {
		args["x-dead-letter-exchange"], args["x-dead-letter-routing-key"] = "", q.DeadLetterTo
	}
	if q.Priorities {
		args["x-max-priority"] = int32(broker.MaxPriority)
	}
	_, err := channel.QueueDeclare(q.Name, true, false, false, false, args)
	if err == nil && q.Exchange != "" {
		kind := amqp091.ExchangeDirect
		if q.RoutingKey == "" {
			kind = amqp091.ExchangeFanout
		}
		if err = channel.ExchangeDeclare(q.Exchange, kind, true, false, false, false, nil); err == nil {
			err = channel.QueueBind(q.Name, q.RoutingKey, q.Exchange, false, nil)
		}
	}
	if refusal, ok := errors.AsType[*amqp091.Error](err); ok && refusal.Code == amqp091.PreconditionFailed {
		return fmt.Errorf("declare %s: %w: %w", q.Name, broker.ErrMismatch, err)
	} else if err != nil {
		return fmt.Errorf("declare %s: %w", q.Name, err)
	}
	return nil
}

func (c *conn) Publish(q broker.Queue, m broker.Message) error {
	if err := c.Declare(q); err != nil {
		return err
	}
	publishing := amqp091.Publishing{ContentType: "application/json", Priority: m.Priority, Body: m.Body}
	if m.TTL > 0 {
		publishing.Expiration = strconv.FormatInt(m.TTL.Milliseconds(), 10)
	}
	key := q.RoutingKey
	if q.Exchange == "" {
		key = q.Name
	}
	return c.channel.Publish(q.Exchange, key, true, false, publishing)
}

func (c *conn) Reply(to broker.ReplyAddress, body []byte) error {
	return c.channel.Publish("", to.Queue, false, false,
		amqp091.Publishing{ContentType: "application/json", CorrelationId: to.CorrelationID, Body: body})
}

// Subscribe opens a channel of its own, because closing a channel hands back all of its messages in order.
func (c *conn) Subscribe(queues []broker.Queue, prefetch int, deliver func(broker.Received)) (func(), error) {
	channel, err := c.conn.Channel()
	if err != nil {
		return nil, err
	}
	if err := channel.Qos(prefetch, 0, false); err != nil {
		return nil, err
	}
	stopping := make(chan struct{})
	for _, q := range queues {
		if err := declare(channel, q); err != nil {
			return nil, err
		}
		deliveries, err := channel.Consume(q.Name, "", false, false, false, false, nil)
		if err != nil {
			return nil, fmt.Errorf("consume %s: %w", q.Name, err)
		}
		c.watchers.Go(func() {
			for d := range deliveries {
				tag := d.DeliveryTag
				deliver(broker.Received{
					Body: d.Body, Priority: d.Priority, ID: d.MessageId, ReplyTo: broker.NewReplyAddress(d.ReplyTo, d.CorrelationId),
					Ack: func() error { return channel.Ack(tag, false) },
				})
			}
			select {
			case <-stopping:
			default:
				c.End(errors.New("the broker ended the subscription to " + q.Name))
			}
		})
	}
	return func() {
		close(stopping)
		if err := channel.Close(); err != nil {
			c.End(err)
		}
	}, nil
}

func (c *conn) Close() {
	c.closing.Do(func() {
		// Closing the socket is the one thing that frees a call that waits on a blocked broker.
		abort := time.AfterFunc(time.Second, func() { _ = c.socket.Close() })
		defer abort.Stop()
		_ = c.channel.Close() // waits until the broker has routed what was published
		_ = c.conn.Close()
		_ = c.socket.Close()
		c.End(net.ErrClosed)
		c.watchers.Wait()
	})
}
