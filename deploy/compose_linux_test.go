package deploy_test

import (
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestComposeAsksForAnAdminTokenAndSaysHowToMakeOne(t *testing.T) {
	t.Parallel()
	_, complaints := composeConfig(t)
	assert.Regexp(t, "WARREN_ADMIN_TOKEN.*openssl rand", complaints)
}

func TestComposeExposesOnlyTheDashboardAndOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	for name, s := range loadProject(t).Services {
		if name != "dashboard" {
			assert.Empty(t, s.Ports, name)
			assert.NotContains(t, s.Environment, "WARREN_ADMIN_TOKEN", name)
			continue
		}
		require.Len(t, s.Ports, 1)
		assert.Equal(t, "127.0.0.1", s.Ports[0].HostIP)
	}
}

func TestComposeStartsInOrderAndLosesNothingWhenItStops(t *testing.T) {
	t.Parallel()
	p := loadProject(t)
	for name, data := range map[string]string{"postgres": "/var/lib/postgresql", "rabbitmq": "/var/lib/rabbitmq"} {
		assert.Equal(t, "service_healthy", p.Services["migrate"].DependsOn[name].Condition)
		assert.Contains(t, p.Services[name].Volumes, struct{ Type, Target string }{"volume", data})
	}
	assert.NotEmpty(t, p.Services["rabbitmq"].Hostname)
	for _, name := range []string{"worker", "dashboard"} {
		assert.Equal(t, "service_completed_successfully", p.Services[name].DependsOn["migrate"].Condition)
		period, err := time.ParseDuration(p.Services[name].StopGracePeriod)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, period, stopTime)
	}
}

func TestComposeHealthChecksPassOnRunningServers(t *testing.T) {
	t.Parallel()
	p, servers := loadProject(t), testbed.Stack(t)
	postgres := p.Services["postgres"].healthCheck(t)
	ours, err := url.Parse(servers.Postgres.URL("postgres"))
	require.NoError(t, err)
	run(t, ".", []string{"PGPORT=" + ours.Port()}, postgres[0], postgres[1:]...)

	rabbitMQ := p.Services["rabbitmq"].healthCheck(t)
	require.Equal(t, "rabbitmqctl", rabbitMQ[0])
	_, err = servers.RabbitMQ.Control(t.Context(), rabbitMQ[1:]...)
	assert.NoError(t, err)
}

func composeServicesRunAJobInEveryMode(t *testing.T, images map[string]image) {
	for _, mode := range testbed.Modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			p := loadProject(t, "WARREN_MODE="+string(mode), "POSTGRES_PASSWORD=one", "RABBITMQ_PASSWORD=another")
			private := p.privateServers(t)
			up := func(name string) *container {
				s := p.Services[name]
				return newContainer(t, images[s.Build.Target], private.apply(t, s.Environment)).start(s.Command)
			}
			require.NoError(t, up("migrate").wait())
			require.Empty(t, p.Services["worker"].ContainerName, "--scale refuses a service that has one")
			workers, dashboard := []*container{up("worker"), up("worker")}, up("dashboard")
			for c, name := range map[*container]string{workers[0]: "worker", workers[1]: "worker", dashboard: "dashboard"} {
				testbed.Until(t, name+" is healthy", func() bool { return c.exec(p.Services[name].healthCheck(t)...).Run() == nil })
			}

			port := p.Services["dashboard"].Ports[0].Target
			dashboard.awaitPath(port, "/v1/workers")
			fleet := func() []warren.WorkerInfo {
				return api[struct{ Workers []warren.WorkerInfo }](dashboard, port, http.MethodGet, "/v1/workers", "").Workers
			}
			testbed.Until(t, "two workers are in the mode", func() bool {
				return len(slices.DeleteFunc(fleet(), func(w warren.WorkerInfo) bool { return w.Mode != mode })) == 2
			})
			assertCountsWords(dashboard, port)

			for _, worker := range workers {
				worker.stop()
			}
			assert.Empty(t, fleet(), "a worker that stops cleanly signs off")
			assert.Error(t, workers[0].exec(p.Services["worker"].healthCheck(t)...).Run())
			dashboard.stop()
		})
	}
}
