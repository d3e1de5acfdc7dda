package warren

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warrenjobs/warren/internal/store"
)

// The limits on a job's JSON.
const (
	MaxPayloadBytes  = 8 << 20 // on its args, and on its result
	MaxMetadataBytes = 16 << 10
)

// Request asks for a job. Only Kind is required; [Kind.Request] makes one from typed args.
type Request struct {
	// Kind names the handler, in at most 128 bytes.
	Kind string
	// Args is any JSON value, and reaches the handler byte for byte. The default is {}.
	Args json.RawMessage
	// Queue defaults to "default".
	Queue string
	// Key names a record, in at most 1,024 bytes. Jobs with one key run one at a time, in order.
	Key string
	// Latest lets a newer job of the same kind and key run instead of this one, if this one is still waiting.
	Latest bool
	// Priority is from 1, the most urgent, to 4. The default is 2. It never reorders the jobs of a key.
	Priority int
	// Delay or NotBefore holds the job back until then, by the database's clock.
	Delay     time.Duration
	NotBefore time.Time
	// MaxRetries overrides the limit of the kind and of the worker. With 0 the job never starts twice.
	MaxRetries *int
	// Timeout overrides the kind's limit on one attempt.
	Timeout time.Duration
	// Metadata is a JSON object of at most 16 KiB, for such things as who asked and a trace context.
	Metadata json.RawMessage
	// IdempotencyKey makes the request safe to send again: for as long as the first job of this kind with the key is
	// kept, it gives that job. With other args it is refused.
	IdempotencyKey string
	// Batch is a label by which jobs are listed, awaited and cancelled together.
	Batch string
	// After holds the job back until these jobs have succeeded, and AfterRefs until the earlier requests of the same
	// call with these Refs have. If one fails for good or is cancelled, this job is cancelled.
	After     []int64
	AfterRefs []string
	Ref       string

	err error // from building it; reported by the enqueue
}

// Option sets a field of a [Request].
type Option func(*Request)

// With returns the request with the options applied.
func (r Request) With(options ...Option) Request {
	for _, option := range options {
		option(&r)
	}
	return r
}

// WithQueue sets [Request.Queue].
func WithQueue(queue string) Option { return func(r *Request) { r.Queue = queue } }

// WithKey sets [Request.Key]. An empty key is refused: it would silently run the job without a lock.
func WithKey(key string) Option {
	return func(r *Request) {
		if r.Key = key; key == "" {
			r.err = errors.New("key must not be empty")
		}
	}
}

// WithLatest sets [Request.Latest].
func WithLatest() Option { return func(r *Request) { r.Latest = true } }

// WithPriority sets [Request.Priority]. 0 is refused like any other number that is not from 1 to 4.
func WithPriority(priority int) Option { return func(r *Request) { r.Priority = cmp.Or(priority, -1) } }

// WithDelay sets [Request.Delay].
func WithDelay(delay time.Duration) Option { return func(r *Request) { r.Delay = delay } }

// WithNotBefore sets [Request.NotBefore].
func WithNotBefore(t time.Time) Option { return func(r *Request) { r.NotBefore = t } }

// WithMaxRetries sets [Request.MaxRetries].
func WithMaxRetries(n int) Option { return func(r *Request) { r.MaxRetries = &n } }

// WithTimeout sets [Request.Timeout].
func WithTimeout(timeout time.Duration) Option { return func(r *Request) { r.Timeout = timeout } }

// WithMetadata sets [Request.Metadata].
func WithMetadata(metadata json.RawMessage) Option { return func(r *Request) { r.Metadata = metadata } }

// WithIdempotencyKey sets [Request.IdempotencyKey]. An empty key is refused: it would silently allow duplicates.
func WithIdempotencyKey(key string) Option {
	return func(r *Request) {
		if r.IdempotencyKey = key; key == "" {
			r.err = errors.New("idempotency_key must not be empty")
		}
	}
}

// WithBatch sets [Request.Batch].
func WithBatch(name string) Option { return func(r *Request) { r.Batch = name } }

// WithAfter adds to [Request.After].
func WithAfter(ids ...int64) Option {
	return func(r *Request) { r.After = slices.Concat(r.After, ids) }
}

// WithAfterRefs adds to [Request.AfterRefs].
func WithAfterRefs(refs ...string) Option {
	return func(r *Request) { r.AfterRefs = slices.Concat(r.AfterRefs, refs) }
}

// WithRef sets [Request.Ref].
func WithRef(ref string) Option { return func(r *Request) { r.Ref = ref } }

// check refuses only what cannot reach Postgres. Every other rule is the enqueue function's, for all doors.
func (r *Request) check() error {
	if i := slices.IndexFunc(r.After, func(id int64) bool { return id < 1 }); i >= 0 {
		return fmt.Errorf("after names job %d, which does not exist", r.After[i])
	}
	return cmp.Or(r.err, checkText("kind", r.Kind), checkText("queue", r.Queue), checkText("key", r.Key),
		checkText("idempotency_key", r.IdempotencyKey), checkText("batch", r.Batch), checkJSON("args", r.Args), checkJSON("metadata", r.Metadata))
}

func checkText(field, text string) error {
	if !utf8.ValidString(text) || strings.IndexByte(text, 0) >= 0 {
		return fmt.Errorf("%s must be UTF-8 text without NUL", field)
	}
	return nil
}

func checkJSON(field string, value []byte) error {
	switch {
	case len(value) == 0:
		return nil
	case len(value) > MaxPayloadBytes:
		return fmt.Errorf("%s must be within the limit of 8 MiB", field)
	case !utf8.Valid(value):
		return fmt.Errorf("%s must be UTF-8", field)
	case !json.Valid(value):
		return fmt.Errorf("%s must be JSON: %w", field, json.Unmarshal(value, new(json.RawMessage)))
	}
	return nil
}

func (r *Request) stored() store.Request {
	return store.Request{
		Kind: r.Kind, Args: r.Args, Queue: r.Queue, Key: r.Key, Latest: r.Latest, Priority: r.Priority, Delay: r.Delay,
		NotBefore: r.NotBefore, MaxRetries: r.MaxRetries, Timeout: r.Timeout, Metadata: r.Metadata,
		IdempotencyKey: r.IdempotencyKey, Batch: r.Batch, After: slices.Clip(r.After),
	}
}
