package dashboard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

const maxMessages = 100

var jobPage = parsePage("job")

// jobDetail is a job with each of its large parts cut to what its page shows.
type jobDetail struct {
	warren.Job
	Reasons                       []reason
	Payloads                      []payload
	EarlierMessages, Dependencies int
	firstDependencies             dependencyIDs
}

// reason is a sentence, split around the words that name a job so that those can be a link.
type reason struct {
	Before, Link, After string
	JobID               int64
}

type jobView struct {
	ID                  int64
	Job                 reads.Result[jobDetail]
	Chain, Dependencies reads.Result[[]warren.Job]
}

func (d *Dashboard) job(v *visit) {
	id, ok := parseID(v.r.PathValue("id"))
	if !ok {
		v.notFound()
		return
	}
	view := jobView{ID: id, Job: await(v, d.queries.job.Ask(id))}
	if errors.Is(view.Job.Err, warren.ErrNotFound) {
		v.noSuchJob(id)
		return
	}
	if job := view.Job.Value; view.Job.Ready {
		chain := d.queries.chain.Ask(chainKey{id, job.PreviousJobID, job.NextJobID, job.Current})
		dependencies := d.queries.dependencies.Ask(job.firstDependencies)
		view.Chain, view.Dependencies = await(v, chain), await(v, dependencies)
	}
	show(v, jobPage, view)
}

func readJob(ctx context.Context, client *warren.Client, id int64) (jobDetail, error) {
	job, err := client.Job(ctx, id)
	if err != nil {
		return jobDetail{}, err
	}
	reasons, err := client.WhyWaiting(ctx, id)
	if err != nil {
		return jobDetail{}, err
	}
	detail := jobDetail{Payloads: payloads(job), Dependencies: len(job.After), EarlierMessages: max(len(job.Messages)-maxMessages, 0)}
	for _, r := range reasons {
		detail.Reasons = append(detail.Reasons, linked(r))
	}
	copy(detail.firstDependencies[:], job.After)
	job.Args, job.Result, job.Metadata, job.After = nil, nil, nil, nil
	job.Messages, job.Error = slices.Clone(job.Messages[detail.EarlierMessages:]), clip(job.Error, maxShownBytes)
	detail.Job = job
	return detail, nil
}

func linked(r warren.Reason) reason {
	for _, name := range []string{fmt.Sprint("job ", r.JobID), fmt.Sprint("Job ", r.JobID)} {
		if before, after, found := strings.Cut(r.Text, name); found && r.JobID != 0 {
			return reason{before, name, after, r.JobID}
		}
	}
	return reason{Before: r.Text}
}
