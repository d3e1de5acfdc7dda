//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

// These tests are of the API, which is the same in every mode. The modes are for the conformance suite.
func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

func newBed(t *testing.T) *testbed.Bed {
	t.Helper()
	t.Parallel()
	return testbed.New(t, warren.ModePolling)
}

var echo = warren.NewKind[json.RawMessage]("echo")

// echoing makes each job's args its result.
func echoing(w *warren.Worker) {
	echo.Handle(w, func(_ context.Context, run *warren.Run[json.RawMessage]) error { return run.SetResult(run.Args) })
}

func countJobs(b *testbed.Bed) int { return testbed.Value[int](b, "select count(*) from warren.jobs") }
