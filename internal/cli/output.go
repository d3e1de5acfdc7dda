//go:build unix

package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

const jsonFlag = "json"

func wantsJSON(cmd *cobra.Command) bool {
	wanted, _ := cmd.Flags().GetBool(jsonFlag) // the root command defines it
	return wanted
}

func printJSON[T any](cmd *cobra.Command, value T) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	text := encoded.String()
	if toTerminal() { // JSON escapes only the ASCII controls
		text = escapeControls(text, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

var toTerminal = sync.OnceValue(func() bool { return term.IsTerminal(int(os.Stdout.Fd())) })

// printList prints JSON Lines as they come, or else a table.
func printList[T any](cmd *cobra.Command, items iter.Seq2[T, error], header string, cells func(T) []string) error {
	asJSON := wantsJSON(cmd)
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	if !asJSON {
		fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	}
	for item, err := range items {
		if err == nil && asJSON {
			err = printJSON(cmd, item)
		} else if err == nil {
			row := cells(item)
			for i, cell := range row {
				row[i] = cmp.Or(oneLine(cell, 60), "-")
			}
			_, err = fmt.Fprintln(table, strings.Join(row, "\t"))
		}
		if err != nil {
			return err
		}
	}
	return table.Flush()
}

// listOf turns the results of a call into what printList takes.
func listOf[T any](items []T, err error) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// printable spells out the control characters in users' text, so that it cannot drive the terminal.
// Line breaks stay.
func printable(text string) string {
	return escapeControls(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escapeControls(text string, escape func(rune) string) string {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(escape(r))
		}
	}
	return safe.String()
}

// indented is printable text whose further lines begin at a column, so that none can pass for a line of ours.
func indented(text string, column int) string {
	return strings.ReplaceAll(printable(text), "\n", "\n"+strings.Repeat(" ", column))
}

// oneLine is the printable start of a text, in at most width characters.
func oneLine(text string, width int) string {
	line, rest, _ := strings.Cut(text, "\n")
	if runes := []rune(printable(line)); len(runes) > width || rest != "" {
		return string(runes[:min(len(runes), width-1)]) + "…"
	}
	return printable(line)
}

func clock(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// jobRef is empty for no job.
func jobRef(id int64) string {
	if id == 0 {
		return ""
	}
	return strconv.FormatInt(id, 10)
}
