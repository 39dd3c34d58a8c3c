--
-- The past figures of queues.  src/queue/sampling.c records them.
--

CREATE FUNCTION histogram_percentile(histogram real[], fraction float8) RETURNS interval
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_histogram_percentile';
COMMENT ON FUNCTION histogram_percentile IS
    'internal: the time that this fraction of a stored histogram is below';

CREATE VIEW queue_history WITH (security_barrier) AS
SELECT q.name COLLATE "default" AS queue, s.at, p.period,
       s.enqueued, s.done, s.failed, s.died, s.cancelled, s.expired,
       @{sample scheduled..suspended: s.%name},
       CASE WHEN s.oldest_due IS NOT NULL
            THEN greatest(s.at + p.period - s.oldest_due, '0') END AS oldest_due_age,
       histogram_percentile(s.waits, 0.5) AS wait_p50,
       histogram_percentile(s.waits, 0.95) AS wait_p95,
       histogram_percentile(s.waits, 0.99) AS wait_p99,
       histogram_percentile(s.runs, 0.5) AS run_p50,
       histogram_percentile(s.runs, 0.95) AS run_p95,
       histogram_percentile(s.runs, 0.99) AS run_p99
  FROM sample s
  JOIN queue q ON q.id = s.queue_id,
       LATERAL (SELECT make_interval(mins => s.minutes)) p (period)
 WHERE (has_privilege(s.queue_id, 'read') OR pg_has_role('pg_monitor', 'USAGE'))
   AND s.at + p.period > now() - interval '720 hours';
COMMENT ON VIEW queue_history IS
    'counts, backlog and percentiles for each minute, or longer period, that was not idle';
GRANT SELECT ON queue_history TO PUBLIC;

CREATE FUNCTION queue_chart(
    queue text DEFAULT NULL, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL,
    step interval DEFAULT NULL)
    RETURNS TABLE (
        at timestamptz, period interval,
        enqueued bigint, done bigint, failed bigint, died bigint, cancelled bigint, expired bigint,
        @{sample scheduled..suspended: %name %type},
        oldest_due_age interval,
        wait_p50 interval, wait_p95 interval, wait_p99 interval,
        run_p50 interval, run_p95 interval, run_p99 interval)
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_queue_chart';
COMMENT ON FUNCTION queue_chart IS
    'the history of one queue, or of all together, with a row for every step';
