# Example Prometheus alert rules. The thresholds suit jobs that should start within minutes; set your own.
groups:
  - name: warren
    rules:
      - alert: WarrenJobsWaitTooLong
        expr: max by (queue) (warren_queue_oldest_seconds) > 900 unless max by (queue) (warren_queue_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A job on {{ $labels.queue }} has waited for {{ $value | humanizeDuration }}.
          description: The dashboard names the oldest job, and its page says why it waits.

      - alert: WarrenQueueHasNoWorker
        expr: max by (queue) (warren_queue_jobs{state="waiting"}) > 0 and max by (queue) (warren_queue_workers) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Jobs wait on {{ $labels.queue }}, and no live worker serves it.

      - alert: WarrenNoWorkerIsReady
        expr: absent(warren_worker_ready == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No worker takes jobs. They are down, or cannot reach Postgres.

      - alert: WarrenRunsAreFailing
        expr: |
          sum by (kind) (rate(warren_runs_total{outcome=~"failed|permanent"}[15m]))
            / sum by (kind) (rate(warren_runs_total[15m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.kind }} fail."

      - alert: WarrenWorkersAreBeingLost
        expr: sum(increase(warren_rescued_jobs_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Jobs were taken back from a worker that died or froze.

      - alert: WarrenHandlerIsStuck
        expr: warren_worker_stuck > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A handler on {{ $labels.instance }} ignores its cancelled context, and keeps its slot and its key.

      - alert: WarrenBrokerIsDown
        expr: warren_broker_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot use RabbitMQ. It polls Postgres meanwhile, so jobs start later."
