package dashboard

import (
	"net/url"
	"strconv"

	"github.com/warrenjobs/warren"
)

var states = []warren.State{
	warren.StateScheduled, warren.StateQueued, warren.StateBlocked, warren.StateRunning,
	warren.StateSucceeded, warren.StateFailed, warren.StateCancelled, warren.StateSuperseded,
}

// filter is a [warren.Filter] that travels in a URL.
type filter struct{ warren.Filter }

// readFilter has answered if the filter is not ok. The client checks all but the paging.
func readFilter(v *visit) (f filter, ok bool) {
	query := v.r.URL.Query()
	f.Filter = warren.Filter{
		State: warren.State(query.Get("state")), Kind: query.Get("kind"), Queue: query.Get("queue"), Key: query.Get("key"),
		Batch: query.Get("batch"),
	}
	if before := query.Get("before"); before != "" {
		if f.Before, ok = parseID(before); !ok {
			v.refuse("before must be a job's id.")
			return f, false
		}
	}
	return f, true
}

// Narrows reports whether the filter leaves out any jobs, apart from paging.
func (f filter) Narrows() bool {
	return f.State != "" || f.Kind != "" || f.Queue != "" || f.Key != "" || f.Batch != ""
}

// From is the page of jobs with lower ids, or with 0 the first.
func (f filter) From(before int64) filter {
	f.Before = before
	return f
}

// In is the first page of the jobs in a state, or with "" in any.
func (f filter) In(state warren.State) filter {
	f.State, f.Before = state, 0
	return f
}

func (f filter) URL(path string) string {
	query := url.Values{}
	for name, value := range map[string]string{"state": string(f.State), "kind": f.Kind, "queue": f.Queue, "key": f.Key, "batch": f.Batch} {
		if value != "" {
			query.Set(name, value)
		}
	}
	if f.Before != 0 {
		query.Set("before", strconv.FormatInt(f.Before, 10))
	}
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}
