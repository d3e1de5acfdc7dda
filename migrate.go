package warren

import (
	"context"
	"time"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
)

// Migrate creates the schema warren or brings it up to date. Any number of processes may run it at once.
//
// With an AMQP URL it also declares the exchanges and binds the given queues ("default" if none is given),
// which STOMP workers cannot do for themselves. If the broker is away, it only logs that: no job depends on it.
func Migrate(ctx context.Context, cfg Config, queues ...string) error {
	cfg, err := cfg.resolved()
	if err != nil {
		return err
	}
	served := WorkerConfig{Queues: queues}.withDefaults()
	if err := served.check(); err != nil {
		return err
	}
	pool, err := openPool(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := store.New(pool).Migrate(ctx); err != nil {
		return err
	}
	if cfg.AMQPURL != "" {
		cfg.Mode = ModeAMQP
		if err := declare(ctx, cfg, store.New(pool), served.Queues); err != nil {
			cfg.Logger.Warn().Err(err).Msg("the schema is up to date, but the broker's exchanges were not declared")
		}
	}
	return nil
}

// declare makes sure, in the mode's protocol, that the broker has what a worker of the queues needs.
func declare(ctx context.Context, cfg Config, s *store.Store, queues []string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	b, err := cfg.broker(ctx, s)
	if err != nil {
		return err
	}
	conn, err := b.Dial(ctx, broker.Heartbeat)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	submit, returned := b.Namespace.SubmitQueues()
	all := []broker.Queue{returned, submit}
	if cfg.Mode == ModeSTOMP {
		all = nil // it declares by publishing, and these would take that for a request
	}
	for _, queue := range queues {
		all = append(all, b.Namespace.WorkQueue(queue))
	}
	for _, queue := range all {
		if err := conn.Declare(queue); err != nil {
			return err
		}
	}
	return nil
}
