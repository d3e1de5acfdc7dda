// Package dashboard is the admin's pages. They are drawn on the server from Warren's public API, and a small script
// keeps them up to date.
package dashboard

import (
	"net/http"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
)

const (
	contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
	maxFormBytes = 64 << 10
)

// Dashboard is an http.Handler for all paths that the API leaves free.
type Dashboard struct {
	client   *warren.Client
	log      zerolog.Logger
	sessions sessions
	queries  *queries
	routes   http.Handler
}

// New returns a Dashboard that the admin token signs in to. An empty token opens nothing. The caller must close it.
func New(client *warren.Client, adminToken string, log zerolog.Logger) *Dashboard {
	d := &Dashboard{client: client, log: log, sessions: sessions{adminToken}, queries: newQueries(client, log)}

	private := http.NewServeMux()
	for pattern, handle := range map[string]func(*visit){
		"GET /{$}":               d.overview,
		"GET /search":            search,
		"GET /jobs":              d.jobs,
		"GET /jobs/{id}":         d.job,
		"GET /jobs/{id}/{part}":  d.download,
		"GET /keys":              d.key,
		"GET /batches":           d.batches,
		"GET /workers":           d.workers,
		"GET /locks":             d.locks,
		"GET /schedules":         d.schedules,
		"GET /matching/{verb}":   d.confirmMatching,
		"POST /matching/{verb}":  d.actOnMatching,
		"POST /ticked/{verb}":    d.actOnTicked,
		"POST /jobs/{id}/{verb}": d.actOnJob,
		"POST /queues/{verb}":    d.actOnQueue,
		"POST /refresh":          d.refresh,
		"/":                      (*visit).notFound,
	} {
		private.Handle(pattern, d.handler(handle))
	}

	public := http.NewServeMux()
	public.HandleFunc("GET /static/{name}", serveStatic)
	public.Handle("GET /login", d.handler(signInForm))
	public.Handle("POST /login", d.handler(d.signIn))
	public.Handle("POST /logout", d.handler(signOut))
	public.Handle("/", d.signedIn(private))
	d.routes = http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(public, maxFormBytes))
	return d
}

func (d *Dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("Cache-Control", "no-store")
	d.routes.ServeHTTP(w, r)
}

// Close stops the reads that are under way, and waits for them.
func (d *Dashboard) Close() { d.queries.close() }
