//go:build unix

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
	"github.com/warrenjobs/warren/internal/devstack"
)

type devFlags struct {
	handlers, dir string
	mode          string
}

func devCommand() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a private Postgres, RabbitMQ if it is installed, and a worker",
		Long: "Run a private Postgres, RabbitMQ if it is installed, and a worker. The data is kept between runs.\n" +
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

	s.Logger.Info().Str("dir", f.dir).Msg("starting the servers")
	stack, err := devstack.Start(cmd.Context(), devstack.Options{Dir: f.dir, WithoutRabbitMQ: !devstack.RabbitMQInstalled()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	if err := f.connect(cmd, &s, stack); err != nil {
		return err
	}
	if file == nil {
		s.Logger.Warn().Msg("there is no " + defaultHandlers + " here, so only the servers run")
		<-cmd.Context().Done()
		return nil
	}
	return work(cmd.Context(), s, file)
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
	exports := fmt.Sprintf("export WARREN_DATABASE_URL=%s\nexport WARREN_AMQP_URL=%s\nexport WARREN_STOMP_URL=%s\n",
		s.DatabaseURL, s.AMQPURL, s.STOMPURL)
	path := filepath.Join(f.dir, "env")
	if err := os.WriteFile(path, []byte(exports), 0o600); err != nil {
		return err
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "To use these servers from another terminal, run there:\n\n    . %q\n\n", path)
	return err
}
