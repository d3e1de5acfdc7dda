package warren

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/store"
)

// Finding is the result of one check of an installation.
type Finding struct {
	// Topic is settings, database, schema, amqp, stomp, workers, queues or schedules.
	Topic string `json:"topic"`
	// Level is [LevelInfo] where all is well.
	Level  Level  `json:"level"`
	Text   string `json:"text"`
	Remedy string `json:"remedy,omitzero"`
}

// Diagnose checks the settings, Postgres and the schema, each broker URL and the topology behind it, and the fleet. It
// changes nothing, except that it declares in the broker what a worker of these queues would.
func Diagnose(ctx context.Context, cfg Config, queues ...string) []Finding {
	var d diagnosis
	cfg, err := cfg.resolved()
	served := WorkerConfig{Queues: queues}.withDefaults()
	pool, poolErr := openPool(ctx, cfg)
	if poolErr == nil {
		defer pool.Close()
	}
	if err = errors.Join(err, poolErr, served.check()); err != nil {
		d.fail("settings", err, "Correct that setting.")
		return d
	}
	d.ok("settings", fmt.Sprintf("the mode is %s, and the queues are %v", cfg.Mode, served.Queues))
	if s := store.New(pool); d.checkServer(ctx, s) && d.checkSchema(ctx, s) {
		d.checkBroker(ctx, s, cfg, ModeAMQP, cfg.AMQPURL, served.Queues)
		d.checkBroker(ctx, s, cfg, ModeSTOMP, cfg.STOMPURL, served.Queues)
		if err := d.checkFleet(ctx, &Client{cfg: cfg, store: s}); err != nil {
			d.fail("workers", err, "Run this again once Postgres answers.")
		}
	}
	return d
}

type diagnosis []Finding

func (d *diagnosis) ok(topic, text string) { *d = append(*d, Finding{topic, LevelInfo, text, ""}) }

func (d *diagnosis) warn(topic, text, remedy string) {
	*d = append(*d, Finding{topic, LevelWarning, text, remedy})
}

func (d *diagnosis) fail(topic string, err error, remedy string) {
	*d = append(*d, Finding{topic, LevelError, err.Error(), remedy})
}

func (d *diagnosis) checkServer(ctx context.Context, s *store.Store) (usable bool) {
	const topic = "database"
	server, err := s.Server(ctx)
	switch {
	case err != nil:
		d.fail(topic, err, "Check that Postgres is up, and the host, port, user, password and database in WARREN_DATABASE_URL.")
	case server.Version < 15:
		d.fail(topic, fmt.Errorf("this is PostgreSQL %d", server.Version), "Upgrade it to 15 or later.")
	case server.ReadOnly:
		d.fail(topic, errors.New("it is read-only"), "Point WARREN_DATABASE_URL at the primary.")
	default:
		usable = true
	}
	if !usable {
		return false
	}
	d.ok(topic, fmt.Sprint("PostgreSQL ", server.Version))
	if server.Encoding != "UTF8" {
		d.warn(topic, "its encoding is "+server.Encoding+", so some text may be refused", "Use a database made with ENCODING 'UTF8'.")
	}
	if !server.Fsync || !server.SynchronousCommit {
		d.warn(topic, "a crash of Postgres can lose jobs that were accepted", "Turn fsync and synchronous_commit on.")
	}
	if !server.Autovacuum {
		d.warn(topic, "autovacuum is off, so the tables grow without end", "Turn autovacuum on.")
	}
	if server.OldestAge > 10*time.Minute {
		d.warn(topic, fmt.Sprintf("a transaction has been open for %s, and keeps vacuum from the tables", roughly(server.OldestAge)),
			fmt.Sprintf("Find out what backend %d is doing, and set idle_in_transaction_session_timeout.", server.OldestBackend))
	}
	return true
}

func (d *diagnosis) checkSchema(ctx context.Context, s *store.Store) (usable bool) {
	const topic, grant = "schema", "Give this role the grants that docs/operations.md lists for a worker."
	switch err := s.CheckSchema(ctx); {
	case errors.Is(err, ErrSchemaOutdated):
		d.fail(topic, ErrSchemaOutdated, "Run `warren-worker migrate`.")
		return false
	case store.Forbidden(err):
		d.fail(topic, err, grant)
		return false
	case err != nil:
		d.fail(topic, err, "Check the version of Warren here.")
		return false
	}
	if may, err := s.MayWork(ctx); !may {
		d.fail(topic, errors.Join(errors.New("this role lacks rights that a worker needs"), err), grant)
		return false
	}
	d.ok(topic, "it is up to date")
	return true
}

func (d *diagnosis) checkBroker(ctx context.Context, s *store.Store, cfg Config, mode Mode, url string, queues []string) {
	if url == "" {
		return
	}
	cfg.Mode = mode
	switch err := declare(ctx, cfg, s, queues); {
	case err == nil:
		d.ok(string(mode), "the broker answers, and its queues are as Warren needs them")
	case errors.Is(err, broker.ErrForeignNamespace):
		d.fail(string(mode), err, "")
	case errors.Is(err, broker.ErrMismatch):
		d.fail(string(mode), err, "Delete that queue or exchange, once it holds no submission; Warren declares it again.")
	case mode == ModeSTOMP:
		d.fail(string(mode), err, "Check WARREN_STOMP_URL, and run `rabbitmq-plugins enable rabbitmq_stomp`. Workers poll meanwhile.")
	default:
		d.fail(string(mode), err, "Check that RabbitMQ is up, WARREN_AMQP_URL, and the user's permissions. Workers poll meanwhile.")
	}
}
