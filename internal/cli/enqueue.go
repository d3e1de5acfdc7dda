//go:build unix

package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warrenjobs/warren"
)

type enqueueFlags struct {
	request     warren.Request
	maxRetries  int
	metadata    string
	wait        bool
	waitTimeout time.Duration
}

func enqueueCommand() *cobra.Command {
	var f enqueueFlags
	cmd := &cobra.Command{
		Use:     "enqueue KIND [ARGS_JSON]",
		Short:   "Store a job and print its id",
		Long:    "Store a job and print its id. If ARGS_JSON is -, the args are read from standard input.",
		Example: `  warren-producer enqueue rebuild_holds '{"biblio":42}' --key holds:42 --latest`,
		Args:    cobra.RangeArgs(1, 2),
		RunE:    withBroker(f.enqueue),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.request.Queue, "queue", "", `the queue (default "default")`)
	flags.StringVar(&f.request.Key, "key", "", "the record; jobs with one key run one at a time, in order")
	flags.BoolVar(&f.request.Latest, "latest", false, "let a newer job of this kind and key run instead, if this one is still waiting")
	flags.IntVar(&f.request.Priority, "priority", 0, "from 1 (first) to 4 (default 2)")
	flags.DurationVar(&f.request.Delay, "delay", 0, "hold the job back this long, like 90s")
	flags.TimeVar(&f.request.NotBefore, "not-before", time.Time{}, []string{time.RFC3339}, "hold the job back until this RFC 3339 time")
	flags.IntVar(&f.maxRetries, "max-retries", 0, "the most retries; with 0 the job never starts twice (default: the kind's)")
	flags.DurationVar(&f.request.Timeout, "timeout", 0, "the longest that one attempt may take (default: the kind's)")
	flags.StringVar(&f.metadata, "metadata", "", "a JSON object to keep with the job")
	flags.BoolVar(&f.wait, "wait", false, "wait until the job has ended, and fail unless it succeeded")
	flags.DurationVar(&f.waitTimeout, "wait-timeout", 0, "wait, but exit with 75 after this long")
	return cmd
}

func (f *enqueueFlags) enqueue(cmd *cobra.Command, client *warren.Client, args []string) error {
	request, err := f.build(cmd, args)
	if err != nil {
		return err
	}
	enqueued, err := client.Enqueue(cmd.Context(), request)
	if err != nil {
		return err
	}
	if !wantsJSON(cmd) {
		fmt.Fprintln(cmd.OutOrStdout(), enqueued.ID)
	}
	queue := cmp.Or(request.Queue, "default")
	if served, err := client.Served(cmd.Context(), request.Kind, queue); err == nil && !served {
		cmd.PrintErrf("warning: no live worker serves kind %q on queue %q; the job waits for one\n", request.Kind, queue)
	}
	if f.wait || f.waitTimeout != 0 {
		return await(cmd, client, enqueued.ID, f.waitTimeout, cmd.ErrOrStderr())
	}
	if !wantsJSON(cmd) {
		return nil
	}
	job, err := client.Job(cmd.Context(), enqueued.ID)
	if err != nil {
		return fmt.Errorf("job %d was stored, but: %w", enqueued.ID, err)
	}
	return printJSON(cmd, job)
}

func (f *enqueueFlags) build(cmd *cobra.Command, args []string) (request warren.Request, err error) {
	request = f.request
	request.Kind, request.Metadata = args[0], []byte(f.metadata)
	for flag, option := range map[string]warren.Option{ // these know a zero that was typed from one that was not
		"key": warren.WithKey(request.Key), "priority": warren.WithPriority(request.Priority),
		"max-retries": warren.WithMaxRetries(f.maxRetries),
	} {
		if cmd.Flags().Changed(flag) {
			request = request.With(option)
		}
	}
	if len(args) == 1 {
		return request, nil
	}
	if request.Args = []byte(args[1]); args[1] == "-" {
		text := transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop))
		request.Args, err = io.ReadAll(io.LimitReader(text, warren.MaxPayloadBytes+1))
	}
	if err == nil && len(request.Args) == 0 {
		err = fmt.Errorf("%w: args must be JSON, but they are empty", warren.ErrInvalidRequest)
	}
	return request, err
}
