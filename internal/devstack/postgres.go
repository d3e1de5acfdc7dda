//go:build unix

package devstack

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a private PostgreSQL server with the default durability: fsync and synchronous commits on.
type Postgres struct {
	// Settings are further "name=value" parameters for the next Start.
	Settings []string

	dir, bin string
	endpoint endpoint
	account  *syscall.Credential // nil unless we are root, which PostgreSQL refuses to be
	server   *process
}

// NewPostgres prepares a server that keeps its data in dir, an absolute path.
func NewPostgres(dir string) (*Postgres, error) {
	bin, err := binDir("initdb", postgresPlaces)
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL 15 or later is needed (the package is named postgresql): %w", err)
	}
	p := &Postgres{dir: dir, bin: bin}
	if p.endpoint, err = loadEndpoint(dir, 1); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if p.account, err = unprivilegedAccount(); err != nil {
			return nil, err
		}
	}
	return p, p.own(dir)
}

// URL is the superuser's URL for a database. The database "postgres" always exists.
func (p *Postgres) URL(database string) string {
	return p.endpoint.url("postgres", p.endpoint.Ports[0], database)
}

// Start starts the server, on the same port each time, and returns when it accepts connections.
func (p *Postgres) Start(ctx context.Context) error {
	if err := p.initialise(ctx); err != nil {
		return err
	}
	args := []string{"-D", p.dataDir(), "-h", "127.0.0.1", "-p", strconv.Itoa(p.endpoint.Ports[0]), "-k", ""}
	for _, setting := range append([]string{"max_connections=300"}, p.Settings...) {
		args = append(args, "-c", setting)
	}
	var err error
	cmd := p.command(context.WithoutCancel(ctx), "postgres", args...)
	if p.server, err = spawn(cmd, filepath.Join(p.dir, "server.log"), syscall.SIGQUIT); err != nil {
		return err
	}
	return p.server.await(ctx, accepts(p.URL("postgres")))
}

func accepts(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := pgconn.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
}

// Stop shuts the server down cleanly.
func (p *Postgres) Stop() { p.server.end(syscall.SIGINT) }

// Kill ends every process of the server at once, without a checkpoint: the next Start runs crash recovery.
func (p *Postgres) Kill() { p.server.end(syscall.SIGQUIT) }

// WriteFile puts a private file, such as a TLS key, in the server's folder and returns its path.
func (p *Postgres) WriteFile(name string, content []byte) (string, error) {
	path := filepath.Join(p.dir, name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		return "", err
	}
	return path, p.own(path)
}

func (p *Postgres) dataDir() string { return filepath.Join(p.dir, "data") }

// initialise creates the cluster unless it exists. It appears whole or not at all.
func (p *Postgres) initialise(ctx context.Context) error {
	if _, err := os.Stat(p.dataDir()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	passwordFile, err := p.WriteFile("password", []byte(p.endpoint.Password))
	if err != nil {
		return err
	}
	draft := p.dataDir() + ".new"
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	output, err := p.command(ctx, "initdb", "--pgdata", draft, "--username", userName, "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C").CombinedOutput()
	if err != nil && p.account != nil {
		return fmt.Errorf("initdb as user %d, who must be able to reach %s: %w\n%s", p.account.Uid, p.dir, err, output)
	} else if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return os.Rename(draft, p.dataDir())
}

func (p *Postgres) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(p.bin, program), args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.account}
	return cmd
}

func (p *Postgres) own(path string) error {
	if p.account == nil {
		return nil
	}
	return os.Chown(path, int(p.account.Uid), int(p.account.Gid))
}

func unprivilegedAccount() (*syscall.Credential, error) {
	account, err := user.Lookup("postgres")
	if err != nil {
		if account, err = user.Lookup("nobody"); err != nil {
			return nil, fmt.Errorf("PostgreSQL refuses root, and there is no user postgres or nobody: %w", err)
		}
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
}
