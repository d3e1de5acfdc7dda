//go:build unix

package cli

import (
	"cmp"
	"context"
	_ "time/tzdata" // schedules must work where the system has no time zones

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
	"github.com/warrenjobs/warren/warrenotel"
	"github.com/warrenjobs/warren/warrenprom"
)

const defaultHandlers = "warren.toml"

// workerSettings is all that a stock worker reads before it connects, so that a mistake in it shows at once.
type workerSettings struct {
	settings
	worker warren.WorkerConfig
}

func readWorkerSettings(handlersFlag string) (s workerSettings, err error) {
	if s.settings, err = readSettings(); err != nil {
		return s, err
	}
	s.handlers = cmp.Or(handlersFlag, s.handlers, defaultHandlers)
	s.worker, err = warren.WorkerConfigFromEnv()
	return s, err
}

func handlersFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "handlers", "", "the handlers file (default $WARREN_HANDLERS, or "+defaultHandlers+")")
}

func runCommand() *cobra.Command {
	var handlers string
	cmd := &cobra.Command{
		Use: "run", Short: "Run the jobs of a handlers file until SIGTERM", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readWorkerSettings(handlers)
			if err != nil {
				return err
			}
			file, err := command.Load(s.handlers)
			if err != nil {
				return err
			}
			return work(cmd.Context(), s, file)
		},
	}
	handlersFlag(cmd, &handlers)
	return cmd
}

func work(ctx context.Context, s workerSettings, file *command.File) error {
	client, err := warren.Open(ctx, s.Config)
	if err != nil {
		return err
	}
	defer client.Close()
	worker, err := client.NewWorker(s.worker)
	if err != nil {
		return err
	}
	if err := file.SetQueues(ctx, client); err != nil {
		return err
	}
	worker.Use(warrenotel.Run(otel.GetTracerProvider()))
	stopMonitor, err := s.monitor(ctx, monitored{
		register: func(r prometheus.Registerer) error { return warrenprom.RegisterWorker(r, client, worker) },
		healthy:  func(context.Context) error { return worker.Healthy() },
		ready:    func(context.Context) error { return worker.Ready() },
	})
	if err != nil {
		return err
	}
	defer stopMonitor()
	watchdog, err := command.StartWatchdog(ctx, worker, s.worker.Lease, *s.Logger)
	if err != nil {
		return err
	}
	defer watchdog.Close()
	defer file.Handle(worker, watchdog, *s.Logger)()
	return worker.Run(ctx)
}

func migrateCommand() *cobra.Command {
	return &cobra.Command{
		Use: "migrate", Short: "Create the schema or bring it up to date", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readWorkerSettings("")
			if err != nil {
				return err
			}
			if err := warren.Migrate(cmd.Context(), s.Config, s.worker.Queues...); err != nil {
				return err
			}
			s.Logger.Info().Msg("the schema is up to date")
			return nil
		},
	}
}

func watchdogCommand() *cobra.Command {
	return &cobra.Command{
		Use: command.WatchdogCommand, Hidden: true, Args: cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) { command.Guard(cmd.InOrStdin()) },
	}
}
