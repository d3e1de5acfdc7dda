//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server"
	"github.com/warrenjobs/warren/warrenprom"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API and the dashboard on WARREN_HTTP_ADDR until SIGTERM", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings()
			if err != nil {
				return err
			}
			if err := s.checkTokens(); err != nil {
				return err
			}
			return serve(cmd.Context(), s)
		},
	}
}

func (s settings) checkTokens() error {
	switch s.tokens.Admin {
	case "":
		return fmt.Errorf("%w: WARREN_ADMIN_TOKEN is required: make one with `openssl rand -hex 32`", warren.ErrInvalidConfig)
	case s.tokens.App:
		return fmt.Errorf("%w: WARREN_APP_TOKEN must differ from WARREN_ADMIN_TOKEN", warren.ErrInvalidConfig)
	}
	return nil
}

func serve(ctx context.Context, s settings) error {
	client, err := warren.Open(ctx, s.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	listener, err := listen(ctx, "WARREN_HTTP_ADDR", s.httpAddr)
	if err != nil {
		return err
	}
	defer listener.Close()
	stopMonitor, err := s.monitor(ctx, monitored{
		register: func(r prometheus.Registerer) error { return warrenprom.RegisterQueues(r, client) },
		healthy:  func(context.Context) error { return nil }, // it has no loop that could stall
		ready: func(ctx context.Context) error {
			if client.Ping(ctx) != nil {
				return errors.New("cannot use Postgres") // whoever asks has shown no token
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	defer stopMonitor()
	s.Logger.Info().Stringer("address", listener.Addr()).Msg("serving HTTP")
	return server.Serve(ctx, listener, client, s.tokens, *s.Logger)
}
