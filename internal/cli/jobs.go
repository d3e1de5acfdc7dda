//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func jobsListCommand() *cobra.Command {
	var filter warren.Filter
	cmd := &cobra.Command{
		Use: "list", Short: "List jobs, the newest first", Args: cobra.NoArgs,
		RunE: reading(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			return printList(cmd, client.Jobs(cmd.Context(), filter), "ID STATE KIND QUEUE KEY RETRIES ENQUEUED NOTE",
				func(job warren.Job) []string {
					return []string{
						jobRef(job.ID), string(job.State), job.Kind, job.Queue, job.Key, strconv.Itoa(job.Retries),
						clock(job.EnqueuedAt), note(job),
					}
				})
		}),
	}
	flags := cmd.Flags()
	flags.StringVar((*string)(&filter.State), "state", "",
		"scheduled, queued, blocked, running, succeeded, failed, cancelled or superseded")
	flags.StringVar(&filter.Kind, "kind", "", "only this kind")
	flags.StringVar(&filter.Queue, "queue", "", "only this queue")
	flags.StringVar(&filter.Key, "key", "", "only this key")
	flags.BoolVar(&filter.Attempts, "attempts", false, "also the attempts that were retried")
	flags.IntVar(&filter.Limit, "limit", 50, "the most jobs to list; 0 for all")
	return cmd
}

// note says in a few words why a job is in its state.
func note(job warren.Job) string {
	switch job.State {
	case warren.StateScheduled:
		return "due " + clock(job.NotBefore)
	case warren.StateBlocked:
		return "behind job " + jobRef(job.BlockedBy)
	case warren.StateRunning:
		return "on " + job.Worker
	case warren.StateSuperseded:
		return "by job " + jobRef(job.SupersededBy)
	default:
		return job.Error
	}
}

func jobsWaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait ID", Short: "Wait until a job has ended, through its retries and superseders", Args: cobra.ExactArgs(1),
		RunE: reading(func(cmd *cobra.Command, client *warren.Client, args []string) error {
			id, err := parseID(args[0])
			if err != nil {
				return err
			}
			return await(cmd, client, id, timeout, cmd.OutOrStdout())
		}),
	}
	cmd.Flags().DurationVar(&timeout, "wait-timeout", 0, "exit with 75 after this long")
	return cmd
}

// await fails unless the job succeeds. It reports a success to out, or any end as JSON.
func await(cmd *cobra.Command, client *warren.Client, id int64, timeout time.Duration, out io.Writer) error {
	ctx := cmd.Context()
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	job, err := client.Wait(ctx, id)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
		return fmt.Errorf("job %d has not ended after %s: %w", id, timeout, errTryLater)
	} else if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		err = printJSON(cmd, job)
	} else if job.State == warren.StateSucceeded {
		_, err = fmt.Fprintf(out, "job %d succeeded\n", job.ID)
	}
	if job.State != warren.StateSucceeded {
		return fmt.Errorf("job %d %s: %s", job.ID, job.State, job.Error)
	}
	return err
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, fmt.Errorf("%w: %q is not a job id", errUsage, text)
	}
	return id, nil
}
