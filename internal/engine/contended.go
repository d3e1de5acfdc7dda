package engine

import "time"

// contended holds jobs whose keys another transaction was using. Each is offered again after a pause that doubles.
type contended struct {
	pauses map[int64]time.Duration // also for those that are on offer again
	due    map[int64]time.Time
	next   time.Time // the earliest of due
}

const (
	shortestPause = time.Millisecond
	longestPause  = 250 * time.Millisecond
)

func newContended() *contended {
	return &contended{pauses: map[int64]time.Duration{}, due: map[int64]time.Time{}}
}

// update records what became of offered ids: those in busy must wait, and the others are forgotten.
func (c *contended) update(now time.Time, offered, busy []int64) {
	longest := max(longestPause, time.Duration(len(c.pauses))*50*time.Microsecond) // a crowd must not keep us busy
	for _, id := range busy {
		if _, waiting := c.due[id]; waiting {
			continue
		}
		c.pauses[id] = min(max(2*c.pauses[id], shortestPause), longest)
		c.schedule(id, now.Add(c.pauses[id]))
	}
	if len(c.pauses) > len(c.due) {
		for _, id := range offered {
			if _, waiting := c.due[id]; !waiting {
				delete(c.pauses, id)
			}
		}
	}
}

func (c *contended) schedule(id int64, due time.Time) {
	if c.due[id] = due; c.next.IsZero() || due.Before(c.next) {
		c.next = due
	}
}

// release returns the ids whose pause is over.
func (c *contended) release(now time.Time) (ids []int64) {
	if c.next.IsZero() || now.Before(c.next) {
		return nil
	}
	c.next = time.Time{}
	for id, due := range c.due {
		if due.After(now) {
			c.schedule(id, due)
		} else {
			ids = append(ids, id)
			delete(c.due, id)
		}
	}
	return ids
}

// wait is the time until release has something, or else limit.
func (c *contended) wait(now time.Time, limit time.Duration) time.Duration {
	if c.next.IsZero() {
		return limit
	}
	return min(limit, c.next.Sub(now))
}
