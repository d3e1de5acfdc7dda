package server

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
)

func (s *server) routeFleet() {
	routeList(s, "queues", s.client.Queues)
	routeList(s, "workers", s.client.Workers)
	routeList(s, "locks", s.client.Locks)
	routeList(s, "schedules", s.client.Schedules)
	routeList(s, "batches", func(ctx context.Context) ([]warren.Batch, error) { return s.client.Batches(ctx, 50) })
	for verb, act := range map[string]func(context.Context, string) error{"pause": s.client.PauseQueue, "resume": s.client.ResumeQueue} {
		route(s, operation{http.MethodPost, "/v1/queues/{name}/" + verb, verb + "-queue", verb + " a queue", http.StatusNoContent, false},
			func(ctx context.Context, in *ByName) (*struct{}, error) { return &struct{}{}, act(ctx, in.Name) })
	}
	route(s, operation{http.MethodPatch, "/v1/queues/{name}", "set-queue", "Change a queue's limits", http.StatusNoContent, false}, s.setQueue)
}

func routeList[T any](s *server, name string, list func(context.Context) ([]T, error)) {
	route(s, operation{http.MethodGet, "/v1/" + name, "list-" + name, "List the " + name, http.StatusOK, false},
		func(ctx context.Context, _ *struct{}) (*body[map[string][]T], error) {
			items, err := list(ctx)
			return &body[map[string][]T]{map[string][]T{name: orEmpty(items)}}, err
		})
}

// limitsPatch leaves a limit as it is if its member is left out, and lifts it if that is null.
type limitsPatch struct {
	MaxRunning *int    `json:"max_running,omitzero" nullable:"true" minimum:"1"`
	MaxWaiting *int    `json:"max_waiting,omitzero" nullable:"true" minimum:"0"`
	Rate       *string `json:"rate,omitzero" nullable:"true" example:"10/1m"`
}

func (s *server) setQueue(ctx context.Context, in *struct {
	ByName
	Body    limitsPatch
	RawBody []byte
},
) (*struct{}, error) {
	var limits warren.QueueLimits
	var given map[string]json.RawMessage
	for _, err := range []error{json.Unmarshal(in.RawBody, &limits), json.Unmarshal(in.RawBody, &given)} {
		if err != nil {
			return nil, huma.Error422UnprocessableEntity(err.Error())
		}
	}
	if string(given["max_running"]) == "null" {
		limits.MaxRunning = new(warren.NoLimit)
	}
	if string(given["max_waiting"]) == "null" {
		limits.MaxWaiting = new(warren.NoLimit)
	}
	if string(given["rate"]) == "null" {
		limits.Rate = &warren.Rate{Jobs: warren.NoLimit}
	}
	return &struct{}{}, s.client.SetQueue(ctx, in.Name, limits)
}
