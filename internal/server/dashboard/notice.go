package dashboard

import (
	"fmt"
	"time"

	"github.com/warrenjobs/warren/internal/control"
)

const (
	noticeCookie = "warren_notice"
	noticeFormat = "%s %d %d"
	// updateHeader marks the requests of the live update.
	updateHeader = "Warren-Update"
)

// leaveNotice has the next page say what an action did. The cookie holds no prose, as other ports of the host can set it.
func (v *visit) leaveNotice(a control.Action, done, asked int) {
	v.setCookie(noticeCookie, fmt.Sprintf(noticeFormat, a.Verb, done, asked), time.Minute)
}

func (v *visit) takeNotice() string {
	cookie, err := v.r.Cookie(noticeCookie)
	if err != nil || v.r.Header.Get(updateHeader) != "" {
		return ""
	}
	v.clearCookie(noticeCookie)
	var verb string
	var done, asked int
	_, err = fmt.Sscanf(cookie.Value, noticeFormat, &verb, &done, &asked)
	a, known := control.Named(verb)
	switch {
	case err != nil || !known:
		return ""
	case asked == 0:
		return "No job was chosen, so nothing was done."
	case done < asked:
		return fmt.Sprintf("%s %s of %s. Only jobs that %s can be %s.", capital(a.Past), number(done), count(asked, "job"), needs(a), a.Past)
	}
	return fmt.Sprintf("%s %s.", capital(a.Past), count(done, "job"))
}
