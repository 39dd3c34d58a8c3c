# Prometheus alert rules for the metrics of queries.yaml.  docs/on-call.md says
# what to do about each.  Scrape the primary: a standby runs no jobs.
groups:
  - name: retry_queue
    rules:
      - alert: RetryQueueNoMetrics
        expr: absent(retry_queue_health_ok)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No metrics from retry_queue

      - alert: RetryQueueUnhealthy
        expr: retry_queue_health_ok{check!~"vacuum|failing_queues|breakers|endpoints"} == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: The health check {{ $labels.check }} fails

      - alert: RetryQueueBehind
        expr: retry_queue_behind_seconds > 300 and retry_queue_queue_paused == 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: A job of {{ $labels.queue }} has been due for {{ $value | humanizeDuration }}

      - alert: RetryQueueFailing
        expr: rate(retry_queue_failed_total[5m]) > rate(retry_queue_done_total[5m])
        for: 15m
        labels: {severity: page}
        annotations:
          summary: Most attempts in {{ $labels.queue }} fail

      - alert: RetryQueueDeadJobs
        expr: retry_queue_jobs{state="dead"} > 0
        labels: {severity: ticket}
        annotations:
          summary: "Dead jobs in {{ $labels.queue }}: {{ $value }}"

      # Among many tenants one is always down, and a page for that would hide the rest.
      - alert: RetryQueueJobsHeld
        expr: retry_queue_health_ok{check=~"breakers|endpoints"} == 0
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Jobs have been held for an hour; see the health check {{ $labels.check }}

      - alert: RetryQueueLeftPaused
        expr: retry_queue_queue_paused == 1
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.queue }} has been paused for an hour"

      - alert: RetryQueueVacuumHeldBack
        expr: retry_queue_health_ok{check="vacuum"} == 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: An old transaction or slot keeps finished jobs on disk
