//go:build unix

package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
)

// variables is every one that Warren reads or gives to a command.
var variables = strings.Fields(`DATABASE_URL MODE AMQP_URL STOMP_URL NAMESPACE AUTO_MIGRATE LEASE QUEUES CONCURRENCY
	DEFAULT_MAX_RETRIES RETRY_DELAY POLL_INTERVAL SHUTDOWN_GRACE RETENTION RETENTION_FAILED HANDLERS HTTP_ADDR ADMIN_TOKEN
	APP_TOKEN METRICS_ADDR LOG_LEVEL LOG_FORMAT JOB_ID FIRST_JOB_ID JOB_KIND JOB_KEY JOB_RETRIES LOCK_TOKEN`)

func doctorCommand() *cobra.Command {
	var handlers string
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check the settings, the database, the broker and the fleet, and say how to mend each", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readWorkerSettings(handlers)
			if err != nil {
				return printFindings(cmd, []warren.Finding{{
					Topic: "settings", Level: warren.LevelError, Text: err.Error(), Remedy: "Correct that variable, and run this again.",
				}})
			}
			return printFindings(cmd, slices.Concat(checkVariables(), checkHandlers(s.handlers),
				warren.Diagnose(cmd.Context(), s.Config, s.worker.Queues...)))
		},
	}
	handlersFlag(cmd, &handlers)
	cmd.Flags().Bool(jsonFlag, false, "print one JSON object a line")
	return cmd
}

func checkVariables() (findings []warren.Finding) {
	for _, entry := range slices.Sorted(slices.Values(os.Environ())) {
		variable, _, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, "WARREN_")
		injected := strings.Contains(variable, "_PORT") || strings.Contains(variable, "_SERVICE_") // by Kubernetes
		if ours && !injected && !slices.Contains(variables, name) {
			findings = append(findings, warren.Finding{
				Topic: "settings", Level: warren.LevelWarning, Text: variable + " is not a setting of Warren's, so it is ignored",
				Remedy: "Check its spelling against docs/configuration.md.",
			})
		}
	}
	return findings
}

func checkHandlers(path string) []warren.Finding {
	finding := warren.Finding{Topic: "handlers", Level: warren.LevelInfo, Text: path + " is well formed, and its programs are there"}
	if _, err := command.Load(path); path == defaultHandlers && errors.Is(err, fs.ErrNotExist) {
		finding.Text = "there is no " + path + " here; only `warren-worker run` needs one"
	} else if err != nil {
		finding.Level, finding.Text, finding.Remedy = warren.LevelError, err.Error(), "Correct the file, or name another with --handlers."
	}
	return []warren.Finding{finding}
}

// printFindings fails if any is an error.
func printFindings(cmd *cobra.Command, findings []warren.Finding) (err error) {
	marks := map[warren.Level]string{warren.LevelInfo: "ok", warren.LevelWarning: "WARN", warren.LevelError: "FAIL"}
	for _, f := range findings {
		if f.Level == warren.LevelError {
			err = exitStatus(exitFailure)
		}
		if wantsJSON(cmd) {
			if err := printJSON(cmd, f); err != nil {
				return err
			}
			continue
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%-5s %-9s %s\n", marks[f.Level], f.Topic, indented(strings.TrimSpace(f.Text+"\n"+f.Remedy), 16))
	}
	return err
}
