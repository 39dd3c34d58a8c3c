--
-- Enqueueing.  Every function that makes jobs ends in the same options,
-- which src/api/options.c reads by position.
--

CREATE FUNCTION enqueue(
    queue text,
    payload jsonb DEFAULT NULL,
    @{job_options: %declaration})
    RETURNS bigint LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_enqueue';
COMMENT ON FUNCTION enqueue IS 'adds a job in the caller''s transaction, and returns its id';

CREATE FUNCTION enqueue_batch(
    queue text,
    payloads jsonb[],
    @{job_options: %batch})
    RETURNS bigint[] LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_enqueue_batch';
COMMENT ON FUNCTION enqueue_batch IS 'adds a job for each payload, and returns their ids';

CREATE FUNCTION try_now(
    queue text,
    payload jsonb DEFAULT NULL,
    inline_attempts int DEFAULT NULL,
    inline_backoff backoff DEFAULT NULL,
    @{job_options: %declaration},
    OUT done boolean, OUT result jsonb, OUT job_id bigint, OUT error text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_try_now';
COMMENT ON FUNCTION try_now IS
    'runs the handler here and now, and enqueues the job if it keeps failing';

CREATE FUNCTION dispatch(
    queue text DEFAULT NULL, max_jobs int DEFAULT NULL, as_of timestamptz DEFAULT NULL)
    RETURNS int LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_dispatch';
COMMENT ON FUNCTION dispatch IS 'gives each due job one attempt in the caller''s transaction';

--
-- Inside a handler
--

CREATE TYPE running_job AS (
    id           bigint,
    queue        text,
    attempt      int,
    max_attempts int,
    priority     int,
    run_at       timestamptz,
    enqueued_at  timestamptz,
    key          text,
    unique_key   text,
    ordering_key text,
    message_id   text,
    topic        text,
    resource     text,
    payload      jsonb,
    headers      jsonb,
    last_error   text,
    tenant       text,
    checkpoint   jsonb,
    woken_by     text,
    signal       jsonb
);
COMMENT ON TYPE running_job IS 'a job as its handler sees it';

CREATE FUNCTION current_job() RETURNS running_job
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_current_job';
COMMENT ON FUNCTION current_job IS 'in a handler: the job being run';

CREATE FUNCTION current_jobs() RETURNS SETOF running_job
    LANGUAGE c ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_current_jobs';
COMMENT ON FUNCTION current_jobs IS 'in a jsonb[] handler: the jobs being run, in payload order';

CREATE FUNCTION give_up(reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_give_up';
COMMENT ON FUNCTION give_up IS 'in a handler: undoes its writes and makes the job dead';

CREATE FUNCTION retry_in(
    delay interval, reason text DEFAULT NULL, pause_queue boolean DEFAULT NULL,
    pause_tenant boolean DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_retry_in';
COMMENT ON FUNCTION retry_in IS 'in a handler: fails the attempt, with this wait before the next';

CREATE FUNCTION snooze(delay interval) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_snooze';
COMMENT ON FUNCTION snooze IS
    'in a handler: keeps its writes and runs the job again later, with no attempt spent';

