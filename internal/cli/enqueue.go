//go:build unix

package cli

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warrenjobs/warren"
)

type enqueueFlags struct {
	request        warren.Request
	maxRetries     int
	metadata, file string
	wait           bool
	waitTimeout    time.Duration
}

func enqueueCommand() *cobra.Command {
	var f enqueueFlags
	cmd := &cobra.Command{
		Use:   "enqueue KIND [ARGS_JSON] | --file FILE",
		Short: "Store a job and print its id",
		Long: "Store a job and print its id. If ARGS_JSON is -, the args are read from standard input.\n" +
			"With --file, store a request for each line of JSON, all or none, and print their ids.",
		Example: `  warren-producer enqueue rebuild_holds '{"biblio":42}' --key holds:42 --latest`,
		Args: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("file") {
				return cobra.RangeArgs(1, 2)(cmd, args)
			}
			var err error
			cmd.Flags().Visit(func(flag *pflag.Flag) {
				if flag.Name != "file" && flag.Name != "batch" && flag.Name != jsonFlag {
					err = fmt.Errorf("--%s does not go with --file: put it in the requests", flag.Name)
				}
			})
			return cmp.Or(err, cobra.NoArgs(cmd, args))
		},
		RunE: withBroker(f.enqueue),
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
	flags.StringVar(&f.request.IdempotencyKey, "idempotency-key", "", "sent again with this key, the request gives the first job")
	flags.Int64SliceVar(&f.request.After, "after", nil, "wait until the jobs with these `ids` have succeeded")
	flags.StringVar(&f.request.Batch, "batch", "", "a label for listing, awaiting and cancelling jobs together")
	flags.StringVar(&f.file, "file", "", "a file of JSON Lines, or - for standard input")
	flags.BoolVar(&f.wait, "wait", false, "wait until the job has ended, and fail unless it succeeded")
	flags.DurationVar(&f.waitTimeout, "wait-timeout", 0, "wait, but exit with 75 after this long")
	return cmd
}

func (f *enqueueFlags) enqueue(cmd *cobra.Command, client *warren.Client, args []string) error {
	if cmd.Flags().Changed("file") {
		return enqueueFile(cmd, client, f.file, f.request.Batch)
	}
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
	if enqueued.Duplicate {
		cmd.PrintErrln("the idempotency key is that of this earlier job")
	} else {
		warnIfUnserved(cmd, client, request.Kind, request.Queue)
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
	job.Duplicate = enqueued.Duplicate
	return printJSON(cmd, job)
}

func warnIfUnserved(cmd *cobra.Command, client *warren.Client, kind, queue string) {
	queue = cmp.Or(queue, "default")
	if served, err := client.Served(cmd.Context(), kind, queue); err == nil && !served {
		cmd.PrintErrf("warning: no live worker serves kind %q on queue %q; its jobs wait for one\n", kind, queue)
	}
}

func (f *enqueueFlags) build(cmd *cobra.Command, args []string) (request warren.Request, err error) {
	request = f.request
	request.Kind, request.Metadata = args[0], []byte(f.metadata)
	for flag, option := range map[string]warren.Option{ // these know a zero that was typed from one that was not
		"key": warren.WithKey(request.Key), "priority": warren.WithPriority(request.Priority),
		"max-retries": warren.WithMaxRetries(f.maxRetries), "idempotency-key": warren.WithIdempotencyKey(request.IdempotencyKey),
	} {
		if cmd.Flags().Changed(flag) {
			request = request.With(option)
		}
	}
	if len(args) == 1 {
		return request, nil
	}
	if request.Args = []byte(args[1]); args[1] == "-" {
		request.Args, err = io.ReadAll(io.LimitReader(asUTF8(cmd.InOrStdin()), warren.MaxPayloadBytes+1))
	}
	if err == nil && len(request.Args) == 0 {
		err = fmt.Errorf("%w: args must be JSON, but they are empty", warren.ErrInvalidRequest)
	}
	return request, err
}

// asUTF8 drops a byte-order mark, and converts what one says is UTF-16.
func asUTF8(saved io.Reader) io.Reader {
	return transform.NewReader(saved, unicode.BOMOverride(transform.Nop))
}
