//go:build unix

package migrations_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) {
	testbed.Main(m, devstack.Options{WithoutRabbitMQ: true})
}

var newFixture = flag.String("fixture", "", "write a fixture of the present schema into testdata, under this name")

var (
	task      = warren.NewKind[string]("task")
	largeArgs = strings.Repeat("large ", 10_000)
)

// The fixtures' jobs, by id.
const (
	succeeded = iota + 1
	failedOnce
	failedForGood
	superseded
	superseder
	cancelled
	running
	blocked
	dependant
	scheduled
	paused
	locked
	limited
	large
	completed
	_     // drawn when the worker tries its schedule's job
	retry // of failedOnce, and backing off
	fromSQL
)

// makeFixture leaves jobs in every state, and a row in nearly every table, and dumps the database with its worker at work.
func makeFixture(t *testing.T, name string) {
	b := testbed.New(t, warren.ModePolling).With(func(c *warren.Config) { c.LockLease = time.Second })
	key, latest := warren.WithKey("latest"), warren.WithLatest()
	lock, err := b.Lock(t.Context(), time.Second, "locked")
	require.NoError(t, err)
	defer lock.Close()
	require.NoError(t, b.SetQueue(t.Context(), "limited",
		warren.QueueLimits{MaxRunning: new(1), MaxWaiting: new(1), Rate: &warren.Rate{Jobs: 10, Period: time.Second}}))
	require.NoError(t, b.PauseQueue(t.Context(), "limited"))
	b.PutAll(
		task.Request("report", warren.WithIdempotencyKey("once"), warren.WithBatch("batch"), warren.WithMetadata([]byte(`{"by":"desk"}`))),
		task.Request("fail"), task.Request("give up"), task.Request("", key, latest), task.Request("", key, latest), task.Request(""),
		task.Request("hold", warren.WithKey("line"), warren.WithRef("holder")), task.Request("", warren.WithKey("line")),
		task.Request("", warren.WithAfterRefs("holder")), task.Request("", warren.WithDelay(99*365*24*time.Hour)), task.Request(""),
		task.Request("", warren.WithKey("locked")), task.Request("", warren.WithQueue("limited")),
		task.Request(largeArgs, warren.WithQueue("other"), warren.WithPriority(1), warren.WithTimeout(time.Minute)), task.Request("complete"))
	b.Does(b.Cancel, cancelled)
	b.Does(b.Pause, paused)
	b.Work(warren.WorkerConfig{Lease: time.Second}, func(w *warren.Worker) {
		w.Schedule(warren.Schedule{Name: "yearly", Cron: "@yearly", Job: task.Request("")})
		task.Handle(w, func(ctx context.Context, run *warren.Run[string]) error { return leaveUnfinished(ctx, b, run) })
	})
	b.Until("the jobs stand still", func() bool {
		return testbed.Value[bool](b, `select (select count(*) = 6 from warren.ended_job) and exists (select from warren.activity)
			and (select count(*) filter (where parked) = 3 and bool_or(completed) from warren.live_job)`)
	})
	b.Exec(`select warren.enqueue('task', '""', queue => 'other')`)

	dump, err := exec.CommandContext(t.Context(), "pg_dump", "--no-owner", "--schema", "warren", b.Config.DatabaseURL).Output()
	require.NoError(t, err)
	host, err := os.Hostname()
	require.NoError(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(bytes.ReplaceAll(dump, []byte(host+":"), []byte("host:")))
	require.NoError(t, errors.Join(err, packer.Close()))
	require.NoError(t, os.WriteFile(filepath.Join("testdata", name+".sql.gz"), packed.Bytes(), 0o644))
}

func leaveUnfinished(ctx context.Context, b *testbed.Bed, run *warren.Run[string]) error {
	switch run.Args {
	case "report":
		run.Message(warren.LevelWarning, "a message")
		return errors.Join(run.Progress(ctx, 1, 2, "half"), run.SetResult(json.RawMessage(`{"n":12345678901234567890}`)))
	case "fail":
		return warren.RetryAfter(10*time.Second, errors.New("for now"))
	case "give up":
		return warren.Permanent(errors.New("for good"))
	case "complete":
		tx := b.Begin()
		if err := errors.Join(run.CompleteTx(ctx, tx), tx.Commit(ctx)); err != nil {
			return err
		}
		fallthrough
	case "hold":
		<-ctx.Done()
	}
	return ctx.Err()
}
