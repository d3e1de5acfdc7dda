//go:build unix

package devstack

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// userName is not "warren": Postgres would then put the user's own tables in Warren's schema.
const userName = "dev"

// endpoint is how a server is reached. It is kept in the server's folder, so that its URLs outlast a run.
type endpoint struct {
	Password string `json:"password"`
	Ports    []int  `json:"ports"`
}

// loadEndpoint reads or invents the endpoint of the server in dir, and replaces ports that are taken.
func loadEndpoint(dir string, ports int) (endpoint, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return endpoint{}, err
	}
	path := filepath.Join(dir, "endpoint.json")
	e := endpoint{Password: rand.Text(), Ports: make([]int, ports)}
	saved, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(saved, &e)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return endpoint{}, fmt.Errorf("read %s: %w", path, err)
	}
	for i, port := range e.Ports {
		if port == 0 || tryPort(port) != nil {
			if e.Ports[i], err = FreePort(e.Ports...); err != nil {
				return endpoint{}, err
			}
		}
	}
	if saved, err = json.Marshal(e); err != nil {
		return endpoint{}, err
	}
	return e, os.WriteFile(path, saved, 0o600)
}

func (e endpoint) url(scheme string, port int, path string) string {
	u := url.URL{Scheme: scheme, User: url.UserPassword(userName, e.Password), Host: address(port), Path: "/" + path}
	return u.String()
}

// FreePort finds an unused loopback port other than the given ones. It stays below the range that the kernel
// hands to outgoing connections, so that none of them takes the port while its server is stopped.
func FreePort(except ...int) (port int, err error) {
	for range 100 {
		port = 12000 + mathrand.IntN(20000)
		if slices.Contains(except, port) {
			continue
		}
		if err = tryPort(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

func tryPort(port int) error {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
