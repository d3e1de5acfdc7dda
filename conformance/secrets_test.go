//go:build unix

package conformance_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
)

func changeURL(t *testing.T, text string, change func(*url.URL)) string {
	t.Helper()
	u, err := url.Parse(text)
	require.NoError(t, err)
	change(u)
	return u.String()
}

func selfSigned(t *testing.T) (certificate, key []byte) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func TestBothServersWorkOverTLSAndAreVerified(t *testing.T) {
	dir, err := devstack.TempDir()
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	postgres, err := devstack.NewPostgres(filepath.Join(dir, "postgres"))
	require.NoError(t, err)
	rabbitMQ, err := devstack.NewRabbitMQ(filepath.Join(dir, "rabbitmq"))
	require.NoError(t, err)
	certificate, key := selfSigned(t)
	certFile, err := postgres.WriteFile("cert.pem", certificate)
	require.NoError(t, err)
	keyFile, err := postgres.WriteFile("key.pem", key)
	require.NoError(t, err)
	amqps, err := devstack.FreePort()
	require.NoError(t, err)
	stomps, err := devstack.FreePort(amqps)
	require.NoError(t, err)

	postgres.Settings = []string{"ssl=on", "ssl_cert_file=" + certFile, "ssl_key_file=" + keyFile}
	rabbitMQ.Settings = []string{
		fmt.Sprint("listeners.ssl.1 = 127.0.0.1:", amqps), fmt.Sprint("stomp.listeners.ssl.1 = 127.0.0.1:", stomps),
		"ssl_options.certfile = " + certFile, "ssl_options.keyfile = " + keyFile, "ssl_options.verify = verify_none",
	}
	t.Cleanup(postgres.Kill)
	t.Cleanup(rabbitMQ.Kill)
	require.NoError(t, postgres.Start(t.Context()))
	require.NoError(t, rabbitMQ.Start(t.Context()))
	secure := func(text string, port int, query string) string {
		return changeURL(t, text, func(u *url.URL) { u.Scheme, u.Host, u.RawQuery = u.Scheme+"s", fmt.Sprint("127.0.0.1:", port), query })
	}

	_, err = warren.Open(t.Context(), warren.Config{DatabaseURL: postgres.URL("postgres") + "?sslmode=verify-full"})
	require.ErrorContains(t, err, "certificate")
	for _, b := range brokerBeds(t) {
		b.With(func(c *warren.Config) {
			c.AMQPURL, c.STOMPURL = secure(rabbitMQ.AMQPURL(), amqps, ""), secure(rabbitMQ.STOMPURL(), stomps, "")
		})
		b.Logged("certificate")

		b = b.With(func(c *warren.Config) {
			c.DatabaseURL, c.AutoMigrate = postgres.URL("postgres")+"?sslmode=verify-full&sslrootcert="+certFile, true
			c.AMQPURL, c.STOMPURL = secure(rabbitMQ.AMQPURL(), amqps, "cacertfile="+certFile),
				secure(rabbitMQ.STOMPURL(), stomps, "cacertfile="+certFile)
		})
		stop := b.Work(config{}, handling(succeed))
		b.Until("it uses the broker", func() bool { return b.Fleet()[0].Mode == b.Config.Mode })
		b.Succeeds(b.Put(task.Request("", warren.WithDelay(50*time.Millisecond))))
		require.NoError(t, stop())
	}
}

func TestAPasswordMayHoldAnyCharacterAndAVirtualHostAnyName(t *testing.T) {
	const password, vhost = `p:a\s@s/w%ö rd`, "site:one/two"
	for _, args := range [][]string{{"add_user", "odd", password}, {"add_vhost", vhost},
		{"set_permissions", "-p", vhost, "odd", ".*", ".*", ".*"}} {
		_, err := testbed.Stack(t).RabbitMQ.Control(t.Context(), args...)
		require.NoError(t, err)
	}
	odd := func(u *url.URL) {
		u.User, u.Path, u.RawPath = url.UserPassword("odd", password), "/"+vhost, "/"+url.PathEscape(vhost)
	}
	for _, b := range brokerBeds(t) {
		b = b.With(func(c *warren.Config) {
			c.AMQPURL, c.STOMPURL = changeURL(t, c.AMQPURL, odd), changeURL(t, c.STOMPURL, odd)
		})
		b.Work(config{Queues: []string{"a:b.c-d_e"}}, handling(succeed))
		b.InMode(b.Config.Mode)
		b.Succeeds(b.Put(task.Request("", warren.WithQueue("a:b.c-d_e"), warren.WithDelay(50*time.Millisecond))))
	}
}

func TestNoPasswordReachesALogAnErrorOrACommand(t *testing.T) {
	t.Parallel()
	inModes(t, brokerModes, func(t *testing.T, b *bed) {
		const handlers, wrongPassword = "[kinds.task]\ncommand = ['env']", "wr0ng-s3cret"
		secrets := []string{wrongPassword}
		spoil := func(text string) string {
			return changeURL(t, text, func(u *url.URL) {
				password, _ := u.User.Password()
				secrets = append(secrets, password)
				u.User = url.UserPassword(u.User.Username(), wrongPassword)
			})
		}
		const debug = "WARREN_LOG_LEVEL=debug"
		assert.Equal(t, 1, b.Start(b.HandlersDir(handlers), []string{debug, "WARREN_DATABASE_URL=" + spoil(b.Config.DatabaseURL)}, "run").Wait())
		b.Spawn(handlers, debug, "WARREN_POLL_INTERVAL=20ms",
			"WARREN_AMQP_URL="+spoil(b.Config.AMQPURL), "WARREN_STOMP_URL="+spoil(b.Config.STOMPURL))
		b.Logged("cannot use the broker")
		environment := string(b.Succeeds(b.Put(task.Request(""))).Result)

		far, network := b.ThroughDatabaseProxy()
		far.Spawn(handlers, debug)
		b.Until("both have started", func() bool { return strings.Count(b.Log.String(), "worker started") == 2 })
		network.Refuse()
		b.Logged("cannot renew the lease")
		_, err := far.Enqueue(t.Context(), task.Request(""))
		require.Error(t, err)

		seen := strings.Join([]string{b.Log.String(), environment, err.Error()}, "\n")
		assert.Contains(t, seen, "WARREN_JOB_ID")
		for _, secret := range secrets {
			assert.NotContains(t, seen, secret)
		}
	})
}
