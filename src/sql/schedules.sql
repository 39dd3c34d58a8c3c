--
-- Schedules
--

CREATE FUNCTION schedule(
    name text,
    cron text,
    queue text,
    payload jsonb DEFAULT NULL,
    @{job_options: %declaration},
    time_zone text DEFAULT NULL,
    catch_up text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_schedule';
COMMENT ON FUNCTION schedule IS 'enqueues a job at each tick of a cron expression or interval';

CREATE FUNCTION unschedule(name text) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_unschedule';
COMMENT ON FUNCTION unschedule IS 'removes a schedule; false if there was none';

CREATE FUNCTION pause_schedule(name text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_pause_schedule';
COMMENT ON FUNCTION pause_schedule IS 'stops a schedule from ticking';

CREATE FUNCTION resume_schedule(name text, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_resume_schedule';
COMMENT ON FUNCTION resume_schedule IS 'lets a paused schedule go on with its next tick';

CREATE FUNCTION run_schedule(name text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_run_schedule';
COMMENT ON FUNCTION run_schedule IS 'enqueues a schedule''s job once more, now, and returns its id';

CREATE FUNCTION next_ticks(
    cron text, time_zone text DEFAULT NULL, after timestamptz DEFAULT NULL, n int DEFAULT NULL)
    RETURNS SETOF timestamptz
    LANGUAGE c STABLE PARALLEL SAFE ROWS 5 AS 'MODULE_PATHNAME', 'rq_sql_next_ticks';
COMMENT ON FUNCTION next_ticks IS 'the times at which such a schedule would tick next';

CREATE FUNCTION schedule_problems() RETURNS TABLE (name text, problem text)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'rq_sql_schedule_problems';
COMMENT ON FUNCTION schedule_problems IS 'internal: the schedules that cannot fire, for health()';

CREATE FUNCTION schedule_command(queue text, payload jsonb, options jsonb) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT concat('SELECT retry_queue.enqueue(', quote_literal(queue),
              ', payload => ' || quote_literal(payload),
              string_agg(', ' || option || ' => ' || quote_literal(options ->> option), '' ORDER BY n),
              ')')
  FROM unnest(ARRAY[
           @{job_options: '%name'}]) WITH ORDINALITY o (option, n)
$$;
COMMENT ON FUNCTION schedule_command IS 'internal: the call of enqueue that a tick amounts to';

CREATE VIEW schedules WITH (security_barrier) AS
SELECT s.name, s.cron, q.name AS queue, nullif(s.run_as::text, 'none') AS run_as,
       coalesce(s.command, schedule_command(q.name, s.payload, s.options)) COLLATE "default" AS command,
       s.time_zone, s.catch_up, coalesce(t.paused, false) AS paused,
       nullif(t.next_at, 'infinity') AS next_at, t.last_at, t.last_job_id, s.settings
  FROM schedule s
  JOIN queue q ON q.id = s.queue_id
  LEFT JOIN schedule_state t ON t.name = s.name
 WHERE has_privilege(s.queue_id, 'read');
COMMENT ON VIEW schedules IS 'recurring jobs';

GRANT SELECT ON schedules TO PUBLIC;
