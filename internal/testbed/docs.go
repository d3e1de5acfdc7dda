//go:build unix

package testbed

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// CodeBlocks returns the fenced blocks of one language in a Markdown page, so that a test can run what the page says.
func CodeBlocks(t testing.TB, page, language string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```$").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	require.NotEmpty(t, blocks, "%s has no %s", page, language)
	return blocks
}
