package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/warrenjobs/warren/internal/devstack"
)

// server is `warren-producer serve` on a loopback port.
type server struct {
	*child
	url, token string
	client     *http.Client
	// session is the dashboard's cookies, once signed in.
	session []*http.Cookie
}

// serve starts the site's server, and waits until it answers.
func serve(ctx context.Context, s *site, _ int) error {
	port, err := devstack.FreePort()
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", port)
	s.server = &server{url: "http://" + address, token: rand.Text(), client: &http.Client{
		Transport: &http.Transport{MaxIdleConnsPerHost: singleCallers},
		// A page that sends the reader off to sign in must not count as read.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	cmd := s.command(ctx, stockProducer, "serve")
	cmd.Env = append(cmd.Env, "WARREN_HTTP_ADDR="+address, "WARREN_ADMIN_TOKEN="+s.server.token)
	if s.server.child, err = s.spawn(ctx, cmd); err != nil {
		return err
	}
	s.atEnd(s.server.client.CloseIdleConnections)
	return poll(ctx, 10*time.Millisecond, func() (bool, error) {
		_, err := s.server.call(ctx, http.MethodGet, "/openapi.json", nil, http.StatusOK)
		return err == nil, nil
	})
}

// call uses the API with the admin's token.
func (s *server) call(ctx context.Context, method, path string, body []byte, wantStatus int) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/json")
	return s.send(request, wantStatus)
}

func (s *server) send(request *http.Request, wantStatus int) ([]byte, error) {
	response, err := s.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != wantStatus {
		err = fmt.Errorf("%s %s: %s: %.200s", request.Method, request.URL.Path, response.Status, body)
	}
	return body, err
}
