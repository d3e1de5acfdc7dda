//go:build unix

package dashboard_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/warrenjobs/warren"
)

var (
	pagePaths   = []string{"/", "/jobs", "/jobs/1", "/keys", "/keys?key=k", "/workers", "/locks", "/schedules", "/batches"}
	actionPaths = []string{"/jobs/1/cancel", "/ticked/cancel", "/matching/cancel?kind=a&before=9", "/queues/pause", "/refresh"}
	actionForm  = url.Values{"id": {"1"}, "queue": {"default"}}
)

func TestNothingIsShownOrDoneWithoutASession(t *testing.T) {
	s := newSite(t)
	id := s.Put(warren.Request{Kind: "a"})
	for _, cookie := range []string{"", "warren_session=" + adminToken, "warren_session=99999999999.", "warren_session=99999999999.AAAA"} {
		s.header.Set("Cookie", cookie)
		for _, path := range append([]string{"/jobs/1/args", "/matching/cancel?kind=a", "/search?q=1"}, pagePaths...) {
			assert.Regexp(t, "^/login", s.send("GET "+path, nil).header.Get("Location"), path)
		}
		for _, path := range actionPaths {
			assert.Equal(t, "/login", s.send("POST "+path, actionForm).header.Get("Location"), path)
		}
	}
	assert.Equal(t, warren.StateQueued, s.Get(id).State)

	for _, token := range []string{"", appToken, adminToken[1:]} {
		refused := s.send("POST /login", url.Values{"token": {token}})
		assert.Equal(t, http.StatusForbidden, refused.status)
		assert.Empty(t, refused.header.Get("Set-Cookie"))
	}
}

func TestTheCookieOpensThePagesOfEveryServerWithItsTokenAndNothingElse(t *testing.T) {
	s := newSite(t)
	s.Put(warren.Request{Kind: "a"})
	cookie := s.signIn()
	assert.NotContains(t, cookie.Value, adminToken)
	assert.True(t, cookie.HttpOnly)
	assert.False(t, cookie.Secure)
	assert.Equal(t, http.SameSiteStrictMode, cookie.SameSite)
	for _, path := range pagePaths {
		page := s.page(path)
		assert.Equal(t, http.StatusOK, page.status, path)
		assert.Regexp(t, "^default-src 'none'.*form-action 'self'; frame-ancestors 'none'", page.header.Get("Content-Security-Policy"))
	}
	assert.Equal(t, http.StatusUnauthorized, s.send("GET /v1/jobs/1", nil).status)
	for _, path := range []string{"/v1", "/v1/nothing"} {
		unknown := s.send("GET "+path, nil)
		assert.Equal(t, http.StatusNotFound, unknown.status)
		assert.Equal(t, "application/problem+json", unknown.header.Get("Content-Type"))
	}

	for token, status := range map[string]int{adminToken: http.StatusOK, "another-token": http.StatusSeeOther} {
		other := serve(s.Bed, token)
		other.header = s.header
		assert.Equal(t, status, other.send("GET /workers", nil).status)
	}
	s.header.Set("X-Forwarded-Proto", "https")
	assert.True(t, s.signIn().Secure)
}

func TestSigningInReturnsOnlyToLocalPaths(t *testing.T) {
	s := newSite(t)
	for next, want := range map[string]string{
		"/jobs?state=failed": "/jobs?state=failed", "": "/", "http://127.0.0.1:1/": "/", "//127.0.0.1:1": "/", `/\127.0.0.1:1`: "/",
		"/\t/127.0.0.1:1": "/", `/a/../\127.0.0.1:1`: "/", "javascript:void(0)": "/",
	} {
		assert.Equal(t, want, s.send("POST /login", url.Values{"token": {adminToken}, "next": {next}}).header.Get("Location"), next)
	}
}

func TestOnlyAPostFromTheSameOriginActs(t *testing.T) {
	s := newSite(t)
	id := s.Put(warren.Request{Kind: "a"})
	s.signIn()
	for _, path := range actionPaths {
		s.send("GET "+path, actionForm)
	}
	s.header.Set("Origin", "http://127.0.0.1:1")
	for _, path := range append([]string{"/login", "/logout"}, actionPaths...) {
		assert.Equal(t, http.StatusForbidden, s.send("POST "+path, actionForm).status, path)
	}
	assert.Equal(t, warren.StateQueued, s.Get(id).State)

	s.header.Set("Origin", s.origin)
	s.send("POST /jobs/1/cancel", nil)
	assert.Equal(t, warren.StateCancelled, s.Get(id).State)
}
