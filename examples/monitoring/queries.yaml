# Queries for prometheus-postgres-exporter: pass this file as --extend.query-path.
#
# The exporter names a metric SECTION_COLUMN.  The sections are named so that
# the metrics match those of retry_queue.metrics().

retry:
  query: |
    SELECT queue, state, queue_jobs
      FROM retry_queue.queue_stats,
           LATERAL (VALUES ('scheduled', scheduled), ('ready', ready), ('blocked', blocked),
                           ('suspended', suspended),
                           ('running', running), ('retrying', retrying), ('paused', paused),
                           ('dead', dead)) s (state, queue_jobs)
     WHERE queue_jobs IS NOT NULL
  metrics:
    - queue: {usage: LABEL}
    - state: {usage: LABEL}
    - queue_jobs: {usage: GAUGE, description: "Unfinished and dead jobs, by state."}

retry_queue:
  query: |
    SELECT s.queue, coalesce(extract(epoch FROM oldest_due_age), 0) AS oldest_due_age_seconds,
           enqueued_total, done_total, failed_total, dead_total, cancelled_total, expired_total,
           q.paused::int AS queue_paused,
           breaker_open::int + open_breakers AS open_breakers,
           least(coalesce(extract(epoch FROM oldest_due_age), 0),
                 CASE WHEN held_tenants > 0 THEN
                     greatest(extract(epoch FROM now()) - extract(epoch FROM others_due), 0)
                 END) AS behind_seconds
      FROM retry_queue.queue_stats s
      LEFT JOIN retry_queue.tenant_holds() h USING (queue)
      JOIN retry_queue.queues q ON q.name = s.queue
  metrics:
    - queue: {usage: LABEL}
    - oldest_due_age_seconds: {usage: GAUGE, description: "How long the oldest due job has waited."}
    - behind_seconds: {usage: GAUGE, description: "The same, leaving out tenants that are held."}
    - enqueued_total: {usage: COUNTER, description: "Jobs enqueued."}
    - done_total: {usage: COUNTER, description: "Jobs done."}
    - failed_total: {usage: COUNTER, description: "Attempts that failed."}
    - dead_total: {usage: COUNTER, description: "Jobs that died."}
    - cancelled_total: {usage: COUNTER, description: "Jobs cancelled."}
    - expired_total: {usage: COUNTER, description: "Jobs that expired."}
    - queue_paused: {usage: GAUGE, description: "Whether the queue is paused."}
    - open_breakers: {usage: GAUGE, description: "Breakers that are open, of the queue and its tenants."}

retry_queue_wait:
  query: |
    SELECT queue, percentile, extract(epoch FROM time) AS seconds
      FROM retry_queue.queue_stats,
           LATERAL (VALUES ('50', wait_p50), ('95', wait_p95), ('99', wait_p99)) p (percentile, time)
     WHERE time IS NOT NULL
  metrics:
    - queue: {usage: LABEL}
    - percentile: {usage: LABEL}
    - seconds: {usage: GAUGE, description: "Recent times from being due to starting."}

retry_queue_run:
  query: |
    SELECT queue, percentile, extract(epoch FROM time) AS seconds
      FROM retry_queue.queue_stats,
           LATERAL (VALUES ('50', run_p50), ('95', run_p95), ('99', run_p99)) p (percentile, time)
     WHERE time IS NOT NULL
  metrics:
    - queue: {usage: LABEL}
    - percentile: {usage: LABEL}
    - seconds: {usage: GAUGE, description: "Recent times from starting to ending."}

retry_queue_pool:
  query: |
    SELECT count(*) FILTER (WHERE state = 'running') AS busy,
           current_setting('retry_queue.max_workers')::int AS size
      FROM retry_queue.workers
  metrics:
    - busy: {usage: GAUGE, description: "Workers that are running a job."}
    - size: {usage: GAUGE, description: "The setting retry_queue.max_workers."}

retry_queue_health:
  query: SELECT check_name AS "check", ok::int FROM retry_queue.health()
  metrics:
    - check: {usage: LABEL}
    - ok: {usage: GAUGE, description: "Whether that check of retry_queue.health() passes."}
