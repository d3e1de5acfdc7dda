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
	return &cobra.Command{Use: "show ID", Short: "Show one attempt in full", Args: cobra.ExactArgs(1), RunE: withDatabase(show)}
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
	state := stateText(job.State, job.Paused)
	if note := note(job); note != "" && note != job.Error {
		state += ", " + note
	}
	reasons, err := client.WhyWaiting(cmd.Context(), id)
	if err != nil {
		return err
	}
	for _, line := range describe(job, state, reasons) {
		if label, text := line[0], line[1]; text != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%-12s%s\n", label, indented(text, 12))
		}
	}
	return nil
}

// describe returns labels and texts; a text is empty where it does not apply.
func describe(job warren.Job, state string, reasons []warren.Reason) [][2]string {
	when := func(applies bool, text string) string {
		if applies {
			return text
		}
		return ""
	}
	var progress string
	if p := job.Progress; p != nil {
		progress = strings.TrimSpace(fmt.Sprint(p.Done, when(p.Total != 0, fmt.Sprint(" of ", p.Total)), " ", p.Message))
	}
	var why, messages []string
	for _, reason := range reasons {
		why = append(why, reason.Text)
	}
	for _, m := range job.Messages {
		messages = append(messages, string(m.Level)+": "+m.Text)
	}
	return [][2]string{
		{"id", jobRef(job.ID)},
		{"kind", job.Kind},
		{"state", state},
		{"why", strings.Join(why, "\n")},
		{"queue", job.Queue},
		{"key", job.Key + when(job.Latest, " (latest)")},
		{"batch", job.Batch},
		{"after", strings.Trim(fmt.Sprint(job.After), "[]")},
		{"priority", strconv.Itoa(job.Priority)},
		{"timeout", when(job.Timeout != 0, job.Timeout.String())},
		{"max retries", ifSet(job.MaxRetries)},
		{"attempt", job.Attempt()},
		{"retry of", jobRef(job.PreviousJobID)},
		{"retried as", jobRef(job.NextJobID)},
		{"chain", when(job.NextJobID != 0, fmt.Sprintf("%s, as job %d", job.Current.State, job.Current.ID))},
		{"worker", job.Worker},
		{"enqueued", clock(job.EnqueuedAt)},
		{"started", clock(job.StartedAt)},
		{"ended", clock(job.EndedAt)},
		{"args", string(job.Args)},
		{"metadata", string(job.Metadata)},
		{"progress", progress},
		{"messages", strings.Join(messages, "\n")},
		{"result", string(job.Result)},
		{"error", job.Error},
	}
}
