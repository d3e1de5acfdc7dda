//go:build unix

// Package deploy_test installs Warren in each way that the manual describes, and runs a job with what it gets.
package deploy_test

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

const (
	checkout = ".."
	version  = "v0.0.0-test"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{}) }

// run runs a program in a folder, with further variables, and returns its standard output. It must succeed.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var complaints bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &complaints
	output, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, output, &complaints)
	return string(output)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
