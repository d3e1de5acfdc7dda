package deploy_test

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/testbed"
)

// project is docker-compose.yml, as Compose has resolved it.
type project struct {
	Services map[string]service
	Configs  map[string]struct{ Content string }
}

type service struct {
	Build           struct{ Target string }
	Command         []string
	Environment     map[string]string
	Healthcheck     struct{ Test []string }
	DependsOn       map[string]struct{ Condition string } `json:"depends_on"`
	StopGracePeriod string                                `json:"stop_grace_period"`
	ContainerName   string                                `json:"container_name"`
	Hostname        string
	Configs         []struct{ Source, Target string }
	Volumes         []struct{ Type, Target string }
	Ports           []struct {
		HostIP string `json:"host_ip"`
		Target int
	}
}

// composeConfig sees only the given variables, and not the user's own .env or override file.
func composeConfig(t *testing.T, env ...string) (p project, complaints string) {
	t.Helper()
	log := testbed.NewLog(t)
	cmd := exec.CommandContext(t.Context(), "scripts/compose.sh",
		"--file=docker-compose.yml", "--env-file="+os.DevNull, "config", "--format=json")
	cmd.Dir, cmd.Stderr = checkout, log
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, env...)
	output, err := cmd.Output()
	if err != nil {
		return p, cmp.Or(log.String(), err.Error())
	}
	require.NoError(t, json.Unmarshal(output, &p))
	return p, ""
}

func loadProject(t *testing.T, env ...string) project {
	t.Helper()
	p, complaints := composeConfig(t, append(env, "WARREN_ADMIN_TOKEN="+adminToken)...)
	require.Empty(t, complaints)
	return p
}

func (s service) healthCheck(t *testing.T) []string {
	t.Helper()
	require.NotEmpty(t, s.Healthcheck.Test)
	require.Equal(t, "CMD", s.Healthcheck.Test[0])
	return s.Healthcheck.Test[1:]
}

// standIns is this test's share of the private servers, by the URLs at which the project's own would answer.
type standIns struct {
	urls      map[string]string
	namespace string // other tests use the same broker
}

func (p project) privateServers(t *testing.T) standIns {
	t.Helper()
	postgres, rabbitMQ, ours := p.Services["postgres"].Environment, p.Services["rabbitmq"], testbed.Stack(t).RabbitMQ
	require.Len(t, rabbitMQ.Configs, 1)
	require.Equal(t, "/etc/rabbitmq/enabled_plugins", rabbitMQ.Configs[0].Target)
	require.Contains(t, p.Configs[rabbitMQ.Configs[0].Source].Content, "rabbitmq_stomp")

	user := postgres["POSTGRES_USER"] // which also names the database
	broker := "://" + rabbitMQ.Environment["RABBITMQ_DEFAULT_USER"] + ":" + rabbitMQ.Environment["RABBITMQ_DEFAULT_PASS"] + "@rabbitmq"
	return standIns{namespace: rand.Text(), urls: map[string]string{
		"postgres://" + user + ":" + postgres["POSTGRES_PASSWORD"] + "@postgres:5432/" + user: testbed.EmptyDatabase(t),

		"amqp" + broker + ":5672":   ours.AMQPURL(),
		"stomp" + broker + ":61613": ours.STOMPURL(),
	}}
}

// apply returns a service's environment with our URLs. A URL with a wrong host, port or password has no stand-in.
func (s standIns) apply(t *testing.T, env map[string]string) map[string]string {
	t.Helper()
	mapped := map[string]string{"WARREN_NAMESPACE": s.namespace}
	for name, value := range env {
		if strings.HasSuffix(name, "_URL") {
			require.Contains(t, s.urls, value, "%s names no server of the project", name)
			value = s.urls[value]
		}
		mapped[name] = value
	}
	return mapped
}
