package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/control"
)

type selection struct {
	State   warren.State `json:"state,omitzero" minLength:"1"`
	Kind    string       `json:"kind,omitzero" minLength:"1"`
	Queue   string       `json:"queue,omitzero" minLength:"1"`
	Key     string       `json:"key,omitzero" minLength:"1"`
	Batch   string       `json:"batch,omitzero" minLength:"1"`
	Confirm bool         `json:"confirm,omitzero" doc:"Without it, the jobs are only counted."`
}

type purge struct {
	OlderThan string `json:"older_than" example:"168h"`
	Confirm   bool   `json:"confirm,omitzero" doc:"Without it, the chains are only counted."`
}

func (s *server) routeControl() {
	const post = http.MethodPost
	for _, a := range control.Actions {
		route(s, operation{post, "/v1/jobs/{id}/" + a.Verb, a.Verb + "-job", a.Verb + " a job", http.StatusOK, a.Verb == "cancel"},
			func(ctx context.Context, in *ByID) (*body[warren.Job], error) { return s.actOnOne(ctx, a, in.ID) })
		route(s, operation{post, "/v1/jobs/" + a.Verb, a.Verb + "-jobs", a.Verb + " the jobs that match", http.StatusOK, false},
			func(ctx context.Context, in *body[selection]) (*body[control.Tally], error) {
				return s.actOnMany(ctx, a, in.Body)
			})
	}
	route(s, operation{post, "/v1/jobs/purge", "purge-jobs", "Remove chains that ended long ago", http.StatusOK, false}, s.purge)
}

// actOnOne answers with the chain's last link.
func (s *server) actOnOne(ctx context.Context, a control.Action, id int64) (*body[warren.Job], error) {
	done, err := a.Do(s.client, ctx, id)
	if err != nil {
		return nil, err
	}
	job, err := s.client.Job(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case len(done) == 0:
		return nil, huma.Error409Conflict(fmt.Sprintf("cannot %s job %d: it is %s", a.Verb, id, job.Current.State))
	case job.Current.ID != id:
		job, err = s.client.Job(ctx, job.Current.ID)
	}
	return &body[warren.Job]{job}, err
}

func (s *server) actOnMany(ctx context.Context, a control.Action, in selection) (*body[control.Tally], error) {
	filter := warren.Filter{State: in.State, Kind: in.Kind, Queue: in.Queue, Key: in.Key, Batch: in.Batch}
	if filter == (warren.Filter{}) {
		return nil, huma.Error422UnprocessableEntity("give at least one of state, kind, queue, key and batch")
	}
	tally, err := a.OnMatching(ctx, s.client, filter, in.Confirm)
	return &body[control.Tally]{tally}, err
}

func (s *server) purge(ctx context.Context, in *body[purge]) (*body[control.Tally], error) {
	age, err := time.ParseDuration(in.Body.OlderThan)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity("older_than must be a duration with a unit, like 168h")
	}
	chains, err := s.client.Purge(ctx, age, !in.Body.Confirm)
	return &body[control.Tally]{control.Tally{Count: chains, DryRun: !in.Body.Confirm}}, err
}
