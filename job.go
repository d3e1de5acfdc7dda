package warren

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/warrenjobs/warren/internal/store"
)

// State is where an attempt stands.
type State string

// The states. The last four are ends.
const (
	StateScheduled  State = "scheduled" // not due yet
	StateQueued     State = "queued"    // due, and waiting for a worker
	StateBlocked    State = "blocked"   // due, and waiting for its key or for other jobs
	StateRunning    State = "running"
	StateSucceeded  State = "succeeded"
	StateFailed     State = "failed"
	StateCancelled  State = "cancelled"
	StateSuperseded State = "superseded" // a newer job ran instead
)

var (
	liveStates  = []State{StateScheduled, StateQueued, StateBlocked, StateRunning}
	endedStates = []State{StateSucceeded, StateFailed, StateCancelled, StateSuperseded}
)

// Ended reports whether an attempt in this state will never change again.
func (s State) Ended() bool { return slices.Contains(endedStates, s) }

// Link is one attempt in a chain of retries.
type Link struct {
	ID    int64 `json:"id"`
	State State `json:"state"`
}

// Progress is a job's own word on how far it is.
type Progress struct {
	Done int64 `json:"done"`
	// Total is 0 if it is unknown.
	Total   int64  `json:"total,omitzero"`
	Message string `json:"message,omitzero"`
}

// Level is how much a [Message] matters.
type Level string

// The levels.
const (
	LevelDebug   Level = "debug"
	LevelInfo    Level = "info"
	LevelWarning Level = "warning"
	LevelError   Level = "error"
)

// Message is a line that a job wrote for people to read.
type Message struct {
	Level Level  `json:"level"`
	Text  string `json:"text"`
}

// Job is one stored attempt. A retry is another Job, linked to this one. Fields that do not apply are zero, and
// are left out of its JSON.
type Job struct {
	ID    int64  `json:"id"`
	Kind  string `json:"kind"`
	State State  `json:"state"`
	// Paused holds a waiting job back, and asks a running one to wait.
	Paused bool            `json:"paused"`
	Args   json.RawMessage `json:"args"`

	Queue     string    `json:"queue"`
	Key       string    `json:"key,omitzero"`
	Latest    bool      `json:"latest"`
	Priority  int       `json:"priority"`
	NotBefore time.Time `json:"not_before"`
	// MaxRetries is nil until a worker has settled it, unless the request did.
	MaxRetries     *int            `json:"max_retries,omitzero"`
	Timeout        time.Duration   `json:"timeout,omitzero"`
	Metadata       json.RawMessage `json:"metadata,omitzero"`
	IdempotencyKey string          `json:"idempotency_key,omitzero"`
	Batch          string          `json:"batch,omitzero"`
	After          []int64         `json:"after,omitzero"`
	// Duplicate is set only in the answer to an enqueue: see [Enqueued.Duplicate].
	Duplicate bool `json:"duplicate,omitzero"`

	// Retries is how many attempts came before this one.
	Retries       int   `json:"retries"`
	FirstJobID    int64 `json:"first_job_id"`
	PreviousJobID int64 `json:"previous_job_id,omitzero"`
	NextJobID     int64 `json:"next_job_id,omitzero"`
	// Current is the last link of the chain.
	Current      Link  `json:"current"`
	SupersededBy int64 `json:"superseded_by,omitzero"`
	// BlockedBy is a job that it is to run after, or else the one that holds its key, or else the head of its line.
	BlockedBy int64 `json:"blocked_by,omitzero"`
	// LockedBy is the session that holds its key, if one does.
	LockedBy string `json:"locked_by,omitzero"`

	Worker     string          `json:"worker,omitzero"`
	EnqueuedAt time.Time       `json:"enqueued_at"`
	StartedAt  time.Time       `json:"started_at,omitzero"`
	EndedAt    time.Time       `json:"ended_at,omitzero"`
	Progress   *Progress       `json:"progress,omitzero"`
	Messages   []Message       `json:"messages,omitzero"`
	Result     json.RawMessage `json:"result,omitzero"`
	Error      string          `json:"error,omitzero"`
}

// Attempt says where the job stands in its chain, like "retry 2 of 3". It is empty for a first attempt.
func (j Job) Attempt() string {
	switch {
	case j.PreviousJobID == 0:
		return ""
	case j.Retries == 0 || j.MaxRetries == nil:
		return "retry by hand"
	}
	return fmt.Sprintf("retry %d of %d", j.Retries, *j.MaxRetries)
}

// jobFields is a Job without its JSON methods.
type jobFields Job

// jobJSON spells the timeout as text, like "90s".
type jobJSON struct {
	*jobFields
	Timeout string `json:"timeout,omitzero"`
}

// MarshalJSON encodes the job in the shape that all of Warren's interfaces share.
func (j Job) MarshalJSON() ([]byte, error) {
	shape := jobJSON{jobFields: (*jobFields)(&j)}
	if j.Timeout != 0 {
		shape.Timeout = j.Timeout.String()
	}
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false) // that is for the caller's encoder to decide
	err := encoder.Encode(shape)
	return encoded.Bytes(), err
}

// UnmarshalJSON decodes what MarshalJSON encodes.
func (j *Job) UnmarshalJSON(encoded []byte) error {
	shape := jobJSON{jobFields: (*jobFields)(j), Timeout: "0"}
	err := json.Unmarshal(encoded, &shape)
	if err == nil {
		j.Timeout, err = time.ParseDuration(shape.Timeout)
	}
	return err
}

func newJob(j store.Job) Job {
	var messages []Message
	for _, m := range j.Messages {
		messages = append(messages, Message{Level: Level(m.Level), Text: m.Text})
	}
	return Job{
		ID: j.ID, Kind: j.Kind, State: State(j.State), Args: j.Args, Queue: j.Queue, Key: j.Key, Latest: j.Latest,
		Priority: j.Priority, NotBefore: j.NotBefore, MaxRetries: j.MaxRetries, Timeout: j.Timeout, Metadata: j.Metadata,
		Retries: j.Retries, FirstJobID: j.FirstJobID, PreviousJobID: j.PreviousJobID, NextJobID: j.NextJobID,
		Current: Link{ID: j.CurrentID, State: State(j.CurrentState)}, SupersededBy: j.SupersededBy, BlockedBy: j.BlockedBy,
		Worker: j.Worker, EnqueuedAt: j.EnqueuedAt, StartedAt: j.StartedAt.Time, EndedAt: j.EndedAt.Time,
		Result: j.Result, Error: j.Error, Paused: j.Paused, LockedBy: j.LockedBy, Progress: (*Progress)(j.Progress), Messages: messages,
		IdempotencyKey: j.IdempotencyKey, Batch: j.Batch, After: j.After,
	}
}
