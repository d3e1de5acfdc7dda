package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
)

// site is a new installation of Warren in a trial's database.
type site struct {
	*trial
	cfg    warren.Config
	client *warren.Client
	// server is set by serve.
	server *server
}

func openSite(ctx context.Context, t *trial, mode warren.Mode) (s *site, err error) {
	// The level is the default's. Only the first few lines are shown, because some features fail thousands of jobs on purpose.
	log := zerolog.New(os.Stderr).Level(zerolog.WarnLevel).Sample(&zerolog.BurstSampler{Burst: 2, Period: time.Minute})
	s = &site{trial: t, cfg: warren.Config{
		DatabaseURL: t.url, Mode: mode, Namespace: rand.Text(), Logger: &log,
		AMQPURL: t.stack.RabbitMQ.AMQPURL(), STOMPURL: t.stack.RabbitMQ.STOMPURL(),
	}}
	if err := warren.Migrate(ctx, s.cfg); err != nil {
		return nil, err
	}
	if s.client, err = warren.Open(ctx, s.cfg); err != nil {
		return nil, err
	}
	t.atEnd(s.client.Close)
	return s, nil
}

// trySite runs a trial of Warren alone, in amqp mode.
func (l *lab) trySite(ctx context.Context, limit time.Duration, use func(context.Context, *site) error) error {
	return l.try(ctx, limit, func(ctx context.Context, t *trial) error {
		s, err := openSite(ctx, t, warren.ModeAMQP)
		if err != nil {
			return err
		}
		return use(ctx, s)
	})
}

func (s *site) enqueueMany(ctx context.Context, jobs, chunk, callers int, request func(n int) warren.Request) error {
	return inChunks(jobs, chunk, callers, request, func(requests []warren.Request) error {
		_, err := s.client.EnqueueMany(ctx, requests)
		return err
	})
}

type handler func(context.Context, *warren.Run[noopArgs]) error

func succeed(context.Context, *warren.Run[noopArgs]) error { return nil }

// work runs a worker in this process.
func (s *site) work(ctx context.Context, slots int, handle handler) (stop func()) {
	return s.background(ctx, func(ctx context.Context) error {
		worker, err := s.client.NewWorker(warren.WorkerConfig{Concurrency: s.slots(slots)})
		if err != nil {
			return err
		}
		noop.Handle(worker, func(ctx context.Context, run *warren.Run[noopArgs]) error {
			s.handle(run.Args)
			return handle(ctx, run)
		})
		return worker.Run(ctx)
	})
}

// drained waits until every job has ended.
func (s *site) drained(ctx context.Context) error { return s.awaitOutcomes(ctx, warrenAMQP, 0) }

// expectJobs fails unless exactly so many rows of the public view meet the condition.
func (s *site) expectJobs(ctx context.Context, jobs int, condition string) error {
	return s.expect(ctx, jobs, "select count(*) from warren.jobs where "+condition)
}

// command runs one of the lab's programs against the site. The settings of whoever runs the benchmark do not reach it.
func (s *site) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, s.path(program), args...)
	cmd.Dir = s.dir
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "WARREN_") }),
		"WARREN_DATABASE_URL="+s.cfg.DatabaseURL, "WARREN_AMQP_URL="+s.cfg.AMQPURL, "WARREN_NAMESPACE="+s.cfg.Namespace)
	return cmd
}

// produce runs warren-producer to its end, and returns what it printed.
func (s *site) produce(ctx context.Context, args ...string) ([]byte, error) {
	output, err := s.command(ctx, stockProducer, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("%s %s: %w: %s", stockProducer, args[0], err, exit.Stderr)
	}
	return output, err
}

// workerProcess is a worker in a process of its own.
type workerProcess struct {
	program  string
	args     []string
	slots    int
	settings []string // further environment variables
}

func (s *site) startProcess(ctx context.Context, w workerProcess) (*child, error) {
	cmd := s.command(ctx, w.program, w.args...)
	cmd.Env = slices.Concat(cmd.Env, w.settings, []string{fmt.Sprint("WARREN_CONCURRENCY=", w.slots)})
	if w.program == goWorker { // the stock worker logs a line for each job
		cmd.Stderr = os.Stderr
	}
	return s.spawn(ctx, cmd)
}

// awaitWorkers waits until so many workers have registered.
func (s *site) awaitWorkers(ctx context.Context, count int) error {
	return poll(ctx, 20*time.Millisecond, func() (bool, error) {
		workers, err := s.client.Workers(ctx)
		return len(workers) >= count, err
	})
}
