package dashboard

import (
	"slices"
	"time"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

var overviewPage = parsePage("overview")

// period is how far back the charts go, and how much time one bar stands for.
type period struct {
	Name       string
	Span, Step time.Duration
}

var periods = []period{
	{"15m", 15 * time.Minute, 20 * time.Second}, {"1h", time.Hour, time.Minute}, {"24h", 24 * time.Hour, 30 * time.Minute},
}

type overviewView struct {
	Period  period
	Periods []period
	Charts  reads.Result[[]chart]
	Queues  listing[warren.QueueInfo]
	// Unserved is the first queues that have jobs waiting and no worker.
	Unserved []warren.QueueInfo
	Total    warren.QueueInfo
}

func (d *Dashboard) overview(v *visit) {
	const maxWarnings = 5
	chosen := slices.IndexFunc(periods, func(p period) bool { return p.Name == v.r.FormValue("range") })
	view := overviewView{Period: periods[max(chosen, 0)], Periods: periods}
	charts := d.queries.activity.Ask(view.Period)
	queues := await(v, d.queries.queues.Ask(all{}))
	view.Charts, view.Queues = await(v, charts), listed(queues)
	for _, q := range queues.Value {
		view.Total.Running += q.Running
		view.Total.Waiting += q.Waiting
		view.Total.Scheduled += q.Scheduled
		if q.Waiting > 0 && q.Workers == 0 && len(view.Unserved) < maxWarnings {
			view.Unserved = append(view.Unserved, q)
		}
	}
	show(v, overviewPage, view)
}
