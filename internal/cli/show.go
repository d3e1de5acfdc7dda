//go:build unix

package cli

import (
	"context"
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
	if !job.State.Ended() && job.State != warren.StateRunning {
		reasons, err := obstacles(cmd.Context(), client, job)
		if err != nil {
			return err
		}
		state += reasons
	}
	for _, line := range describe(job, state) {
		if label, text := line[0], strings.ReplaceAll(printable(line[1]), "\n", "\n            "); text != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%-12s%s\n", label, text)
		}
	}
	return nil
}

// obstacles says what else keeps a waiting job from starting.
func obstacles(ctx context.Context, client *warren.Client, job warren.Job) (reasons string, err error) {
	served, err := client.Served(ctx, job.Kind, job.Queue)
	if err != nil {
		return "", err
	}
	if !served {
		reasons += "; no live worker serves its kind and queue"
	}
	queues, err := client.Queues(ctx)
	for _, q := range queues {
		switch {
		case q.Name != job.Queue:
		case q.Paused:
			reasons += "; its queue is paused"
		case q.MaxRunning != nil && q.Running >= *q.MaxRunning:
			reasons += fmt.Sprint("; its queue is at its max_running of ", *q.MaxRunning)
		case q.Rate != nil:
			reasons += fmt.Sprint("; its queue has the rate ", q.Rate)
		}
	}
	return reasons, err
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
	var progress string
	if p := job.Progress; p != nil {
		progress = strings.TrimSpace(fmt.Sprint(p.Done, when(p.Total != 0, fmt.Sprint(" of ", p.Total)), " ", p.Message))
	}
	var messages []string
	for _, m := range job.Messages {
		messages = append(messages, string(m.Level)+": "+m.Text)
	}
	return [][2]string{
		{"id", jobRef(job.ID)},
		{"kind", job.Kind},
		{"state", state},
		{"queue", job.Queue},
		{"key", job.Key + when(job.Latest, " (latest)")},
		{"batch", job.Batch},
		{"after", strings.Trim(fmt.Sprint(job.After), "[]")},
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
		{"progress", progress},
		{"messages", strings.Join(messages, "\n")},
		{"result", string(job.Result)},
		{"error", job.Error},
	}
}
