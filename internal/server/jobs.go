package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/warrenjobs/warren"
)

// maxPageBytes ends a page of large jobs early.
const maxPageBytes = 16 << 20

func (s *server) routeJobs() {
	const get, post = http.MethodGet, http.MethodPost
	route(s, operation{post, "/v1/jobs", "enqueue", "Store a job; 200 if it is a duplicate", http.StatusCreated, true}, s.enqueue)
	route(s, operation{post, "/v1/jobs/bulk", "enqueue-many", "Store jobs, all or none", http.StatusCreated, true}, s.enqueueMany)
	route(s, operation{get, "/v1/jobs", "list-jobs", "List jobs, the newest first", http.StatusOK, false}, s.listJobs)
	route(s, operation{get, "/v1/jobs/{id}", "get-job", "Read one attempt", http.StatusOK, true}, s.getJob)
	route(s, operation{get, "/v1/jobs/{id}/wait", "wait-job", "Wait for a job; 202 if it has not ended", http.StatusOK, true}, s.waitJob)
	route(s, operation{get, "/v1/jobs/{id}/why", "why-waiting", "Say why a job waits", http.StatusOK, false}, s.whyWaiting)
	route(s, operation{get, "/v1/batches/{name}", "get-batch", "Read a batch", http.StatusOK, false}, s.getBatch)
	route(s, operation{get, "/v1/batches/{name}/wait", "wait-batch", "Wait for a batch; 202 if it has not ended", http.StatusOK, false},
		s.waitBatch)
}

// ByID is the part of an input that names a job.
type ByID struct {
	ID int64 `path:"id"`
}

// ByName is the part of an input that names a queue or a batch.
type ByName struct {
	Name string `path:"name"`
}

// Patience is the part of an input that bounds a wait.
type Patience struct {
	Timeout string `query:"timeout" default:"30s" doc:"At most 1m."`
}

func (s *server) enqueue(ctx context.Context, in *body[warren.Request]) (*answer[warren.Job], error) {
	enqueued, err := s.client.Enqueue(ctx, in.Body)
	if err != nil {
		return nil, err
	}
	job, err := s.client.Job(ctx, enqueued.ID)
	if err != nil { // it is stored, and an error would make the caller send it again
		job = warren.Job{ID: enqueued.ID, Kind: in.Body.Kind}
	}
	if job.Duplicate = enqueued.Duplicate; job.Duplicate {
		return &answer[warren.Job]{http.StatusOK, job}, nil
	}
	return &answer[warren.Job]{http.StatusCreated, job}, nil
}

// Bulk is many requests.
type Bulk struct {
	Jobs []warren.Request `json:"jobs"`
}

// UnmarshalJSON says which request is malformed.
func (b *Bulk) UnmarshalJSON(encoded []byte) error {
	var members map[string][]json.RawMessage
	if json.Unmarshal(encoded, &members) != nil || len(members) != 1 || members["jobs"] == nil {
		return errors.New(`the body must be {"jobs": [REQUEST, ...]}`)
	}
	if len(members["jobs"]) > 100_000 {
		return errors.New("the body is past the limit of 100000 requests")
	}
	b.Jobs = make([]warren.Request, len(members["jobs"]))
	for i, request := range members["jobs"] {
		if err := b.Jobs[i].UnmarshalJSON(request); err != nil {
			return &warren.RequestError{Index: i, Err: err}
		}
	}
	return nil
}

type bulkAnswer struct {
	Jobs []warren.Enqueued `json:"jobs"`
}

func (s *server) enqueueMany(ctx context.Context, in *body[Bulk]) (*body[bulkAnswer], error) {
	all, err := s.client.EnqueueMany(ctx, in.Body.Jobs)
	return &body[bulkAnswer]{bulkAnswer{orEmpty(all)}}, err
}

func orEmpty[T any](items []T) []T { return append([]T{}, items...) }

type listInput struct {
	State    string `query:"state"`
	Kind     string `query:"kind"`
	Queue    string `query:"queue"`
	Key      string `query:"key"`
	Batch    string `query:"batch"`
	Attempts bool   `query:"attempts" doc:"Also the attempts that were retried."`
	Limit    int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
	Cursor   int64  `query:"cursor" minimum:"0" doc:"The next_cursor of the page before."`
}

type jobPage struct {
	Jobs       []warren.Job `json:"jobs"`
	NextCursor string       `json:"next_cursor,omitzero" doc:"Left out on the last page."`
}

func (s *server) listJobs(ctx context.Context, in *listInput) (*body[jobPage], error) {
	page, bytes := jobPage{Jobs: []warren.Job{}}, 0
	for job, err := range s.client.Jobs(ctx, warren.Filter{
		State: warren.State(in.State), Kind: in.Kind, Queue: in.Queue, Key: in.Key, Batch: in.Batch, Attempts: in.Attempts,
		Before: in.Cursor, Limit: in.Limit + 1,
	}) {
		if err != nil {
			return nil, err
		}
		if len(page.Jobs) == in.Limit || bytes > maxPageBytes {
			page.NextCursor = strconv.FormatInt(page.Jobs[len(page.Jobs)-1].ID, 10)
			break
		}
		page.Jobs, bytes = append(page.Jobs, job), bytes+len(job.Args)+len(job.Result)+1024*len(job.Messages)
	}
	return &body[jobPage]{page}, nil
}

func (s *server) getJob(ctx context.Context, in *ByID) (*body[warren.Job], error) {
	job, err := s.client.Job(ctx, in.ID)
	return &body[warren.Job]{job}, err
}

type reasons struct {
	Reasons []warren.Reason `json:"reasons"`
}

func (s *server) whyWaiting(ctx context.Context, in *ByID) (*body[reasons], error) {
	all, err := s.client.WhyWaiting(ctx, in.ID)
	if err == nil && len(all) == 0 {
		_, err = s.client.Job(ctx, in.ID) // which may not exist
	}
	return &body[reasons]{reasons{orEmpty(all)}}, err
}

func (s *server) getBatch(ctx context.Context, in *ByName) (*body[warren.Batch], error) {
	batch, err := s.client.Batch(ctx, in.Name)
	return &body[warren.Batch]{batch}, err
}

func (s *server) waitJob(ctx context.Context, in *struct {
	ByID
	Patience
},
) (*answer[warren.Job], error) {
	id := in.ID
	return longPoll(ctx, s, in.Patience,
		func(ctx context.Context) (warren.Job, error) {
			return s.client.Watch(ctx, id, func(now warren.Standing) { id = now.ID })
		},
		func(ctx context.Context) (warren.Job, error) { return s.client.Job(ctx, id) })
}

func (s *server) waitBatch(ctx context.Context, in *struct {
	ByName
	Patience
},
) (*answer[warren.Batch], error) {
	return longPoll(ctx, s, in.Patience,
		func(ctx context.Context) (warren.Batch, error) { return s.client.WaitBatch(ctx, in.Name, nil) },
		func(ctx context.Context) (warren.Batch, error) { return s.client.Batch(ctx, in.Name) })
}

// longPoll answers with what wait returns or, when time is up or the server stops, with what read does.
func longPoll[T warren.Job | warren.Batch](
	ctx context.Context, s *server, p Patience, wait, read func(context.Context) (T, error),
) (*answer[T], error) {
	timeout, err := time.ParseDuration(p.Timeout)
	if err != nil || timeout < 0 || timeout > maxWait {
		return nil, huma.Error422UnprocessableEntity(fmt.Sprint("timeout must be a duration of at most ", maxWait))
	}
	waiting, cancel := context.WithTimeout(ctx, max(timeout, 250*time.Millisecond)) // time for one look
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	value, err := wait(waiting)
	if err != nil && waiting.Err() != nil {
		value, err = read(ctx)
		return &answer[T]{http.StatusAccepted, value}, err
	}
	return &answer[T]{http.StatusOK, value}, err
}
