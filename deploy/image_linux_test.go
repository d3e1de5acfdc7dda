package deploy_test

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// image is a stage of the Dockerfile, built without a container engine. Its root holds what the Dockerfile puts there;
// this machine's programs stand in for the base image and its packages.
type image struct {
	root, workdir, user string
	entrypoint, command []string
}

// path is where a path in the image is on this machine.
func (i image) path(inside string) string {
	if filepath.IsAbs(inside) {
		return filepath.Join(i.root, inside)
	}
	return filepath.Join(i.root, i.workdir, inside)
}

// buildImages follows the Dockerfile, and returns its stages by name. The last is also under "", as the default.
func buildImages(t *testing.T) map[string]image {
	t.Helper()
	images := map[string]image{"context": buildContext(t)}
	var name string
	var stage image
	for _, line := range instructions(t, "Dockerfile") {
		verb, rest, _ := strings.Cut(line, " ")
		flags, words := splitFlags(rest)
		switch verb {
		case "FROM":
			name, stage = words[len(words)-1], images[words[0]]
			stage.root = cmp.Or(stage.root, t.TempDir())
		case "WORKDIR":
			stage.workdir = rest
			require.NoError(t, os.MkdirAll(stage.path("."), 0o700))
		case "COPY":
			source := images[cmp.Or(flags["from"], "context")]
			require.NoError(t, os.CopyFS(stage.path(words[1]), os.DirFS(filepath.Join(source.root, words[0]))), line)
		case "RUN":
			if name == "build" { // the others would install packages and add users on this machine
				args := []string{"TARGETARCH=" + runtime.GOARCH, "VERSION=" + version}
				run(t, stage.path("."), args, "sh", "-c", strings.Join(words, " "))
			}
		case "USER":
			stage.user = rest
		case "ENTRYPOINT":
			require.NoError(t, json.Unmarshal([]byte(rest), &stage.entrypoint), "a shell in front would keep SIGTERM to itself")
		case "CMD":
			require.NoError(t, json.Unmarshal([]byte(rest), &stage.command))
		default:
			require.Equal(t, "ARG", verb, "teach this test the instruction")
		}
		images[name], images[""] = stage, stage
	}
	return images
}

// buildContext is what .dockerignore lets through, so that a build fails if it needs anything else.
func buildContext(t *testing.T) image {
	t.Helper()
	rules := instructions(t, ".dockerignore")
	require.Equal(t, "*", rules[0])
	dir := t.TempDir()
	for _, rule := range rules[1:] {
		pattern, allows := strings.CutPrefix(rule, "!")
		require.True(t, allows, "teach this test the rule %s", rule)
		matches, err := filepath.Glob(filepath.Join(checkout, pattern))
		require.NoError(t, err)
		for _, match := range matches {
			target := filepath.Join(dir, strings.TrimPrefix(match, checkout))
			require.NoError(t, os.MkdirAll(filepath.Dir(target), 0o700))
			run(t, ".", nil, "cp", "-R", match, target)
		}
	}
	return image{root: dir}
}

// instructions is the lines of a file in the checkout, joined where they are continued, and without comments.
func instructions(t *testing.T, file string) (lines []string) {
	t.Helper()
	for line := range strings.Lines(strings.ReplaceAll(read(t, filepath.Join(checkout, file)), "\\\n", "")) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	return lines
}

// splitFlags parts an instruction's leading --name=value flags from its words.
func splitFlags(text string) (flags map[string]string, words []string) {
	flags, words = map[string]string{}, strings.Fields(text)
	for ; strings.HasPrefix(words[0], "--"); words = words[1:] {
		name, value, _ := strings.Cut(words[0][2:], "=")
		flags[name] = value
	}
	return flags, words
}
