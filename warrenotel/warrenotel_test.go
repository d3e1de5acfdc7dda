//go:build unix

package warrenotel_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
	"github.com/warrenjobs/warren/warrenotel"
)

func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

func traced(t *testing.T) (*testbed.Bed, *trace.TracerProvider, *tracetest.SpanRecorder) {
	t.Helper()
	spans := tracetest.NewSpanRecorder()
	provider := trace.NewTracerProvider(trace.WithSpanProcessor(spans))
	return testbed.New(t, warren.ModePolling).With(func(c *warren.Config) {
		c.EnqueueMiddleware = []warren.EnqueueMiddleware{warrenotel.Enqueue(provider)}
	}), provider, spans
}

func TestATraceLeadsFromTheEnqueueToEachAttemptAndOnToAFollowUp(t *testing.T) {
	b, provider, recorder := traced(t)
	first, second := warren.NewKind[int]("first"), warren.NewKind[int]("second")
	b.Work(warren.WorkerConfig{}, func(w *warren.Worker) {
		w.Use(warrenotel.Run(provider))
		second.Handle(w, func(context.Context, *warren.Run[int]) error { return nil })
		first.Handle(w, func(_ context.Context, run *warren.Run[int]) error {
			if run.Job.Retries == 0 {
				return errors.New("not yet")
			}
			run.FollowUp(second.Request(0))
			return nil
		})
	})
	b.Put(first.Request(0))
	b.Drained()

	spans := recorder.Started()
	require.Len(t, spans, 5)
	for i, want := range []struct {
		name   string
		parent int
	}{{"run first", 0}, {"run first", 0}, {"enqueue second", 2}, {"run second", 3}} {
		assert.Equal(t, want.name, spans[i+1].Name())
		assert.Equal(t, spans[want.parent].SpanContext().SpanID(), spans[i+1].Parent().SpanID())
	}
	assert.Equal(t, spans[0].SpanContext().SpanID(), spans[1].Links()[0].SpanContext.SpanID())
	assert.Equal(t, []codes.Code{codes.Error, codes.Unset}, []codes.Code{spans[1].Status().Code, spans[2].Status().Code})
}

func TestTheCallersOwnMetadataStaysAsItIs(t *testing.T) {
	b, _, _ := traced(t)
	full := `{"a":"` + strings.Repeat("x", warren.MaxMetadataBytes-10) + `"}`
	for metadata, want := range map[string]string{
		``:                                 `^\{"traceparent":"00-[\w-]+"\}$`,
		`{ }`:                              `^\{"traceparent":"00-[\w-]+"\}$`,
		`{"z":12345678901234567890,"a":1}`: `^\{"z":12345678901234567890,"a":1,"traceparent":"00-[\w-]+"\}$`,
		`{"traceparent":"theirs"}`:         `^\{"traceparent":"theirs"\}$`,
		full:                               `^\{"a":"x+"\}$`,
	} {
		assert.Regexp(t, want, string(b.Get(b.Put(warren.Request{Kind: "a", Metadata: json.RawMessage(metadata)})).Metadata))
	}
	_, err := b.Enqueue(t.Context(), warren.Request{Kind: "a", Metadata: json.RawMessage("[]")})
	assert.ErrorContains(t, err, "metadata must be a JSON object")
}
