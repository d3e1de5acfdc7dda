package dashboard

import (
	"errors"
	"slices"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/server/dashboard/reads"
)

var keyPage = parsePage("key")

type keyView struct {
	Filter   filter
	List     reads.Result[jobList]
	Timeline timeline
	Locks    reads.Result[[]warren.LockInfo]
	Holder   *warren.LockInfo
}

func (d *Dashboard) key(v *visit) {
	f, ok := readFilter(v)
	if !ok {
		return
	}
	view := keyView{Filter: filter{warren.Filter{Key: f.Key, Before: f.Before, Attempts: true}}}
	if f.Key == "" {
		v.Still = true
		show(v, keyPage, view)
		return
	}
	list, locks := d.queries.jobs.Ask(view.Filter.Filter), d.queries.locks.Ask(all{})
	view.List, view.Locks = await(v, list), await(v, locks)
	if errors.Is(view.List.Err, warren.ErrInvalidRequest) {
		v.refuse(view.List.Err.Error())
		return
	}
	view.Timeline = newTimeline(view.List.Value.Jobs, view.List.At)
	if i := slices.IndexFunc(view.Locks.Value, func(lock warren.LockInfo) bool { return lock.Key == f.Key }); i >= 0 {
		view.Holder = &view.Locks.Value[i]
	}
	show(v, keyPage, view)
}
