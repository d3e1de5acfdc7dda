package dashboard

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

const (
	pageSize     = 50
	maxNoteBytes = 200
)

var jobsPage = parsePage("jobs")

// jobList is a page of jobs. Older is the Before of the next, or 0 if there is none.
type jobList struct {
	Jobs  []warren.Job
	Older int64
}

type jobsView struct {
	Filter filter
	States []warren.State
	List   reads.Result[jobList]
}

func (d *Dashboard) jobs(v *visit) {
	f, ok := readFilter(v)
	if !ok {
		return
	}
	list := await(v, d.queries.jobs.Ask(f.Filter))
	if errors.Is(list.Err, warren.ErrInvalidRequest) {
		v.refuse(list.Err.Error())
		return
	}
	show(v, jobsPage, jobsView{f, states, list})
}

func readJobs(ctx context.Context, client *warren.Client, f warren.Filter) (list jobList, err error) {
	f.Brief, f.Limit = true, pageSize+1
	for job, err := range client.Jobs(ctx, f) {
		if err != nil {
			return jobList{}, err
		}
		if len(list.Jobs) == pageSize {
			list.Older = list.Jobs[pageSize-1].ID
			break
		}
		list.Jobs = append(list.Jobs, asRow(job))
	}
	return list, nil
}

// readBrief is [warren.Client.Job] without the parts that may be megabytes.
func readBrief(ctx context.Context, client *warren.Client, id int64) (warren.Job, error) {
	for job, err := range client.Jobs(ctx, warren.Filter{Before: id + 1, Attempts: true, Brief: true, Limit: 1}) {
		if err != nil || job.ID == id {
			return asRow(job), err
		}
	}
	return warren.Job{}, warren.ErrNotFound
}

// asRow keeps only as much of a brief job as a row of a table shows.
func asRow(job warren.Job) warren.Job {
	firstLine, _, _ := strings.Cut(job.Error, "\n")
	job.Error = clip(firstLine, maxNoteBytes)
	return job
}

// search takes a number for a job's id, and anything else for a key.
func search(v *visit) {
	text := strings.TrimSpace(v.r.FormValue("q"))
	if id, ok := parseID(strings.TrimPrefix(text, "#")); ok {
		v.redirect(jobURL(id))
	} else {
		v.redirect("/keys?key=" + url.QueryEscape(text))
	}
}

func jobURL(id int64) string { return "/jobs/" + strconv.FormatInt(id, 10) }
