// Package warrenotel traces jobs with OpenTelemetry, from their enqueue to each of their runs.
//
// The trace context travels in a job's metadata, as the W3C members traceparent and tracestate. So an application that
// enqueues through SQL or the exchange joins in by setting those itself.
package warrenotel

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/warrenjobs/warren"
)

const scope = "github.com/warrenjobs/warren/warrenotel"

var system = attribute.String("messaging.system", "warren")

// Enqueue makes a span for each call, and puts its context into the metadata of each request. It leaves alone metadata
// that has a traceparent already, or no room for one. Add it to [warren.Config.EnqueueMiddleware].
func Enqueue(provider trace.TracerProvider) warren.EnqueueMiddleware {
	tracer := provider.Tracer(scope)
	return func(next warren.EnqueueFunc) warren.EnqueueFunc {
		return func(ctx context.Context, requests []warren.Request) ([]warren.Enqueued, error) {
			name := "enqueue"
			if len(requests) == 1 {
				name += " " + requests[0].Kind
			}
			ctx, span := tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindProducer),
				trace.WithAttributes(system, attribute.Int("messaging.batch.message_count", len(requests))))
			defer span.End()
			if span.SpanContext().IsValid() {
				inject(ctx, requests)
			}
			enqueued, err := next(ctx, requests)
			if len(enqueued) == 1 {
				span.SetAttributes(messageID(enqueued[0].ID))
			}
			return enqueued, record(span, err)
		}
	}
}

// Run makes a span for each attempt, as a child of the job's enqueue and with a link to it. Pass it to [warren.Worker.Use].
func Run(provider trace.TracerProvider) warren.Middleware {
	tracer := provider.Tracer(scope)
	return func(ctx context.Context, job *warren.Job, next func(context.Context) error) error {
		carried, _ := read(job.Metadata)
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": carried.Parent, "tracestate": carried.State})
		ctx, span := tracer.Start(ctx, "run "+job.Kind, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(trace.LinkFromContext(ctx)),
			trace.WithAttributes(system, messageID(job.ID), attribute.String("messaging.destination.name", job.Queue),
				attribute.Int64("warren.first_job_id", job.FirstJobID), attribute.Int("warren.retries", job.Retries)))
		returned := false
		defer func() {
			if !returned {
				span.SetStatus(codes.Error, "the handler panicked")
			}
			span.End()
		}()
		err := next(ctx)
		returned = true
		return record(span, err)
	}
}

func messageID(id int64) attribute.KeyValue {
	return attribute.String("messaging.message.id", strconv.FormatInt(id, 10))
}

func record(span trace.Span, err error) error {
	if err != nil {
		span.RecordError(err)
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

type traceContext struct {
	Parent string `json:"traceparent"`
	State  string `json:"tracestate,omitzero"`
}

func read(metadata json.RawMessage) (carried traceContext, isObject bool) {
	if metadata = bytes.TrimSpace(metadata); !bytes.HasPrefix(metadata, []byte("{")) {
		return carried, false
	}
	err := json.Unmarshal(metadata, &carried)
	return carried, err == nil
}

// inject splices text, so that the caller's own members stay exactly as they are.
func inject(ctx context.Context, requests []warren.Request) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	ours, _ := json.Marshal(traceContext{carrier["traceparent"], carrier["tracestate"]}) // strings always encode
	for i := range requests {
		theirs := bytes.TrimSpace(requests[i].Metadata)
		carried, isObject := read(theirs)
		switch {
		case len(theirs) == 0, isObject && len(bytes.TrimSpace(theirs[1:])) == len("}"):
			requests[i].Metadata = ours
		case isObject && carried.Parent == "" && len(theirs)+len(ours) <= warren.MaxMetadataBytes:
			requests[i].Metadata = slices.Concat(theirs[:len(theirs)-1], []byte(","), ours[1:])
		}
	}
}
