package warren

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren/internal/broker"
	"github.com/warrenjobs/warren/internal/broker/amqp"
	"github.com/warrenjobs/warren/internal/broker/stomp"
	"github.com/warrenjobs/warren/internal/engine"
	"github.com/warrenjobs/warren/internal/store"
)

// Mode is how workers hear of jobs. It changes only how soon jobs start; a fleet may mix modes.
type Mode string

// The modes.
const (
	ModeAMQP    Mode = "amqp"
	ModeSTOMP   Mode = "stomp"
	ModePolling Mode = "polling"
)

// Config is the settings of a [Client]. A zero field is the default.
type Config struct {
	// DatabaseURL is required, except by [New].
	DatabaseURL string
	// Mode defaults to amqp if AMQPURL is set, else to stomp if STOMPURL is set, else to polling.
	Mode Mode
	// AMQPURL is amqp[s]://user:pass@host:5672/vhost.
	AMQPURL string
	// STOMPURL is stomp[s]://user:pass@host:61613/vhost.
	STOMPURL string
	// Namespace is the prefix of every exchange and queue in the broker. The default is "warren".
	Namespace string
	// AutoMigrate makes [Open] and [New] bring the schema up to date instead of failing.
	AutoMigrate bool
	// LockLease is how soon the keys of a [Lock] are freed if this process dies. The default is 15 s, the least 1 s.
	LockLease time.Duration
	// Logger defaults to one that writes warnings and errors to standard error.
	Logger *zerolog.Logger
	// EnqueueMiddleware wraps every enqueue. The first is the outermost.
	EnqueueMiddleware []EnqueueMiddleware
}

// brokerName is what may go into the name of a RabbitMQ queue in both protocols.
var brokerName = regexp.MustCompile(`^[A-Za-z0-9_.:-]+$`)

func invalidSetting(variable, problem string) error {
	return fmt.Errorf("%w: %s %s", ErrInvalidConfig, variable, problem)
}

func checkBrokerName(variable, name string, limit int) error {
	if len(name) > limit || !brokerName.MatchString(name) {
		return invalidSetting(variable, fmt.Sprintf("has %q, but a name is 1 to %d ASCII letters, digits or _ . : -", name, limit))
	}
	return nil
}

// resolved checks the settings, apart from DatabaseURL, and fills in the defaults.
func (c Config) resolved() (Config, error) {
	if c.Logger == nil {
		c.Logger = new(zerolog.New(os.Stderr).Level(zerolog.WarnLevel).With().Timestamp().Logger())
	}
	c.LockLease = cmp.Or(c.LockLease, defaultLease)
	if err := checkLease(c.LockLease); err != nil {
		return c, err
	}
	c.Namespace = cmp.Or(c.Namespace, "warren")
	if err := checkBrokerName("WARREN_NAMESPACE", c.Namespace, 64); err != nil {
		return c, err
	}
	if strings.HasPrefix(c.Namespace+".", "amq.") {
		return c, invalidSetting("WARREN_NAMESPACE", "must not begin with amq, which RabbitMQ reserves")
	}
	if err := checkBrokerURL("WARREN_AMQP_URL", c.AMQPURL, "amqp"); err != nil {
		return c, err
	}
	if err := checkBrokerURL("WARREN_STOMP_URL", c.STOMPURL, "stomp"); err != nil {
		return c, err
	}
	switch c.Mode = Mode(strings.ToLower(string(c.Mode))); {
	case c.Mode == "" && c.AMQPURL != "":
		c.Mode = ModeAMQP
	case c.Mode == "" && c.STOMPURL != "":
		c.Mode = ModeSTOMP
	case c.Mode == "":
		c.Mode = ModePolling
	case c.Mode == ModeAMQP && c.AMQPURL == "":
		return c, invalidSetting("WARREN_MODE", "is amqp, which needs WARREN_AMQP_URL")
	case c.Mode == ModeSTOMP && c.STOMPURL == "":
		return c, invalidSetting("WARREN_MODE", "is stomp, which needs WARREN_STOMP_URL")
	case c.Mode != ModeAMQP && c.Mode != ModeSTOMP && c.Mode != ModePolling:
		return c, invalidSetting("WARREN_MODE", "must be amqp, stomp or polling")
	}
	return c, nil
}

// checkBrokerURL never quotes the URL or the parser's error: either may hold the password.
func checkBrokerURL(variable, text, scheme string) error {
	if text == "" {
		return nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != scheme && u.Scheme != scheme+"s" || u.Host == "" || spillsPassword(text) {
		return invalidSetting(variable, "must look like "+scheme+"[s]://user:pass@host:port/vhost"+escapeHint)
	}
	return nil
}

const escapeHint = ", with any / ? # % @ in the password percent-encoded"

// spillsPassword reports a URL whose password has an unescaped delimiter, so that parts of it would be taken for
// the host or the path, and appear in errors. Such a URL has an @ that neither ends the password nor is in the value
// of a parameter.
func spillsPassword(text string) bool {
	_, rest, isURL := strings.Cut(text, "://")
	return isURL && !unspilled.MatchString(rest)
}

var unspilled = regexp.MustCompile(`^([^/?#@]*@)?[^/?#@]*(/[^?#@]*)?(\?\w+=[^#]*)?$`)

func (c Config) poolConfig() (*pgxpool.Config, error) {
	if c.DatabaseURL == "" {
		return nil, invalidSetting("WARREN_DATABASE_URL", "is required, like postgres://user:pass@host:5432/database")
	}
	cfg, err := pgxpool.ParseConfig(c.DatabaseURL)
	if err != nil || spillsPassword(c.DatabaseURL) {
		return nil, invalidSetting("WARREN_DATABASE_URL", "must look like postgres://user:pass@host:5432/database"+
			escapeHint+", and name only valid options and readable files")
	}
	if cfg.ConnConfig.RuntimeParams["application_name"] == "" {
		cfg.ConnConfig.RuntimeParams["application_name"] = "warren"
	}
	return cfg, nil
}

// broker is the way to RabbitMQ that resolved settings describe. Its publisher is not yet running.
func (c Config) broker(ctx context.Context, s *store.Store) (engine.Broker, error) {
	b := engine.Broker{Mode: string(c.Mode), Namespace: broker.Namespace(c.Namespace)}
	dial := amqp.Dialer(c.AMQPURL)
	if c.AMQPURL == "" && c.STOMPURL == "" {
		return b, nil
	} else if c.AMQPURL == "" || c.Mode == ModeSTOMP {
		dial = stomp.Dialer(c.STOMPURL)
	}
	installation, err := s.Installation(ctx)
	if b.DialSubmissions = b.Namespace.Owned(dial, installation); c.Mode != ModePolling {
		b.Dial = b.DialSubmissions
		b.Publisher = broker.NewPublisher(b.Dial, b.Namespace, *c.Logger)
	}
	return b, err
}
