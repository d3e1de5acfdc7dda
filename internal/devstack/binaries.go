//go:build unix

package devstack

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// Packages keep their servers off the PATH in these places: Debian, Red Hat, Homebrew.
var (
	postgresPlaces = []string{
		"/usr/lib/postgresql/[1-9][0-9]/bin", "/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
	}
	rabbitMQPlaces = []string{"/usr/lib/rabbitmq/bin", "/opt/homebrew/sbin", "/usr/local/sbin"}
)

// binDir finds the folder that really holds a program: by the PATH, else the newest of the usual places.
// Following links gets past the wrappers that would start the system's own instance.
func binDir(program string, places []string) (string, error) {
	candidates := []string{program}
	for _, place := range places {
		found, _ := filepath.Glob(filepath.Join(place, program)) // our patterns are well formed
		slices.Reverse(found)
		candidates = append(candidates, found...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.EvalSymlinks(path)
			return filepath.Dir(path), err
		}
	}
	return "", fmt.Errorf("%s is %w", program, ErrNotInstalled)
}

// RabbitMQInstalled reports whether a stack can have a RabbitMQ on this system.
func RabbitMQInstalled() bool {
	_, err := binDir("rabbitmq-server", rabbitMQPlaces)
	return err == nil
}
