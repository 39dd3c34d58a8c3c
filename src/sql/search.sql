--
-- Searching jobs; see src/store/search.c.
--

CREATE FUNCTION find_jobs(
    queue text DEFAULT NULL,
    states text[] DEFAULT NULL,
    tenant text DEFAULT NULL,
    key text DEFAULT NULL,
    since timestamptz DEFAULT NULL,
    until timestamptz DEFAULT NULL,
    error_like text DEFAULT NULL,
    error_pattern text DEFAULT NULL,
    sqlstate text DEFAULT NULL,
    payload_contains jsonb DEFAULT NULL,
    max_jobs bigint DEFAULT NULL,
    cursor text DEFAULT NULL,
    oldest_first boolean DEFAULT NULL,
    timeout interval DEFAULT NULL,
    payloads boolean DEFAULT NULL)
    RETURNS TABLE (
        id bigint, queue text, state text, priority int, attempts int, max_attempts int,
        run_at timestamptz, enqueued_at timestamptz, updated_at timestamptz, finished_at timestamptz,
        @{job.TEXT key..resource: %name %type},
        payload jsonb, headers jsonb, result jsonb,
        @{job.TEXT last_error..: %name %type},
        checkpoint jsonb, started_at timestamptz, attempted_by text,
        at timestamptz, cursor text)
    LANGUAGE c STABLE ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_find_jobs';
COMMENT ON FUNCTION find_jobs IS
    'a page of jobs, newest first; a last row without an id says that there is more to search';
