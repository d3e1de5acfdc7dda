//go:build unix

// Command chaos tries to break Warren's guarantees. It runs real workers and producers against real servers,
// strikes them with a seeded schedule of faults, and then checks what they wrote down against the job tables.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// roleVariable tells a copy of this program to be a worker or a producer.
const roleVariable = "CHAOS_ROLE"

func main() {
	playRole()
	p := plan{deck: allFaults, faultLasts: 3300 * time.Millisecond}
	flag.IntVar(&p.jobs, "jobs", 1_000_000, "enqueue at least this many jobs")
	flag.IntVar(&p.keys, "keys", 10_000, "spread over this many keys")
	flag.IntVar(&p.faults, "faults", 200, "strike this many times")
	flag.Uint64Var(&p.seed, "seed", 1, "chooses the faults, their targets and the jobs")
	flag.Parse()
	exitWith(func(ctx context.Context) error { return p.run(ctx, os.Stdout) })
}

// playRole does not return if this process was started as a worker or a producer.
func playRole() {
	switch os.Getenv(roleVariable) {
	case "worker":
		exitWith(work)
	case "producer":
		exitWith(produce)
	}
}

func exitWith(role func(context.Context) error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := role(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
	os.Exit(0)
}
