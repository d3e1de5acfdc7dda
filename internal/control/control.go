// Package control is what an admin can do to jobs, for the command line, the HTTP API and the dashboard alike.
package control

import (
	"context"
	"slices"

	"github.com/warrenjobs/warren"
)

// Action is one of those things.
type Action struct {
	Verb, Past, Summary string
	// ForEnded says that it is for jobs that have ended. The others are for jobs that have not.
	ForEnded bool
	Do       func(*warren.Client, context.Context, ...int64) (done []int64, err error)
}

// Actions is all of them.
var Actions = []Action{
	{"cancel", "cancelled", "End jobs for good", false, (*warren.Client).Cancel},
	{"pause", "paused", "Hold waiting jobs, and stop running ones", false, (*warren.Client).Pause},
	{"resume", "resumed", "Let paused jobs go on", false, (*warren.Client).Resume},
	{"retry", "retried", "Run ended jobs again", true, (*warren.Client).Retry},
}

// Named finds an action by its verb.
func Named(verb string) (action Action, found bool) {
	if i := slices.IndexFunc(Actions, func(a Action) bool { return a.Verb == verb }); i >= 0 {
		return Actions[i], true
	}
	return action, false
}

// Within narrows a filter to the jobs that the action is for.
func (a Action) Within(filter warren.Filter) warren.Filter {
	filter.Live, filter.Ended = !a.ForEnded, a.ForEnded
	return filter
}

// Tally is how many chains were acted on, or would be.
type Tally struct {
	Count  int  `json:"count"`
	DryRun bool `json:"dry_run"`
}

// OnMatching acts on the jobs that match or, unless confirmed, only counts them.
func (a Action) OnMatching(ctx context.Context, client *warren.Client, filter warren.Filter, confirmed bool) (Tally, error) {
	ids, err := client.JobIDs(ctx, a.Within(filter))
	if err == nil && confirmed {
		ids, err = a.Do(client, ctx, ids...)
	}
	return Tally{len(ids), !confirmed}, err
}
