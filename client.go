package warren

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Client enqueues and reads jobs, and makes workers. It is safe for concurrent use; a program needs only one.
type Client struct {
	cfg      Config
	store    *store.Store
	broker   engine.Broker
	producer *engine.Producer
	sessions *engine.Sessions

	ownPool        *pgxpool.Pool // nil if the pool is the caller's
	stopPublishing context.CancelFunc
	publishing     sync.WaitGroup
}

// Open connects to Postgres and checks the schema. It connects to the broker in the background, so it succeeds
// while that is away.
func Open(ctx context.Context, cfg Config) (*Client, error) {
	pool, err := openPool(ctx, cfg)
	if err != nil {
		return nil, err
	}
	client, err := New(ctx, pool, cfg)
	if err != nil {
		pool.Close()
		return nil, err
	}
	client.ownPool = pool
	return client, nil
}

// New is [Open] over the caller's pool, which [Client.Close] leaves open. A worker opens a few connections of its
// own with the pool's settings, so handlers cannot starve it.
func New(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Client, error) {
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, store: store.New(pool)}
	if err = c.store.CheckSchema(ctx); cfg.AutoMigrate && errors.Is(err, ErrSchemaOutdated) {
		err = c.store.Migrate(ctx)
	}
	if err != nil {
		return nil, err
	}
	if c.broker, err = cfg.broker(ctx, c.store); err != nil {
		return nil, err
	}
	if c.sessions, err = engine.OpenSessions(ctx, c.store, cfg.LockLease); err != nil {
		return nil, err
	}
	c.producer = engine.NewProducer(c.store, c.broker)
	ctx, c.stopPublishing = context.WithCancel(context.WithoutCancel(ctx))
	if c.broker.Publisher != nil {
		c.publishing.Go(func() { c.broker.Publisher.Run(ctx) })
		c.broker.Publisher.AwaitFirstTry(ctx)
	}
	return c, nil
}

// Ping reports whether Postgres answers, with a schema that this program can use.
func (c *Client) Ping(ctx context.Context) error { return c.store.CheckSchema(ctx) }

// Close frees the client's locks, waits for enqueues under way, gives the broker a few seconds at most to take their
// ids, and disconnects. Stop the client's workers first.
func (c *Client) Close() {
	c.sessions.Close()
	c.producer.Close()
	c.stopPublishing()
	c.publishing.Wait()
	if c.ownPool != nil {
		c.ownPool.Close()
	}
}

func openPool(ctx context.Context, cfg Config) (*pgxpool.Pool, error) {
	poolConfig, err := cfg.poolConfig()
	if err != nil {
		return nil, err
	}
	pool, err := store.OpenPool(ctx, poolConfig)
	if err != nil {
		return nil, fmt.Errorf("open a connection pool: %w", err)
	}
	return pool, nil
}
