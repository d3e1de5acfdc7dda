package stomp

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-stomp/stomp/v3/frame"

	"github.com/warrenjobs/warren/internal/broker"
)

// Dialer returns a dialer for a stomp:// or stomps:// URL.
func Dialer(address string) broker.Dialer {
	return func(ctx context.Context, heartbeat time.Duration) (broker.Conn, error) {
		c, err := dial(ctx, address, heartbeat)
		if err != nil {
			return nil, fmt.Errorf("connect over STOMP: %w", err)
		}
		return c, nil
	}
}

func dial(ctx context.Context, address string, heartbeat time.Duration) (*conn, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("the URL is malformed") // the parser's error would quote the password
	}
	socket, err := dialSocket(ctx, u)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	c := newConn(socket, heartbeat)
	if err := c.logIn(u); err != nil {
		_ = socket.Close()
		return nil, err
	}
	c.loops.Go(c.readLoop)
	c.loops.Go(c.heartbeatLoop)
	return c, nil
}

func dialSocket(ctx context.Context, u *url.URL) (net.Conn, error) {
	if u.Scheme == "stomp" {
		return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "61613")))
	}
	config, err := tlsConfig(u.Query())
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "61614")))
}

// tlsConfig reads the same URL parameters as RabbitMQ's AMQP clients do.
func tlsConfig(params url.Values) (*tls.Config, error) {
	config := &tls.Config{ServerName: params.Get("server_name_indication"), MinVersion: tls.VersionTLS12}
	if path := params.Get("cacertfile"); path != "" {
		pem, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile %s holds no PEM certificate", path)
		}
	}
	if path := params.Get("certfile"); path != "" {
		certificate, err := tls.LoadX509KeyPair(path, params.Get("keyfile"))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}

func (c *conn) logIn(u *url.URL) error {
	beat := c.heartbeat.Milliseconds()
	hello := frame.New(frame.CONNECT, frame.AcceptVersion, "1.2", frame.HeartBeat, fmt.Sprintf("%d,%d", beat, beat),
		frame.Host, cmp.Or(strings.TrimPrefix(u.Path, "/"), "/"))
	if password, _ := u.User.Password(); u.User != nil {
		hello.Header.Add(frame.Login, u.User.Username())
		hello.Header.Add(frame.Passcode, password)
	}
	if err := c.write(hello); err != nil {
		return err
	}
	reply, err := c.read()
	if err == nil && reply.Command != frame.CONNECTED {
		return fmt.Errorf("the broker answered %s, not CONNECTED", reply.Command)
	}
	return err
}
