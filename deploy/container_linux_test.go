package deploy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

const (
	adminToken = "token-for-the-test"
	// stopTime is the default shutdown grace, and time to end the jobs that outlast it.
	stopTime = 25*time.Second + 10*time.Second
)

// container runs an image's programs as plain processes. Each has loopback ports of its own for those it listens on.
type container struct {
	t     *testing.T
	image image
	env   []string
	ports map[int]string
	log   *testbed.Log

	main *exec.Cmd
	wait func() error
}

func newContainer(t *testing.T, from image, env map[string]string) *container {
	t.Helper()
	require.NotEmpty(t, from.root, "the Dockerfile has no such stage")
	c := &container{t: t, image: from, ports: map[int]string{}, log: testbed.NewLog(t)}
	c.env = []string{"PATH=" + from.path("/usr/local/bin") + ":" + os.Getenv("PATH")}
	for name, value := range env {
		if strings.HasSuffix(name, "_ADDR") {
			value = c.publish(value)
		}
		c.env = append(c.env, name+"="+value)
	}
	return c
}

func (c *container) publish(address string) string {
	c.t.Helper()
	host, port, err := net.SplitHostPort(address)
	require.NoError(c.t, err)
	require.Empty(c.t, host, "nothing outside the container could reach %s", address)
	inside, err := strconv.Atoi(port)
	require.NoError(c.t, err)
	outside, err := devstack.FreePort()
	require.NoError(c.t, err)
	c.ports[inside] = fmt.Sprint("127.0.0.1:", outside)
	return c.ports[inside]
}

// exec is `docker exec`. It goes through env, which looks the program up on the container's PATH instead of ours.
func (c *container) exec(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.t.Context(), "env", args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.image.path("."), c.env, c.log, c.log
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // SIGKILL would end the init alone
	cmd.WaitDelay = stopTime
	return cmd
}

// start is `docker run`: the image's entry point, with a command.
func (c *container) start(command []string) *container {
	c.t.Helper()
	c.main = c.exec(slices.Concat(c.image.entrypoint, command)...)
	require.NoError(c.t, c.main.Start())
	c.wait = sync.OnceValue(c.main.Wait)
	c.t.Cleanup(func() { _ = c.wait() }) // a test that cares how it ended has asked
	return c
}

// stop is `docker stop`, which must end it with the status 0.
func (c *container) stop() {
	c.t.Helper()
	require.NoError(c.t, c.main.Process.Signal(syscall.SIGTERM))
	assert.NoError(c.t, c.wait())
}

// call makes a request with the admin's token, and returns the answer's body if it is a success.
func (c *container) call(method string, port int, path, body string) ([]byte, error) {
	c.t.Helper()
	require.Contains(c.t, c.ports, port, "no variable makes the container listen there")
	ctx, cancel := context.WithTimeout(c.t.Context(), testbed.Patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.ports[port]+path, strings.NewReader(body))
	require.NoError(c.t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Content-Type": {"application/json"}}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("%s: %s", response.Status, answer)
	}
	return answer, err
}

// awaitPath waits until a path answers with a success.
func (c *container) awaitPath(port int, path string) {
	c.t.Helper()
	testbed.Until(c.t, path+" answers", func() bool {
		_, err := c.call(http.MethodGet, port, path, "")
		return err == nil
	})
}

// api calls the HTTP API, which must answer with a T.
func api[T any](dashboard *container, port int, method, path, body string) (value T) {
	dashboard.t.Helper()
	answer, err := dashboard.call(method, port, path, body)
	require.NoError(dashboard.t, err)
	require.NoError(dashboard.t, json.Unmarshal(answer, &value))
	return value
}

// runJob sends a request through the HTTP API, and returns the job once it has ended.
func runJob(dashboard *container, port int, request string) warren.Job {
	dashboard.t.Helper()
	job := api[warren.Job](dashboard, port, http.MethodPost, "/v1/jobs", request)
	return api[warren.Job](dashboard, port, http.MethodGet, fmt.Sprintf("/v1/jobs/%d/wait?timeout=25s", job.ID), "")
}

// assertCountsWords runs a job for the example's handler.
func assertCountsWords(dashboard *container, port int) {
	dashboard.t.Helper()
	job := runJob(dashboard, port, `{"kind":"count_words","args":{"text":"down the rabbit hole"}}`)
	assert.JSONEq(dashboard.t, `{"words":4}`, cmp.Or(string(job.Result), "null"), "%s: %s", job.State, job.Error)
}
