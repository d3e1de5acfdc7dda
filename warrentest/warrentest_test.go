//go:build unix

package warrentest_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
	"github.com/warrenjobs/warren/warrentest"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

var double = warren.NewKind[int]("double")

func handle(_ context.Context, run *warren.Run[int]) error {
	if run.Args < 0 {
		return errors.New("negative")
	}
	run.FollowUp(double.Request(2*run.Args, warren.WithKey("k")))
	return run.SetResult(2 * run.Args)
}

// spy is a test that is expected to fail.
type spy struct {
	testing.TB
	failed bool
}

func (s *spy) Fatalf(string, ...any) {
	s.failed = true
	runtime.Goexit()
}

func TestAHandlerRunsOnceAndWhatItEnqueuedCanBeAsserted(t *testing.T) {
	client, _ := warrentest.Open(t, testbed.Stack(t).Postgres.URL("postgres"))
	job := warrentest.Run(t, client, double, handle, 21)
	require.Equal(t, warren.StateSucceeded, job.State)
	assert.Equal(t, "42", string(job.Result))
	next := warrentest.RequireEnqueued(t, client, double, 1)[0]
	assert.Equal(t, []any{42, "k"}, []any{next.Args, next.Job.Key})

	wrong := &spy{TB: t}
	var trying sync.WaitGroup
	trying.Go(func() { warrentest.RequireEnqueued(wrong, client, double, 2) })
	trying.Wait()
	assert.True(t, wrong.failed)

	job = warrentest.Run(t, client, double, handle, -1)
	assert.Equal(t, []any{"negative", warren.StateQueued}, []any{job.Error, job.Current.State})
}
