//go:build unix

package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func jobsListCommand() *cobra.Command {
	var filter warren.Filter
	cmd := &cobra.Command{
		Use: "list", Short: "List jobs, the newest first", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			filter.Brief = !wantsJSON(cmd)
			return printList(cmd, client.Jobs(cmd.Context(), filter), "ID STATE KIND QUEUE KEY RETRIES ENQUEUED NOTE",
				func(job warren.Job) []string {
					return []string{
						jobRef(job.ID), stateText(job.State, job.Paused), job.Kind, job.Queue, job.Key, strconv.Itoa(job.Retries),
						clock(job.EnqueuedAt), note(job),
					}
				})
		}),
	}
	filterFlags(cmd, &filter, 50)
	cmd.Flags().BoolVar(&filter.Attempts, "attempts", false, "also the attempts that were retried")
	return cmd
}

func filterFlags(cmd *cobra.Command, filter *warren.Filter, limit int) {
	flags := cmd.Flags()
	flags.StringVar((*string)(&filter.State), "state", "",
		"scheduled, queued, blocked, running, succeeded, failed, cancelled or superseded")
	flags.StringVar(&filter.Kind, "kind", "", "only this kind")
	flags.StringVar(&filter.Queue, "queue", "", "only this queue")
	flags.StringVar(&filter.Key, "key", "", "only this key")
	flags.StringVar(&filter.Batch, "batch", "", "only this batch")
	flags.IntVar(&filter.Limit, "limit", limit, "only the newest so many; 0 for all")
}

func stateText(state warren.State, paused bool) string {
	if paused {
		return string(state) + " (paused)"
	}
	return string(state)
}

// note says in a few words why a job is in its state.
func note(job warren.Job) string {
	switch job.State {
	case warren.StateScheduled:
		return "due " + clock(job.NotBefore)
	case warren.StateBlocked:
		if job.LockedBy != "" {
			return "locked by " + job.LockedBy
		}
		return "behind job " + jobRef(job.BlockedBy)
	case warren.StateRunning:
		return "on " + job.Worker
	case warren.StateSuperseded:
		return "by job " + jobRef(job.SupersededBy)
	default:
		return job.Error
	}
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%w: %q is not a job id", errUsage, text)
	}
	return id, nil
}
