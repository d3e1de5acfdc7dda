//go:build unix

package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/testbed"
)

// startBrowser returns the context of a headless Chromium that ends with the test.
func startBrowser(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], // which turn off background networking and sync
		chromedp.ExecPath(findBrowser(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 800), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// Each window would otherwise start processes for its address bar, and each page one for the next.
		chromedp.Flag("disable-features", "Translate,WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,BackForwardCache"))
	allocator, free := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(free)
	browser, stop := chromedp.NewContext(allocator)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(browser))
	return browser
}

func findBrowser(t *testing.T) string {
	t.Helper()
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	require.FailNow(t, "install chromium, chromium-browser or google-chrome")
	return ""
}

// tab is an admin at a site. Its methods fail the test on any error.
type tab struct {
	site
	ctx context.Context //nolint:containedctx // chromedp knows a tab by its context
}

// newTab has cookies of its own. It fails the test if a page logs an exception, a missing file or a violation of the
// content security policy.
func newTab(browser context.Context, s site) tab {
	s.T.Helper()
	ctx, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	var listening sync.WaitGroup
	s.T.Cleanup(func() { closeTab(); listening.Wait() })
	require.NoError(s.T, chromedp.Do(ctx))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return // the tab has closed
			}
			missing := strings.Contains(message.URL, "/static/") && strings.Contains(message.Text, "404")
			if missing || message.Source != "network" && message.Type != "debug" {
				assert.Fail(s.T, "the console has a message", message.String())
			}
		}
	})
	return tab{s, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	require.NoError(b.T, chromedp.Do(ctx, steps...))
}

// load does steps that lead to another page, and waits for it.
func (b tab) load(steps ...chromedp.Action[chromedp.Void]) {
	b.T.Helper()
	b.run(`window.left = true`)
	b.do(steps...)
	b.until(`!window.left && document.readyState === "complete" && !document.querySelector('[aria-busy="true"]')`)
}

func (b tab) open(path string) {
	b.T.Helper()
	b.load(chromedp.Navigate(b.origin + path))
}

// enter signs in by the link that `warren-worker dev` prints.
func (b tab) enter() {
	b.T.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf("location = %q", b.origin+"/login#"+adminToken)))
	b.sees("h1", "Overview")
}

func click(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Click(chromedp.CSS(selector))
}

// slash presses the key in one event, as a keyboard does. KeyEvent types the character even if the page prevents that.
func (b tab) slash() {
	b.T.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"})
	require.NoError(b.T, err)
}

func (b tab) run(script string) {
	b.T.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](script))
}

func eval[T any](b tab, expression string) T {
	b.T.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	require.NoError(b.T, err)
	return value
}

func (b tab) until(condition string) {
	b.T.Helper()
	b.Until(condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+condition+")")) // it fails between two pages
		if !holds {
			time.Sleep(20 * time.Millisecond) // leaves the browser time to work
		}
		return holds
	})
}

// sees waits for an element to show a text.
func (b tab) sees(selector, text string) {
	b.T.Helper()
	b.until(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func (b tab) count(selector string) int {
	b.T.Helper()
	return eval[int](b, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}
