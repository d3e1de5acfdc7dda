//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func locksListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the keys that are held", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			return printList(cmd, listOf(client.Locks(cmd.Context())), "KEY JOB HOLDER SINCE WAITING",
				func(l warren.LockInfo) []string {
					return []string{l.Key, jobRef(l.JobID), l.Holder, clock(l.Since), strconv.Itoa(l.Waiting)}
				})
		}),
	}
}

func locksRunCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "run KEY... -- COMMAND...",
		Short: "Run a command while holding record locks",
		Long: "Run a command while holding record locks, and exit with its status. It gets WARREN_LOCK_TOKEN, for\n" +
			"warren.act_as. If the locks cannot be renewed, it is stopped.",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash < 1 || dash == len(args) {
				return errors.New("give the keys, then --, then the command")
			}
			return nil
		},
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
			lock, err := client.Lock(cmd.Context(), timeout, args[:cmd.ArgsLenAtDash()]...)
			if err != nil {
				return err
			}
			defer lock.Close()
			return runLocked(cmd.Context(), lock, args[cmd.ArgsLenAtDash():])
		}),
	}
	cmd.Flags().DurationVar(&timeout, "wait-timeout", 30*time.Second, "exit with 75 if the keys are not free by then")
	return cmd
}

// runLocked leaves the command in our process group, so that it can use the terminal.
func runLocked(ctx context.Context, lock *warren.Lock, argv []string) error {
	child := exec.CommandContext(lock.Context(), argv[0], argv[1:]...)
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	child.Env = append(os.Environ(), fmt.Sprint("WARREN_LOCK_TOKEN=", lock.Token))
	child.Cancel, child.WaitDelay = func() error { return child.Process.Signal(syscall.SIGTERM) }, 2*time.Second
	if err := child.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = child.Cancel() })() // it keeps the locks for as long as it takes to stop
	err := child.Wait()
	if lost := context.Cause(lock.Context()); lost != nil {
		return fmt.Errorf("%s: %w", argv[0], lost)
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exitStatus(exit.ExitCode())
	}
	return err
}
