--
-- What is failing, and what else is wrong with queues.  src/store/errors.c counts
-- the failures.
--

CREATE FUNCTION error_pattern(message text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_error_pattern';
COMMENT ON FUNCTION error_pattern IS 'a message with ? for its numbers, ids and quoted values';

CREATE FUNCTION error_figures(only_queue text DEFAULT NULL)
    RETURNS TABLE (
        queue text, sqlstate text, message text, failures bigint, jobs bigint, deaths bigint,
        first_at timestamptz, last_at timestamptz, example_job_id bigint, pattern text)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_error_figures';
COMMENT ON FUNCTION error_figures IS 'internal: the rows of the view "error_summary"';

CREATE VIEW error_summary WITH (security_barrier) AS
SELECT * FROM error_figures();
COMMENT ON VIEW error_summary IS 'the failures of the last 24 hours, by queue and error';

CREATE FUNCTION queue_failing(only_queue text DEFAULT NULL)
    RETURNS TABLE (
        queue text, failed_share float8, last_failure_at timestamptz,
        sqlstate text, message text, pattern text)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_queue_failing';
COMMENT ON FUNCTION queue_failing IS 'internal: the rows of the view "failing_queues"';

CREATE VIEW failing_queues WITH (security_barrier) AS
SELECT * FROM queue_failing();
COMMENT ON VIEW failing_queues IS
    'the queues most of whose latest attempts have failed, and the top error of each';

GRANT SELECT ON error_summary, failing_queues TO PUBLIC;

CREATE FUNCTION explain_failing(failed_share float8, sqlstate text, message text) RETURNS text
    LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT format('%s%% of its latest attempts failed%s', round(100 * failed_share),
              ', most often with ' || sqlstate || ': '
                  || translate(left(message, 200), E'\n\r', '  '))
$$;
COMMENT ON FUNCTION explain_failing IS 'internal: a row of failing_queues, as one line';

CREATE FUNCTION queue_ages(only_queue text DEFAULT NULL)
    RETURNS TABLE (queue text, oldest_due_age interval)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_queue_ages';
COMMENT ON FUNCTION queue_ages IS
    'internal: that column of queue_stats, for the queues that have a due job, with no counting';

CREATE FUNCTION find_troubles()
    RETURNS TABLE (queue text, cause text, detail text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
WITH status AS (
    SELECT * FROM retry_queue.queue_status()
), holds AS (
    SELECT * FROM retry_queue.tenant_holds()
)
SELECT queue, obstacle, detail FROM status WHERE obstacle IS NOT NULL
UNION ALL
SELECT queue, 'stalled', format('a job has been due for %s', date_trunc('second', oldest_due_age))
  FROM retry_queue.queue_ages()
 WHERE oldest_due_age > interval '1 min'
   AND queue NOT IN (SELECT queue FROM status
                      WHERE last_start >= now() - interval '1 min'
                         OR obstacle IN ('standby', 'inactive', 'paused', 'rate_limit'))
   AND queue NOT IN (SELECT queue FROM holds
                      WHERE (breaker_open OR held_tenants > 0)
                        AND others_due >= now() - interval '1 min')
UNION ALL
SELECT queue, 'breaker',
       concat_ws(', and ', CASE WHEN breaker_open THEN 'its breaker is open' END,
                 CASE open_breakers WHEN 1 THEN 'the breaker of one tenant is open'
                 ELSE 'the breakers of ' || nullif(open_breakers, 0) || ' tenants are open' END)
  FROM holds
 WHERE breaker_open OR open_breakers > 0
UNION ALL
SELECT queue, 'failing', retry_queue.explain_failing(failed_share, sqlstate, message)
  FROM retry_queue.queue_failing()
$$;
COMMENT ON FUNCTION find_troubles IS 'internal: the rows of the view "queue_troubles", with words';

CREATE VIEW queue_troubles WITH (security_barrier) AS
SELECT queue, cause FROM find_troubles();
COMMENT ON VIEW queue_troubles IS 'a keyword for each thing that holds a queue back or is wrong with it';
GRANT SELECT ON queue_troubles TO PUBLIC;

-- Format 1 logged failures and did not count them.
CREATE FUNCTION convert_failures() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
INSERT INTO retry_queue.failure (at, job_id, queue_id, died, previous_at, sqlstate, pattern)
SELECT e.at, e.job_id, e.queue_id, e.event = 'dead',
       lag(e.at) OVER (PARTITION BY e.job_id, e.sqlstate COLLATE "C", pattern COLLATE "C"
                       ORDER BY e.at),
       e.sqlstate, pattern
  FROM retry_queue.event e, retry_queue.error_pattern(coalesce(e.message, '')) pattern
 WHERE e.queue_id IN (SELECT id FROM retry_queue.queue q
                       WHERE NOT EXISTS (SELECT FROM retry_queue.failure WHERE queue_id = q.id)
                         AND NOT EXISTS (SELECT FROM retry_queue.error_tally WHERE queue_id = q.id))
   AND e.at > now() - interval '24 hours' AND e.event IN ('failed', 'dead')
$$;
COMMENT ON FUNCTION convert_failures IS
    'internal: counts the failures that version 0.1.0 logged in the last 24 hours';
REVOKE ALL ON FUNCTION convert_failures FROM PUBLIC;
