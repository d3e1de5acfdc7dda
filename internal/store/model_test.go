//go:build unix

package store_test

import (
	"slices"

	"github.com/warrenjobs/warren/internal/store"
)

// model is the guarantees in their plainest form: each key's line is a list, and nothing is parked or announced.
type model struct {
	jobs  map[int64]*job
	lines map[string][]*job // the waiting jobs that have joined, in order
	// Of the one queue. Each limit is -1 if there is none.
	maxRunning, maxWaiting int
	paused                 bool
	sessions               map[string]int64 // their tokens, by key
}

type job struct {
	store.Request
	id                          int64
	state                       string // waiting, running, or how it ended
	due                         bool
	retries                     int
	token                       int64
	worker                      string
	supersededBy                int64
	paused, cancelling, retried bool
}

func (m *model) add(id int64, request store.Request) {
	j := &job{Request: request, id: id, state: "waiting"}
	if m.jobs[id] = j; request.Delay == 0 {
		m.comeDue(j)
	}
}

func (m *model) comeDue(j *job) {
	if j.due = true; j.Key != "" && !slices.Contains(m.lines[j.Key], j) {
		m.lines[j.Key] = append(m.lines[j.Key], j)
	}
}

func (m *model) where(match func(*job) bool) (jobs []*job) {
	for _, j := range m.jobs {
		if match(j) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return int(a.id - b.id) })
	return jobs
}

// turn is the jobs at the front of a line whose last starts next and supersedes the rest.
func (m *model) turn(key string) []*job {
	line, n := m.lines[key], 1
	for n < len(line) && line[0].Latest && line[n].Latest && line[n].Kind == line[0].Kind && !line[0].paused && !line[n].paused {
		n++
	}
	return line[:min(n, len(line))]
}

func (m *model) count(state string) int {
	return len(m.where(func(j *job) bool { return j.state == state }))
}

func (m *model) held(key string) bool {
	return m.sessions[key] != 0 || len(m.where(func(j *job) bool { return j.Key == key && j.state == "running" })) > 0
}

func (m *model) accepts(jobs int) bool {
	return m.maxWaiting < 0 || m.count("waiting")+jobs <= m.maxWaiting+max(0, m.maxRunning-m.count("running"))
}

func (m *model) mayStart(j *job) bool {
	if j.state != "waiting" || !j.due || j.paused || m.paused || m.maxRunning >= 0 && m.count("running") >= m.maxRunning {
		return false
	}
	if j.Key == "" {
		return true
	}
	turn := m.turn(j.Key)
	return turn[len(turn)-1] == j && !m.held(j.Key)
}

func (m *model) cancel(j *job) {
	if j.cancelling, j.paused = true, false; j.state == "waiting" {
		j.state = "cancelled"
		m.lines[j.Key] = slices.DeleteFunc(m.lines[j.Key], func(other *job) bool { return other == j })
	}
}

func (m *model) start(j *job, token int64, worker string) {
	j.state, j.token, j.worker = "running", token, worker
	if j.Key != "" {
		turn := m.turn(j.Key)
		for _, old := range turn[:len(turn)-1] {
			old.state, old.supersededBy = "superseded", j.id
		}
		m.lines[j.Key] = m.lines[j.Key][len(turn):]
	}
}

// end applies a verdict. retryID is called if there is a retry.
func (m *model) end(j *job, verdict store.Verdict, dueAtOnce bool, retryID func() int64) {
	again := j
	switch {
	case verdict == store.Succeeded:
		j.state = "succeeded"
		return
	case j.cancelling:
		j.state = "cancelled"
		return
	case verdict == store.Unstarted, verdict == store.Postponed && *j.MaxRetries > 0:
		j.state = "waiting"
	case verdict == store.Failed && j.retries < *j.MaxRetries:
		j.state, j.retried = "failed", true
		again = &job{Request: j.Request, id: retryID(), state: "waiting", retries: j.retries + 1, paused: j.paused}
		m.jobs[again.id] = again
	default:
		j.state = "failed"
		return
	}
	if again.due = dueAtOnce; j.Key != "" {
		m.lines[j.Key] = append([]*job{again}, m.lines[j.Key]...)
	}
}
