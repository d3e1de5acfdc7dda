//go:build unix

// Package conformance_test holds Warren to its guarantees, through its public interfaces, in every mode.
//
// In the broker modes the poll interval is an hour unless a test says otherwise, so a job that the broker did not
// carry fails its test.
package conformance_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{}) }

type (
	bed    = testbed.Bed
	config = warren.WorkerConfig
)

var brokerModes = []warren.Mode{warren.ModeAMQP, warren.ModeSTOMP}

func inModes(t *testing.T, modes []warren.Mode, test func(*testing.T, *bed)) {
	t.Helper()
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			test(t, testbed.New(t, mode))
		})
	}
}

func inEachMode(t *testing.T, test func(*testing.T, *bed)) {
	t.Helper()
	t.Parallel()
	inModes(t, testbed.Modes, test)
}

// aloneInEachMode is for tests of a promised time, which other tests' load would upset.
func aloneInEachMode(t *testing.T, test func(*testing.T, *bed)) {
	t.Helper()
	for _, mode := range testbed.Modes {
		t.Run(string(mode), func(t *testing.T) { test(t, testbed.New(t, mode)) })
	}
}

// The kinds of these tests. Their args are a name for the job.
var (
	task  = warren.NewKind[string]("task")
	chore = warren.NewKind[string]("chore")
)

type (
	run     = warren.Run[string]
	handler = func(context.Context, *run) error
)

// handling gives both kinds one handler.
func handling(h handler) func(*warren.Worker) {
	return func(w *warren.Worker) {
		task.Handle(w, h)
		chore.Handle(w, h)
	}
}

func succeed(context.Context, *run) error { return nil }

// journal records the jobs that start. Those named "hold" last until it is released or they are interrupted.
type journal struct {
	mu       sync.Mutex
	names    []string
	released chan struct{}
}

func newJournal() *journal { return &journal{released: make(chan struct{})} }

func (j *journal) handle(ctx context.Context, r *run) error {
	j.mu.Lock()
	j.names = append(j.names, r.Args)
	j.mu.Unlock()
	if r.Args == "hold" {
		select {
		case <-j.released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (j *journal) release() { close(j.released) }

func (j *journal) forget(name string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.names = slices.DeleteFunc(j.names, func(other string) bool { return other == name })
}

func (j *journal) started() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.names)
}

func times(n int, request warren.Request) []warren.Request {
	return slices.Repeat([]warren.Request{request}, n)
}
