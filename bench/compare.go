package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// workload is a use that systems are compared on.
type workload struct {
	name     string
	better   direction
	measure  measurement
	metrics  []metric // one for each figure that measure returns
	entrants []entrant
}

type measurement func(ctx context.Context, t *trial, s *system, d driver, jobs int) ([]float64, error)

type metric struct {
	unit string
	mark mark
}

// entrant is a system in a workload. A slow one gets fewer jobs, so that it takes a few seconds too.
type entrant struct {
	system  *system
	jobs    int
	tunings []tuning
}

// candidate is an entrant with one of its tunings, and what that has scored.
type candidate struct {
	system  *system
	jobs    int
	tuning  tuning
	samples [][]float64 // by metric
}

func (c *candidate) median(metric int) float64 { return percentile(c.samples[metric], 50) }

func compareSystems(ctx context.Context, l *lab) {
	runnable := map[*system]bool{}
	for _, w := range workloads(l.marks) {
		if !l.only.MatchString(w.name) {
			continue
		}
		var field []*candidate
		for _, e := range w.entrants {
			if _, known := runnable[e.system]; !known {
				runnable[e.system] = l.canRun(ctx, e.system)
			}
			if runnable[e.system] {
				field = append(field, w.candidates(l, e)...)
			}
		}
		for round := range l.rounds { // the systems take turns, so that a slow spell of the machine hits them all
			field = slices.DeleteFunc(field, func(c *candidate) bool { return !w.run(ctx, l, c, round) })
			if round == 0 {
				field = w.winners(field)
			}
		}
		w.tabulate(l.marks, field)
	}
}

func (l *lab) canRun(ctx context.Context, s *system) bool {
	if !l.systems.MatchString(s.name) {
		return false
	}
	if s.install != nil {
		if err := s.install(ctx); err != nil {
			note := fmt.Sprintf("%s is skipped: %v", s.name, err)
			progress("%s", note)
			l.marks.notes = append(l.marks.notes, note)
			return false
		}
	}
	return true
}

func (w workload) candidates(l *lab, e entrant) (field []*candidate) {
	for _, u := range e.tunings {
		if u.Slots > 0 {
			u.Slots = l.slots(u.Slots)
		}
		if !slices.ContainsFunc(field, func(c *candidate) bool { return c.tuning == u }) { // -slots can make two alike
			field = append(field, &candidate{system: e.system, jobs: l.count(e.jobs), tuning: u, samples: make([][]float64, len(w.metrics))})
		}
	}
	return field
}

func (w workload) run(ctx context.Context, l *lab, c *candidate, round int) (passed bool) {
	name := fmt.Sprintf("%s: round %d: %s (%s)", w.name, round+1, c.system.name, c.tuning)
	var figures []float64
	err := l.try(ctx, patience, func(ctx context.Context, t *trial) error {
		d, err := c.system.open(ctx, t, c.tuning)
		if err == nil {
			figures, err = w.measure(ctx, t, c.system, d, c.jobs)
		}
		return err
	})
	if !l.passed(name, err) {
		return false
	}
	for i, figure := range figures {
		c.samples[i] = append(c.samples[i], figure)
		name += fmt.Sprintf("  %s %s", formatFigure(figure), w.metrics[i].unit)
	}
	progress("%s", name)
	return true
}

// best is the system's best candidate by one metric.
func (w workload) best(field []*candidate, s *system, metric int) (best *candidate) {
	for _, c := range field {
		if c.system == s && (best == nil || w.better.beats(c.median(metric), best.median(metric))) {
			best = c
		}
	}
	return best
}

// winners are the candidates that are their system's best by any metric.
func (w workload) winners(field []*candidate) []*candidate {
	return slices.DeleteFunc(slices.Clone(field), func(c *candidate) bool {
		for metric := range w.metrics {
			if w.best(field, c.system, metric) == c {
				return false
			}
		}
		return true
	})
}

// tabulate gives each of Warren's modes a row for each metric, with the peers' figures beside it.
func (w workload) tabulate(marks *sheet, field []*candidate) {
	if len(field) == 0 {
		return
	}
	for _, c := range field {
		marks.notes = append(marks.notes, fmt.Sprintf("%s: %s ran %d jobs with %s", w.name, c.system.name, c.jobs, c.tuning))
	}
	for _, mode := range w.entrants {
		if mode.system.column != warrenColumn {
			continue
		}
		for i, m := range w.metrics {
			r := marks.row(rowName(w.name, mode.system, m.unit), m.mark)
			for _, e := range w.entrants {
				if c := w.best(field, e.system, i); c != nil && (e.system == mode.system || e.system.column != warrenColumn) {
					r.add(e.system.column, c.samples[i]...)
				}
			}
		}
	}
}

func rowName(workload string, mode *system, unit string) string {
	return fmt.Sprintf("%s, %s, %s", workload, strings.TrimPrefix(mode.name, warrenColumn+" "), unit)
}
