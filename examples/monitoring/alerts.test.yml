# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: the metrics vanish
    interval: 1m
    input_series:
      - {series: 'retry_queue_health_ok{check="launcher"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: RetryQueueNoMetrics, eval_time: 14m}
      - alertname: RetryQueueNoMetrics
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No metrics from retry_queue}

  - name: a failing check pages, but for vacuum, which can wait
    interval: 1m
    input_series:
      - {series: 'retry_queue_health_ok{check="launcher"}', values: 0x40}
      - {series: 'retry_queue_health_ok{check="handlers"}', values: 1x40}
      - {series: 'retry_queue_health_ok{check="vacuum"}', values: 0x40}
    alert_rule_test:
      - {alertname: RetryQueueUnhealthy, eval_time: 4m}
      - alertname: RetryQueueUnhealthy
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: page, check: launcher}
            exp_annotations: {summary: The health check launcher fails}
      - {alertname: RetryQueueVacuumHeldBack, eval_time: 29m}
      - alertname: RetryQueueVacuumHeldBack
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: ticket, check: vacuum}
            exp_annotations: {summary: An old transaction or slot keeps finished jobs on disk}

  - name: one customer's dead endpoint does not page
    interval: 1m
    input_series:
      - {series: 'retry_queue_health_ok{check="endpoints"}', values: 0x70}
    alert_rule_test:
      - {alertname: RetryQueueUnhealthy, eval_time: 61m}
      - alertname: RetryQueueJobsHeld
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: ticket, check: endpoints}
            exp_annotations: {summary: Jobs have been held for an hour; see the health check endpoints}

  - name: a paused queue is not behind, but must not be forgotten
    interval: 1m
    input_series:
      - {series: 'retry_queue_behind_seconds{queue="mail"}', values: 0+60x70}
      - {series: 'retry_queue_queue_paused{queue="mail"}', values: 0x70}
      - {series: 'retry_queue_behind_seconds{queue="held"}', values: 0+60x70}
      - {series: 'retry_queue_queue_paused{queue="held"}', values: 1x70}
    alert_rule_test:
      - {alertname: RetryQueueBehind, eval_time: 10m}
      - alertname: RetryQueueBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: page, queue: mail}
            exp_annotations: {summary: A job of mail has been due for 12m 0s}
      - {alertname: RetryQueueLeftPaused, eval_time: 59m}
      - alertname: RetryQueueLeftPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: ticket, queue: held}
            exp_annotations: {summary: held has been paused for an hour}

  - name: mostly failing pages; a few failures, a restart or no traffic do not
    interval: 1m
    input_series:
      - {series: 'retry_queue_failed_total{queue="mail"}', values: 0+30x30}
      - {series: 'retry_queue_done_total{queue="mail"}', values: 0+5x30}
      - {series: 'retry_queue_failed_total{queue="fine"}', values: 0+5x10 0+5x20}
      - {series: 'retry_queue_done_total{queue="fine"}', values: 0+90x10 0+90x20}
      - {series: 'retry_queue_failed_total{queue="idle"}', values: 7x30}
      - {series: 'retry_queue_done_total{queue="idle"}', values: 0x30}
    alert_rule_test:
      - {alertname: RetryQueueFailing, eval_time: 14m}
      - alertname: RetryQueueFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page, queue: mail}
            exp_annotations: {summary: Most attempts in mail fail}

  - name: dead jobs, until they are redriven
    interval: 1m
    input_series:
      - {series: 'retry_queue_jobs{queue="mail", state="dead"}', values: 0 2 2 0}
      - {series: 'retry_queue_jobs{queue="mail", state="ready"}', values: 9x3}
    alert_rule_test:
      - alertname: RetryQueueDeadJobs
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: ticket, queue: mail, state: dead}
            exp_annotations: {summary: "Dead jobs in mail: 2"}
      - {alertname: RetryQueueDeadJobs, eval_time: 3m}
