//go:build unix

// Package examples_test runs each example as its reader would.
package examples_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{}) }

// What each example's run.sh must print.
var outputs = map[string]string{
	"exchange":     `(?s)Hello, \\"pika\\".*Hello, \\"Perl\\"`,
	"sql":          `patrons: 100% of 2 jobs: 2 succeeded`,
	"http":         `"state":"succeeded".*Hello, \\"curl\\"`,
	"file":         `customers: 100% of 3 jobs: 3 succeeded`,
	"resident":     `"result":"three@example.org"`,
	"schedule":     `nightly +0 3 \* \* \* +Europe/Prague +greet +\d{4}-`,
	"dependencies": `report: 100% of 5 jobs: 5 succeeded`,
}

func TestEveryExampleRunsInEveryMode(t *testing.T) {
	scripts, err := filepath.Glob("*/run.sh")
	require.NoError(t, err)
	require.Len(t, scripts, len(outputs))
	for _, mode := range testbed.Modes {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			b := testbed.New(t, mode)
			require.NoError(t, warren.Migrate(t.Context(), b.Config))
			b.Start(".", nil, "run")
			env := append(b.Env(), "WARREN_APP_TOKEN=app", "WARREN_HTTP_ADDR="+b.Serve("WARREN_ADMIN_TOKEN=admin", "WARREN_APP_TOKEN=app"))
			if _, err := os.Stat("/usr/lib/python3/dist-packages/pika"); err == nil {
				env = append(env, "PYTHON=/usr/bin/python3") // whichever Python is first on the PATH may not see Debian's packages
			}
			for dir, want := range outputs {
				script := exec.CommandContext(t.Context(), "./run.sh")
				script.Dir, script.Env = dir, env
				output, err := script.CombinedOutput()
				assert.NoError(t, err, dir)
				assert.Regexp(t, want, string(output))
			}
		})
	}
}
