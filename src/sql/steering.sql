--
-- Steering one job
--

CREATE FUNCTION cancel(job_id bigint, reason text DEFAULT NULL, cascade boolean DEFAULT NULL)
    RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_cancel';
COMMENT ON FUNCTION cancel IS
    'cancels a job without waiting: cancelled, running, finished or not_found';

CREATE FUNCTION cancel_by_key(
    queue text, key text, reason text DEFAULT NULL, cascade boolean DEFAULT NULL)
    RETURNS TABLE (job_id bigint, outcome text)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'rq_sql_cancel_by_key';
COMMENT ON FUNCTION cancel_by_key IS 'cancels each unfinished job of the queue with that key';

CREATE FUNCTION abort_job(job_id bigint, reason text DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_abort_job';
COMMENT ON FUNCTION abort_job IS 'stops the attempt under way, as a failure; false if there is none';

CREATE FUNCTION pause_job(job_id bigint, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_pause_job';
COMMENT ON FUNCTION pause_job IS 'holds a job back until resume_job';

CREATE FUNCTION resume_job(job_id bigint, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_resume_job';
COMMENT ON FUNCTION resume_job IS 'lets a paused job run again';

CREATE FUNCTION reschedule(
    job_id bigint, run_at timestamptz DEFAULT NULL, priority int DEFAULT NULL,
    reason text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_reschedule';
COMMENT ON FUNCTION reschedule IS 'changes the time or the priority of a waiting job';

CREATE FUNCTION redrive_job(job_id bigint, payload jsonb DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_redrive_job';
COMMENT ON FUNCTION redrive_job IS 'runs a dead job again, with fresh attempts and no expiry';

CREATE FUNCTION replay_job(
    job_id bigint, payload jsonb DEFAULT NULL, into_queue text DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_replay_job';
COMMENT ON FUNCTION replay_job IS
    'enqueues a done, cancelled or expired job again, and returns the new id';

--
-- Steering many.  The arguments of a selection have defaults other than
-- NULL, so that a NULL passed by accident is refused instead of selecting all.
--

CREATE FUNCTION anything() RETURNS text
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'rq_sql_anything';
COMMENT ON FUNCTION anything IS 'internal: the default of a condition that is left out';

CREATE FUNCTION redrive(
    queue text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    spread interval DEFAULT NULL,
    reason text DEFAULT NULL,
    tenant text DEFAULT anything(),
    error_pattern text DEFAULT anything(),
    sqlstate text DEFAULT anything())
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_redrive';
COMMENT ON FUNCTION redrive IS 'runs the selected dead jobs again, spread over that time';

CREATE FUNCTION retry_now(
    queue text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    spread interval DEFAULT NULL,
    reason text DEFAULT NULL,
    tenant text DEFAULT anything(),
    error_pattern text DEFAULT anything(),
    sqlstate text DEFAULT anything())
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_retry_now';
COMMENT ON FUNCTION retry_now IS 'ends the backoff of the selected retrying jobs, spread over that time';

CREATE FUNCTION replay(
    queue text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    into_queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    tenant text DEFAULT anything(),
    error_pattern text DEFAULT anything(),
    sqlstate text DEFAULT anything())
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_replay';
COMMENT ON FUNCTION replay IS 'enqueues the selected done jobs again from history, in order';

CREATE FUNCTION purge(
    queue text,
    state text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    reason text DEFAULT NULL,
    tenant text DEFAULT anything(),
    error_pattern text DEFAULT anything(),
    sqlstate text DEFAULT anything())
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_purge';
COMMENT ON FUNCTION purge IS 'deletes the selected jobs in that state, and their log';

--
-- Steering many by their ids.  A job that is in another state is passed over.
--

CREATE FUNCTION redrive_jobs(job_ids bigint[], spread interval DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_redrive';
COMMENT ON FUNCTION redrive_jobs IS 'runs those jobs again that are dead, spread over that time';

CREATE FUNCTION retry_jobs(job_ids bigint[], spread interval DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_retry';
COMMENT ON FUNCTION retry_jobs IS 'runs those jobs now that are retrying or scheduled, spread over that time';

CREATE FUNCTION replay_jobs(job_ids bigint[], into_queue text DEFAULT NULL, reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_replay';
COMMENT ON FUNCTION replay_jobs IS 'enqueues those jobs again that are done, cancelled or expired';

CREATE FUNCTION purge_jobs(job_ids bigint[], state text, reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_purge';
COMMENT ON FUNCTION purge_jobs IS 'deletes those jobs that are in that state, and their log';

CREATE FUNCTION cancel_jobs(job_ids bigint[], reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_cancel';
COMMENT ON FUNCTION cancel_jobs IS 'cancels those jobs that are unfinished or dead';

CREATE FUNCTION pause_jobs(job_ids bigint[], reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_pause';
COMMENT ON FUNCTION pause_jobs IS 'holds those jobs back that are unfinished';

CREATE FUNCTION resume_jobs(job_ids bigint[], reason text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_bulk_resume';
COMMENT ON FUNCTION resume_jobs IS 'lets those jobs run again that are paused';

--
-- Waiting
--

CREATE FUNCTION wait_idle(queue text, timeout interval DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_wait_idle';
COMMENT ON FUNCTION wait_idle IS
    'waits until no job of the queue is due or running; false after timeout (1 minute)';

