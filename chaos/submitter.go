//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/wake"
)

// submit plays an application that has only the broker. Each call is a few messages on one key, sent again with the
// same message ids until the broker has confirmed them.
func (w *world) submit(ctx context.Context) {
	c := &caller{app: w.caller.app, name: "submitter", random: rand.New(rand.NewPCG(w.seed, 3)), keys: w.keys}
	p := &publisher{url: w.stack.RabbitMQ.AMQPURL()}
	defer p.close()
	for wake.Sleep(ctx, 100*time.Millisecond) {
		const size = 5
		id, key := c.begin(size), warren.WithKey(c.key())
		var messages []amqp.Publishing
		for i := range size {
			body, _ := json.Marshal(plain.Request(jobArgs{Call: id, Index: i, Submitted: true}, key)) // it always encodes
			messages = append(messages, amqp.Publishing{Body: body, MessageId: fmt.Sprint(id, ".", i), DeliveryMode: amqp.Persistent})
		}
		confirmed := false
		insist(context.WithoutCancel(ctx), func(ctx context.Context) error {
			err := p.publish(ctx, messages)
			confirmed = err == nil
			return err
		})
		if confirmed {
			c.journal.write(entry{Answer: &answer{Call: id, At: now(), Stored: true, ByBroker: true}})
		}
	}
}

type publisher struct {
	url     string
	conn    *amqp.Connection
	channel *amqp.Channel
}

// publish waits for each message's confirm before the next, so that a message that is sent again cannot pass one.
func (p *publisher) publish(ctx context.Context, messages []amqp.Publishing) (err error) {
	defer func() {
		if err != nil {
			p.close()
		}
	}()
	if p.conn == nil {
		if p.conn, err = amqp.Dial(p.url); err != nil {
			return err
		}
		if p.channel, err = p.conn.Channel(); err != nil {
			return err
		}
		// After a wipe, the exchange may be back a moment before its queue is bound.
		if err := errors.Join(p.channel.QueueBind(submitQueue, "", submitQueue, false, nil), p.channel.Confirm(false)); err != nil {
			return err
		}
	}
	for _, m := range messages {
		confirmation, err := p.channel.PublishWithDeferredConfirmWithContext(ctx, submitQueue, "", false, false, m)
		if err != nil {
			return err
		}
		if acked, err := confirmation.WaitContext(ctx); err != nil || !acked {
			return errors.Join(err, errors.New("not confirmed"))
		}
	}
	return nil
}

func (p *publisher) close() {
	if p.conn != nil {
		_ = p.conn.CloseDeadline(time.Now().Add(time.Second))
		p.conn = nil
	}
}

// submitQueue is also the name of its exchange.
const submitQueue = "fleet0.submit"
