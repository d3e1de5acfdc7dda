//go:build unix

package warrenprom_test

import (
	"context"
	"fmt"
	"log"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenjobs/warren"
	"github.com/warrenjobs/warren/internal/devstack"
	"github.com/warrenjobs/warren/internal/testbed"
	"github.com/warrenjobs/warren/warrenprom"
)

// A worker's metrics are tested with the stock worker, in internal/cli.
func TestMain(m *testing.M) { testbed.Main(m, devstack.Options{WithoutRabbitMQ: true}) }

func ExampleRegisterQueues() {
	ctx := context.Background()
	client, err := warren.Open(ctx, warren.Config{DatabaseURL: testbed.ExampleDatabase()})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Enqueue(ctx, warren.Request{Kind: "greet"}); err != nil {
		log.Panic(err)
	}

	registry := prometheus.NewRegistry() // to serve with promhttp
	if err := warrenprom.RegisterQueues(registry, client); err != nil {
		log.Panic(err)
	}
	families, err := registry.Gather()
	for _, family := range families {
		fmt.Println(family.GetName())
	}
	fmt.Println(err)
	// Output:
	// warren_database_up
	// warren_queue_jobs
	// warren_queue_oldest_seconds
	// warren_queue_paused
	// warren_queue_workers
	// <nil>
}
