package dashboard

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenjobs/warren"
)

// Each relative costs one read, so a page shows only so many.
const (
	chainReach      = 12
	maxDependencies = 20
)

// chainKey changes whenever the chain does, so that it is read again at once.
type chainKey struct {
	id, previous, next int64
	current            warren.Link
}

// dependencyIDs is padded with zeros.
type dependencyIDs [maxDependencies]int64

// readChain returns the attempts within chainReach of one, the first first. It is empty for a job's only attempt.
func readChain(ctx context.Context, client *warren.Client, key chainKey) ([]warren.Job, error) {
	if key.previous == 0 && key.next == 0 {
		return nil, nil
	}
	earlier, err := walk(ctx, client, key.previous, chainReach, func(job warren.Job) int64 { return job.PreviousJobID })
	if err != nil {
		return nil, err
	}
	slices.Reverse(earlier)
	later, err := walk(ctx, client, key.id, 1+chainReach, func(job warren.Job) int64 { return job.NextJobID })
	return append(earlier, later...), err
}

func walk(ctx context.Context, client *warren.Client, id int64, most int, step func(warren.Job) int64) (jobs []warren.Job, err error) {
	for id != 0 && len(jobs) < most {
		job, err := readBrief(ctx, client, id)
		if err != nil {
			return nil, err
		}
		jobs, id = append(jobs, job), step(job)
	}
	return jobs, nil
}

// readDependencies gives a job that has been purged only its id.
func readDependencies(ctx context.Context, client *warren.Client, ids dependencyIDs) (jobs []warren.Job, err error) {
	for _, id := range ids {
		if id == 0 {
			break
		}
		job, err := readBrief(ctx, client, id)
		if err != nil && !errors.Is(err, warren.ErrNotFound) {
			return nil, err
		}
		job.ID = id
		jobs = append(jobs, job)
	}
	return jobs, nil
}
