//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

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
	ctx := cmd.Context()
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	bar := newProgressBar()
	job, err := client.Watch(ctx, id, bar.show)
	bar.clear()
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
		return errors.New(strings.TrimSuffix(fmt.Sprintf("job %d %s: %s", job.ID, job.State, job.Error), ": "))
	}
	return err
}

// progressBar draws on standard error if that is a terminal: a bar while the total is known, and else a spinner.
type progressBar struct {
	visible bool
	bar     *progressbar.ProgressBar
	total   int64
}

func newProgressBar() *progressBar {
	return &progressBar{visible: term.IsTerminal(int(os.Stderr.Fd()))}
}

func (p *progressBar) show(now warren.Standing) {
	if !p.visible || now.State.Ended() {
		return
	}
	progress := warren.Progress{}
	if now.Progress != nil {
		progress = *now.Progress
	}
	if progress.Total <= 0 || progress.Done > progress.Total {
		progress.Total = -1
	}
	if p.bar == nil || progress.Total != p.total || p.bar.IsFinished() {
		p.clear()
		p.total, p.bar = progress.Total, progressbar.NewOptions64(progress.Total, progressbar.OptionSetWriter(os.Stderr),
			progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetSpinnerChangeInterval(0))
	}
	p.bar.Describe(fmt.Sprintf("job %d %s %s", now.ID, stateText(now.State, now.Paused), oneLine(progress.Message, 24)))
	_ = p.bar.Set64(max(progress.Done, 0)) // a bar that cannot be drawn is no reason to stop waiting
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}
