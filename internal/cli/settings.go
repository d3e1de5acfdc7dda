//go:build unix

package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/kelseyhightower/envconfig"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
	"golang.org/x/term"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server"
	"github.com/warrenjobs/warren/warrenotel"
)

const defaultHTTPAddr = "127.0.0.1:8080"

// settings is the library's settings, and those that only the binaries have.
type settings struct {
	warren.Config
	handlers              string
	httpAddr, metricsAddr string
	tokens                server.Tokens
}

func readSettings() (settings, error) {
	var env struct {
		Handlers    string `envconfig:"WARREN_HANDLERS"`
		LogLevel    string `envconfig:"WARREN_LOG_LEVEL"`
		LogFormat   string `envconfig:"WARREN_LOG_FORMAT"`
		HTTPAddr    string `envconfig:"WARREN_HTTP_ADDR"`
		MetricsAddr string `envconfig:"WARREN_METRICS_ADDR"`
		AdminToken  string `envconfig:"WARREN_ADMIN_TOKEN"`
		AppToken    string `envconfig:"WARREN_APP_TOKEN"`
	}
	if err := envconfig.Process("", &env); err != nil {
		return settings{}, err
	}
	cfg, err := warren.ConfigFromEnv()
	if err != nil {
		return settings{}, err
	}
	cfg.Logger, err = newLogger(strings.TrimSpace(env.LogLevel), strings.TrimSpace(env.LogFormat))
	cfg.EnqueueMiddleware = append(cfg.EnqueueMiddleware, warrenotel.Enqueue(otel.GetTracerProvider()))
	return settings{
		Config: cfg, handlers: env.Handlers, metricsAddr: strings.TrimSpace(env.MetricsAddr),
		httpAddr: cmp.Or(strings.TrimSpace(env.HTTPAddr), defaultHTTPAddr),
		tokens:   server.Tokens{Admin: strings.TrimSpace(env.AdminToken), App: strings.TrimSpace(env.AppToken)},
	}, err
}

func newLogger(levelName, format string) (*zerolog.Logger, error) {
	level, known := map[string]zerolog.Level{
		"debug": zerolog.DebugLevel, "info": zerolog.InfoLevel, "warn": zerolog.WarnLevel, "warning": zerolog.WarnLevel,
		"error": zerolog.ErrorLevel,
	}[strings.ToLower(cmp.Or(levelName, "info"))]
	if !known {
		return nil, fmt.Errorf("%w: WARREN_LOG_LEVEL must be debug, info, warn or error", warren.ErrInvalidConfig)
	}
	var out io.Writer = os.Stderr
	switch format, onTerminal := strings.ToLower(format), term.IsTerminal(int(os.Stderr.Fd())); {
	case format == "console", format == "" && onTerminal:
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: time.TimeOnly, NoColor: !onTerminal}
	case format != "json" && format != "":
		return nil, fmt.Errorf("%w: WARREN_LOG_FORMAT must be console or json", warren.ErrInvalidConfig)
	}
	return new(zerolog.New(out).Level(level).With().Timestamp().Logger()), nil
}

// clientAction is the body of a command that needs a client.
type clientAction func(cmd *cobra.Command, client *warren.Client, args []string) error

// withBroker opens a client for a command that announces jobs.
func withBroker(action clientAction) func(*cobra.Command, []string) error {
	return withClient("", action)
}

// withDatabase opens a client that leaves the broker alone.
func withDatabase(action clientAction) func(*cobra.Command, []string) error {
	return withClient(warren.ModePolling, action)
}

func withClient(mode warren.Mode, action clientAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := readSettings()
		if err != nil {
			return err
		}
		s.Mode = cmp.Or(mode, s.Mode)
		client, err := warren.Open(cmd.Context(), s.Config)
		if err != nil {
			return err
		}
		defer client.Close()
		cmd.SetContext(inCallersTrace(cmd.Context()))
		return action(cmd, client, args)
	}
}
