//go:build unix

package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func batchCommands() []*cobra.Command {
	show := &cobra.Command{
		Use: "show NAME", Short: "Show how a batch stands", Args: cobra.ExactArgs(1),
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
			batch, err := client.Batch(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printBatch(cmd, batch)
		}),
	}
	var timeout time.Duration
	wait := &cobra.Command{
		Use: "wait NAME", Short: "Wait until every job of a batch has ended, and fail unless all succeeded", Args: cobra.ExactArgs(1),
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
			batch, err := within(cmd.Context(), timeout, "the batch", func(ctx context.Context, bar *progressBar) (warren.Batch, error) {
				return client.WaitBatch(ctx, args[0], func(b warren.Batch) {
					bar.show(fmt.Sprintf("%d of %d jobs have ended", b.Ended, b.Total), int64(100*b.Progress), 100)
				})
			})
			if err == nil {
				err = printBatch(cmd, batch)
			}
			if err == nil && !batch.Succeeded() {
				return exitStatus(exitFailure)
			}
			return err
		}),
	}
	wait.Flags().DurationVar(&timeout, "wait-timeout", 0, "exit with 75 after this long")
	return []*cobra.Command{batchesListCommand(), show, wait}
}

func batchesListCommand() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use: "list", Short: "List the batches, the newest first", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			return printList(cmd, listOf(client.Batches(cmd.Context(), limit)), "NAME PROGRESS JOBS STATES", func(b warren.Batch) []string {
				return []string{b.Name, fmt.Sprint(int(100*b.Progress), "%"), fmt.Sprint(b.Total), batchStates(b)}
			})
		}),
	}
	cmd.Flags().IntVar(&limit, "limit", 50, "only the newest so many")
	return cmd
}

func batchStates(b warren.Batch) string {
	var states []string
	for _, state := range slices.Sorted(maps.Keys(b.States)) {
		states = append(states, fmt.Sprint(b.States[state], " ", state))
	}
	return strings.Join(states, ", ")
}

func printBatch(cmd *cobra.Command, b warren.Batch) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, b)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "%s: %d%% of %d jobs: %s\n",
		printable(b.Name), int(100*b.Progress), b.Total, batchStates(b))
	return err
}
