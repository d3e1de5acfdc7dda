//go:build unix

package warrenotel_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/testbed"
	"github.com/warrenjobs/warren/warrenotel"
)

// A job's metadata carries the trace of the request that enqueued it. A worker goes on with worker.Use(warrenotel.Run(provider)).
func ExampleEnqueue() {
	provider := trace.NewTracerProvider()
	ctx, request := provider.Tracer("app").Start(context.Background(), "place a hold")
	defer request.End()

	client, err := warren.Open(ctx, warren.Config{
		DatabaseURL:       testbed.ExampleDatabase(),
		EnqueueMiddleware: []warren.EnqueueMiddleware{warrenotel.Enqueue(provider)},
	})
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	enqueued, err := client.Enqueue(ctx, warren.Request{Kind: "rebuild_holds"})
	if err != nil {
		log.Panic(err)
	}
	job, err := client.Job(ctx, enqueued.ID)
	fmt.Println(strings.Contains(string(job.Metadata), request.SpanContext().TraceID().String()), err)
	// Output: true <nil>
}
