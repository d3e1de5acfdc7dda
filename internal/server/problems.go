package server

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
)

// problem turns an error into an RFC 9457 problem. What went wrong inside is for the log, not for the caller.
func (s *server) problem(ctx context.Context, err error) error {
	if _, ready := errors.AsType[huma.StatusError](err); ready {
		return err
	}
	soon := http.Header{"Retry-After": {"1"}}
	switch {
	case errors.Is(err, warren.ErrInvalidRequest), errors.Is(err, warren.ErrInvalidConfig):
		return huma.Error422UnprocessableEntity(err.Error())
	case errors.Is(err, warren.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, warren.ErrQueueFull):
		return huma.ErrorWithHeaders(huma.Error429TooManyRequests(err.Error()), soon)
	}
	if !errors.Is(ctx.Err(), context.Canceled) { // or else the caller has gone
		s.log.Error().Err(err).Msg("cannot answer a request")
	}
	if errors.Is(err, warren.ErrOutcomeUnknown) {
		return huma.Error504GatewayTimeout("Postgres did not reply, so this may or may not have taken effect")
	}
	return huma.ErrorWithHeaders(huma.Error503ServiceUnavailable("Postgres cannot be used just now"), soon)
}

func noSuchPath(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(http.StatusNotFound)
	_ = json.NewEncoder(w).Encode(huma.Error404NotFound("/openapi.json lists the paths and their methods"))
}
