//go:build unix

package command_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

// shell starts a stock worker whose kind "sh" runs the script.
func shell(t *testing.T, script string, env ...string) (*testbed.Bed, *testbed.Process) {
	t.Helper()
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	return b, b.Spawn("[kinds.sh]\nmax_retries = 1\nenv = { SITE = 'main' }\ncommand = ['sh', '-c', '''\n"+script+"\n''']", env...)
}

var sh = warren.NewKind[json.RawMessage]("sh")

func text(t *testing.T, job warren.Job) (result string) {
	t.Helper()
	require.NoError(t, json.Unmarshal(job.Result, &result))
	return result
}

func TestACommandGetsItsArgsAndItsJobButNotTheWorkersSettings(t *testing.T) {
	b, worker := shell(t, `[ "$WARREN_JOB_RETRIES" = 1 ] || exit 1; cat > args; env | sort`, "INHERITED=yes", "WARREN_ADMIN_TOKEN=s3cret")
	const args, key = `{"n": 12345678901234567890, "s": "$(exit 1)\u0000"}`, "a b; `exit 1`"
	first := b.Put(sh.Request([]byte(args), warren.WithKey(key)))
	job := b.Succeeds(first)

	received, err := os.ReadFile(filepath.Join(worker.Dir, "args"))
	require.NoError(t, err)
	assert.Equal(t, args, string(received)) //nolint:testifylint // byte for byte, not merely equal as JSON
	env := text(t, job)
	assert.Contains(t, env, "INHERITED=yes\n")
	assert.Contains(t, env, "SITE=main\n")
	_, own, _ := strings.Cut(env, "WARREN_")
	assert.Equal(t, fmt.Sprintf("FIRST_JOB_ID=%d\nWARREN_JOB_ID=%d\nWARREN_JOB_KEY=%s\nWARREN_JOB_KIND=sh\nWARREN_JOB_RETRIES=1\n"+
		"WARREN_LOCK_TOKEN=2", first, job.ID, key), own)
}

func TestOutputIsTheResultAsJSONOrElseAsText(t *testing.T) {
	b, _ := shell(t, `printf "$WARREN_JOB_KEY"`)
	for output, result := range map[string]string{
		` {"n": 1.10}\n`: `{"n": 1.10}`, `42\n`: `42`, `done: 3 of 4\n`: `"done: 3 of 4"`, `\n`: ``, `{"a":1}{"b":2}`: `"{\"a\":1}{\"b\":2}"`,
		`a\000\377`: `"a\u0000\ufffd"`,
	} {
		assert.Equal(t, result, string(b.Succeeds(b.Put(sh.Request(nil, warren.WithKey(output)))).Result))
	}
}

func TestTheExitStatusDecidesAndTheEndOfStandardErrorExplains(t *testing.T) {
	b, _ := shell(t, `seq 100000 >&2; echo the cause >&2; status=$(cat); [ $status = 0 ] && kill -KILL $$; exit $status`)
	for status, want := range map[string]struct {
		retries int
		error   string
	}{"65": {0, "exit status 65: "}, "3": {1, "exit status 3: "}, "0": {1, "signal: killed: "}} {
		job := b.End(b.Put(sh.Request([]byte(status))))
		assert.Equal(t, warren.StateFailed, job.State)
		assert.Equal(t, want.retries, job.Retries)
		assert.True(t, strings.HasPrefix(job.Error, want.error) && strings.HasSuffix(job.Error, "100000\nthe cause"), job.Error)
		assert.Less(t, len(job.Error), 5000)
	}
}

func TestACommandSnoozesOnDescriptorThree(t *testing.T) {
	b, _ := shell(t, `[ -e slept ] && exit; touch slept; echo 'not JSON' >&3; echo '{"snooze":"300ms"}' >&3`)
	id := b.Put(sh.Request(nil))
	job := b.Succeeds(id)
	assert.Equal(t, id, job.ID)
	assert.Greater(t, job.StartedAt.Sub(job.EnqueuedAt), 300*time.Millisecond)
	assert.Contains(t, job.Messages[0].Text, "ignored a line on descriptor 3")
}

func TestATimeoutKillsACommandThatIgnoresSIGTERMAndItsChildren(t *testing.T) {
	b, worker := shell(t, `trap "" TERM; sleep 600 & echo $! > child; wait`)
	job := b.End(b.Put(sh.Request(nil, warren.WithTimeout(300*time.Millisecond), warren.WithMaxRetries(0))))
	assert.Contains(t, job.Error, "timed out after 300ms")
	assert.False(t, testbed.Alive(worker.Line("child")))
}

func TestACommandThatExitsWithZeroOnSIGTERMHasNotSucceeded(t *testing.T) {
	b, worker := shell(t, `trap "exit 0" TERM; echo > ready; sleep 600 & wait`, "WARREN_SHUTDOWN_GRACE=0")
	id := b.Put(sh.Request(nil))
	worker.Line("ready")
	worker.Signal(syscall.SIGTERM)
	assert.Zero(t, worker.Wait())
	assert.Equal(t, warren.StateQueued, b.Get(id).State)
}

func TestACommandThatNeverReadsItsInputOrLeavesAChildOnItsOutputStillEnds(t *testing.T) {
	b, worker := shell(t, `exec 4<&0; sleep 600 <&4 & echo $! > child; echo done`)
	job := b.Succeeds(b.Put(sh.Request([]byte(`"` + strings.Repeat("x", 4<<20) + `"`))))
	assert.Equal(t, "done", text(t, job))
	assert.False(t, testbed.Alive(worker.Line("child")))
}

func TestACommandThatPrintsAGigabyteLeavesTheWorkersMemoryFlat(t *testing.T) {
	b, worker := shell(t, `head -c 1000000000 /dev/zero; head -c 300000000 /dev/zero >&2; head -c 300000000 /dev/zero >&3`)
	peak := worker.WatchMemory()
	job := b.End(b.Put(sh.Request(nil, warren.WithMaxRetries(0))))
	assert.Equal(t, "a line on descriptor 3 is past the limit of 9 MiB", job.Error)
	assert.InDelta(t, warren.MaxPayloadBytes-4000, len(job.Result), 4000)
	assert.Contains(t, job.Messages[0].Text, "output was cut")
	worker.Signal(syscall.SIGTERM)
	assert.Less(t, peak(), int64(150<<20))
}

func TestAWatchdogThatDiesIsReplaced(t *testing.T) {
	b, worker := shell(t, `sleep 600 & echo $! > child; wait`, "WARREN_LEASE=2s")
	b.Put(sh.Request(nil))
	child := worker.Line("child")
	found, err := exec.CommandContext(t.Context(), "pgrep", "-P", strconv.Itoa(worker.PID()), "-f", "watchdog").Output()
	require.NoError(t, err)
	watchdog, err := strconv.Atoi(strings.TrimSpace(string(found)))
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(watchdog, syscall.SIGKILL))
	b.Logged("the watchdog had died")
	assert.True(t, testbed.Alive(child))
	worker.Signal(syscall.SIGKILL)
	b.Until("the child is dead", func() bool { return !testbed.Alive(child) })
}

func TestACommandReportsProgressAndMessages(t *testing.T) {
	b, _ := shell(t, `exec >&3; echo '{"done":3,"total":10,"message":"records"}'; echo '{"level":"warning","text":"odd"}'
		echo '{"text":"plain"}'; echo '{"level":"loud","text":"x"}'; printf '{"done":4,"total":10}'`)
	job := b.Succeeds(b.Put(sh.Request(nil)))
	assert.Equal(t, &warren.Progress{Done: 4, Total: 10}, job.Progress)
	assert.Equal(t, []warren.Message{
		{Level: "warning", Text: "odd"}, {Level: "info", Text: "plain"},
		{Level: "warning", Text: "ignored a line on descriptor 3: level must be debug, info, warning or error"},
	}, job.Messages)
}

func TestAPausedCommandIsStoppedAndContinuedAndCanBeCancelledMeanwhile(t *testing.T) {
	b, worker := shell(t, `trap "echo > told; exit" TERM; sleep 600 & echo $! > child; wait`, "WARREN_LEASE=2s")
	id := b.Put(sh.Request(nil, warren.WithTimeout(3*time.Second)))
	child := worker.Line("child")
	stopped := func() bool { return strings.HasPrefix(testbed.ProcessState(child), "T") }
	b.Does(b.Pause, id)
	b.Until("the child is stopped", stopped)
	b.Until("the timeout would be over", func() bool { return time.Since(b.Get(id).StartedAt) > 3500*time.Millisecond })
	b.Does(b.Resume, id)
	b.Until("the child goes on", func() bool { return !stopped() })
	assert.True(t, testbed.Alive(child))

	b.Does(b.Pause, id)
	b.Until("the child is stopped", stopped)
	b.Does(b.Cancel, id)
	assert.Equal(t, warren.Link{ID: id, State: warren.StateCancelled}, b.End(id).Current)
	worker.Line("told")
	assert.False(t, testbed.Alive(child))
}
