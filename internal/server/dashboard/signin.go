package dashboard

import (
	"net/http"
	"net/url"
	"strings"
	"time"
)

const sessionCookie = "warren_session"

var signInPage = parsePage("login")

type signInView struct {
	Next    string
	Refused bool
}

// signedIn sends anyone without a session to sign in.
func (d *Dashboard) signedIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cookie, err := r.Cookie(sessionCookie)
		switch {
		case err == nil && d.sessions.valid(cookie.Value, time.Now()):
			next.ServeHTTP(w, r)
		case r.Method == http.MethodGet && r.URL.RequestURI() != "/":
			http.Redirect(w, r, "/login?next="+url.QueryEscape(r.URL.RequestURI()), http.StatusSeeOther)
		default:
			http.Redirect(w, r, "/login", http.StatusSeeOther)
		}
	})
}

func signInForm(v *visit) {
	v.Bare = true
	show(v, signInPage, signInView{Next: localPath(v.r.FormValue("next"))})
}

func (d *Dashboard) signIn(v *visit) {
	next := localPath(v.r.PostFormValue("next"))
	if !d.sessions.isToken(v.r.PostFormValue("token")) {
		d.log.Warn().Str("from", v.r.RemoteAddr).Msg("refused a sign-in to the dashboard")
		v.Bare, v.status = true, http.StatusForbidden
		show(v, signInPage, signInView{Next: next, Refused: true})
		return
	}
	v.setCookie(sessionCookie, d.sessions.issue(time.Now()), sessionLength)
	v.redirect(next)
}

func signOut(v *visit) {
	v.clearCookie(sessionCookie)
	v.redirect("/login")
}

// localPath returns target if it is a path on this server, and otherwise the overview's. Browsers read a backslash
// as a slash, and skip the control characters that url.Parse refuses.
func localPath(target string) string {
	if _, err := url.Parse(target); err != nil || strings.ContainsRune(target, '\\') ||
		!strings.HasPrefix(target, "/") || strings.HasPrefix(target, "//") {
		return "/"
	}
	return target
}
