// Command bench measures Warren beside River, in one run against one private Postgres with fsync on, and then each of
// Warren's features by itself.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
)

var (
	jobs    = flag.Int("jobs", 300_000, "jobs in each drain")
	rounds  = flag.Int("rounds", 3, "measurements of each figure; the median is shown")
	slots   = flag.String("slots", "100,2000,10000", "the concurrencies to try")
	only    = flag.String("only", "", "measure only the systems or features whose names contain this")
	explain = flag.Bool("statements", false, "show the costliest SQL statements of each measurement")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this file")
)

// serverSettings size Postgres as for a small production server. Durability stays at its defaults.
var serverSettings = []string{"shared_buffers=1GB", "min_wal_size=2GB", "max_wal_size=4GB"}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	var concurrencies []int
	for text := range strings.SplitSeq(*slots, ",") {
		n, err := strconv.Atoi(text)
		if err != nil {
			return fmt.Errorf("-slots: %w", err)
		}
		concurrencies = append(concurrencies, n)
	}
	options := devstack.Options{PostgresSettings: serverSettings}
	if *explain {
		options.PostgresSettings = slices.Concat(serverSettings, statementSettings)
	}
	stack, err := devstack.Start(ctx, options)
	if err != nil {
		return err
	}
	defer stack.Close()
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	if !slices.ContainsFunc(features, func(f feature) bool { return *only != "" && strings.Contains(f.name, *only) }) {
		if err := compare(ctx, stack, concurrencies); err != nil || *only != "" {
			return err
		}
	}
	return timeFeatures(ctx, stack)
}

func compare(ctx context.Context, stack *devstack.Stack, concurrencies []int) error {
	systems := slices.DeleteFunc([]system{
		riverSystem(),
		warrenSystem(stack, warren.ModeAMQP), warrenSystem(stack, warren.ModeSTOMP), warrenSystem(stack, warren.ModePolling),
	}, func(s system) bool { return !strings.Contains(s.name, *only) })
	if len(systems) == 0 {
		return fmt.Errorf("-only: nothing is named %q", *only)
	}
	rates := map[figure][]float64{}
	for round := range *rounds { // the systems take turns, so that a slow spell of the machine hits them all
		for _, n := range concurrencies {
			for _, s := range systems {
				var rate float64
				err := inNewDatabase(ctx, stack.Postgres, func(url string, pool *pgxpool.Pool) (err error) {
					rate, err = drain(ctx, url, pool, s, *jobs, n)
					return err
				})
				if err != nil {
					return fmt.Errorf("%s: %w", s.name, err)
				}
				fmt.Fprintf(os.Stderr, "round %d: %s, %d slots: %.0f jobs/s\n", round+1, s.name, n, rate)
				rates[figure{s.name, n}] = append(rates[figure{s.name, n}], rate)
			}
		}
	}
	return report(systems, concurrencies, rates)
}

type figure struct {
	system string
	slots  int
}

func report(systems []system, concurrencies []int, rates map[figure][]float64) error {
	fmt.Printf("\nDrain %d no-op jobs, jobs/s, median of %d, on %d cores\n\n", *jobs, *rounds, runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "system")
	for _, n := range concurrencies {
		fmt.Fprintf(table, "\t%d slots", n)
	}
	fmt.Fprintf(table, "\tbest against best of %s\n", systems[0].name)
	var baseline float64
	for i, s := range systems {
		fmt.Fprint(table, s.name)
		var best float64
		for _, n := range concurrencies {
			sorted := slices.Sorted(slices.Values(rates[figure{s.name, n}]))
			median := sorted[len(sorted)/2]
			best = max(best, median)
			fmt.Fprintf(table, "\t%.0f", median)
		}
		if i == 0 {
			baseline = best
		}
		fmt.Fprintf(table, "\t%.1fx\n", best/baseline)
	}
	return table.Flush()
}
