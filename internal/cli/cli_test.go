//go:build unix

package cli_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{}) }

// Each script in testdata gets an empty database. `exits N COMMAND...` runs a command that must have that status.
func TestScripts(t *testing.T) {
	t.Parallel()
	rabbitMQ, binaries := testbed.Stack(t).RabbitMQ, testbed.Binaries(t)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", binaries+":"+env.Getenv("PATH"))
			env.Setenv("WARREN_DATABASE_URL", testbed.EmptyDatabase(t))
			env.Setenv("WARREN_AMQP_URL", rabbitMQ.AMQPURL())
			env.Setenv("WARREN_STOMP_URL", rabbitMQ.STOMPURL())
			env.Setenv("WARREN_NAMESPACE", filepath.Base(env.WorkDir))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				status := "exit status 0"
				if err := ts.Exec(args[1], args[2:]...); err != nil {
					status = err.Error()
				}
				if status != "exit status "+args[0] {
					ts.Fatalf("got %s", status)
				}
			},
		},
	})
}

func TestWorkerDevRunsJobsAndKeepsThemBetweenRuns(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling) // its own URLs are there to be ignored
	dir, err := devstack.TempDir()
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "warren.toml"), []byte("[kinds.echo]\ncommand = ['cat']"), 0o600))
	produce := func(command string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", ". data/env; warren-producer "+command)
		cmd.Dir, cmd.Env = dir, b.Env()[:1]
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}

	for run, mode := range []string{"", "Stomp"} {
		dev := b.Start(dir, []string{"WARREN_MODE=" + mode, "WARREN_HTTP_ADDR=127.0.0.1:0"}, "dev", "--dir", "data")
		b.Until("it has started", func() bool { return strings.Count(b.Log.String(), "worker started") > run })
		assert.Contains(t, produce("enqueue echo 42 --wait-timeout 20s --json"), `"id":`+strconv.Itoa(run+1))
		assert.Equal(t, run+1, strings.Count(produce("jobs list --json"), `"result":42`))
		const overHTTP = `--version; curl -sH "Authorization: Bearer $WARREN_ADMIN_TOKEN" $WARREN_HTTP_ADDR/v1/jobs/1`
		assert.Contains(t, produce(overHTTP), `"result":42`)
		dev.Signal(syscall.SIGINT)
		assert.Zero(t, dev.Wait())
	}
	assert.Regexp(t, `http://127.0.0.1:\d+/login#\w{26}\n`, b.Log.String())
	assert.Contains(t, b.Log.String(), `"mode":"amqp"`)
	assert.Contains(t, b.Log.String(), `"mode":"stomp"`)
	assert.Zero(t, testbed.Value[int](b, "select count(*) from warren.jobs"))
}

func TestAWaitDrawsAProgressBarOnATerminal(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	worker := b.Spawn(`[kinds.slow]
command = ["sh", "-c", """echo '{"done":3,"total":10,"message":"records"}' >&3; until [ -e finish ]; do sleep 0.05; done"""]`)
	var reading sync.WaitGroup
	reading.Go(onTerminal(b, "enqueue", "slow", "--wait"))
	b.Logged("job 1 running records  30% |")
	b.Logged("(3/10)")
	require.NoError(t, os.WriteFile(filepath.Join(worker.Dir, "finish"), nil, 0o600))
	reading.Wait()
	b.Logged("job 1 succeeded")
}

// onTerminal starts warren-producer on a terminal, whose screen goes to the log.
func onTerminal(b *testbed.Bed, args ...string) (wait func()) {
	cmd := exec.CommandContext(b.T.Context(), filepath.Join(testbed.Binaries(b.T), "warren-producer"), args...)
	cmd.Env = b.Env()
	terminal, err := pty.Start(cmd)
	require.NoError(b.T, err)
	return func() {
		defer terminal.Close()
		_, _ = io.Copy(b.Log, terminal) // it ends with an error when the command does
		assert.NoError(b.T, cmd.Wait())
	}
}

func TestAFileDrawsAProgressBarAndItsTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	b, file := testbed.New(t, warren.ModePolling), filepath.Join(t.TempDir(), "jobs.jsonl")
	require.NoError(t, os.WriteFile(file, []byte(strings.Repeat("{\"kind\":\"a\",\"args\":\"\u009b\u202e\"}\n", 6000)), 0o600))
	onTerminal(b, "enqueue", "--file", file)()
	b.Logged("5000 requests")
	onTerminal(b, "jobs", "show", "1")()
	onTerminal(b, "jobs", "show", "1", "--json")()
	assert.Equal(t, 2, strings.Count(b.Log.String(), `"\u009b\u202e"`))
}

func TestAFileOfAMillionLinesTakesLessThanAHundredMegabytes(t *testing.T) {
	t.Parallel()
	b, dir := testbed.New(t, warren.ModePolling), t.TempDir()
	file, err := os.Create(filepath.Join(dir, "jobs.jsonl"))
	require.NoError(t, err)
	defer file.Close()
	thousand := strings.Repeat(`{"kind":"import_customer","args":{"id":1,"email":"one@example.org"}}`+"\n", 1000)
	for range 1000 {
		_, err := file.WriteString(thousand)
		require.NoError(t, err)
	}
	producer := b.Produce(dir, nil, "enqueue", "--file", "jobs.jsonl")
	peak := producer.WatchMemory()()
	require.Zero(t, producer.Wait())
	assert.Equal(t, 1_000_000, testbed.Value[int](b, "select count(*) from warren.live_job"))
	t.Log(peak>>20, "MiB")
	assert.Less(t, peak, int64(100e6))
}
