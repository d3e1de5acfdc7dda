//go:build unix

package warren_test

import (
	"context"
	"encoding/json"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
)

func connect(t *testing.T, databaseURL string) (execute func(sql string) error) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return func(sql string) error {
		_, err := conn.Exec(t.Context(), sql)
		return err
	}
}

func TestTheDocumentedRolesCanDoTheirWorkAndNoMore(t *testing.T) {
	b, database := newBed(t), testbed.EmptyDatabase(t)
	as := func(role string) string {
		u, err := url.Parse(database)
		require.NoError(t, err)
		u.User = url.UserPassword(role, "change me")
		return u.String()
	}
	blocks, admin := testbed.CodeBlocks(t, "docs/operations.md", "sql"), connect(t, database)
	require.NoError(t, admin(blocks[0]))
	require.NoError(t, warren.Migrate(t.Context(), warren.Config{DatabaseURL: as("warren_owner")}))
	findings := warren.Diagnose(t.Context(), warren.Config{DatabaseURL: as("warren_worker")})
	assert.Contains(t, findings[len(findings)-1].Remedy, "grants")
	require.NoError(t, connect(t, as("warren_owner"))(blocks[1]))
	require.NoError(t, admin(`
		create role stranger login password 'change me';
		create table hold (biblio integer);
		create trigger guard before insert on hold for each row execute function warren.guard('holds:', 'biblio');
		grant insert on hold to warren_app, stranger;
		grant usage on schema warren to stranger`))

	b = b.With(func(c *warren.Config) { c.DatabaseURL, c.AutoMigrate = as("warren_worker"), true })
	b.Work(warren.WorkerConfig{}, echoing)
	for _, finding := range warren.Diagnose(t.Context(), b.Config) {
		assert.Equal(t, warren.LevelInfo, finding.Level, finding.Text)
	}
	lock, err := b.Lock(t.Context(), time.Second, "holds:1")
	require.NoError(t, err)
	app, stranger := connect(t, as("warren_app")), connect(t, as("stranger"))
	require.NoError(t, app(`select warren.enqueue('echo', to_json(repeat('x', 5000)), key => 'holds:1') from generate_series(1, 2)`))
	require.NoError(t, app("select * from warren.jobs"))
	require.NoError(t, app("select warren.lock('holds:2'); insert into hold values (2)"))
	token, _ := json.Marshal(lock.Token)
	require.NoError(t, app("select warren.act_as("+string(token)+"); insert into hold values (1)"))
	require.ErrorContains(t, stranger("insert into hold values (1)"), "is locked by session")
	require.NoError(t, stranger("insert into hold values (3)"))
	require.NoError(t, lock.Close())
	b.Succeeds(2)

	for _, sql := range []string{
		"select warren.enqueue('echo')", "select warren.lock('a')", "select warren.act_as(1)", "select from warren.jobs",
		"select warren.args_of(1)", "select warren.read_job(1)",
	} {
		assert.ErrorContains(t, stranger(sql), "permission denied", sql)
	}
	assert.ErrorContains(t, app("delete from warren.ended_job"), "permission denied")
	assert.ErrorContains(t, app("call warren.control('cancel', '{1}', null, null)"), "permission denied")
	assert.ErrorContains(t, connect(t, as("warren_worker"))("drop table warren.ended_job"), "must be owner")
}

func TestRunningWorkersAcceptANewerSchemaUnlessItSaysOtherwise(t *testing.T) {
	b := newBed(t)
	b.Work(warren.WorkerConfig{}, echoing)
	request := echo.Request(json.RawMessage("1"), warren.WithKey("a"))
	b.Succeeds(b.Put(request))
	for _, table := range []string{"live_job", "ended_job", "worker", "record_lock", "queue_limit"} {
		b.Exec("alter table warren." + table + " add column later text")
	}
	b.Exec("insert into warren.migration (version_id, is_applied) values (1000, true)")
	b.Succeeds(b.Put(request))
	b.Succeeds(b.With(func(c *warren.Config) { c.AutoMigrate = true }).Put(request))

	b.Exec("update warren.installation set oldest_version = 1000")
	_, err := warren.Open(t.Context(), b.Config)
	assert.ErrorContains(t, err, "too new for this program")
}

func TestTheDocumentedBackupRestoresJobsThatThenRun(t *testing.T) {
	b, restored := newBed(t), testbed.EmptyDatabase(t)
	id := b.Put(echo.Request(json.RawMessage(`"`+strings.Repeat("x", 5000)+`"`), warren.WithKey("a")))
	script := exec.CommandContext(t.Context(), "sh", "-ec", testbed.CodeBlocks(t, "docs/operations.md", "sh")[0])
	script.Dir, script.Env = t.TempDir(), append(script.Environ(), "WARREN_DATABASE_URL="+b.Config.DatabaseURL, "NEW_DATABASE_URL="+restored)
	output, err := script.CombinedOutput()
	require.NoError(t, err, string(output))

	b = b.With(func(c *warren.Config) { c.DatabaseURL = restored })
	b.Work(warren.WorkerConfig{}, echoing)
	assert.Len(t, b.Succeeds(id).Result, 5002)
	assert.Equal(t, id+1, b.Put(echo.Request(nil)))
}
