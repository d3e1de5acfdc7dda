// Package warrenprom exports Warren's metrics to Prometheus. A process calls one of its two functions.
package warrenprom

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/warrenjobs/warren"
)

// From a millisecond to about five hours: jobs range more widely than requests do.
var buckets = prometheus.ExponentialBuckets(0.001, 4, 13)

// RegisterWorker exports a worker's runs and its state. Call it before [warren.Worker.Run].
//
// It exports the queues too, but only while this worker leads, so that a fleet counts them once.
func RegisterWorker(registry prometheus.Registerer, client *warren.Client, worker *warren.Worker) error {
	runs := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "warren_runs_total", Help: "Runs that have ended, by outcome.",
	}, []string{"kind", "queue", "outcome"})
	histogram := func(name, help string) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, []string{"kind", "queue"})
	}
	ran := histogram("warren_run_seconds", "The time that a run spent in its handler.")
	waited := histogram("warren_wait_seconds", "The time from when a job was due until it started.")
	worker.Observe(func(o warren.Observation) {
		runs.WithLabelValues(o.Kind, o.Queue, string(o.Outcome)).Inc()
		ran.WithLabelValues(o.Kind, o.Queue).Observe(o.Ran.Seconds())
		waited.WithLabelValues(o.Kind, o.Queue).Observe(o.Waited.Seconds())
	})
	return errors.Join(
		registry.Register(runs), registry.Register(ran), registry.Register(waited), registry.Register(workerCollector{worker}),
		registry.Register(queueCollector{client, func() bool { return worker.Status().Leads }}))
}

// RegisterQueues exports the queues alone, for a process without a worker. Each scrape counts the jobs that have not ended.
func RegisterQueues(registry prometheus.Registerer, client *warren.Client) error {
	return registry.Register(queueCollector{client, func() bool { return true }})
}

func gauge[T int | float64](desc *prometheus.Desc, value T, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func flag(desc *prometheus.Desc, on bool, labels ...string) prometheus.Metric {
	if on {
		return gauge(desc, 1, labels...)
	}
	return gauge(desc, 0, labels...)
}

func describe(into chan<- *prometheus.Desc, all ...*prometheus.Desc) {
	for _, desc := range all {
		into <- desc
	}
}
