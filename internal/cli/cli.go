//go:build unix

// Package cli is the command lines of warren-producer and warren-worker.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

// Exit statuses other than 0.
const (
	exitFailure  = 1
	exitBadInput = 2
	exitTryLater = 75 // EX_TEMPFAIL
)

var (
	errUsage    = errors.New("bad usage")
	errTryLater = errors.New("try later")
)

// exitStatus is that of a command that we ran for the user, and that has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

// Producer runs warren-producer and returns its exit status.
func Producer() int {
	root := group("warren-producer", "Enqueue jobs, look at them and control them",
		enqueueCommand(),
		group("jobs", "Look at jobs and control them",
			append(controlCommands(), jobsListCommand(), jobsShowCommand(), jobsWaitCommand(), jobsPurgeCommand())...),
		group("queues", "Look at queues and limit them", queueCommands()...),
		group("batches", "Look at jobs that share a label", batchCommands()...),
		group("schedules", "Look at schedules", schedulesListCommand()),
		serveCommand(),
		group("workers", "Look at workers", workersListCommand()),
		group("locks", "Look at record locks and take them", locksListCommand(), locksRunCommand()))
	root.PersistentFlags().Bool(jsonFlag, false, "print JSON: one object, or one a line for a list")
	return execute(root)
}

// Worker runs warren-worker and returns its exit status.
func Worker() int {
	return execute(group("warren-worker", "Run jobs",
		runCommand(), migrateCommand(), devCommand(), doctorCommand(), healthCommand(), watchdogCommand()))
}

// group is a command that only holds others.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.PrintErr(cmd.UsageString())
			return fmt.Errorf("%w: a command is missing", errUsage)
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

func execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	parsed, flushTraces := false, func() {}
	defer func() { flushTraces() }()
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		parsed = true
		flush, err := startTracing(ctx, root.Name())
		if err == nil {
			flushTraces = flush
		}
		return err
	}
	root.Version = currentVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	root.PrintErrf("%s: %s\n", root.Name(), printable(err.Error()))
	switch {
	case !parsed:
		root.PrintErrf("See '%s --help'.\n", cmd.CommandPath())
		return exitBadInput
	case errors.Is(err, errUsage), errors.Is(err, warren.ErrInvalidConfig), errors.Is(err, warren.ErrInvalidRequest):
		return exitBadInput
	case errors.Is(err, errTryLater), errors.Is(err, warren.ErrQueueFull), errors.Is(err, warren.ErrLockTimeout):
		return exitTryLater
	}
	return exitFailure
}
