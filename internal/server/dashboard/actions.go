package dashboard

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/warrenjobs/warren/internal/control"
)

// needs completes "jobs that", for those that an action is for.
func needs(a control.Action) string {
	if a.ForEnded {
		return "have ended"
	}
	return "have not ended"
}

// act reports whether it went well. If not, it has answered.
func (d *Dashboard) act(v *visit, a control.Action, ids ...int64) bool {
	done, err := a.Do(d.client, v.r.Context(), ids...)
	d.queries.drop()
	d.log.Info().Str("action", a.Verb).Int("jobs", len(done)).Msg("an admin acted in the dashboard")
	if err != nil {
		v.fail(err, fmt.Sprintf("At least %s of %s had been %s by then. Look at the jobs before you try again.",
			number(len(done)), count(len(ids), "job"), a.Past))
		return false
	}
	v.leaveNotice(a, len(done), len(ids))
	return true
}

// actOnJob goes on to the chain's last link, which is the one that was acted on or made.
func (d *Dashboard) actOnJob(v *visit) {
	a, known := control.Named(v.r.PathValue("verb"))
	id, ok := parseID(v.r.PathValue("id"))
	if !known || !ok {
		v.notFound()
		return
	}
	if d.act(v, a, id) {
		if job, err := readBrief(v.r.Context(), d.client, id); err == nil { // or else the job's page says what is wrong
			id = job.Current.ID
		}
		v.redirect(jobURL(id))
	}
}

func (d *Dashboard) actOnTicked(v *visit) {
	a, known := control.Named(v.r.PathValue("verb"))
	if !known {
		v.notFound()
		return
	}
	if v.r.ParseForm() != nil {
		v.refuse("The form is too large or malformed.")
		return
	}
	var ids []int64
	for _, text := range v.r.PostForm["id"] {
		id, ok := parseID(text)
		if !ok {
			v.refuse("A job's id must be a positive number.")
			return
		}
		ids = append(ids, id)
	}
	if d.act(v, a, ids...) {
		v.redirect(localPath(v.r.PostFormValue("back")))
	}
}

func (d *Dashboard) actOnQueue(v *visit) {
	verb, queue := v.r.PathValue("verb"), v.r.PostFormValue("queue")
	var err error
	switch verb {
	case "pause":
		err = d.client.PauseQueue(v.r.Context(), queue)
	case "resume":
		err = d.client.ResumeQueue(v.r.Context(), queue)
	default:
		v.notFound()
		return
	}
	d.queries.drop()
	if err != nil {
		v.fail(err, "The queue may or may not have changed. Look at it before you try again.")
		return
	}
	d.log.Info().Str("action", verb).Str("queue", queue).Msg("an admin acted in the dashboard")
	v.redirect(localPath(v.r.PostFormValue("back")))
}

// refresh is for an admin who will not wait for a slow read's next turn.
func (d *Dashboard) refresh(v *visit) {
	d.queries.drop()
	v.redirect(localPath(v.r.PostFormValue("back")))
}

func parseID(text string) (id int64, ok bool) {
	id, err := strconv.ParseInt(text, 10, 64)
	return id, err == nil && id > 0
}

func (v *visit) noSuchJob(id int64) {
	v.say(http.StatusNotFound, message{
		Title: fmt.Sprint("No job ", id), Text: "No job has this id. If one had, it has been purged.", Key: strconv.FormatInt(id, 10),
	})
}
