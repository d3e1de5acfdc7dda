package broker

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	// IntakeHeartbeat is short, so that the broker takes a frozen leader's messages back before the next one begins.
	IntakeHeartbeat = time.Second
	intakePrefetch  = 100
	// returnedQuiet is how long the queue of returned messages must be silent to count as empty.
	returnedQuiet = 200 * time.Millisecond
)

// StoreFunc stores a batch of submissions and returns a reply for each, nil where it has none. After an error, the batch goes back
// to the broker.
type StoreFunc func(context.Context, []Received) (replies [][]byte, err error)

type reply struct {
	to   ReplyAddress
	body []byte
}

// Intake consumes submissions, in order, and acks each batch once it is stored.
type Intake struct {
	namespace           Namespace
	consuming, replying *link
	replies             chan reply
}

// NewIntake returns an Intake that does nothing until it is Run.
func NewIntake(dial Dialer, namespace Namespace, log zerolog.Logger) *Intake {
	in := &Intake{
		namespace: namespace, replies: make(chan reply, 10*intakePrefetch),
		consuming: newLink(dial, log.With().Str("connection", "submissions").Logger()),
		replying:  newLink(dial, log.With().Str("connection", "replies").Logger()),
	}
	in.consuming.heartbeat = IntakeHeartbeat
	return in
}

// Run consumes until ctx is done or something fails, and may then be called again. It reports whether it is sure
// that the broker has every message back that it did not ack.
func (in *Intake) Run(ctx context.Context, store StoreFunc) (handedBack bool) {
	var replying sync.WaitGroup
	defer replying.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	replying.Go(func() { in.sendReplies(ctx) })
	defer in.consuming.close()

	// Returned messages are the oldest, so they come first.
	submit, returned := in.namespace.SubmitQueues()
	emptied, handedBack := false, true
	in.consuming.use(ctx, time.Second, func(conn Conn) error {
		err := in.consume(ctx, conn, returned, returnedQuiet, store)
		emptied, handedBack = err == nil, err == nil
		return err
	})
	if emptied && ctx.Err() == nil {
		in.consuming.use(ctx, time.Second, func(conn Conn) error {
			err := in.consume(ctx, conn, submit, 0, store)
			handedBack = err == nil
			return err
		})
	}
	return handedBack
}

// consume ends without an error when ctx does or, unless quiet is 0, when the queue has been silent for that long.
func (in *Intake) consume(ctx context.Context, conn Conn, queue Queue, quiet time.Duration, store StoreFunc) error {
	arrivals := make(chan Received, intakePrefetch)
	stop, err := conn.Subscribe([]Queue{queue}, intakePrefetch, func(r Received) { arrivals <- r })
	if err != nil {
		return err
	}
	defer stop()
	in.consuming.working()
	for {
		var silence <-chan time.Time
		if quiet > 0 {
			silence = time.After(quiet)
		}
		select {
		case first := <-arrivals:
			batch := []Received{first}
			for range len(arrivals) {
				batch = append(batch, <-arrivals)
			}
			if err := in.settle(ctx, batch, store); err != nil {
				return err
			}
		case <-conn.Done():
			return conn.Err()
		case <-silence:
			return nil
		case <-ctx.Done():
			return nil
		}
	}
}

func (in *Intake) settle(ctx context.Context, batch []Received, store StoreFunc) error {
	bodies, err := store(ctx, batch)
	for i := 0; err == nil && i < len(batch); i++ {
		err = batch[i].Ack()
	}
	for i, body := range bodies {
		if batch[i].ReplyTo.Queue != "" && body != nil {
			select {
			case in.replies <- reply{batch[i].ReplyTo, body}:
			default: // a broker that blocks publishers must not hold up the jobs
			}
		}
	}
	return err
}

// sendReplies connects only once there is something to send.
func (in *Intake) sendReplies(ctx context.Context) {
	defer in.replying.close()
	for {
		select {
		case r := <-in.replies:
			in.replying.use(ctx, time.Second, func(conn Conn) error { return conn.Reply(r.to, r.body) })
		case <-ctx.Done():
			return
		}
	}
}
