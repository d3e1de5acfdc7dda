//go:build unix

// Command holds is Warren's demo. A library's circulation desks change holds in a burst, three worker processes
// keep each record's holds queue up to date, one job is flaky, and one worker is killed.
//
// rebuild.go and desk.go are the parts that an application would have.
package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
)

//go:embed catalogue.sql
var catalogue string

const desks, changesPerDesk = 4, 500

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	role := run
	if slices.Contains(os.Args, "worker") {
		role = work
	}
	err := role(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	pool   *pgxpool.Pool
	client *warren.Client
}

func run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	fmt.Println("Starting a private PostgreSQL and RabbitMQ...")
	stack, err := devstack.Start(ctx, devstack.Options{})
	if err != nil {
		return err
	}
	defer stack.Close()
	cfg := warren.Config{DatabaseURL: stack.Postgres.URL("postgres"), AMQPURL: stack.RabbitMQ.AMQPURL(), AutoMigrate: true}
	var d demo
	if d.pool, err = pgxpool.New(ctx, cfg.DatabaseURL); err != nil {
		return err
	}
	defer d.pool.Close()
	if _, err := d.pool.Exec(ctx, catalogue); err != nil {
		return err
	}
	if d.client, err = warren.New(ctx, d.pool, cfg); err != nil {
		return err
	}
	defer d.client.Close()

	var victim *os.Process
	for range 3 {
		worker, err := startWorker(ctx, cfg)
		if err != nil {
			return err
		}
		defer stopWorker(worker)
		victim = worker.Process
	}
	if err := d.until(ctx, "select count(*) = 3 from warren.worker where mode = 'amqp'"); err != nil {
		return err
	}
	if err := d.burst(ctx, victim); err != nil {
		return err
	}
	return d.report(ctx)
}

func startWorker(ctx context.Context, cfg warren.Config) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	worker := exec.CommandContext(ctx, self, "worker")
	worker.Stderr = os.Stderr
	worker.Env = []string{ // a shorter lease and retry delay than the defaults, to keep the demo short
		"WARREN_DATABASE_URL=" + cfg.DatabaseURL, "WARREN_AMQP_URL=" + cfg.AMQPURL,
		"WARREN_CONCURRENCY=4", "WARREN_LEASE=3s", "WARREN_RETRY_DELAY=1s",
	}
	return worker, worker.Start()
}

func stopWorker(worker *exec.Cmd) {
	_ = worker.Process.Signal(syscall.SIGTERM)
	_ = worker.Wait() // one of them was killed
}

// burst makes the changes, kills the victim while it has jobs, and waits until all is quiet.
func (d *demo) burst(ctx context.Context, victim *os.Process) error {
	fmt.Printf("Three workers are up. %d desks make %d hold changes on %d records...\n", desks, desks*changesPerDesk, records)
	if _, err := d.client.Enqueue(ctx, notify.Request(struct{}{})); err != nil {
		return err
	}
	group, busy := errgroup.WithContext(ctx)
	for seed := range uint64(desks) {
		group.Go(func() error { return d.desk(busy, seed, changesPerDesk) })
	}
	group.Go(func() error {
		err := d.until(busy, `select (select count(*) from warren.jobs) > $1 and exists (
			select from warren.jobs where ended_at is null and kind = 'rebuild_holds' and worker like $2
			and started_at > now() - interval '50 ms')`, desks*changesPerDesk/3, fmt.Sprintf("%%:%d:%%", victim.Pid))
		if err != nil {
			return err
		}
		fmt.Printf("Killing worker process %d in the middle of a rebuild.\n", victim.Pid)
		return victim.Kill()
	})
	if err := group.Wait(); err != nil {
		return err
	}
	return d.until(ctx, "select not exists (select from warren.jobs where ended_at is null)")
}

func (d *demo) until(ctx context.Context, condition string, params ...any) error {
	for ; ; time.Sleep(10 * time.Millisecond) {
		var met bool
		if err := d.pool.QueryRow(ctx, condition, params...).Scan(&met); err != nil || met {
			return err
		}
	}
}
