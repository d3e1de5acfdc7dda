package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

var dashboardPages = []string{
	"/", "/jobs", "/jobs?state=failed", "/jobs?state=running", "/jobs?kind=" + rareKind, "/jobs?batch=" + someBatch, "/jobs/1",
	"/keys?key=" + someKey, "/workers", "/locks", "/schedules", "/batches",
}

// watchedPages are those that someone would keep open during a drain.
var watchedPages = []string{"/", "/jobs", "/jobs?state=running", "/jobs?state=failed", "/workers"}

// busy marks a page whose read is still under way.
var busy = []byte(`aria-busy="true"`)

// signIn gets a session, unless there is one.
func (s *server) signIn(ctx context.Context) error {
	if len(s.session) > 0 {
		return nil
	}
	form := url.Values{"token": {s.token}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+"/login", strings.NewReader(form))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if s.session = response.Cookies(); len(s.session) == 0 {
		return fmt.Errorf("POST /login: %s, and no cookie", response.Status)
	}
	return nil
}

func (s *server) page(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+path, nil)
	if err != nil {
		return nil, err
	}
	for _, cookie := range s.session {
		request.AddCookie(cookie)
	}
	return s.send(request, http.StatusOK)
}

// pageRead loads a page until it is complete.
func pageRead(path string) func(context.Context, *site) (readTimes, error) {
	return func(ctx context.Context, s *site) (times readTimes, err error) {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := s.server.signIn(ctx); err != nil {
			return times, err
		}
		times.complete, err = s.timed(ctx, func() error {
			return poll(ctx, 20*time.Millisecond, func() (bool, error) {
				began := time.Now()
				page, err := s.server.page(ctx, path)
				times.slowest = max(times.slowest, time.Since(began))
				return !bytes.Contains(page, busy), err
			})
		})
		return times, err
	}
}

// watchDashboard reloads each of the watched pages every second, until the trial ends.
func watchDashboard(ctx context.Context, s *site, _ int) error {
	if err := s.server.signIn(ctx); err != nil {
		return err
	}
	for _, path := range watchedPages {
		s.background(ctx, func(ctx context.Context) error {
			for {
				next := time.Now().Add(time.Second)
				if _, err := s.server.page(ctx, path); err != nil {
					return err
				}
				if err := sleep(ctx, time.Until(next)); err != nil {
					return err
				}
			}
		})
	}
	return nil
}
