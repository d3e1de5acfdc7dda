//go:build unix

package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/control"
)

// controller is the command for one action, by id or by filter.
type controller struct {
	control.Action
	filter  warren.Filter
	confirm bool
}

func controlCommands() (commands []*cobra.Command) {
	for _, action := range control.Actions {
		c := &controller{Action: action}
		cmd := &cobra.Command{
			Use: c.Verb + " [ID...]", Short: c.Summary, RunE: withDatabase(c.run),
			Long: c.Summary + ". Give ids, or filters: with those it is a dry run unless you add --confirm.",
		}
		filterFlags(cmd, &c.filter, 0)
		cmd.Flags().BoolVar(&c.confirm, "confirm", false, "really act on the jobs that the filters match")
		commands = append(commands, cmd)
	}
	return commands
}

func (c *controller) run(cmd *cobra.Command, client *warren.Client, args []string) error {
	for _, flag := range []string{"state", "kind", "queue", "key", "batch"} {
		if f := cmd.Flag(flag); f.Changed && f.Value.String() == "" { // as from an unset shell variable
			return fmt.Errorf("%w: --%s is empty, which would match every job", errUsage, flag)
		}
	}
	if filtered := c.filter != (warren.Filter{}); filtered == (len(args) > 0) {
		return fmt.Errorf("%w: give either ids or filters", errUsage)
	} else if !filtered {
		return c.byID(cmd, client, args)
	}
	tally, err := c.OnMatching(cmd.Context(), client, c.filter, c.confirm)
	if err != nil {
		return err
	}
	return printTally(cmd, tally, c.Past)
}

// byID acts on none unless all of the ids name jobs, and fails if it could not act on one.
func (c *controller) byID(cmd *cobra.Command, client *warren.Client, args []string) error {
	var jobs []warren.Job
	var ids []int64
	for _, arg := range args {
		id, err := parseID(arg)
		if err != nil {
			return err
		}
		job, err := client.Job(cmd.Context(), id)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(jobs, func(other warren.Job) bool { return other.FirstJobID == job.FirstJobID }) {
			jobs, ids = append(jobs, warren.Job{ID: id, FirstJobID: job.FirstJobID, Current: job.Current}), append(ids, id)
		}
	}
	done, err := c.Do(client, cmd.Context(), ids...)
	if err != nil {
		return err
	}
	err = printTally(cmd, control.Tally{Count: len(done)}, c.Past)
	for _, job := range jobs {
		if !slices.Contains(done, job.ID) {
			cmd.PrintErrf("job %d was not %s: it is %s\n", job.ID, c.Past, job.Current.State)
			err = exitStatus(exitFailure)
		}
	}
	return err
}

func printTally(cmd *cobra.Command, t control.Tally, done string) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, t)
	}
	jobs := fmt.Sprint(t.Count, " jobs")
	if t.Count == 1 {
		jobs = "1 job"
	}
	if t.DryRun {
		done = "would be " + done + "; add --confirm to do it"
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), jobs, done)
	return err
}

func jobsPurgeCommand() *cobra.Command {
	var olderThan time.Duration
	var confirm bool
	cmd := &cobra.Command{
		Use: "purge --older-than DURATION", Short: "Remove jobs that ended long ago, with all their attempts", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			if !cmd.Flags().Changed("older-than") {
				return fmt.Errorf("%w: --older-than is required, like 168h", errUsage)
			}
			chains, err := client.Purge(cmd.Context(), olderThan, !confirm)
			if err != nil {
				return err
			}
			return printTally(cmd, control.Tally{Count: chains, DryRun: !confirm}, "purged")
		}),
	}
	cmd.Flags().DurationVar(&olderThan, "older-than", 0, "only those that ended longer ago than this, like 168h")
	cmd.Flags().BoolVar(&confirm, "confirm", false, "really remove them")
	return cmd
}
