// Package server serves the HTTP API under /v1 and the dashboard beside it. It uses only Warren's public API.
package server

import (
	"context"
	"errors"
	stdlog "log"
	"net"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/sync/errgroup"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard"
)

const (
	maxBodyBytes = 32 << 20
	bodyTimeout  = 30 * time.Second
	// requestTimeout bounds the work for one request, and so the longest wait.
	requestTimeout = 2 * time.Minute
	maxWait        = time.Minute
)

type server struct {
	api      huma.API
	client   *warren.Client
	log      zerolog.Logger
	stopping context.Context //nolint:containedctx // it ends the waits of all requests
}

// Serve answers requests until ctx is done, and then finishes those under way.
func Serve(ctx context.Context, listener net.Listener, client *warren.Client, tokens Tokens, log zerolog.Logger) error {
	mux := http.NewServeMux()
	s := &server{api: humago.New(mux, apiConfig()), client: client, log: log, stopping: ctx}
	s.api.UseMiddleware(s.authorise(tokens))
	s.routeJobs()
	s.routeControl()
	s.routeFleet()
	describeShapes(s.api.OpenAPI().Components.Schemas)
	mux.HandleFunc("/v1", noSuchPath)
	mux.HandleFunc("/v1/", noSuchPath)
	pages := dashboard.New(client, tokens.Admin, log)
	defer pages.Close()
	mux.Handle("/", pages)

	httpServer := &http.Server{
		Handler: inCallersTrace(mux), ReadHeaderTimeout: 10 * time.Second, ReadTimeout: requestTimeout + bodyTimeout,
		WriteTimeout: requestTimeout + 2*bodyTimeout, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10, ErrorLog: stdlog.New(log, "", 0),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return httpServer.Serve(listener) })
	group.Go(func() error {
		<-ctx.Done()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		_ = httpServer.Shutdown(ctx) // what is left then is cut off
		return httpServer.Close()
	})
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// inCallersTrace lets an enqueue continue the trace in a request's headers.
func inCallersTrace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))))
	})
}

// operation is one route. Only the admin may use it, unless it is for apps too.
type operation struct {
	method, path, id, summary string
	status                    int
	forApps                   bool
}

func route[In, Out any](s *server, op operation, handle func(context.Context, *In) (*Out, error)) {
	security := []map[string][]string{{adminScheme: {}}}
	if op.forApps {
		security = append(security, map[string][]string{appScheme: {}})
	}
	huma.Register(s.api, huma.Operation{
		Method: op.method, Path: op.path, OperationID: op.id, Summary: op.summary, DefaultStatus: op.status, Security: security,
		MaxBodyBytes: maxBodyBytes, BodyReadTimeout: bodyTimeout, RejectUnknownQueryParameters: true,
		SkipValidateBody: op.forApps, // a request is checked by the enqueue that all doors share
	}, func(ctx context.Context, in *In) (*Out, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		out, err := handle(ctx, in)
		if err != nil {
			return nil, s.problem(ctx, err)
		}
		return out, nil
	})
}

// body is an answer with the operation's usual status.
type body[T any] struct{ Body T }

// answer is one whose status depends on the outcome.
type answer[T any] struct {
	Status int
	Body   T
}
