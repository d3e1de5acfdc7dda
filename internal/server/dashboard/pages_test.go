//go:build unix

package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestJSONIsShownUnchangedAndLargeJSONIsADownload(t *testing.T) {
	s := newSite(t)
	s.signIn()
	exact := s.Put(warren.Request{Kind: "a", Args: json.RawMessage(`{"z":12345678901234567890123,"a":1.0}`)})
	assert.Contains(t, s.page(jobPath(exact)).body, "{\n  &#34;z&#34;: 12345678901234567890123,\n  &#34;a&#34;: 1.0\n}")

	args := `"` + strings.Repeat("ž", 1<<19) + `"`
	large := s.Put(warren.Request{Kind: "a", Args: json.RawMessage(args)})
	page := s.page(jobPath(large)).body
	assert.Contains(t, page, "The start of 1.0 MiB")
	assert.Less(t, len(page), 32<<10)
	download := s.send("GET "+jobPath(large)+"/args", nil)
	assert.Contains(t, download.header.Get("Content-Disposition"), "attachment")
	assert.Equal(t, args, download.body)
}

func TestLongListsAreBoundedAndPaged(t *testing.T) {
	s := newSite(t)
	s.signIn()
	ids := s.PutAll(slices.Repeat([]warren.Request{{Kind: "part", Batch: "report"}}, 60)...)
	merge := s.page(jobPath(s.Put(warren.Request{Kind: "merge", After: ids}))).body
	assert.Contains(t, merge, "The first 20 of 60 jobs")
	assert.Equal(t, 20, strings.Count(merge, `id="after-`))

	newest := s.page("/jobs?kind=part").body
	assert.Equal(t, 50, strings.Count(newest, `id="job-`))
	assert.Contains(t, newest, `href="/jobs?before=11&amp;kind=part"`)
	assert.Equal(t, 10, strings.Count(s.page("/jobs?before=11&kind=part").body, `id="job-`))
	assert.Contains(t, s.page("/batches").body, "0 of 60")
}

func TestAnAttemptLinksToItsChainAndCountsInTheCharts(t *testing.T) {
	s := newSite(t)
	s.signIn()
	s.work("a", func(context.Context, *run) error {
		return warren.RetryAfter(time.Millisecond, errors.New("out of paper"))
	})
	s.End(s.Put(warren.Request{Kind: "a", MaxRetries: new(3)}))
	page := s.page("/jobs/3").body
	assert.Contains(t, page, `id="attempt" class="chip">retry 2 of 3<`)
	assert.Contains(t, page, `id="previous" href="/jobs/2"`)
	assert.Equal(t, 4, strings.Count(page, `id="attempt-`))
	s.Until("the chart counts the failures", func() bool { return strings.Contains(s.page("/?range=1h").body, "<strong>4</strong> failed") })
}

func TestBadInputIsAnsweredInWords(t *testing.T) {
	s := newSite(t)
	s.signIn()
	for path, want := range map[string]struct {
		status int
		text   string
	}{
		"/jobs/7": {http.StatusNotFound, "No job 7"}, "/jobs/x": {http.StatusNotFound, "No such page"},
		"/jobs?state=lazy": {http.StatusBadRequest, "state must be one of"}, "/jobs?before=x": {http.StatusBadRequest, "before must be"},
		"/keys?key=%00": {http.StatusBadRequest, "key"}, "/matching/retry": {http.StatusBadRequest, "at least one"},
	} {
		page := s.page(path)
		assert.Equal(t, want.status, page.status, path)
		assert.Contains(t, page.body, want.text, path)
	}
	assert.Contains(t, s.send("POST /matching/cancel?kind=a", nil).body, "Confirm the number")
}

func TestPagesSayWhenPostgresIsAwayAndRecover(t *testing.T) {
	t.Parallel()
	b, postgres := testbed.New(t, warren.ModePolling).ThroughDatabaseProxy()
	s := serve(b, adminToken)
	s.signIn()
	postgres.Refuse()
	for _, r := range []reply{s.page("/"), s.page("/jobs/1"), s.page("/keys?key=k"), s.send("POST /jobs/1/cancel", nil)} {
		assert.Equal(t, http.StatusServiceUnavailable, r.status)
		assert.Regexp(t, "Postgres (cannot be read|did not answer)", r.body)
		assert.NotRegexp(t, `127\.0\.0\.1|EOF|connect`, r.body)
	}
	postgres.Heal()
	s.Until("the overview is back", func() bool { return s.page("/").status == http.StatusOK })
}
