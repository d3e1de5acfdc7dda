// Command worker is the least Go program that works the benchmark's jobs, for the measurements that need a process of its own.
// It takes its settings from the environment, and reports on standard output as child.go expects.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/warrenjobs/warren"
)

type args struct {
	N int `json:"n"`
}

func main() {
	hold := flag.Bool("hold", false, "keep each job running until the process ends")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx, *hold)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, hold bool) error {
	cfg, err := warren.ConfigFromEnv()
	if err != nil {
		return err
	}
	workerCfg, err := warren.WorkerConfigFromEnv()
	if err != nil {
		return err
	}
	client, err := warren.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	worker, err := client.NewWorker(workerCfg)
	if err != nil {
		return err
	}
	var unreported atomic.Int64
	warren.NewKind[args]("noop").Handle(worker, func(context.Context, *warren.Run[args]) error {
		if unreported.Add(1) == 1 { // a ticker would count against the idle worker's CPU
			time.AfterFunc(5*time.Millisecond, func() { fmt.Printf(`{"handled":%d}`+"\n", unreported.Swap(0)) })
		}
		if hold {
			<-ctx.Done()
		}
		return nil
	})
	return worker.Run(ctx)
}
