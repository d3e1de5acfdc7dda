//go:build unix

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/server"
)

type devFlags struct {
	handlers, dir string
	mode          string
	listener      net.Listener
}

func devCommand() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a private Postgres, RabbitMQ if it is installed, a worker and the dashboard",
		Long: "Run a private Postgres, RabbitMQ if it is installed, a worker and the dashboard. The data is kept between runs.\n" +
			"It writes the URLs for other programs to the file env in its folder, and ignores any that are set already.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	handlersFlag(cmd, &f.handlers)
	cmd.Flags().StringVar(&f.dir, "dir", defaultDevDir(), "where the servers keep their data")
	return cmd
}

func defaultDevDir() string {
	if os.Geteuid() == 0 {
		return "/var/lib/warren-dev" // Postgres then runs as another user, who cannot enter root's home
	}
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local", "state")), "warren-dev")
}

func (f *devFlags) run(cmd *cobra.Command) (err error) {
	// The mode is set aside until there are URLs for it.
	f.mode = os.Getenv("WARREN_MODE")
	if err := errors.Join(os.Unsetenv("WARREN_MODE"), os.Unsetenv("WARREN_AMQP_URL"), os.Unsetenv("WARREN_STOMP_URL")); err != nil {
		return err
	}
	s, err := readWorkerSettings(f.handlers)
	if err != nil {
		return err
	}
	file, err := command.Load(s.handlers)
	if err != nil && (s.handlers != defaultHandlers || !errors.Is(err, fs.ErrNotExist)) {
		return err
	}

	if err := f.listen(cmd.Context(), &s); err != nil {
		return err
	}
	defer f.listener.Close()
	s.Logger.Info().Str("dir", f.dir).Msg("starting the servers")
	stack, err := devstack.Start(cmd.Context(), devstack.Options{Dir: f.dir, WithoutRabbitMQ: !devstack.RabbitMQInstalled()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	if err := f.connect(cmd, &s, stack); err != nil {
		return err
	}
	return f.serveAndWork(cmd, s, file)
}

func (f *devFlags) serveAndWork(cmd *cobra.Command, s workerSettings, file *command.File) error {
	client, err := warren.Open(cmd.Context(), s.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	group, ctx := errgroup.WithContext(cmd.Context())
	group.Go(func() error { return server.Serve(ctx, f.listener, client, s.tokens, *s.Logger) })
	if file == nil {
		s.Logger.Warn().Msg("there is no " + defaultHandlers + " here, so no worker runs")
	} else {
		group.Go(func() error { return work(ctx, s, file) })
	}
	return group.Wait()
}

// listen takes any free port if the default one is in use.
func (f *devFlags) listen(ctx context.Context, s *workerSettings) (err error) {
	s.tokens.Admin = cmp.Or(s.tokens.Admin, rand.Text())
	if err := s.checkTokens(); err != nil {
		return err
	}
	if f.listener, err = listen(ctx, "WARREN_HTTP_ADDR", s.httpAddr); err != nil && s.httpAddr == defaultHTTPAddr {
		f.listener, err = listen(ctx, "WARREN_HTTP_ADDR", "127.0.0.1:0")
	}
	return err
}

// connect points the settings at the stack, migrates it, and tells the user how to reach it.
func (f *devFlags) connect(cmd *cobra.Command, s *workerSettings, stack *devstack.Stack) error {
	s.DatabaseURL = stack.Postgres.URL("postgres")
	if stack.RabbitMQ != nil {
		s.Mode, s.AMQPURL, s.STOMPURL = warren.Mode(f.mode), stack.RabbitMQ.AMQPURL(), stack.RabbitMQ.STOMPURL()
	} else {
		s.Logger.Info().Msg("RabbitMQ is not installed, so the mode is polling")
	}
	if err := warren.Migrate(cmd.Context(), s.Config, s.worker.Queues...); err != nil {
		return err
	}
	var exports []byte
	for _, v := range [][2]string{
		{"DATABASE_URL", s.DatabaseURL}, {"AMQP_URL", s.AMQPURL}, {"STOMP_URL", s.STOMPURL},
		{"HTTP_ADDR", f.listener.Addr().String()}, {"ADMIN_TOKEN", s.tokens.Admin},
	} {
		exports = fmt.Appendf(exports, "export WARREN_%s='%s'\n", v[0], strings.ReplaceAll(v[1], "'", `'\''`))
	}
	path := filepath.Join(f.dir, "env")
	if err := os.WriteFile(path, exports, 0o600); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(),
		"The dashboard:\n\n    http://%s/login#%s\n\nTo use these servers from another terminal, run there:\n\n    . %q\n\n",
		f.listener.Addr(), url.PathEscape(s.tokens.Admin), path)
	return err
}
