//go:build unix

package examples_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

// The commands of these pages are run by the tests in deploy/ and in the root, or are the benchmark.
var testedElsewhere = []string{"containers.md", "install.md", "operations.md", "performance.md"}

func pages(t *testing.T, pattern string) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return paths
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func shell(t *testing.T, dir string, env []string, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", "exec 3>&1\n"+script)
	cmd.Dir, cmd.Env = dir, env
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

func TestTheReadmeGetsANewcomerRunning(t *testing.T) {
	t.Parallel()
	b := testbed.New(t, warren.ModePolling) // for its log and its binaries
	dir, err := devstack.TempDir()
	require.NoError(t, err)
	defer os.RemoveAll(dir)
	require.NoError(t, os.Symlink(testbed.Binaries(t), filepath.Join(dir, "bin")))
	blocks := testbed.CodeBlocks(t, "../README.md", "sh")

	preparation, found := strings.CutSuffix(strings.TrimPrefix(blocks[0], "make servers build\n"), "bin/warren-worker dev\n")
	require.True(t, found)
	shell(t, dir, b.Env()[:1], preparation)
	dev := b.Start(dir, []string{"WARREN_MODE=", "WARREN_HTTP_ADDR=127.0.0.1:0"}, "dev", "--dir", "data")
	b.Logged("worker started")
	sourcing := regexp.MustCompile(`\. ".*/env"\n`).FindString(b.Log.String())
	assert.Regexp(t, `result +"Hello, \\"world\\"`, shell(t, dir, b.Env()[:1], sourcing+blocks[1]))
	assert.Equal(t, "2\n", shell(t, dir, append(b.Env()[:1], "SQL="+testbed.CodeBlocks(t, "../README.md", "sql")[0]),
		sourcing+`psql -XAtc "$SQL" "$WARREN_DATABASE_URL"`))
	dev.Signal(syscall.SIGINT)
	assert.Zero(t, dev.Wait())
}

// Each page gets an installation with what its commands speak of: jobs 17 and 18, a batch, two tables and a server.
func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	for _, page := range pages(t, "../docs/*.md") {
		blocks := regexp.MustCompile("(?ms)^```(sh|sql|json|toml)\n(.*?)^```$").FindAllStringSubmatch(read(t, page), -1)
		if len(blocks) == 0 || slices.Contains(testedElsewhere, filepath.Base(page)) {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t, warren.ModePolling)
			b.Put(warren.Request{Kind: "greet", Batch: "report"})
			b.PutAll(slices.Repeat([]warren.Request{{Kind: "waiting"}}, 17)...)
			b.Exec("create table biblio (id integer); create table hold (biblio_id integer)")
			dir := b.Spawn("kinds.greet.command = ['cat']\nkinds.import_customer.command = ['cat']").Dir
			require.NoError(t, os.WriteFile(filepath.Join(dir, "customers.jsonl"), []byte(read(t, "file/customers.jsonl")), 0o600))
			address := b.Serve("WARREN_ADMIN_TOKEN=admin", "WARREN_APP_TOKEN=app")
			for _, block := range blocks {
				runBlock(b, dir, block[1], strings.ReplaceAll(block[2], "127.0.0.1:8080", address))
			}
		})
	}
}

func runBlock(b *testbed.Bed, dir, language, text string) {
	env := append(b.Env(), "WARREN_APP_TOKEN=app", "TEXT="+text)
	switch language {
	case "sh":
		text = regexp.MustCompile(`(?m)^WARREN_ADMIN_TOKEN=.* warren-producer serve.*`).ReplaceAllString(text, "") // it runs already
		shell(b.T, dir, env, strings.ReplaceAll(text, "curl ", "curl --fail "))
	case "sql":
		shell(b.T, dir, env, `echo "$TEXT" | psql --no-psqlrc --set ON_ERROR_STOP=1 "$WARREN_DATABASE_URL"`)
	case "json":
		shell(b.T, dir, env, `echo "$TEXT" | warren-producer enqueue --file -`)
	case "toml":
		_, err := command.Load(filepath.Join(b.HandlersDir("kinds.any.command = ['true']\n"+text), "warren.toml"))
		assert.NoError(b.T, err)
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	readme := read(t, "../README.md")
	for _, page := range append(pages(t, "../*.md"), pages(t, "../docs/*.md")...) {
		if name := strings.TrimPrefix(page, "../"); name != "README.md" {
			assert.Contains(t, readme, "("+name+")")
		}
		for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(#[^)]*)?\)`).FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && link[2] != "" {
				assert.Contains(t, anchors(read(t, target)), link[2], page)
			}
		}
	}
}

func anchors(page string) (all []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		all = append(all, "#"+strings.ReplaceAll(plain, " ", "-"))
	}
	return all
}
