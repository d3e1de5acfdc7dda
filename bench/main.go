// Command bench measures Warren beside River and graphile-worker, in one run against one private Postgres with fsync on.
// It goes on to Warren alone: under a long load, on a large database, and feature by feature.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"
)

func main() {
	opts := parseOptions()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, opts)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, opts options) error {
	if opts.scale <= 0 || opts.rounds < 1 || opts.longRounds < 1 || opts.forcedSlots < 0 || flag.NArg() > 0 {
		return errors.New("-scale, -rounds, -long-rounds and -slots must be positive, and there are no arguments; see -h")
	}
	l, err := openLab(ctx, opts)
	if err != nil {
		return err
	}
	defer l.close()
	if opts.cpuProfile != "" {
		file, err := os.Create(opts.cpuProfile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	parts := []func(context.Context, *lab){compareSystems}
	if opts.systems.MatchString(warrenAMQP.name) {
		parts = append(parts, measureSustained, measureLarge, measureIdle, measureFeatures)
	}
	began := time.Now()
	for _, part := range parts {
		before := l.trials
		if part(ctx, l); l.trials > before {
			progress("%s so far", time.Since(began).Round(time.Second))
		}
	}
	if l.trials == 0 {
		return errors.New("-only and -systems leave nothing to measure")
	}
	return errors.Join(l.features.print(), l.reads.print(), l.marks.print(), errors.Join(l.failures...), ctx.Err())
}

// progress goes to standard error, so that standard output is only the tables.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
