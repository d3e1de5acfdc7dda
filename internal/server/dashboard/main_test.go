//go:build unix

package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

const adminToken, appToken = "the-admin-token", "the-app-token"

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

// site is the real binary, serving an installation of its own.
type site struct {
	*testbed.Bed
	origin string
	header http.Header // of every plain HTTP request
}

func newSite(t *testing.T) site {
	t.Helper()
	t.Parallel()
	return serve(testbed.New(t, warren.ModePolling), adminToken)
}

func serve(b *testbed.Bed, token string) site {
	b.T.Helper()
	return site{b, "http://" + b.Serve("WARREN_ADMIN_TOKEN="+token, "WARREN_APP_TOKEN="+appToken), http.Header{}}
}

type run = warren.Run[json.RawMessage]

// work starts a worker with a handler for one kind.
func (s site) work(kind string, handle func(context.Context, *run) error) {
	s.Work(warren.WorkerConfig{}, func(w *warren.Worker) { warren.NewKind[json.RawMessage](kind).Handle(w, handle) })
}

func jobPath(id int64) string { return fmt.Sprint("/jobs/", id) }

type reply struct {
	status int
	header http.Header
	body   string
}

// send takes a request like "POST /login", and follows no redirect.
func (s site) send(request string, form url.Values) reply {
	s.T.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.T.Context(), method, s.origin+path, strings.NewReader(form.Encode()))
	require.NoError(s.T, err)
	r.Close, r.Header = true, s.header.Clone()
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultTransport.RoundTrip(r)
	require.NoError(s.T, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.T, err)
	return reply{response.StatusCode, response.Header, string(body)}
}

// signIn makes further requests carry the cookie that it returns.
func (s site) signIn() *http.Cookie {
	s.T.Helper()
	cookie, err := http.ParseSetCookie(s.send("POST /login", url.Values{"token": {adminToken}}).header.Get("Set-Cookie"))
	require.NoError(s.T, err)
	s.header.Set("Cookie", cookie.Name+"="+cookie.Value)
	return cookie
}

// page gets a page once nothing is missing from it.
func (s site) page(path string) (r reply) {
	s.T.Helper()
	s.Until(path+" is complete", func() bool { r = s.send("GET "+path, nil); return !strings.Contains(r.body, `aria-busy="true"`) })
	return r
}
