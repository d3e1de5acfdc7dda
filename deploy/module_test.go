//go:build unix

package deploy_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/testbed"
)

const module = "github.com/warrenjobs/warren"

func TestAnAppRunsAJobWithThePackageFromAGitURL(t *testing.T) {
	t.Parallel()
	env := slices.Concat(gitEnv, ownModuleCache(t), []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + repository(t) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOPRIVATE=" + module, "GONOPROXY=" + module,
	})
	assertAppRuns(t, env, []string{"get", module + "@main"})
}

func TestAnAppRunsAJobWithThePackageFromACheckout(t *testing.T) {
	t.Parallel()
	path, err := filepath.Abs(checkout)
	require.NoError(t, err)
	assertAppRuns(t, slices.Concat(gitEnv, ownModuleCache(t)),
		[]string{"mod", "edit", "-require", module + "@v0.0.0", "-replace", module + "=" + path}, []string{"get", "."})
}

// assertAppRuns makes a module outside the checkout, gives it Warren with these go commands, and runs it.
func assertAppRuns(t *testing.T, env []string, commands ...[]string) {
	t.Helper()
	app, env := t.TempDir(), slices.Concat(env, []string{"GOWORK=off", "CGO_ENABLED=0"})
	require.NoError(t, os.CopyFS(app, os.DirFS("testdata/app")))
	run(t, app, env, "go", "mod", "init", "example.com/app")
	for _, args := range commands {
		run(t, app, env, "go", args...)
	}
	run(t, app, env, "go", "build", "-trimpath", "-ldflags=-s -w")
	assert.Equal(t, "succeeded \"Hello, world\"\n", run(t, app, []string{"WARREN_DATABASE_URL=" + testbed.EmptyDatabase(t)}, "./app"))
}

// gitEnv keeps git off the network and away from the user's settings. With a fixed date, the same tree makes the same
// commit, and so the same version, which the build cache then knows.
var gitEnv = []string{
	"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_AUTHOR_DATE=2026-01-01T00:00:00Z",
	"GIT_COMMITTER_NAME=Test", "GIT_COMMITTER_EMAIL=test@example.com", "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z",
}

// repository is a new one, whose only commit is the checkout as it is now.
func repository(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	// A git hook that runs the tests sets these to the user's own repository.
	env := slices.Concat(gitEnv, []string{"GIT_DIR=" + dir, "GIT_INDEX_FILE=" + filepath.Join(dir, "index")})
	run(t, dir, env, "git", "init", "--bare", "--initial-branch=main")
	run(t, checkout, env, "git", "--work-tree=.", "add", "--all")
	run(t, checkout, env, "git", "--work-tree=.", "commit", "--message=The working tree")
	return dir
}

// ownModuleCache gives the go command an empty module cache. It fills that from the user's, which it only reads, and
// then from the user's proxies, but never from a module's origin.
func ownModuleCache(t *testing.T) (env []string) {
	t.Helper()
	cache, configured, _ := strings.Cut(run(t, checkout, nil, "go", "env", "GOMODCACHE", "GOPROXY"), "\n")
	proxies := strings.FieldsFunc(configured, func(r rune) bool { return strings.ContainsRune(",|\n", r) })
	proxies = slices.DeleteFunc(proxies, func(proxy string) bool { return proxy == "direct" })
	return []string{
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw", "GOSUMDB=off",
		"GOPROXY=" + strings.Join(slices.Insert(proxies, 0, "file://"+cache+"/cache/download"), ","),
	}
}
