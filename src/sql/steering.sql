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

--
-- Steering many.  The four arguments of a selection have defaults other than
-- NULL, so that a NULL passed by accident is refused instead of selecting all.
--

CREATE FUNCTION redrive(
    queue text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    spread interval DEFAULT NULL,
    reason text DEFAULT NULL,
    tenant text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_redrive';
COMMENT ON FUNCTION redrive IS 'runs the selected dead jobs again, spread over that time';

CREATE FUNCTION replay(
    queue text,
    since timestamptz DEFAULT '-infinity',
    until timestamptz DEFAULT 'infinity',
    error_like text DEFAULT '%',
    max_jobs bigint DEFAULT 9223372036854775807,
    into_queue text DEFAULT NULL,
    reason text DEFAULT NULL,
    tenant text DEFAULT NULL)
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
    tenant text DEFAULT NULL)
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_purge';
COMMENT ON FUNCTION purge IS 'deletes the selected jobs in that state, and their log';

CREATE FUNCTION wait_idle(queue text, timeout interval DEFAULT NULL) RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_wait_idle';
COMMENT ON FUNCTION wait_idle IS
    'waits until no job of the queue is due or running; false after timeout (1 minute)';

