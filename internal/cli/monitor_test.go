//go:build unix

package cli_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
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

func freeAddress(t *testing.T) string {
	t.Helper()
	port, err := devstack.FreePort()
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", port)
}

func get(t *testing.T, url string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(read)
}

func TestAWorkersMetricsFollowItsJobsItsBrokerAndItsRescues(t *testing.T) {
	t.Parallel()
	b, rabbitMQ := testbed.New(t, warren.ModeAMQP).ThroughBrokerProxy()
	const handlers = "kinds.good.command = ['true']\nkinds.bad.command = ['false']\nkinds.slow.command = ['sleep', '60']"
	doomed := b.Spawn(handlers, "WARREN_LEASE=1s")
	b.Reaches(b.Put(warren.Request{Kind: "slow", MaxRetries: new(0)}), warren.StateRunning)
	doomed.Signal(syscall.SIGKILL)
	address := freeAddress(t)
	b.Spawn(handlers, "WARREN_METRICS_ADDR="+address)
	b.PutAll(warren.Request{Kind: "good"}, warren.Request{Kind: "bad", MaxRetries: new(1)}, warren.Request{Kind: "good", Queue: "other"})

	var metrics string
	shows := func(line string) {
		b.Until("the metrics have "+line, func() bool {
			_, metrics = get(t, "http://"+address+"/metrics")
			return strings.Contains(metrics, "\n"+line+"\n")
		})
	}
	shows(`warren_runs_total{kind="good",outcome="succeeded",queue="default"} 1`)
	shows(`warren_runs_total{kind="bad",outcome="failed",queue="default"} 2`)
	shows(`warren_run_seconds_count{kind="bad",queue="default"} 2`)
	shows(`warren_wait_seconds_count{kind="good",queue="default"} 1`)
	shows(`warren_rescued_jobs_total 1`)
	shows(`warren_broker_up 1`)
	shows(`warren_queue_jobs{queue="other",state="waiting"} 1`)
	assert.Regexp(t, `warren_queue_oldest_seconds\{queue="other"\} (0\.\d|[1-9])`, metrics)
	for _, file := range []string{"../../deploy/alerts.yml", "../../docs/monitoring.md"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`warren_\w+`).FindAllString(string(text), -1) {
			assert.Contains(t, metrics, "# TYPE "+name+" ", file)
		}
	}
	rabbitMQ.Refuse()
	shows(`warren_broker_up 0`)
}

func TestAnOutageFailsReadinessButNotHealth(t *testing.T) {
	t.Parallel()
	b, postgres := testbed.New(t, warren.ModePolling).ThroughDatabaseProxy()
	worker, server := freeAddress(t), freeAddress(t)
	b.Spawn("kinds.good.command = ['true']", "WARREN_METRICS_ADDR="+worker, "WARREN_LEASE=1s")
	b.Serve("WARREN_ADMIN_TOKEN=admin", "WARREN_METRICS_ADDR="+server)
	for _, ready := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		for _, address := range []string{worker, server} {
			b.Until("/readyz answers "+fmt.Sprint(ready), func() bool { status, _ := get(t, "http://"+address+"/readyz"); return status == ready })
			assert.Zero(t, b.Start(".", []string{"WARREN_METRICS_ADDR=" + address}, "health").Wait())
		}
		postgres.Refuse()
	}
	_, metrics := get(t, "http://"+server+"/metrics")
	assert.Contains(t, metrics, "warren_database_up 0")
	assert.Equal(t, 1, b.Start(".", []string{"WARREN_METRICS_ADDR=" + freeAddress(t)}, "health").Wait())
}

func TestTheProgramsExportOneTraceFromAScriptToACommand(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(b.Log, r.Body) }))
	defer collector.Close()
	const trace = "0af7651916cd43dd8448eb211c80319c"
	endpoint := "OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL
	worker := b.Spawn("kinds.traced.command = ['printenv', 'TRACEPARENT']", endpoint)
	require.Zero(t, b.Produce(".", []string{endpoint, "TRACEPARENT=00-" + trace + "-b7ad6b7169203331-01"}, "enqueue", "traced").Wait())
	assert.Contains(t, string(b.Succeeds(1).Result), "00-"+trace+"-")
	worker.Signal(syscall.SIGTERM)
	require.Zero(t, worker.Wait())
	b.Logged("enqueue traced")
	b.Logged("run traced")
}

func TestTheDoctorNamesAQueueWithOtherArguments(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	_, err := b.Channel().QueueDeclare(b.Config.Namespace+".jobs.default", true, false, false, false, nil)
	require.NoError(t, err)
	assert.Equal(t, 1, b.Start(".", nil, "doctor").Wait())
	for _, protocol := range []string{"amqp", "stomp"} {
		assert.Regexp(t, `FAIL  `+protocol+` .*jobs\.default.*\n +Delete that queue`, b.Log.String())
	}
}

func TestTheDocumentedBrokerPermissionsAreEnough(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	allowed := string(regexp.MustCompile("configure, write and read on `(.*?)`").FindSubmatch(page)[1])
	for _, command := range [][]string{{"add_user", "modest", "secret"}, {"set_permissions", "modest", allowed, allowed, allowed}} {
		_, err := testbed.Stack(t).RabbitMQ.Control(t.Context(), command...)
		require.NoError(t, err)
	}
	for _, mode := range []warren.Mode{warren.ModeAMQP, warren.ModeSTOMP} {
		credentials := regexp.MustCompile(`//.*@`)
		b := testbed.New(t, mode).With(func(c *warren.Config) {
			c.AMQPURL = credentials.ReplaceAllString(c.AMQPURL, "//modest:secret@")
			c.STOMPURL = credentials.ReplaceAllString(c.STOMPURL, "//modest:secret@")
			c.Namespace = "warren." + c.Namespace + ".modest"
		})
		b.Spawn("kinds.good.command = ['true']")
		b.InMode(mode)
		b.Succeeds(b.Put(warren.Request{Kind: "good", Delay: 100 * time.Millisecond}))
		assert.NotContains(t, b.Log.String(), `"level":"warn"`)
	}
}
