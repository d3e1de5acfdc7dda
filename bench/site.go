package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
)

// site is a fresh installation in amqp mode, with the two programs in dir.
type site struct {
	cfg     warren.Config
	client  *warren.Client
	pool    *pgxpool.Pool
	dir     string
	address string
	slots   int
	started []*exec.Cmd
}

// timeFeatures measures each feature once, in a database of its own.
func timeFeatures(ctx context.Context, stack *devstack.Stack) error {
	dir, err := os.MkdirTemp("", "warren-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", dir, "./cmd/worker", "./cmd/producer")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the programs: %w\n%s", err, output)
	}
	fmt.Printf("\nWarren's features in amqp mode, one run each\n\n%-48s %8s %8s\n", "", "jobs", "jobs/s")
	for _, f := range features {
		if !strings.Contains(f.name, *only) {
			continue
		}
		err := inNewDatabase(ctx, stack.Postgres, func(url string, pool *pgxpool.Pool) (err error) {
			s := &site{pool: pool, dir: dir, cfg: warren.Config{DatabaseURL: url, AMQPURL: stack.RabbitMQ.AMQPURL(), Namespace: rand.Text()}}
			if err := warren.Migrate(ctx, s.cfg); err != nil {
				return err
			}
			if s.client, err = warren.Open(ctx, s.cfg); err != nil {
				return err
			}
			defer s.close()
			rate, err := f.measure(ctx, s)
			if err == nil {
				fmt.Printf("%-48s %8d %8.0f\n", f.name, f.jobs, rate)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

func (s *site) close() {
	for _, cmd := range s.started {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait() // it was only there to be timed
	}
	s.client.Close()
}

func (s *site) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.dir, program), args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(),
		"WARREN_DATABASE_URL="+s.cfg.DatabaseURL, "WARREN_AMQP_URL="+s.cfg.AMQPURL, "WARREN_NAMESPACE="+s.cfg.Namespace,
		"WARREN_HTTP_ADDR="+s.address, "WARREN_ADMIN_TOKEN="+s.cfg.Namespace, fmt.Sprint("WARREN_CONCURRENCY=", s.slots))
	return cmd
}

func (s *site) start(ctx context.Context, program string, args ...string) error {
	cmd := s.command(ctx, program, args...)
	if err := cmd.Start(); err != nil {
		return err
	}
	s.started = append(s.started, cmd)
	return nil
}

// until polls no more than a twentieth of the time, so as not to slow what it waits for.
func (s *site) until(ctx context.Context, condition string, params ...any) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for {
		var met bool
		began := time.Now()
		if err := s.pool.QueryRow(ctx, condition, params...).Scan(&met); err != nil || met {
			return err
		}
		time.Sleep(min(max(10*time.Millisecond, 20*time.Since(began)), 100*time.Millisecond))
	}
}

func (s *site) drained(ctx context.Context) error {
	return s.until(ctx, "select not exists (select from warren.jobs where ended_at is null)")
}

// whileWorking runs a Go worker until produce has returned and every job has ended.
func (s *site) whileWorking(ctx context.Context, slots int, produce func() error) error {
	working, stop := context.WithCancel(ctx)
	var worker errgroup.Group
	worker.Go(func() error { return warrenInstance{s.client}.work(working, slots, func() {}) })
	err := produce()
	if err == nil {
		err = s.drained(ctx)
	}
	stop()
	return errors.Join(err, worker.Wait())
}

// callers shares the jobs out among 32 goroutines.
func callers(jobs int, call func(n int) error) error {
	const count = 32
	var group errgroup.Group
	for first := range count {
		group.Go(func() (err error) {
			for n := first; n < jobs && err == nil; n += count {
				err = call(n)
			}
			return err
		})
	}
	return group.Wait()
}
