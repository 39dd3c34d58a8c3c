--
-- Workflows
--

CREATE FUNCTION suspend(
    jobs bigint[] DEFAULT NULL, signal text DEFAULT NULL, timeout interval DEFAULT NULL,
    receipt text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_suspend';
COMMENT ON FUNCTION suspend IS
    'keeps the writes, and runs the job again once the jobs have ended, the signal comes or the time passes';

CREATE FUNCTION checkpoint(value jsonb, receipt text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_checkpoint';
COMMENT ON FUNCTION checkpoint IS 'stores the job''s own state, along with the writes of its run';

CREATE FUNCTION outcomes(receipt text DEFAULT NULL)
    RETURNS TABLE (job_id bigint, key text, state text, result jsonb, error text)
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_outcomes';
COMMENT ON FUNCTION outcomes IS 'what became of the jobs that the running job has waited for';

CREATE FUNCTION signal(queue text, key text, name text, payload jsonb DEFAULT NULL) RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_signal';
COMMENT ON FUNCTION signal IS
    'sends a signal to each unfinished job with that key, and returns their number';

CREATE FUNCTION wait_job(
    job_id bigint, timeout interval DEFAULT NULL,
    OUT state text, OUT result jsonb, OUT error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_wait_job';
COMMENT ON FUNCTION wait_job IS 'sleeps until the job ends, or for timeout (30 s), and tells how it stands';

CREATE FUNCTION progress(
    job_id bigint, OUT total bigint, OUT done bigint, OUT failed bigint, OUT waiting bigint)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_progress';
COMMENT ON FUNCTION progress IS 'counts the jobs that a job waits or has waited for';

CREATE FUNCTION job_graph(job_id bigint, max_edges int DEFAULT NULL)
    RETURNS TABLE (job_id bigint, state text, waits_for bigint, waits_for_state text)
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_job_graph';
COMMENT ON FUNCTION job_graph IS 'up to max_edges (1,000) edges around a job, the nearest first';

CREATE FUNCTION wait_status(
    job_id bigint, OUT for_signal text, OUT root_cause bigint,
    OUT total bigint, OUT done bigint, OUT failed bigint, OUT waiting bigint)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_wait_status';
COMMENT ON FUNCTION wait_status IS 'internal: what explain_job says of a job that waits';

CREATE FUNCTION dead_holders() RETURNS TABLE (queue text, jobs bigint, example_job_id bigint)
    LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'rq_sql_dead_holders';
COMMENT ON FUNCTION dead_holders IS 'internal: counts the dead jobs that other jobs wait for';
