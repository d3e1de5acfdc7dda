package warrenprom

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenjobs/warren"
)

// readTimeout is below Prometheus's default of 10 s for a scrape, so that the other metrics still arrive.
const readTimeout = 5 * time.Second

var (
	byQueue    = []string{"queue"}
	databaseUp = prometheus.NewDesc("warren_database_up", "Whether the queues could be read from Postgres.", nil, nil)
	depth      = prometheus.NewDesc("warren_queue_jobs", "The jobs that have not ended.", []string{"queue", "state"}, nil)
	oldest     = prometheus.NewDesc("warren_queue_oldest_seconds", "How long the oldest waiting job has been due.", byQueue, nil)
	paused     = prometheus.NewDesc("warren_queue_paused", "Whether the queue is paused.", byQueue, nil)
	workers    = prometheus.NewDesc("warren_queue_workers", "The live workers that serve the queue.", byQueue, nil)
)

type queueCollector struct {
	client *warren.Client
	wanted func() bool
}

func (queueCollector) Describe(into chan<- *prometheus.Desc) {
	describe(into, databaseUp, depth, oldest, paused, workers)
}

func (c queueCollector) Collect(into chan<- prometheus.Metric) {
	if !c.wanted() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	queues, err := c.client.Queues(ctx)
	into <- flag(databaseUp, err == nil)
	for _, q := range queues {
		into <- gauge(depth, q.Waiting, q.Name, "waiting")
		into <- gauge(depth, q.Scheduled, q.Name, "scheduled")
		into <- gauge(depth, q.Running, q.Name, "running")
		into <- gauge(oldest, q.OldestWait.Seconds(), q.Name)
		into <- flag(paused, q.Paused, q.Name)
		into <- gauge(workers, q.Workers, q.Name)
	}
}
