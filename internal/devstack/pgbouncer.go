//go:build unix

package devstack

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"syscall"
)

// PgBouncer is a private PgBouncer in transaction mode, in front of all of a Postgres's databases.
type PgBouncer struct {
	endpoint endpoint
	server   *process
}

// StartPgBouncer returns when the pooler accepts connections. The caller stops it.
func (p *Postgres) StartPgBouncer(ctx context.Context) (*PgBouncer, error) {
	bin, err := binDir("pgbouncer", []string{"/usr/sbin"})
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{endpoint: endpoint{Password: p.endpoint.Password, Ports: []int{port}}}
	_, usersErr := p.WriteFile("pgbouncer.users", fmt.Appendf(nil, "%q %q\n", userName, p.endpoint.Password))
	config, err := p.WriteFile("pgbouncer.ini", fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = scram-sha-256
auth_file = pgbouncer.users
pool_mode = transaction
server_round_robin = 1
server_idle_timeout = 2
max_client_conn = 1000
`, p.endpoint.Ports[0], port))
	if err = errors.Join(err, usersErr); err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(bin, "pgbouncer"), config)
	cmd.Dir, cmd.SysProcAttr = p.dir, &syscall.SysProcAttr{Credential: p.account}
	if b.server, err = spawn(cmd, filepath.Join(p.dir, "pgbouncer.log"), syscall.SIGKILL); err != nil {
		return nil, err
	}
	return b, b.server.await(ctx, accepts(b.URL("postgres")))
}

// URL is like [Postgres.URL].
func (b *PgBouncer) URL(database string) string {
	return b.endpoint.url("postgres", b.endpoint.Ports[0], database)
}

// Stop ends the pooler.
func (b *PgBouncer) Stop() { b.server.end(syscall.SIGKILL) }
