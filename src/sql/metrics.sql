CREATE FUNCTION metrics() RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH family (name, type, help) AS (
    VALUES ('jobs', 'gauge', 'Unfinished and dead jobs, by state.'),
           ('oldest_due_age_seconds', 'gauge', 'How long the oldest due job has waited.'),
           ('behind_seconds', 'gauge', 'How long the oldest due job that no tenant''s hold keeps has waited.'),
           ('enqueued_total', 'counter', 'Jobs enqueued.'),
           ('done_total', 'counter', 'Jobs done.'),
           ('failed_total', 'counter', 'Attempts that failed.'),
           ('dead_total', 'counter', 'Jobs that died.'),
           ('cancelled_total', 'counter', 'Jobs cancelled.'),
           ('expired_total', 'counter', 'Jobs that expired.'),
           ('wait_seconds', 'gauge', 'Recent times from being due to starting.'),
           ('run_seconds', 'gauge', 'Recent times from starting to ending.'),
           ('queue_paused', 'gauge', 'Whether the queue is paused.'),
           ('open_breakers', 'gauge', 'Breakers that are open, of the queue and its tenants.'),
           ('workers', 'gauge', 'Background workers in the cluster, by state.'),
           ('launcher_up', 'gauge', 'Whether the launcher is running.')
), stats AS MATERIALIZED (
    SELECT f.*, q.paused AS queue_paused, age,
           CASE WHEN h.held_tenants > 0 AND age > 0 THEN
               least(age, greatest(extract(epoch FROM now()) - extract(epoch FROM h.others_due), 0))
           ELSE age END AS behind,
           h.breaker_open::int + h.open_breakers AS open_breakers,
           'queue="' || replace(replace(replace(f.queue, E'\\', E'\\\\'), '"', E'\\"'),
                                E'\n', E'\\n') || '"' AS label
      FROM retry_queue.queue_figures() f
      JOIN retry_queue.queues q ON q.name = f.queue
      LEFT JOIN retry_queue.tenant_holds() h ON h.queue = f.queue,
           coalesce(extract(epoch FROM f.oldest_due_age), CASE WHEN f.ready IS NOT NULL THEN 0 END) age
), sample (name, labels, value) AS (
    SELECT v.name, '{' || s.label || v.label || '}', v.value
      FROM stats s,
           LATERAL (VALUES
               ('jobs', ',state="scheduled"', s.scheduled::numeric),
               ('jobs', ',state="ready"', s.ready),
               ('jobs', ',state="blocked"', s.blocked),
               ('jobs', ',state="suspended"', s.suspended),
               ('jobs', ',state="running"', s.running),
               ('jobs', ',state="retrying"', s.retrying),
               ('jobs', ',state="paused"', s.paused),
               ('jobs', ',state="dead"', s.dead),
               ('oldest_due_age_seconds', '', s.age),
               ('behind_seconds', '', s.behind),
               ('enqueued_total', '', s.enqueued_total),
               ('done_total', '', s.done_total),
               ('failed_total', '', s.failed_total),
               ('dead_total', '', s.dead_total),
               ('cancelled_total', '', s.cancelled_total),
               ('expired_total', '', s.expired_total),
               ('wait_seconds', ',percentile="50"', extract(epoch FROM s.wait_p50)),
               ('wait_seconds', ',percentile="95"', extract(epoch FROM s.wait_p95)),
               ('wait_seconds', ',percentile="99"', extract(epoch FROM s.wait_p99)),
               ('run_seconds', ',percentile="50"', extract(epoch FROM s.run_p50)),
               ('run_seconds', ',percentile="95"', extract(epoch FROM s.run_p95)),
               ('run_seconds', ',percentile="99"', extract(epoch FROM s.run_p99)),
               ('open_breakers', '', s.open_breakers),
               ('queue_paused', '', s.queue_paused::int)) v (name, label, value)
     WHERE v.value IS NOT NULL
    UNION ALL
    SELECT v.*
      FROM retry_queue.pool_status() p,
           LATERAL (VALUES ('workers', '{state="running"}', p.busy),
                           ('workers', '{state="idle"}', p.workers - p.busy),
                           ('launcher_up', '', p.launcher_running::int)) v
)
SELECT string_agg(
           format(E'# HELP retry_queue_%1$s %2$s\n# TYPE retry_queue_%1$s %3$s\n%4$s',
                  name, f.help, f.type, s.lines),
           '' ORDER BY name)
  FROM family f
  JOIN (SELECT name,
               string_agg('retry_queue_' || name || labels || ' ' || value::text || E'\n', '')
                   AS lines
          FROM sample
         GROUP BY name) s USING (name)
$$;
COMMENT ON FUNCTION metrics IS 'the figures of queue_stats in the Prometheus text format';

