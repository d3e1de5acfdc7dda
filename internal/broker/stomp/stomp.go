// Package stomp connects to RabbitMQ's STOMP plugin. It uses only the framing of go-stomp, whose client cannot be
// freed from a stalled broker.
package stomp

import (
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/wake"
)

type conn struct {
	*broker.Ending
	socket    net.Conn
	heartbeat time.Duration
	reader    *frame.Reader
	deliver   atomic.Pointer[func(broker.Received)]
	receipts  wake.Signal
	declared  map[string]bool
	loops     sync.WaitGroup
	closing   sync.Once

	writing sync.Mutex
	writer  *frame.Writer
}

func newConn(socket net.Conn, heartbeat time.Duration) *conn {
	return &conn{
		Ending: broker.NewEnding(), socket: socket, reader: frame.NewReader(socket), writer: frame.NewWriter(socket),
		heartbeat: heartbeat, receipts: wake.New(), declared: map[string]bool{},
	}
}

// about starts a frame whose headers make the plugin declare the queue, once for each connection.
func about(command string, q broker.Queue) *frame.Frame {
	f := frame.New(command, frame.Destination, "/queue/"+q.Name, "persistent", "true", "x-queue-type", q.Type())
	if q.DeadLetterTo != "" {
		f.Header.Add("x-dead-letter-exchange", "")
		f.Header.Add("x-dead-letter-routing-key", q.DeadLetterTo)
	}
	if q.Priorities {
		f.Header.Add("x-max-priority", strconv.Itoa(broker.MaxPriority))
	}
	return f
}

// Declare has to use the queue: STOMP has no other way. Where it can, it does not publish, so that a consumer can
// connect under a memory alarm. Otherwise it sends a message that announces no jobs and soon expires.
func (c *conn) Declare(q broker.Queue) error {
	if c.declared[q.Name] {
		return nil
	}
	if q.Empty {
		f := about(frame.SUBSCRIBE, q)
		f.Header.Add(frame.Id, q.Name)
		if err := c.confirmed(f); err != nil {
			return err
		}
		return c.write(frame.New(frame.UNSUBSCRIBE, frame.Id, q.Name))
	}
	return c.confirmed(c.message(q, broker.Message{Body: broker.EncodeIDs(nil), TTL: time.Millisecond}))
}

func (c *conn) Publish(q broker.Queue, m broker.Message) error { return c.write(c.message(q, m)) }

func (c *conn) message(q broker.Queue, m broker.Message) *frame.Frame {
	f := withBody(about(frame.SEND, q), m.Body)
	f.Header.Add("priority", strconv.Itoa(int(m.Priority)))
	if m.TTL > 0 {
		f.Header.Add("expiration", strconv.FormatInt(m.TTL.Milliseconds(), 10))
	}
	c.declared[q.Name] = true
	return f
}

func (c *conn) Reply(to broker.ReplyAddress, body []byte) error {
	f := frame.New(frame.SEND, frame.Destination, "/reply-queue/"+to.Queue)
	if to.CorrelationID != "" {
		f.Header.Add("correlation-id", to.CorrelationID)
	}
	return c.write(withBody(f, body))
}

func withBody(f *frame.Frame, body []byte) *frame.Frame {
	f.Header.Add(frame.ContentType, "application/json")
	f.Header.Add(frame.ContentLength, strconv.Itoa(len(body)))
	f.Body = body
	return f
}

// Subscribe stops by closing the connection. After an UNSUBSCRIBE the plugin keeps the messages that are not
// acked, and older versions then refuse a NACK for them.
func (c *conn) Subscribe(queues []broker.Queue, prefetch int, deliver func(broker.Received)) (func(), error) {
	c.deliver.Store(&deliver)
	for i, q := range queues {
		f := about(frame.SUBSCRIBE, q)
		f.Header.Add(frame.Id, strconv.Itoa(i))
		f.Header.Add(frame.Ack, frame.AckClientIndividual)
		f.Header.Add("prefetch-count", strconv.Itoa(prefetch))
		if err := c.confirmed(f); err != nil {
			return nil, fmt.Errorf("subscribe to %s: %w", q.Name, err)
		}
	}
	return c.Close, nil
}

func (c *conn) Close() {
	c.closing.Do(func() {
		abort := time.AfterFunc(time.Second, func() { _ = c.socket.Close() })
		defer abort.Stop()
		_ = c.confirmed(frame.New(frame.DISCONNECT)) // we are leaving either way
		c.End(net.ErrClosed)
		_ = c.socket.Close()
		c.loops.Wait()
	})
}

// confirmed sends a frame and waits until the broker has acted on it.
func (c *conn) confirmed(f *frame.Frame) error {
	f.Header.Add(frame.Receipt, f.Command)
	if err := c.write(f); err != nil {
		return err
	}
	select {
	case <-c.receipts:
		return nil
	case <-c.Done():
		return c.Err()
	}
}

// write sends a frame, or a heartbeat for nil.
func (c *conn) write(f *frame.Frame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.writer.Write(f); err != nil {
		c.End(err)
	}
	return c.Err()
}

// read returns the next frame that is not a heartbeat. Every ERROR frame is fatal.
func (c *conn) read() (*frame.Frame, error) {
	for {
		if err := c.socket.SetReadDeadline(time.Now().Add(3 * c.heartbeat)); err != nil {
			return nil, err
		}
		switch f, err := c.reader.Read(); {
		case err != nil:
			return nil, err
		case f == nil:
		case f.Command == frame.ERROR && f.Header.Get(frame.Message) == "precondition_failed":
			return nil, fmt.Errorf("%w: %s", broker.ErrMismatch, bytes.TrimSpace(f.Body))
		case f.Command == frame.ERROR:
			return nil, fmt.Errorf("the broker says: %s: %s", f.Header.Get(frame.Message), bytes.TrimSpace(f.Body))
		default:
			return f, nil
		}
	}
}

func (c *conn) readLoop() {
	defer c.socket.Close() // frees a writer that is stuck
	for {
		f, err := c.read()
		if err != nil {
			c.End(err)
			return
		}
		if deliver := c.deliver.Load(); f.Command == frame.MESSAGE && deliver != nil {
			(*deliver)(c.received(f))
		} else if f.Command == frame.RECEIPT {
			c.receipts.Send()
		}
	}
}

func (c *conn) received(f *frame.Frame) broker.Received {
	priority, _ := strconv.ParseUint(f.Header.Get("priority"), 10, 8) // none is the lowest
	ack := frame.New(frame.ACK, frame.Id, f.Header.Get(frame.Ack))
	return broker.Received{
		Body: f.Body, Priority: uint8(priority), Ack: func() error { return c.write(ack) },
		ID:      f.Header.Get("amqp-message-id"), // message-id is the plugin's own, and changes on redelivery
		ReplyTo: broker.NewReplyAddress(f.Header.Get("reply-to"), f.Header.Get("correlation-id")),
	}
}

func (c *conn) heartbeatLoop() {
	ticker := time.NewTicker(c.heartbeat / 2)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			_ = c.write(nil) // a failure ends the connection
		case <-c.Done():
			return
		}
	}
}
