//go:build unix

package deploy_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestTheBinariesOfAnArchiveRunAJob(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, checkout, nil, "make", "dist", "DIST="+dir, "VERSION="+version, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)

	name := fmt.Sprintf("warren_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	sum := sha256.Sum256([]byte(read(t, filepath.Join(dir, name+".tar.gz"))))
	assert.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sum, name), read(t, filepath.Join(dir, "warren_"+version+"_checksums.txt")))

	run(t, dir, nil, "tar", "-xzf", name+".tar.gz")
	prefix := filepath.Join(dir, name)
	assert.FileExists(t, filepath.Join(prefix, "README.md"))
	assert.FileExists(t, filepath.Join(prefix, "LICENSE"))
	assertInstalled(t, prefix)

	b := testbed.New(t, warren.ModePolling)
	env := []string{"WARREN_DATABASE_URL=" + b.Config.DatabaseURL, "PATH=" + os.Getenv("PATH")}
	worker := exec.CommandContext(t.Context(), filepath.Join(prefix, "bin/warren-worker"), "run")
	worker.Dir, worker.Env, worker.Stderr = b.HandlersDir("[kinds.echo]\ncommand = ['cat']"), env, b.Log
	require.NoError(t, worker.Start())
	run(t, dir, env, filepath.Join(prefix, "bin/warren-producer"), "enqueue", "echo", `"unpacked"`, "--wait", "--wait-timeout=30s")
	assert.JSONEq(t, `"unpacked"`, string(b.Get(1).Result))
	require.NoError(t, worker.Process.Signal(syscall.SIGTERM))
	assert.NoError(t, worker.Wait())
}

func TestMakeInstallFillsThePrefixWithinDestdir(t *testing.T) {
	t.Parallel()
	destdir, home := filepath.Join(t.TempDir(), "with space"), os.Getenv("HOME")
	// As zsh and dash pass it, with the tilde still there.
	run(t, checkout, nil, "make", "install", "DESTDIR="+destdir, "PREFIX=~/.local", "VERSION="+version)
	assertInstalled(t, filepath.Join(destdir, home, ".local"))
}

// assertInstalled checks each binary's version, and that each shell takes its completions.
func assertInstalled(t *testing.T, prefix string) {
	t.Helper()
	env := []string{"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	shell := func(program string, args ...string) string {
		return run(t, filepath.Join(prefix, "share"), env, program, args...)
	}
	for name, subcommand := range map[string]string{"warren-worker": "migrate", "warren-producer": "enqueue"} {
		assert.Equal(t, name+" version "+version+"\n", shell(filepath.Join(prefix, "bin", name), "--version"))
		assert.Contains(t, shell("bash", "-ec", `. bash-completion/completions/$0; complete -p $0`, name), "-F __start_"+name)
		assert.Contains(t, shell("zsh", "-fc", `fpath=($PWD/zsh/site-functions $fpath); autoload compinit; compinit -u -D
			autoload +X $_comps[$0] && functions $_comps[$0]`, name), "__complete")
		assert.Contains(t, shell("fish", "--no-config", "-c", `source fish/vendor_completions.d/$argv.fish; complete -C "$argv "`, name),
			subcommand)
	}
}
