//go:build unix

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func jobsWaitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait ID", Short: "Wait until a job has ended, through its retries and superseders", Args: cobra.ExactArgs(1),
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, args []string) error {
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
	job, err := within(cmd.Context(), timeout, fmt.Sprint("job ", id), func(ctx context.Context, bar *progressBar) (warren.Job, error) {
		return client.Watch(ctx, id, func(now warren.Standing) {
			progress := *cmp.Or(now.Progress, &warren.Progress{})
			bar.show(fmt.Sprintf("job %d %s %s", now.ID, stateText(now.State, now.Paused), oneLine(progress.Message, 24)),
				progress.Done, progress.Total)
		})
	})
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		err = printJSON(cmd, job)
	} else if job.State == warren.StateSucceeded {
		_, err = fmt.Fprintf(out, "job %d succeeded\n", job.ID)
	}
	if job.State != warren.StateSucceeded {
		return errors.New(strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", job.ID, job.State, job.Error), ": "))
	}
	return err
}

// within runs a wait with a progress bar and, unless it is 0, a timeout.
func within[T warren.Job | warren.Batch](
	ctx context.Context, timeout time.Duration, what string, wait func(context.Context, *progressBar) (T, error),
) (T, error) {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	bar := newProgressBar()
	defer bar.clear()
	ended, err := wait(ctx, bar)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%s has not ended after %s: %w", what, timeout, errTryLater)
	}
	return ended, err
}
