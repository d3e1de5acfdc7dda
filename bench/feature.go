package main

import (
	"context"
	"fmt"
)

// step is a part of a feature's measurement.
type step func(ctx context.Context, s *site, jobs int) error

// feature is one use of Warren to time. Only run is timed; verify proves that it did its work.
type feature struct {
	name                 string
	jobs                 int
	prepare, run, verify step
	// argsBytes is set where the size of the args is the point.
	argsBytes int
}

const jobsColumn, megabyteRate = "jobs", "MB/s"

func newFeatureSheet() *sheet {
	return &sheet{title: "Warren's features in amqp mode, one run each", columns: []string{jobsColumn, jobRate, megabyteRate}}
}

func measureFeatures(ctx context.Context, l *lab) {
	for _, f := range features(l) {
		if l.only.MatchString(f.name) {
			l.passed(f.name, l.trySite(ctx, patience, f.measure))
		}
	}
}

func (f feature) measure(ctx context.Context, s *site) error {
	jobs := s.count(f.jobs)
	if f.prepare != nil {
		if err := f.prepare(ctx, s, jobs); err != nil {
			return fmt.Errorf("prepare: %w", err)
		}
	}
	rate, err := s.rate(ctx, jobs, func() error { return f.run(ctx, s, jobs) })
	if err != nil {
		return err
	}
	if err := f.verify(ctx, s, jobs); err != nil {
		return err
	}
	progress("%s: %s %s", f.name, formatFigure(rate), jobRate)
	r := s.features.row(f.name, mark{})
	r.add(jobsColumn, float64(jobs))
	r.add(jobRate, rate)
	if f.argsBytes > 0 {
		r.add(megabyteRate, rate*float64(f.argsBytes)/1e6)
	}
	return nil
}

func (s *site) run(ctx context.Context, jobs int, steps ...step) error {
	for _, next := range steps {
		if err := next(ctx, s, jobs); err != nil {
			return err
		}
	}
	return nil
}

func inTurn(steps ...step) step {
	return func(ctx context.Context, s *site, jobs int) error { return s.run(ctx, jobs, steps...) }
}

// Conditions on a row of warren.jobs.
const waiting, succeeded = "ended_at is null", "state = 'succeeded'"

// all verifies that there is one attempt for each job that meets the condition.
func all(condition string) step {
	return func(ctx context.Context, s *site, jobs int) error { return s.expectJobs(ctx, jobs, condition) }
}
