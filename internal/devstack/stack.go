//go:build unix

// Package devstack runs a private PostgreSQL and a private RabbitMQ on loopback ports, from the binaries
// installed on the system. It never touches the system's own instances or their data.
package devstack

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// ErrNotInstalled reports that a server's binaries were not found.
var ErrNotInstalled = errors.New("not installed")

// Stack is both servers, with their data under one folder.
type Stack struct {
	Postgres *Postgres
	RabbitMQ *RabbitMQ // nil if it was not asked for

	lock      *os.File
	temporary string
}

// Options says which servers a Stack has and where they keep their data.
type Options struct {
	// Dir keeps the data between runs. If empty, the data goes in a temporary folder that Close removes.
	Dir string
	// WithoutRabbitMQ starts PostgreSQL alone.
	WithoutRabbitMQ bool
	// The servers' further Settings.
	PostgresSettings, RabbitMQSettings []string
}

// Start starts the servers side by side and returns when they accept connections.
func Start(ctx context.Context, opts Options) (*Stack, error) {
	s := &Stack{}
	if err := s.start(ctx, opts); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stack) start(ctx context.Context, opts Options) error {
	dir, err := s.claimDir(opts.Dir)
	if err != nil {
		return err
	}
	if s.Postgres, err = NewPostgres(filepath.Join(dir, "postgres")); err != nil {
		return err
	}
	s.Postgres.Settings = opts.PostgresSettings
	if !opts.WithoutRabbitMQ {
		if s.RabbitMQ, err = NewRabbitMQ(filepath.Join(dir, "rabbitmq")); err != nil {
			return err
		}
		s.RabbitMQ.Settings = opts.RabbitMQSettings
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Postgres.Start(ctx) })
	if s.RabbitMQ != nil {
		group.Go(func() error { return s.RabbitMQ.Start(ctx) })
	}
	return group.Wait()
}

// claimDir makes the data folder and locks it against a second stack.
func (s *Stack) claimDir(dir string) (string, error) {
	var err error
	if dir == "" {
		if dir, err = TempDir(); err != nil {
			return "", err
		}
		s.temporary = dir
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, traversable); err != nil {
		return "", err
	}
	if s.lock, err = os.Open(dir); err != nil {
		return "", err
	}
	if err := unix.Flock(int(s.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return "", fmt.Errorf("%s is in use by another process: stop it or choose another folder: %w", dir, err)
	}
	return dir, nil
}

// Close stops the servers. A temporary stack is killed and removed; any other shuts down cleanly.
func (s *Stack) Close() error {
	if s.RabbitMQ != nil {
		if s.temporary != "" {
			s.RabbitMQ.Kill()
		}
		s.RabbitMQ.Stop()
	}
	if s.Postgres != nil {
		if s.temporary != "" {
			s.Postgres.Kill()
		}
		s.Postgres.Stop()
	}
	var err error
	if s.lock != nil {
		err = s.lock.Close()
	}
	if s.temporary != "" {
		err = errors.Join(err, os.RemoveAll(s.temporary))
	}
	return err
}

// traversable lets a server that runs under another account reach its own folder inside.
const traversable = 0o711

// TempDir makes a temporary folder that can hold a server's folder. The caller removes it.
func TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "warren-")
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, traversable)
}
