//go:build unix

// Package testbed gives each test a database and a broker namespace of its own, on real servers that all tests of
// a package share. A server that is not installed fails the test. With WARREN_TEST_PGBOUNCER set, every connection
// to a test's database goes through PgBouncer in transaction mode.
package testbed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
)

const template = "migrated"

var (
	options  devstack.Options
	cleanups []func() error
	cleaning sync.Mutex
)

func atExit(cleanup func() error) {
	cleaning.Lock()
	defer cleaning.Unlock()
	cleanups = append(cleanups, cleanup)
}

// Main is the body of a TestMain. The servers start when a test first needs them. It fails the run if a
// goroutine is left over.
func Main(m *testing.M, servers devstack.Options) {
	options = servers
	status := m.Run()
	var err error
	for _, cleanup := range cleanups {
		err = errors.Join(err, cleanup())
	}
	if status == 0 {
		err = errors.Join(err, goleak.Find())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

var sharedStack = sync.OnceValues(func() (*devstack.Stack, error) {
	ctx := context.Background()
	stack, err := devstack.Start(ctx, options)
	if err != nil {
		return nil, err
	}
	atExit(stack.Close)
	if err := administer(ctx, stack.Postgres, "create database "+template); err != nil {
		return nil, err
	}
	return stack, warren.Migrate(ctx, warren.Config{DatabaseURL: stack.Postgres.URL(template)})
})

// Stack is the shared servers. A test that stops one must not be parallel, and must start it again.
func Stack(t testing.TB) *devstack.Stack {
	t.Helper()
	stack, err := sharedStack()
	require.NoError(t, err, "start the servers; `make servers` installs them")
	return stack
}

// Database returns the URL of a new database with Warren's schema.
func Database(t testing.TB) string { return database(t, template) }

// EmptyDatabase returns the URL of a new database without it.
func EmptyDatabase(t testing.TB) string { return database(t, "template0") }

// ExampleDatabase is Database for an example, which has no test to fail.
func ExampleDatabase() string {
	url, err := newDatabase(context.Background(), template)
	if err != nil {
		panic(err)
	}
	return url
}

func database(t testing.TB, from string) string {
	t.Helper()
	url, err := newDatabase(t.Context(), from)
	require.NoError(t, err, "`make servers` installs the servers")
	return url
}

func newDatabase(ctx context.Context, from string) (url string, err error) {
	name := "t_" + strings.ToLower(rand.Text())
	stack, err := sharedStack()
	if err != nil {
		return "", err
	}
	if err := administer(ctx, stack.Postgres, "create database "+name+" template "+from); err != nil {
		return "", err
	}
	if os.Getenv("WARREN_TEST_PGBOUNCER") == "" {
		return stack.Postgres.URL(name), nil
	}
	pooler, err := sharedPooler()
	if err != nil {
		return "", err
	}
	return pooler.URL(name), nil
}

var sharedPooler = sync.OnceValues(func() (*devstack.PgBouncer, error) {
	stack, _ := sharedStack() // it has started
	pooler, err := stack.Postgres.StartPgBouncer(context.Background())
	if err == nil {
		atExit(func() error { pooler.Stop(); return nil })
	}
	return pooler, err
})

func administer(ctx context.Context, postgres *devstack.Postgres, sql string) error {
	conn, err := pgx.Connect(ctx, postgres.URL("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
