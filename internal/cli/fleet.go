//go:build unix

package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

func workersListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the workers", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			return printList(cmd, listOf(client.Workers(cmd.Context())), "ID STATE MODE RUNNING QUEUES KINDS SEEN", workerCells)
		}),
	}
}

func workerCells(w warren.WorkerInfo) []string {
	state := "alive"
	if !w.Alive {
		state = "lost"
	} else if len(w.Stuck) > 0 {
		state = fmt.Sprintf("stuck in jobs %v", w.Stuck)
	}
	return []string{
		w.ID, state, string(w.Mode), fmt.Sprintf("%d/%d", w.Running, w.Concurrency), strings.Join(w.Queues, ","),
		strings.Join(w.Kinds, ","), clock(w.SeenAt),
	}
}

func schedulesListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "list", Short: "List the schedules", Args: cobra.NoArgs,
		RunE: withDatabase(func(cmd *cobra.Command, client *warren.Client, _ []string) error {
			return printList(cmd, listOf(client.Schedules(cmd.Context())), "NAME CRON TIMEZONE KIND NEXT LAST JOB",
				func(s warren.ScheduleInfo) []string {
					next := clock(s.NextAt)
					if !s.Active {
						next = "no worker has it"
					}
					return []string{s.Name, s.Cron, s.Timezone, s.Kind, next, clock(s.LastAt), jobRef(s.LastJobID)}
				})
		}),
	}
}
