package warrenprom

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenjobs/warren"
)

var (
	slots    = prometheus.NewDesc("warren_worker_concurrency", "How many jobs the worker can run at once.", nil, nil)
	running  = prometheus.NewDesc("warren_worker_running", "The jobs that it is running.", nil, nil)
	stuck    = prometheus.NewDesc("warren_worker_stuck", "The handlers that ignore their cancelled contexts.", nil, nil)
	ready    = prometheus.NewDesc("warren_worker_ready", "Whether it has its lease in Postgres and takes jobs.", nil, nil)
	rescued  = prometheus.NewDesc("warren_rescued_jobs_total", "The jobs that it has taken back from lost workers.", nil, nil)
	brokerUp = prometheus.NewDesc("warren_broker_up", "Whether it can use its broker. It is absent in polling mode.", nil, nil)
)

type workerCollector struct{ worker *warren.Worker }

func (workerCollector) Describe(into chan<- *prometheus.Desc) {
	describe(into, slots, running, stuck, ready, rescued, brokerUp)
}

func (c workerCollector) Collect(into chan<- prometheus.Metric) {
	status := c.worker.Status()
	into <- gauge(slots, status.Concurrency)
	into <- gauge(running, status.Running)
	into <- gauge(stuck, status.Stuck)
	into <- flag(ready, c.worker.Ready() == nil)
	into <- prometheus.MustNewConstMetric(rescued, prometheus.CounterValue, float64(status.Rescued))
	if status.ConfiguredMode != warren.ModePolling {
		into <- flag(brokerUp, status.Mode == status.ConfiguredMode)
	}
}
