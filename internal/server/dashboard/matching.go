package dashboard

import (
	"context"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/control"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

var confirmPage = parsePage("confirm")

// tally is how many jobs match, all with ids below Before.
type tally struct {
	Count  int
	Before int64
}

type confirmView struct {
	Action control.Action
	Filter filter
	Tally  reads.Result[tally]
}

// Target leaves out the jobs that came after the count, which the admin has not agreed to.
func (c confirmView) Target() string {
	return c.Filter.From(c.Tally.Value.Before).URL("/matching/" + c.Action.Verb)
}

func readTally(ctx context.Context, client *warren.Client, f warren.Filter) (tally, error) {
	ids, err := client.JobIDs(ctx, f)
	if len(ids) == 0 {
		return tally{}, err
	}
	return tally{len(ids), ids[0] + 1}, err
}

// matching reads an action on all that a filter matches. If that is not ok, it has answered.
func matching(v *visit) (a control.Action, f filter, ok bool) {
	v.Section = "jobs"
	a, known := control.Named(v.r.PathValue("verb"))
	if !known {
		v.notFound()
		return a, f, false
	}
	if f, ok = readFilter(v); ok && !f.Narrows() {
		v.refuse("Filter by at least one of state, kind, queue, key and batch.")
		return a, f, false
	}
	f.Filter = a.Within(f.Filter)
	return a, f, ok
}

func (d *Dashboard) confirmMatching(v *visit) {
	a, f, ok := matching(v)
	if !ok {
		return
	}
	counted := await(v, d.queries.tally.Ask(f.Filter))
	if counted.Err != nil && !isOutage(counted.Err) {
		v.refuse(counted.Err.Error())
		return
	}
	v.Still = !v.Away // the count must not change under the pointer
	show(v, confirmPage, confirmView{a, f, counted})
}

func (d *Dashboard) actOnMatching(v *visit) {
	a, f, ok := matching(v)
	if !ok {
		return
	}
	if f.Before == 0 {
		v.refuse("Confirm the number of jobs first.")
		return
	}
	ids, err := d.client.JobIDs(v.r.Context(), f.Filter)
	if err != nil {
		v.fail(err, "Nothing was done. Try again in a moment.")
	} else if d.act(v, a, ids...) {
		v.redirect(f.From(0).URL("/jobs"))
	}
}
