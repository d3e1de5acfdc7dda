//go:build unix

package command_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

// A Perl process that does what each job's key says, and answers with its process id.
const residentKind = `[kinds.sh]
resident = %d
max_retries = 0
command = ["perl", "-MJSON::PP", "-e", '''
open my $out, ">&=", 3; $out->autoflush; $| = 1;
while (<STDIN>) {
  my $job = decode_json($_); my $do = $job->{key} // "";
  die "oops\n" if $do eq "die";
  sleep 600 if $do eq "hang";
  select undef, undef, undef, 0.4 if $job->{args} eq "slow";
  if ($do eq "refuse") { print $out qq({"error":"no","permanent":true}\n); next }
  if ($do eq "garble") { print $out qq({"result":}\n); next }
  print "token $job->{lock_token}\n" if $do eq "print";
  print $out qq({"done":1}\n{"enqueue":{"kind":"later"}}\n) if $do eq "report";
  print $out qq({"result":$$}\n);
  if ($do eq "retire") { select undef, undef, undef, 0.2; exit }
}''']`

func resident(t *testing.T, processes int) (*testbed.Bed, *testbed.Process) {
	t.Helper()
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	return b, b.Spawn(fmt.Sprintf(residentKind, processes))
}

func TestAResidentProcessTakesJobAfterJobAndOneThatDiesFailsOnlyItsOwn(t *testing.T) {
	b, worker := resident(t, 1)
	do := func(what string, options ...warren.Option) warren.Job {
		return b.End(b.Put(sh.Request([]byte("[\n1]"), append(options, warren.WithKey(what))...)))
	}
	pid := string(do("print").Result)
	b.Logged("token 1")
	assert.Equal(t, "no", do("refuse").Error)
	assert.Contains(t, do("garble").Error, "malformed")
	reported := do("report")
	assert.Equal(t, []any{pid, int64(1)}, []any{string(reported.Result), reported.Progress.Done})
	assert.Equal(t, 1, testbed.Value[int](b, "select count(*) from warren.jobs where kind = 'later'"))

	assert.Regexp(t, `(?s)ended without an answer.*oops`, do("die").Error)
	pid = string(do("next").Result)
	assert.Contains(t, do("hang", warren.WithTimeout(200*time.Millisecond)).Error, "timed out")
	assert.False(t, testbed.Alive(pid))
	for _, args := range []string{"1", `"` + strings.Repeat("x", 200_000) + `"`} {
		assert.Empty(t, do("retire").Error)
		b.Succeeds(b.Put(sh.Request(json.RawMessage(args)))) // it was written to the one that retired
	}

	retired := string(do("retire").Result)
	b.Until("it has ended while idle", func() bool { return !testbed.Alive(retired) })
	pid = string(b.Succeeds(b.Put(sh.Request(nil))).Result)

	worker.Signal(syscall.SIGTERM)
	assert.Zero(t, worker.Wait())
	assert.False(t, testbed.Alive(pid))
}

func TestJobsThatWaitForAResidentProcessDoNotTimeOutAndTheProcessesDieWithTheWorker(t *testing.T) {
	b, worker := resident(t, 2)
	slow := sh.Request([]byte(`"slow"`), warren.WithTimeout(1500*time.Millisecond))
	pids := map[string]bool{}
	for _, id := range b.PutAll(slow, slow, slow, slow, slow, slow, slow, slow, slow, slow) {
		pids[string(b.Succeeds(id).Result)] = true
	}
	assert.Len(t, pids, 2)
	worker.Signal(syscall.SIGKILL)
	for pid := range pids {
		b.Until("it is dead", func() bool { return !testbed.Alive(pid) })
	}
}

func TestACommandsFollowUpsAreStoredOnlyWithItsSuccess(t *testing.T) {
	b, _ := shell(t, `echo '{"enqueue":{"kind":"later","args":'$WARREN_JOB_RETRIES$WARREN_JOB_KEY'}}' >&3; [ $WARREN_JOB_RETRIES = 1 ]`)
	b.Succeeds(b.Put(sh.Request(nil)))
	assert.Contains(t, b.End(b.Put(sh.Request(nil, warren.WithKey("oops")))).Error, "follow-up: invalid character")
	assert.Equal(t, []string{"1"}, testbed.Value[[]string](b, "select array_agg(args::text) from warren.jobs where kind = 'later'"))
}
