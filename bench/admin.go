package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/warrenjobs/warren"
)

func actOn(ctx context.Context, s *site, filter warren.Filter, act func(context.Context, ...int64) ([]int64, error)) error {
	ids, err := s.client.JobIDs(ctx, filter)
	if err == nil {
		_, err = act(ctx, ids...)
	}
	return err
}

func cancelAll(ctx context.Context, s *site, _ int) error {
	return actOn(ctx, s, warren.Filter{Live: true}, s.client.Cancel)
}

func retryFailed(ctx context.Context, s *site, _ int) error {
	return actOn(ctx, s, warren.Filter{State: warren.StateFailed}, s.client.Retry)
}

func purgeAll(ctx context.Context, s *site, _ int) error {
	_, err := s.client.Purge(ctx, time.Microsecond, false)
	return err
}

// listing fails unless the list has every job.
func listing(list func(context.Context, *site) (int, error)) step {
	return func(ctx context.Context, s *site, jobs int) error {
		listed, err := list(ctx, s)
		if err == nil && listed != jobs {
			return fmt.Errorf("%d of %d jobs were listed", listed, jobs)
		}
		return err
	}
}

func listByClient(ctx context.Context, s *site) (int, error) {
	return countJobs(ctx, s.client, warren.Filter{})
}

func listByHTTP(ctx context.Context, s *site) (listed int, err error) {
	query := url.Values{"limit": {"1000"}}
	for {
		body, err := s.server.call(ctx, http.MethodGet, "/v1/jobs?"+query.Encode(), nil, http.StatusOK)
		if err != nil {
			return listed, err
		}
		var page struct {
			Jobs       []struct{} `json:"jobs"`
			NextCursor string     `json:"next_cursor"`
		}
		err = json.Unmarshal(body, &page)
		if listed += len(page.Jobs); err != nil || page.NextCursor == "" {
			return listed, err
		}
		query.Set("cursor", page.NextCursor)
	}
}

func listByCommand(ctx context.Context, s *site) (int, error) {
	lines, err := s.produce(ctx, "jobs", "list", "--json", "--limit", "0")
	return bytes.Count(lines, []byte("\n")), err
}
