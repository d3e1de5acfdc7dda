//go:build unix

package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/cobra"

	"github.com/warrenjobs/warren"
)

const probeTimeout = 3 * time.Second

// monitored is what a long-running program shows at WARREN_METRICS_ADDR.
type monitored struct {
	register       func(prometheus.Registerer) error
	healthy, ready func(context.Context) error
}

// monitor serves /metrics, /healthz and /readyz until stop, if there is an address for them. It outlasts a SIGTERM, so
// that a worker that is finishing its jobs is not taken for dead.
func (s settings) monitor(ctx context.Context, m monitored) (stop func(), err error) {
	if s.metricsAddr == "" {
		return func() {}, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := m.register(registry); err != nil {
		return nil, err
	}
	listener, err := listen(ctx, "WARREN_METRICS_ADDR", s.metricsAddr)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	mux.Handle("GET /healthz", probe(m.healthy))
	mux.Handle("GET /readyz", probe(m.ready))
	server := &http.Server{Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // if it ends early, the probes say so
	s.Logger.Info().Stringer("address", listener.Addr()).Msg("serving metrics and health checks")
	return func() {
		_ = server.Close()
		serving.Wait()
	}, nil
}

func listen(ctx context.Context, variable, address string) (net.Listener, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", warren.ErrInvalidConfig, variable, err)
	}
	return listener, nil
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTimeout)
		defer cancel()
		if err := check(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	}
}

func healthCommand() *cobra.Command {
	return &cobra.Command{
		Use: "health", Short: "Ask /healthz at WARREN_METRICS_ADDR, and fail unless it is well", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := readSettings()
			if err != nil {
				return err
			}
			host, port, err := net.SplitHostPort(s.metricsAddr)
			if err != nil {
				return fmt.Errorf("%w: WARREN_METRICS_ADDR must be the worker's, like :9090", warren.ErrInvalidConfig)
			}
			return askHealth(cmd, net.JoinHostPort(cmp.Or(host, "localhost"), port))
		},
	}
}

func askHealth(cmd *cobra.Command, address string) error {
	request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, "http://"+address+"/healthz", nil)
	if err != nil {
		return err
	}
	direct := http.Client{Timeout: probeTimeout, Transport: &http.Transport{}} // never through HTTP_PROXY
	response, err := direct.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 1<<10))
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("unhealthy: %s", strings.TrimSpace(string(answer)))
	}
	fmt.Fprint(cmd.OutOrStdout(), printable(string(answer)))
	return err
}
