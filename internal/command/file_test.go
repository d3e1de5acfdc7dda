//go:build unix

package command_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/command"
)

func load(t *testing.T, content string) (*command.File, error) {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.sh"), nil, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "warren.toml"), []byte(content), 0o600))
	return command.Load(filepath.Join(dir, "warren.toml"))
}

func TestAHandlersFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "[kinds.\"příjem\"]\ncommand = [\"./job.sh\", \"a b\"]\nmax_retries = 0\ntimeout = \"10m\"\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, saved := range []string{clean, "\uFEFF" + clean, strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean), utf16} {
		file, err := load(t, saved)
		require.NoError(t, err)
		kind := file.Kinds["příjem"]
		assert.Equal(t, []any{[]string{"./job.sh", "a b"}, new(0), "10m"}, []any{kind.Command, kind.MaxRetries, kind.Timeout})
	}
}

func TestABadHandlersFileNamesTheLineOrTheField(t *testing.T) {
	const start = "[kinds.a]\ncommand = ['true']\n"
	for content, message := range map[string]string{
		"":                                     "no [kinds.NAME] table",
		"[kinds.a]\ncommand = ['true'\nx=1":    "line 3",
		start + "retries = 3":                  "line 3: unknown field kinds.a.retries",
		start + "timeout = 10":                 "line 3",
		start + "timeout = 'ten'":              `kinds.a.timeout: "ten" is not a duration`,
		start + "max_retries = 'many'":         "line 3",
		start + "env = { 'A=B' = 'c' }":        "kinds.a.env",
		start + "[queues.q]\nrate = 'fast'":    `queues.q.rate: "fast" is not a rate`,
		start + "[queues.q]\nmax_running = -1": "queues.q.max_running must be at least 1",
		start + start:                          "already",
		"[kinds.a]\ncommand = 'true'":          "line 2",
		"[kinds.a]":                            "kinds.a.command is required",
		"[kinds.a]\ncommand = ['perl a']":      "kinds.a.command: exec: \"perl a\": executable file not found",
		"[kinds.a]\ncommand = ['./absent']":    "no such file",
	} {
		_, err := load(t, content)
		require.ErrorIs(t, err, warren.ErrInvalidConfig, content)
		assert.ErrorContains(t, err, message)
	}
}
