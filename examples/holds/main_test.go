//go:build unix

package main

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheDemoEndsWithEveryQueueRight(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "run", ".").CombinedOutput()
	require.NoError(t, err, string(output))
	require.Contains(t, string(output), "equal a fresh recomputation")
}
