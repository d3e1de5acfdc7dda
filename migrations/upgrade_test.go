//go:build unix

package migrations_test

import (
	"compress/gzip"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// Each fixture is a database as a release left it. Every later schema must take it, whole.
func TestWhatAReleaseStoredMigratesAndRuns(t *testing.T) {
	if *newFixture != "" {
		t.Run("write", func(t *testing.T) { makeFixture(t, *newFixture) })
	}
	fixtures, err := filepath.Glob("testdata/*.sql.gz")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			t.Parallel()
			b := restore(t, fixture)
			checkStored(b)
			checkRuns(b)
		})
	}
}

func restore(t *testing.T, fixture string) *testbed.Bed {
	file, err := os.Open(fixture)
	require.NoError(t, err)
	defer file.Close()
	database := testbed.EmptyDatabase(t)
	psql := exec.CommandContext(t.Context(), "psql", "--no-psqlrc", "--quiet", "--set", "ON_ERROR_STOP=1", database)
	psql.Stdin, err = gzip.NewReader(file)
	require.NoError(t, err)
	output, err := psql.CombinedOutput()
	require.NoError(t, err, string(output))
	require.NoError(t, warren.Migrate(t.Context(), warren.Config{DatabaseURL: database}))
	return testbed.New(t, warren.ModePolling).With(func(c *warren.Config) { c.DatabaseURL = database })
}

func checkStored(b *testbed.Bed) {
	t := b.T
	for id, state := range map[int64]warren.State{
		succeeded: warren.StateSucceeded, failedOnce: warren.StateFailed, failedForGood: warren.StateFailed,
		superseded: warren.StateSuperseded, cancelled: warren.StateCancelled, running: warren.StateRunning, blocked: warren.StateBlocked,
		dependant: warren.StateBlocked, scheduled: warren.StateScheduled, paused: warren.StateQueued, locked: warren.StateBlocked,
	} {
		assert.Equal(t, state, b.Get(id).State, "job %d", id)
	}
	job := b.Get(succeeded)
	assert.Equal(t, []string{`{"n":12345678901234567890}`, `{"by":"desk"}`, "batch"},
		[]string{string(job.Result), string(job.Metadata), job.Batch})
	assert.Equal(t, &warren.Progress{Done: 1, Total: 2, Message: "half"}, job.Progress)
	assert.Equal(t, []warren.Message{{Level: warren.LevelWarning, Text: "a message"}}, job.Messages)
	assert.EqualValues(t, retry, b.Get(failedOnce).NextJobID)
	assert.Equal(t, "for good", b.Get(failedForGood).Error)
	assert.EqualValues(t, superseder, b.Get(superseded).SupersededBy)

	again, err := b.Enqueue(t.Context(), task.Request("report", warren.WithIdempotencyKey("once")))
	require.NoError(t, err)
	assert.Equal(t, warren.Enqueued{ID: succeeded, Duplicate: true}, again)
	assert.EqualValues(t, fromSQL+1, b.Put(task.Request("", warren.WithQueue("limited"))))
	_, err = b.Enqueue(t.Context(), task.Request("", warren.WithQueue("limited")))
	assert.ErrorIs(t, err, warren.ErrQueueFull)
	schedules, err := b.Schedules(t.Context())
	require.NoError(t, err)
	assert.Len(t, schedules, 1)
}

func checkRuns(b *testbed.Bed) {
	t := b.T
	var ran sync.Map
	cfg := warren.WorkerConfig{Queues: []string{"default", "limited", "other"}, Retention: warren.Forever, RetentionFailed: warren.Forever}
	b.Work(cfg, func(w *warren.Worker) {
		task.Handle(w, func(_ context.Context, run *warren.Run[string]) error {
			ran.Store(run.Job.FirstJobID, run.Args)
			return nil
		})
	})
	for _, id := range []int64{failedOnce, running, blocked, dependant, locked, large, completed, fromSQL} {
		b.Succeeds(id)
	}
	assert.Contains(t, b.Get(running).Error, "was lost")
	assert.True(t, b.Get(blocked).StartedAt.After(b.End(running).StartedAt))
	args, _ := ran.Load(int64(large))
	assert.Equal(t, largeArgs, args)
	for _, id := range []int64{completed, paused, limited, scheduled} {
		_, started := ran.Load(id)
		assert.False(t, started, "job %d", id)
	}

	b.Does(b.Resume, paused)
	b.Does(b.Retry, failedForGood)
	require.NoError(t, b.ResumeQueue(t.Context(), "limited"))
	for _, id := range []int64{paused, failedForGood, limited} {
		b.Succeeds(id)
	}
}
