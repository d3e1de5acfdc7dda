package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren/internal/devstack"
)

// serverSettings size Postgres as for a small production server. Durability stays at its defaults.
var serverSettings = []string{"shared_buffers=1GB", "min_wal_size=2GB", "max_wal_size=4GB"}

// The programs that the lab builds.
const (
	stockProducer = "warren-producer"
	stockWorker   = "warren-worker"
	goWorker      = "go-worker"
)

var programSources = map[string]string{stockProducer: "../cmd/producer", stockWorker: "../cmd/worker", goWorker: "./worker"}

// lab is what all measurements share: the servers, the programs and the results.
type lab struct {
	options
	stack *devstack.Stack
	dir   string // holds the programs, and is where they run

	marks, reads, features *sheet
	trials                 int
	failures               []error
}

func openLab(ctx context.Context, opts options) (l *lab, err error) {
	l = &lab{options: opts}
	l.marks = &sheet{
		title: fmt.Sprintf("On %d cores at scale %g: medians of %d, but of %d for the sustained, large and idle rows",
			runtime.NumCPU(), opts.scale, opts.rounds, opts.longRounds),
		columns: []string{warrenColumn, riverSystem.column, graphileSystem.column}, judged: []string{warrenColumn},
	}
	l.reads, l.features = newReadSheet(), newFeatureSheet()
	if l.dir, err = os.MkdirTemp("", "warren-bench-"); err != nil {
		return nil, err
	}
	settings := serverSettings
	if opts.statements {
		settings = slices.Concat(settings, statementSettings)
	}
	var building errgroup.Group
	building.Go(func() error { return l.build(ctx) })
	l.stack, err = devstack.Start(ctx, devstack.Options{PostgresSettings: settings})
	if err := errors.Join(err, building.Wait()); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *lab) close() {
	err := os.RemoveAll(l.dir)
	if l.stack != nil {
		err = errors.Join(err, l.stack.Close())
	}
	if err != nil {
		progress("clean up: %v", err)
	}
}

func (l *lab) build(ctx context.Context) error {
	for program, source := range programSources {
		if output, err := exec.CommandContext(ctx, "go", "build", "-C", source, "-o", l.path(program)).CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", program, err, output)
		}
	}
	return nil
}

func (l *lab) path(file string) string { return filepath.Join(l.dir, file) }

// passed keeps a measurement's failure for the end of the run, so that it does not cost the other figures.
func (l *lab) passed(name string, err error) bool {
	if err != nil && !errors.Is(err, context.Canceled) {
		progress("FAILED %s: %v", name, err)
		l.failures = append(l.failures, fmt.Errorf("%s: %w", name, err))
	}
	return err == nil
}

// repeatLong takes one of the long measurements, if it is wanted.
func (l *lab) repeatLong(name string, measure func() error) {
	for round := 0; round < l.longRounds && l.only.MatchString(name); round++ {
		l.passed(name, measure())
	}
}
