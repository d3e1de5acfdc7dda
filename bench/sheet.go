package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// unmeasured stands for a figure that was not taken. Whatever is computed from it is unmeasured too.
var unmeasured = math.NaN()

// sheet is a table of results.
type sheet struct {
	title   string
	columns []string
	// judged are the columns that the rows' marks apply to.
	judged []string
	rows   []*row
	notes  []string
}

type row struct {
	name    string
	mark    mark
	samples map[string][]float64 // by column
}

func (s *sheet) index(name string) int {
	return slices.IndexFunc(s.rows, func(r *row) bool { return r.name == name })
}

func (s *sheet) figure(name, column string) float64 {
	if i := s.index(name); i >= 0 {
		return s.rows[i].median(column)
	}
	return unmeasured
}

// row finds the row with the name, or adds it.
func (s *sheet) row(name string, m mark) *row {
	if i := s.index(name); i >= 0 {
		return s.rows[i]
	}
	r := &row{name: name, mark: m, samples: map[string][]float64{}}
	s.rows = append(s.rows, r)
	return r
}

func (r *row) add(column string, samples ...float64) {
	r.samples[column] = append(r.samples[column], samples...)
}

func (r *row) median(column string) float64 { return percentile(r.samples[column], 50) }

// record adds one of Warren's figures to the table of marks.
func (l *lab) record(name string, m mark, figure float64) {
	progress("%s: %s", name, formatFigure(figure))
	l.marks.row(name, m).add(warrenColumn, figure)
}

func (s *sheet) print() error {
	if len(s.rows) == 0 {
		return nil
	}
	fmt.Printf("\n%s\n\n", s.title)
	if len(s.notes) > 0 {
		fmt.Printf("%s\n\n", strings.Join(s.notes, "\n"))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	header := slices.Concat([]string{"workload"}, s.columns)
	if len(s.judged) > 0 {
		header = append(header, "mark", "met")
	}
	fmt.Fprintln(table, strings.Join(header, "\t"))
	for _, r := range s.rows {
		cells := []string{r.name}
		for _, column := range s.columns {
			cells = append(cells, formatFigure(r.median(column)))
		}
		if len(s.judged) > 0 {
			cells = append(cells, r.mark.describe(r), r.mark.verdict(r, s.judged))
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	return table.Flush()
}

func formatFigure(figure float64) string {
	switch {
	case math.IsNaN(figure):
		return "-"
	case figure < 100:
		return strconv.FormatFloat(math.Round(figure*100)/100, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(figure, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
