//go:build unix

package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func jobsShowCommand() *cobra.Command {
	return &cobra.Command{Use: "show ID", Short: "Show one attempt in full", Args: cobra.ExactArgs(1), RunE: reading(show)}
}

func show(cmd *cobra.Command, client *warren.Client, args []string) error {
	id, err := parseID(args[0])
	if err != nil {
		return err
	}
	job, err := client.Job(cmd.Context(), id)
	if err != nil {
		return err
	}
	if wantsJSON(cmd) {
		return printJSON(cmd, job)
	}
	state := string(job.State)
	if note := note(job); note != "" && note != job.Error {
		state += ", " + note
	}
	if !job.State.Ended() && job.State != warren.StateRunning {
		if served, err := client.Served(cmd.Context(), job.Kind, job.Queue); err != nil {
			return err
		} else if !served {
			state += "; no live worker serves its kind and queue"
		}
	}
	for _, line := range describe(job, state) {
		if label, text := line[0], strings.ReplaceAll(printable(line[1]), "\n", "\n            "); text != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%-12s%s\n", label, text)
		}
	}
	return nil
}

// describe returns labels and texts; a text is empty where it does not apply.
func describe(job warren.Job, state string) [][2]string {
	when := func(applies bool, text string) string {
		if applies {
			return text
		}
		return ""
	}
	retries := strconv.Itoa(job.Retries)
	if job.MaxRetries != nil {
		retries += fmt.Sprintf(" of %d", *job.MaxRetries)
	}
	return [][2]string{
		{"id", jobRef(job.ID)},
		{"kind", job.Kind},
		{"state", state},
		{"queue", job.Queue},
		{"key", job.Key + when(job.Latest, " (latest)")},
		{"priority", strconv.Itoa(job.Priority)},
		{"timeout", when(job.Timeout != 0, job.Timeout.String())},
		{"retries", retries},
		{"retry of", jobRef(job.PreviousJobID)},
		{"retried as", jobRef(job.NextJobID)},
		{"chain", when(job.NextJobID != 0, fmt.Sprintf("%s, as job %d", job.Current.State, job.Current.ID))},
		{"worker", job.Worker},
		{"enqueued", clock(job.EnqueuedAt)},
		{"started", clock(job.StartedAt)},
		{"ended", clock(job.EndedAt)},
		{"args", string(job.Args)},
		{"metadata", string(job.Metadata)},
		{"result", string(job.Result)},
		{"error", job.Error},
	}
}
