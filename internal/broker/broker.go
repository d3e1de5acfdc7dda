// Package broker carries job ids through RabbitMQ. Postgres holds the truth, so the broker may lose or repeat any
// message: nothing here waits for a confirm, and nothing here blocks a caller.
//
// The packages amqp and stomp each speak one protocol; what is done with a connection is written here, once.
package broker

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Dialer opens a connection, which either side gives up after about three heartbeats of silence. The context bounds
// the opening only.
type Dialer func(ctx context.Context, heartbeat time.Duration) (Conn, error)

// ErrMismatch marks the error of a Declare for a queue or an exchange that exists with other arguments.
var ErrMismatch = errors.New("it exists with other arguments")

// Heartbeat is the usual one.
const Heartbeat = 5 * time.Second

// Conn is one connection. It is used either to publish or to subscribe, because a broker under a memory alarm
// stops reading all that a publishing connection sends, acks too. Any error is the end of it.
type Conn interface {
	// Declare makes sure that the queue exists.
	Declare(Queue) error
	// Publish declares the queue if this connection has not yet, and sends it a message.
	Publish(Queue, Message) error
	// Reply answers a message that named a queue for it.
	Reply(to ReplyAddress, body []byte) error
	// Subscribe declares the queues and calls deliver, which must not block, for each message. stop hands back
	// every message that was not acked; it may close the connection to do so.
	Subscribe(queues []Queue, prefetch int, deliver func(Received)) (stop func(), err error)
	// Done is closed when the connection has ended, and Err then says why.
	Done() <-chan struct{}
	Err() error
	// Close says goodbye, so that what was published arrives, but waits at most a second for it. It may be called
	// at any time, also more than once.
	Close()
}

// Message is what Publish sends.
type Message struct {
	Body     []byte
	Priority uint8         // up to MaxPriority, the most urgent
	TTL      time.Duration // 0 for none
}

// Received is a message from a subscription.
type Received struct {
	Body     []byte
	Priority uint8
	ID       string // its publisher's, if that gave it one
	ReplyTo  ReplyAddress
	Ack      func() error
}

// ReplyAddress is where a publisher wants its answer. Queue is empty if it wants none.
type ReplyAddress struct{ Queue, CorrelationID string }

// NewReplyAddress reads a reply_to, which is a queue's name or a STOMP destination.
func NewReplyAddress(replyTo, correlationID string) ReplyAddress {
	for _, prefix := range []string{"/reply-queue/", "/amq/queue/", "/queue/"} {
		replyTo = strings.TrimPrefix(replyTo, prefix)
	}
	return ReplyAddress{replyTo, correlationID}
}
