//go:build unix

package dashboard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/proxy"
)

// The stories share one browser, which is slow to start.
func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	for name, story := range map[string]func(*testing.T, tab){
		"signing in returns to the page that was asked for":     signInAndOut,
		"a live update keeps what the admin is doing":           liveUpdate,
		"a slow read leaves a placeholder that fills by itself": slowRead,
		"a page says when it has lost touch":                    lostTouch,
		"the keyboard finds a job, why it waits, and cancels":   byKeyboard,
		"jobs are cancelled and retried in bulk":                inBulk,
		"a key shows what ran, waited and was superseded":       keyTimeline,
		"markup in any field of a job stays text":               markup,
		"the look follows the system and fits a narrow window":  look,
		"a page on another port cannot make it act":             anotherOrigin,
	} {
		t.Run(name, func(t *testing.T) { story(t, newTab(browser, newSite(t))) })
	}
}

func signInAndOut(t *testing.T, b tab) {
	b.open("/jobs?state=failed")
	b.load(chromedp.SendKeys(chromedp.CSS("[name=token]"), appToken+kb.Enter))
	b.sees("#refused", "not the admin token")
	b.load(chromedp.SendKeys(chromedp.CSS("[name=token]"), adminToken+kb.Enter))
	assert.Equal(t, b.origin+"/jobs?state=failed", eval[string](b, "location.href"))
	b.load(click("#sign-out"))
	b.open("/workers")
	b.sees("h1", "Sign in")

	b.enter()
	history, err := chromedp.Run(b.ctx, chromedp.NavigationEntries())
	require.NoError(t, err)
	for _, entry := range history.Entries {
		assert.NotContains(t, entry.URL, adminToken)
	}
}

func liveUpdate(t *testing.T, b tab) {
	b.PutAll(slices.Repeat([]warren.Request{{Kind: "a"}}, 40)...)
	b.enter()
	b.open("/jobs")
	b.do(click("#job-30 input"), chromedp.SendKeys(chromedp.CSS("[name=kind]"), "half a wo"))
	b.run(`scrollTo(0, 150)`)
	b.Does(b.Cancel, 30)
	b.Put(warren.Request{Kind: "a"})
	b.sees("#job-30", "cancelled")
	assert.Equal(t, "half a wo 150", eval[string](b, "`${document.activeElement.value} ${scrollY}`"))
	assert.Equal(t, 1, b.count("#job-30 :checked"))
	assert.Zero(t, b.count("#job-41"), "the list holds still while a job is ticked")

	b.do(click("#job-30 input"))
	b.run(`getSelection().selectAllChildren(document.querySelector("#job-29 .id"))`)
	b.sees("tbody tr:first-of-type", "41")
	assert.Equal(t, "29", eval[string](b, "getSelection().toString()"))
}

func slowRead(t *testing.T, b tab) {
	b.Put(warren.Request{Kind: "rare"})
	b.enter()
	obstacle := b.Begin()
	_, err := obstacle.Exec(t.Context(), "lock table warren.ended_job")
	require.NoError(t, err)
	b.do(chromedp.Navigate(b.origin + "/matching/cancel?kind=rare"))
	b.sees(`[aria-busy="true"]`, "Searching…")
	assert.Zero(t, b.count("#confirmed"))
	require.NoError(t, obstacle.Rollback(t.Context()))
	b.sees("#confirmed", "Cancel 1 job")
	assert.Zero(t, b.count("[aria-busy]"))
}

func lostTouch(t *testing.T, b tab) {
	network, err := proxy.Start(b.origin)
	require.NoError(t, err)
	t.Cleanup(network.Close)
	b.origin = network.URL()
	b.enter()
	network.Refuse()
	b.sees("#contact", "Out of touch")
	network.Heal()
	b.sees("#contact", "Live")
}

func byKeyboard(t *testing.T, b tab) {
	ids := b.PutAll(warren.Request{Kind: "a", Key: "holds:42"}, warren.Request{Kind: "a", Key: "holds:42"})
	b.enter()
	b.sees("#unserved-default", "No worker serves the queue default")
	b.slash()
	b.load(chromedp.KeyEvent(fmt.Sprint(ids[1], kb.Enter)))
	b.sees("#why", "waits for job 1")
	b.sees("#why", "no live worker")
	b.sees(`#why a[href="/jobs/1"]`, "job 1")

	b.do(chromedp.KeyEvent(kb.Tab))
	b.sees(":focus-visible", "Skip to the content")
	b.do(chromedp.KeyEvent(kb.Enter))
	b.until(`document.activeElement.id === "main"`)
	b.load(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Enter))
	assert.Equal(t, 1, b.count("#state .cancelled"), "the action shows at once")

	b.slash()
	b.load(chromedp.KeyEvent("holds:42" + kb.Enter))
	b.sees("h1", "Key holds:42")
}

func inBulk(t *testing.T, b tab) {
	ids := b.PutAll(warren.Request{Kind: "a"}, warren.Request{Kind: "a"}, warren.Request{Kind: "a"}, warren.Request{Kind: "other"})
	b.enter()
	b.load(click("#queue-default button"))
	b.sees("#queue-default", "paused")

	b.open("/jobs?kind=a")
	b.load(click("#job-1 input"), click("#cancel-ticked"))
	b.sees("#notice", "Cancelled 1 job.")
	b.load(click("#cancel-all"))
	b.sees("h1", "Cancel 2 jobs?")
	late := b.Put(warren.Request{Kind: "a"})
	b.load(click("#confirmed"))
	b.sees("#notice", "Cancelled 2 jobs.")
	assert.Equal(t, warren.StateQueued, b.Get(late).State)
	assert.Equal(t, warren.StateQueued, b.Get(ids[3]).State)

	b.load(click("#tick-all"), click("#job-1 input"), click("#retry-ticked"))
	b.sees("#notice", "Retried 2 of 3 jobs.")
	b.load(click("#retry-all"))
	b.sees("h1", "Retry 1 job?")
	b.load(click("#confirmed"))
	for _, id := range ids[:3] {
		assert.Len(t, b.Chain(id), 2)
	}
}

func keyTimeline(t *testing.T, b tab) {
	rebuild := warren.Request{Kind: "rebuild", Key: "holds:42", Latest: true}
	ids := b.PutAll(rebuild, rebuild)
	finish := make(chan struct{})
	b.work("rebuild", func(ctx context.Context, _ *run) error {
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	b.Reaches(ids[1], warren.StateRunning)
	b.Put(rebuild)
	b.enter()
	b.open("/keys?key=holds:42")
	b.sees("#holder", "Held by job 2")
	b.sees("#job-1", "by job 2")
	b.sees("#job-3", "behind job 2")
	for _, bar := range []string{"#job-1 rect.superseded", "#job-2 rect.waiting", "#job-2 rect.running", "#job-3 rect.waiting"} {
		assert.Equal(t, 1, b.count(bar), bar)
	}
	close(finish)
	b.sees("#holder", "Nobody holds")
	b.until(`document.querySelector("#job-3 rect.succeeded")?.getBBox().width > 0`)
}

func markup(t *testing.T, b tab) {
	const text, shown = "\"'><img class=injected src=x>\u202egnp", `<img class=injected src=x>\u202egnp`
	object := json.RawMessage(`{"a":"<img class=injected src=x>` + "\u202egnp\"}")
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		w.Schedule(warren.Schedule{Name: text, Cron: "@yearly", Job: warren.Request{Kind: text}})
		warren.NewKind[json.RawMessage](text).Handle(w, func(ctx context.Context, r *run) error {
			r.Message(warren.LevelInfo, text)
			return warren.Permanent(errors.Join(errors.New(text), r.Progress(ctx, 1, 2, text), r.SetResult(object)))
		})
	})
	failed := b.End(b.Put(warren.Request{Kind: text, Key: text, Batch: text, IdempotencyKey: text, Args: object, Metadata: object})).ID
	_, err := b.Lock(t.Context(), 0, text)
	require.NoError(t, err)
	waiting := b.Put(warren.Request{Kind: text, Key: text})

	b.enter()
	query := url.QueryEscape(text)
	for path, places := range map[string][]string{
		jobPath(failed): {"h1", "#error", "#progress", "#args", "#result", "#metadata", "#messages", "#facts"}, jobPath(waiting): {"#why"},
		"/jobs?kind=" + query: {"#list"}, "/keys?key=" + query: {"h1", "#timeline"}, "/matching/retry?batch=" + query: {"#confirm"},
		"/batches": {"#list"}, "/locks": {"#list"}, "/workers": {"#list"}, "/schedules": {"#list"},
	} {
		b.open(path)
		for _, place := range places {
			b.sees(place, shown)
		}
		assert.Zero(t, b.count(".injected"), path)
		assert.NotContains(t, eval[string](b, "document.title + document.body.innerText"), "\u202e", path)
	}
}

func look(t *testing.T, b tab) {
	b.Put(warren.Request{Kind: "a", Key: "k"})
	b.enter()
	brightness := func(scheme, property string) int {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia,
			emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		require.NoError(t, err)
		return eval[int](b, `Number(getComputedStyle(document.body).`+property+`.match(/\d+/)[0])`)
	}
	assert.Greater(t, brightness("light", "backgroundColor"), brightness("light", "color")+150)
	assert.Greater(t, brightness("dark", "color"), brightness("dark", "backgroundColor")+150)

	b.do(chromedp.EmulateViewport(375, 700))
	for _, path := range []string{"/", "/jobs", "/jobs/1", "/keys?key=k"} {
		b.open(path)
		assert.LessOrEqual(t, eval[int](b, "document.documentElement.scrollWidth"), 375, path)
	}
}

// Another port is the same site, so the browser does send the cookie from there.
func anotherOrigin(t *testing.T, b tab) {
	id := b.Put(warren.Request{Kind: "a"})
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s%s/cancel"><button>Go</button></form>`, b.origin, jobPath(id))
	}))
	t.Cleanup(other.Close)
	b.enter()
	b.load(chromedp.Navigate(other.URL))
	b.load(click("button"))
	b.sees("body", "cross-origin request")
	assert.Equal(t, warren.StateQueued, b.Get(id).State)
}
