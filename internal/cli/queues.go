//go:build unix

package cli

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

// none lifts a limit.
const none = "none"

func queueCommands() []*cobra.Command {
	return []*cobra.Command{
		{
			Use: "list", Short: "List the queues", Args: cobra.NoArgs,
			RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
				return printList(cmd, listOf(client.Queues(cmd.Context())),
					"NAME STATE RUNNING WAITING SCHEDULED OLDEST WORKERS MAX-RUNNING MAX-WAITING RATE", queueCells)
			}),
		},
		{
			Use: "pause NAME", Short: "Keep a queue's jobs from starting", Args: cobra.ExactArgs(1),
			RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
				return client.PauseQueue(cmd.Context(), args[0])
			}),
		},
		{
			Use: "resume NAME", Short: "Let a paused queue go on", Args: cobra.ExactArgs(1),
			RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
				return client.ResumeQueue(cmd.Context(), args[0])
			}),
		},
		queuesSetCommand(),
	}
}

func queueCells(q warren.QueueInfo) []string {
	state, oldest := "active", ""
	if q.OldestJobID != 0 {
		oldest = fmt.Sprintf("%s (job %d)", q.OldestWait.Round(time.Second), q.OldestJobID)
	}
	if q.Paused {
		state = "paused"
	}
	return []string{
		q.Name, state, strconv.Itoa(q.Running), strconv.Itoa(q.Waiting), strconv.Itoa(q.Scheduled), oldest,
		strconv.Itoa(q.Workers), ifSet(q.MaxRunning), ifSet(q.MaxWaiting), ifSet(q.Rate),
	}
}

func ifSet[T int | warren.Rate](limit *T) string {
	if limit == nil {
		return ""
	}
	return fmt.Sprint(*limit)
}

func queuesSetCommand() *cobra.Command {
	var limits warren.QueueLimits
	cmd := &cobra.Command{
		Use: "set NAME", Short: "Change a queue's limits, across all workers; none lifts one", Args: cobra.ExactArgs(1),
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
			if limits == (warren.QueueLimits{}) {
				return fmt.Errorf("%w: give --max-running, --max-waiting or --rate", errUsage)
			}
			return client.SetQueue(cmd.Context(), args[0], limits)
		}),
	}
	count := func(limit **int) func(string) error {
		return func(text string) error {
			n, err := strconv.Atoi(text)
			if text == none {
				n = warren.NoLimit
			} else if err != nil || n < 0 {
				return errors.New("it must be a number, or none")
			}
			*limit = &n
			return nil
		}
	}
	flags := cmd.Flags()
	flags.Func("max-running", "run at most `N` jobs at once", count(&limits.MaxRunning))
	flags.Func("max-waiting", "refuse new jobs while `N` are waiting", count(&limits.MaxWaiting))
	flags.Func("rate", "start at most `N/DURATION` jobs, like 10/1m", func(text string) error {
		if limits.Rate = (&warren.Rate{Jobs: warren.NoLimit}); text == none {
			return nil
		}
		return limits.Rate.UnmarshalText([]byte(text))
	})
	return cmd
}
