package warren

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warrenjobs/warren/internal/store"
)

// requestJSON is the one shape of a request in files, over HTTP and on the exchange.
type requestJSON struct {
	Kind           string            `json:"kind"`
	Args           json.RawMessage   `json:"args,omitzero"`
	Queue          string            `json:"queue,omitzero"`
	Key            *string           `json:"key,omitzero"`
	Latest         bool              `json:"latest,omitzero"`
	Priority       *int              `json:"priority,omitzero"`
	Delay          string            `json:"delay,omitzero"`
	NotBefore      string            `json:"not_before,omitzero"`
	MaxRetries     *int              `json:"max_retries,omitzero"`
	Timeout        string            `json:"timeout,omitzero"`
	IdempotencyKey *string           `json:"idempotency_key,omitzero"`
	Ref            string            `json:"ref,omitzero"`
	After          []json.RawMessage `json:"after,omitzero"`
	Batch          string            `json:"batch,omitzero"`
	Metadata       *json.RawMessage  `json:"metadata,omitzero"`
}

// UnmarshalJSON reads a request in the shape that all of Warren's interfaces share. A null field is one that is left
// out, and an unknown one is an error. Errors name the field.
func (r *Request) UnmarshalJSON(encoded []byte) error {
	if !utf8.Valid(encoded) { // the decoder would silently replace such bytes, in a key too
		return errors.New("a request must be UTF-8")
	}
	var shape requestJSON
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&shape)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(misfit.Field, "a request"), misfit.Value)
	} else if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	*r = Request{
		Kind: shape.Kind, Args: shape.Args, Queue: shape.Queue, Latest: shape.Latest, MaxRetries: shape.MaxRetries,
		Ref: shape.Ref, Batch: shape.Batch,
	}
	applyIfSet(r, shape.Key, WithKey)
	applyIfSet(r, shape.Priority, WithPriority)
	applyIfSet(r, shape.IdempotencyKey, WithIdempotencyKey)
	applyIfSet(r, shape.Metadata, WithMetadata)
	const aDuration = `a duration with a unit, like "90s"`
	return cmp.Or(
		parseField(&r.Delay, "delay", shape.Delay, time.ParseDuration, aDuration),
		parseField(&r.Timeout, "timeout", shape.Timeout, time.ParseDuration, aDuration),
		parseField(&r.NotBefore, "not_before", shape.NotBefore, func(text string) (time.Time, error) {
			return time.Parse(time.RFC3339, text)
		}, `an RFC 3339 time, like "2030-01-02T03:00:00Z"`),
		r.readAfter(shape.After))
}

func applyIfSet[T any](r *Request, value *T, option func(T) Option) {
	if value != nil {
		option(*value)(r)
	}
}

func parseField[T time.Duration | time.Time](target *T, field, text string, parse func(string) (T, error), want string) (err error) {
	if text != "" {
		if *target, err = parse(text); err != nil {
			return fmt.Errorf("%s must be %s", field, want)
		}
	}
	return nil
}

func (r *Request) readAfter(items []json.RawMessage) error {
	for _, item := range items {
		var id int64
		var ref string
		switch {
		case json.Unmarshal(item, &id) == nil && id > 0:
			r.After = append(r.After, id)
		case json.Unmarshal(item, &ref) == nil && ref != "":
			r.AfterRefs = append(r.AfterRefs, ref)
		default:
			return errors.New("after must hold job ids, or refs of earlier requests")
		}
	}
	return nil
}

// MarshalJSON writes what UnmarshalJSON reads, for instance to publish to the exchange.
func (r Request) MarshalJSON() ([]byte, error) {
	if r.err != nil {
		return nil, r.err
	}
	shape := requestJSON{
		Kind: r.Kind, Args: r.Args, Queue: r.Queue, Key: unlessZero(r.Key), Latest: r.Latest, Priority: unlessZero(r.Priority),
		MaxRetries: r.MaxRetries, IdempotencyKey: unlessZero(r.IdempotencyKey), Ref: r.Ref, Batch: r.Batch,
	}
	for text, d := range map[*string]time.Duration{&shape.Delay: r.Delay, &shape.Timeout: r.Timeout} {
		if d != 0 {
			*text = d.String()
		}
	}
	if !r.NotBefore.IsZero() {
		shape.NotBefore = r.NotBefore.Format(time.RFC3339Nano)
	}
	if len(r.Metadata) > 0 {
		shape.Metadata = &r.Metadata
	}
	for _, id := range r.After {
		shape.After = append(shape.After, fmt.Append(nil, id))
	}
	for _, ref := range r.AfterRefs {
		shape.After = append(shape.After, quoted(ref))
	}
	return json.Marshal(shape)
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func quoted(text string) json.RawMessage {
	encoded, _ := json.Marshal(text) // a string always encodes
	return encoded
}

// parseSubmission reads a message from the exchange. One that cannot be a request keeps its kind if it has one, and
// its start as the args, for whoever looks into why it failed.
func parseSubmission(body []byte) store.Request {
	var request Request
	var stored store.Request
	err := json.Unmarshal(body, &request)
	if err == nil {
		if stored, err = new(call).prepare(&request, 0); err == nil {
			return stored
		}
	}
	var named struct{ Kind string }
	if json.Unmarshal(body, &named) != nil || checkText("kind", named.Kind) != nil {
		named.Kind = ""
	}
	return store.Request{Kind: named.Kind, Args: quoted(string(body[:min(len(body), 64<<10)])), Problem: err.Error()}
}
