//go:build unix

package server_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

type api struct {
	*testbed.Bed
	address, token string
}

func serve(t *testing.T) api {
	t.Helper()
	t.Parallel()
	b := testbed.New(t, warren.ModePolling)
	return api{b, b.Serve("WARREN_ADMIN_TOKEN=admin", "WARREN_APP_TOKEN=app"), "admin"}
}

// send takes a request like "POST /v1/jobs".
func (a api) send(request, body string) (status int, header http.Header, answer string) {
	a.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(a.T.Context(), method, "http://"+a.address+path, strings.NewReader(body))
	require.NoError(a.T, err)
	r.Close = true
	r.Header.Set("Traceparent", traceparent)
	r.Header.Set("Authorization", "Bearer "+a.token)
	response, err := http.DefaultClient.Do(r)
	require.NoError(a.T, err)
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	require.NoError(a.T, err)
	if response.StatusCode >= 400 {
		assert.Equal(a.T, "application/problem+json", response.Header.Get("Content-Type"), request)
	}
	return response.StatusCode, response.Header, string(read)
}

func (a api) expect(request, body string, status int, pattern string) {
	a.T.Helper()
	got, _, answer := a.send(request, body)
	assert.Equal(a.T, status, got, "%s: %.300s", request, answer)
	assert.Regexp(a.T, pattern, answer, request)
}

func TestEveryPathNeedsATokenAndTheAppsOpensOnlyItsOwn(t *testing.T) {
	a := serve(t)
	_, _, description := a.send("GET /openapi.json", "")
	var openAPI struct {
		Paths map[string]map[string]json.RawMessage
	}
	require.NoError(t, json.Unmarshal([]byte(description), &openAPI))
	require.Greater(t, len(openAPI.Paths), 20)
	var forApps []string
	for path, methods := range openAPI.Paths {
		for method := range methods {
			request := strings.ToUpper(method) + " " + strings.NewReplacer("{id}", "1", "{name}", "a").Replace(path)
			for _, a.token = range []string{"", "wrong", "admi"} {
				a.expect(request, "{}", http.StatusUnauthorized, "Bearer")
			}
			a.token = "app"
			if status, _, _ := a.send(request, "{}"); status != http.StatusForbidden {
				forApps = append(forApps, request)
			}
		}
	}
	assert.ElementsMatch(t,
		[]string{"POST /v1/jobs", "POST /v1/jobs/bulk", "GET /v1/jobs/1", "GET /v1/jobs/1/wait", "POST /v1/jobs/1/cancel"}, forApps)

	withoutApps := api{a.Bed, a.Serve("WARREN_ADMIN_TOKEN=admin"), ""}
	withoutApps.expect("GET /v1/jobs/1", "", http.StatusUnauthorized, "")
}

func TestEnqueueOverHTTP(t *testing.T) {
	a := serve(t)
	const request = `{"kind":"a","args":{"z":12345678901234567890,"a":"<\u0000"},"timeout":"90s","idempotency_key":"k"}`
	a.expect("POST /v1/jobs", request, 201, `^\{"id":1,.*"args":\{"z":12345678901234567890,"a":"<\\u0000"\}.*"timeout":"1m30s"`)
	a.expect("POST /v1/jobs", request, 200, `^\{"id":1,.*"duplicate":true`)
	for body, problem := range map[string]string{
		`{"kind":"a","colour":1}`: "unknown field", `{"kind":"a","delay":90}`: "delay cannot be a JSON number", `{}`: "kind is required",
		`{"kind":"a","key":""}`: "key must not be empty", `{"kind":"a","idempotency_key":"k"}`: "other args", `{nope`: "invalid character",
	} {
		a.expect("POST /v1/jobs", body, 422, problem)
	}
	a.expect("POST /v1/jobs/bulk", `{"jobs":[{"kind":"a"},{"kind":"a","delay":"soon"}]}`, 422, "request 2: delay must be")
	a.expect("POST /v1/jobs/bulk", `{"jobs":[{"kind":"a"},{"kind":"a","after":["x"]}]}`, 422, "request 2: .*after names")
	a.expect("POST /v1/jobs/bulk", `{"jobs":[{"kind":"a","ref":"x"},{"kind":"a","after":["x",1]}]}`, 201,
		`^\{"jobs":\[\{"id":2,"duplicate":false\},`)
	a.expect("GET /v1/jobs/3", "", 200, `"metadata":\{"traceparent":"`+traceparent+`"\},"after":\[1,2\]`)
	a.expect("GET /v1/jobs/3/why", "", 200, `^\{"reasons":\[\{"text":"It waits for job`)
	a.expect("GET /v1/jobs/99/why", "", 404, "no such job")
	a.expect("POST /v1/jobs", `{"kind":"a","args":"`+strings.Repeat("x", 32<<20-22)+`"}`, 413, "too large")

	a.expect("PATCH /v1/queues/default", `{"max_waiting":3,"max_running":9,"rate":"5/s"}`, 204, "")
	a.expect("PATCH /v1/queues/default", `{"max_running":null}`, 204, "")
	a.expect("GET /v1/queues", "", 200, `"paused":false,"max_waiting":3,"rate":"5/1s"`)
	status, header, _ := a.send("POST /v1/jobs", `{"kind":"a"}`)
	assert.Equal(t, []any{429, "1"}, []any{status, header.Get("Retry-After")})
}

func TestListingWaitingAndControlOverHTTP(t *testing.T) {
	a := serve(t)
	kind := warren.NewKind[int]("a")
	for n := range 5 {
		a.Put(kind.Request(n, warren.WithBatch("b/c")))
	}
	a.expect("GET /v1/jobs?limit=3", "", 200, `^\{"jobs":\[\{"id":5,.*"next_cursor":"3"\}`)
	a.expect("GET /v1/jobs?limit=3&cursor=3", "", 200, `^\{"jobs":\[\{"id":2,.*\]\}\n$`)
	a.expect("GET /v1/jobs?stat=failed", "", 422, "unknown query parameter")
	a.expect("GET /v1/jobs/99", "", 404, "no such job")
	a.expect("GET /v1/nothing", "", 404, "openapi")
	a.expect("GET /v1/jobs/1/wait?timeout=10ms", "", 202, `"state":"queued"`)
	a.expect("GET /v1/jobs/1/wait?timeout=1h", "", 422, "at most 1m")

	a.expect("POST /v1/jobs/1/pause", "", 200, `"paused":true`)
	a.expect("POST /v1/jobs/1/retry", "", 409, "it is queued")
	a.expect("POST /v1/jobs/cancel", `{"confirm":true}`, 422, "at least one")
	a.expect("POST /v1/jobs/cancel", `{"batch":"b/c"}`, 200, `"count":5,"dry_run":true`)
	a.expect("POST /v1/jobs/cancel", `{"batch":"b/c","confirm":true}`, 200, `"count":5,"dry_run":false`)
	a.expect("POST /v1/jobs/1/retry", "", 200, `^\{"id":6,`)
	a.Work(warren.WorkerConfig{}, func(w *warren.Worker) { kind.Handle(w, func(context.Context, *warren.Run[int]) error { return nil }) })
	a.expect("GET /v1/jobs/1/wait", "", 200, `^\{"id":6,"kind":"a","state":"succeeded"`)
	a.expect("GET /v1/batches/b%2Fc/wait", "", 200, `"total":5,"ended":5`)
	a.expect("GET /v1/batches", "", 200, `^\{"batches":\[\{"name":"b/c"`)
	a.expect("GET /v1/workers", "", 200, `"kinds":\["a"\]`)
	a.expect("GET /v1/locks", "", 200, `^\{"locks":\[\]\}`)
	a.expect("POST /v1/jobs/purge", `{"older_than":"0s","confirm":true}`, 200, `"count":5`)
}
