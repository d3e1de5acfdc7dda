//go:build unix

package cli

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API on WARREN_HTTP_ADDR until SIGTERM", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings()
			switch {
			case err != nil:
				return err
			case s.tokens.Admin == "":
				return fmt.Errorf("%w: WARREN_ADMIN_TOKEN is required: make one with `openssl rand -hex 32`", warren.ErrInvalidConfig)
			case s.tokens.Admin == s.tokens.App:
				return fmt.Errorf("%w: WARREN_APP_TOKEN must differ from WARREN_ADMIN_TOKEN", warren.ErrInvalidConfig)
			}
			client, err := warren.Open(cmd.Context(), s.Config)
			if err != nil {
				return err
			}
			defer client.Close()
			listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", s.httpAddr)
			if err != nil {
				return fmt.Errorf("%w: WARREN_HTTP_ADDR: %w", warren.ErrInvalidConfig, err)
			}
			s.Logger.Info().Stringer("address", listener.Addr()).Msg("serving HTTP")
			return server.Serve(cmd.Context(), listener, client, s.tokens, *s.Logger)
		},
	}
}
