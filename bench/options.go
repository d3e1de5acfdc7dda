package main

import (
	"cmp"
	"flag"
	"regexp"
	"time"
)

// options are the command line's flags.
type options struct {
	only, systems      regexp.Regexp
	scale              float64
	rounds, longRounds int
	forcedSlots        int
	statements         bool
	cpuProfile         string
}

func parseOptions() (o options) {
	everything := regexp.MustCompile("")
	flag.TextVar(&o.only, "only", everything, "measure only the workloads and features whose names match this `regexp`")
	flag.TextVar(&o.systems, "systems", everything,
		"measure only the systems that match this `regexp`: Warren amqp, Warren stomp, Warren polling, River, graphile-worker")
	flag.Float64Var(&o.scale, "scale", 1, "multiply every size and duration by this; 0.02 only shows that the benchmark works")
	flag.IntVar(&o.rounds, "rounds", 3, "measurements of each figure; the median is shown")
	flag.IntVar(&o.longRounds, "long-rounds", 1, "the same for the sustained load, the large database and the idle worker")
	flag.IntVar(&o.forcedSlots, "slots", 0, "give every timed worker this concurrency, whatever the name of its row says")
	flag.BoolVar(&o.statements, "statements", false, "show the costliest SQL statements of each measurement")
	flag.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile of this process to this `file`")
	flag.Parse()
	return o
}

// count scales a number of jobs or keys, but keeps enough of them for a workload to have its shape.
func (o *options) count(full int) int { return max(min(full, 20), int(float64(full)*o.scale)) }

// duration scales a length of time, to no less than a second.
func (o *options) duration(full time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(full)*o.scale))
}

func (o *options) slots(usual int) int { return cmp.Or(o.forcedSlots, usual) }
