package dashboard

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

const (
	// patience is how long a page waits for all of its reads together.
	patience = 120 * time.Millisecond
	// notableAge is the age from which a page says how old its data is.
	notableAge = 5 * time.Second
	// workTimeout bounds an action or a download.
	workTimeout = 2 * time.Minute
)

var messagePage = parsePage("message")

// frame is what the layout shows around every page.
type frame struct {
	Section string // the first part of the path
	Here    string // the path and the query, for forms to come back to
	Notice  string // what the admin's last action did
	Bare    bool   // leaves out the navigation, for someone who has not signed in
	// Still turns the live update off, once nothing is missing from the page.
	Still bool
	// Away says that a read failed. Age is that of the oldest result shown, if it is notable.
	Away bool
	Age  time.Duration
}

// visit is one request and its answer.
type visit struct {
	frame
	w        http.ResponseWriter
	r        *http.Request
	log      zerolog.Logger
	status   int
	deadline time.Time
}

func (d *Dashboard) handler(handle func(*visit)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), workTimeout)
		defer cancel()
		section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
		handle(&visit{
			frame: frame{Section: section, Here: r.URL.RequestURI()},
			w:     w, r: r.WithContext(ctx), log: d.log, status: http.StatusOK, deadline: time.Now().Add(patience),
		})
	})
}

// await waits for an answer with what is left of the visit's patience, and notes in the frame how good it is.
func await[V any](v *visit, answer reads.Answer[V]) reads.Result[V] {
	ctx, cancel := context.WithDeadline(v.r.Context(), v.deadline)
	defer cancel()
	result := answer.Wait(ctx)
	if isOutage(result.Err) {
		v.Away, v.status = true, http.StatusServiceUnavailable
	}
	if age := time.Since(result.At); result.Ready && age > notableAge {
		v.Age = max(v.Age, age)
	}
	return result
}

// isOutage tells the errors that are for the log from those that answer the admin's question.
func isOutage(err error) bool {
	return err != nil && !errors.Is(err, warren.ErrNotFound) && !errors.Is(err, warren.ErrInvalidRequest) &&
		!errors.Is(err, warren.ErrInvalidConfig)
}

func show[V any](v *visit, page *template.Template, view V) {
	v.Notice = v.takeNotice()
	var html bytes.Buffer
	if err := page.Execute(&html, struct {
		frame
		View V
	}{v.frame, view}); err != nil {
		v.log.Error().Err(err).Msg("cannot draw a page of the dashboard")
		http.Error(v.w, "This page cannot be drawn. The server's log says why.", http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = html.WriteTo(v.w) // the browser has gone
}

// message is a page that only says something. With a Key it offers that key's timeline.
type message struct{ Title, Text, Key string }

func (v *visit) say(status int, m message) {
	v.status, v.Still, v.Age = status, true, 0
	show(v, messagePage, m)
}

func (v *visit) notFound() {
	v.say(http.StatusNotFound, message{Title: "No such page", Text: "Nothing is served at this address."})
}

func (v *visit) refuse(why string) {
	v.say(http.StatusBadRequest, message{Title: "That cannot be done", Text: why})
}

// fail answers with an error's text only if the admin caused it. What went wrong inside is for the log.
func (v *visit) fail(err error, consequence string) {
	if !isOutage(err) {
		v.refuse(err.Error())
		return
	}
	if !errors.Is(v.r.Context().Err(), context.Canceled) { // or else the browser has gone
		v.log.Error().Err(err).Msg("cannot answer a request to the dashboard")
	}
	v.say(http.StatusServiceUnavailable, message{Title: "Postgres did not answer", Text: consequence})
}

// redirect takes a path that is known to be local.
func (v *visit) redirect(path string) { http.Redirect(v.w, v.r, path, http.StatusSeeOther) }

func (v *visit) setCookie(name, value string, lasts time.Duration) {
	proto, _, _ := strings.Cut(v.r.Header.Get("X-Forwarded-Proto"), ",") // the first is the browser's
	http.SetCookie(v.w, &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: int(lasts.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: v.r.TLS != nil || strings.EqualFold(strings.TrimSpace(proto), "https"),
	})
}

func (v *visit) clearCookie(name string) { v.setCookie(name, "", -time.Second) }
