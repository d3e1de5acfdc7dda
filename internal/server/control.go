package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
)

type action struct {
	verb    string
	act     func(context.Context, ...int64) ([]int64, error)
	applies warren.Filter
}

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

type tally struct {
	Count  int  `json:"count"`
	DryRun bool `json:"dry_run"`
}

func (s *server) routeControl() {
	const post = http.MethodPost
	live, ended := warren.Filter{Live: true}, warren.Filter{Ended: true}
	for _, a := range []action{
		{"cancel", s.client.Cancel, live}, {"pause", s.client.Pause, live}, {"resume", s.client.Resume, live}, {"retry", s.client.Retry, ended},
	} {
		route(s, operation{post, "/v1/jobs/{id}/" + a.verb, a.verb + "-job", a.verb + " a job", http.StatusOK, a.verb == "cancel"},
			func(ctx context.Context, in *ByID) (*body[warren.Job], error) { return s.actOnOne(ctx, a, in.ID) })
		route(s, operation{post, "/v1/jobs/" + a.verb, a.verb + "-jobs", a.verb + " the jobs that match", http.StatusOK, false},
			func(ctx context.Context, in *body[selection]) (*body[tally], error) {
				return s.actOnMany(ctx, a, in.Body)
			})
	}
	route(s, operation{post, "/v1/jobs/purge", "purge-jobs", "Remove chains that ended long ago", http.StatusOK, false}, s.purge)
}

// actOnOne answers with the chain's last link.
func (s *server) actOnOne(ctx context.Context, a action, id int64) (*body[warren.Job], error) {
	done, err := a.act(ctx, id)
	if err != nil {
		return nil, err
	}
	job, err := s.client.Job(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case len(done) == 0:
		return nil, huma.Error409Conflict(fmt.Sprintf("cannot %s job %d: it is %s", a.verb, id, job.Current.State))
	case job.Current.ID != id:
		job, err = s.client.Job(ctx, job.Current.ID)
	}
	return &body[warren.Job]{job}, err
}

func (s *server) actOnMany(ctx context.Context, a action, in selection) (*body[tally], error) {
	filter := a.applies
	filter.State, filter.Kind, filter.Queue, filter.Key, filter.Batch = in.State, in.Kind, in.Queue, in.Key, in.Batch
	if filter == a.applies {
		return nil, huma.Error422UnprocessableEntity("give at least one of state, kind, queue, key and batch")
	}
	ids, err := s.client.IDs(ctx, filter)
	if err == nil && in.Confirm {
		ids, err = a.act(ctx, ids...)
	}
	return &body[tally]{tally{len(ids), !in.Confirm}}, err
}

func (s *server) purge(ctx context.Context, in *body[purge]) (*body[tally], error) {
	age, err := time.ParseDuration(in.Body.OlderThan)
	if err != nil {
		return nil, huma.Error422UnprocessableEntity("older_than must be a duration with a unit, like 168h")
	}
	chains, err := s.client.Purge(ctx, age, !in.Body.Confirm)
	return &body[tally]{tally{chains, !in.Body.Confirm}}, err
}
