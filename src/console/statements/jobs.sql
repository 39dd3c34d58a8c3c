--
-- Finding jobs, and looking at one.
--

-- read: find_jobs
-- With "brief" it returns little but ids, for an action on all that match.  The
-- cursor to go on from is NULL only once every job has been looked at.
WITH found AS (
    SELECT *
      FROM retry_queue.find_jobs(
               queue => $1->>'queue',
               states => string_to_array($1->>'state', ','),
               tenant => $1->>'tenant',
               key => $1->>'key',
               since => ($1->>'since')::timestamptz,
               until => ($1->>'until')::timestamptz,
               error_like => '%' || regexp_replace($1->>'error', '[%_\\]', '\\\&', 'g') || '%',
               error_pattern => $1->>'pattern',
               sqlstate => $1->>'sqlstate',
               payload_contains => ($1->>'payload')::jsonb,
               max_jobs => ($1->>'limit')::int,
               cursor => $1->>'cursor',
               oldest_first => ($1->'oldest_first')::boolean,
               timeout => ($1->>'timeout')::interval,
               payloads => NOT $1 ? 'brief') WITH ORDINALITY
), last AS (
    SELECT cursor, at FROM found WHERE id IS NULL OR ordinality = ($1->>'limit')::int
     ORDER BY ordinality DESC LIMIT 1
)
SELECT json_build_object(
    'cursor', (SELECT cursor FROM last),
    'reached', (SELECT at FROM last),
    'rows', coalesce(json_agg(
        CASE WHEN $1 ? 'brief' THEN json_build_object('id', id::text, 'queue', queue, 'state', state)
        ELSE json_build_object(
            'id', id::text, 'queue', queue, 'state', state, 'at', at, 'cursor', cursor,
            'attempts', attempts, 'max_attempts', max_attempts, 'key', key, 'tenant', tenant,
            'started_at', started_at, 'attempted_by', attempted_by,
            'last_error', left(last_error, 300),
            'sqlstate', (SELECT e.sqlstate FROM retry_queue.job_events e
                          WHERE last_error IS NOT NULL AND e.job_id = found.id
                            AND e.event IN ('failed', 'dead')
                          ORDER BY e.at DESC LIMIT 1),
            'payload', CASE WHEN pg_column_size(payload) <= 8192 THEN left(payload::text, 300) END,
            'status', left(result->>'status', 20), 'duration_ms', left(result->>'duration_ms', 20))
        END ORDER BY ordinality), '[]'))
  FROM found
 WHERE id IS NOT NULL;

-- read: job
SELECT to_json(j)
  FROM (SELECT id::text, queue, state, priority, attempts, max_attempts, run_at, enqueued_at,
               updated_at, started_at, finished_at, attempted_by, key, unique_key, ordering_key,
               tenant, topic, resource, message_id, last_error,
               (SELECT coalesce(json_agg(e ORDER BY at), '[]')
                  FROM (SELECT at, event, attempt, sqlstate, message, detail, context, actor,
                               started_at, attempted_by, count(*) OVER () AS total
                          FROM retry_queue.job_events
                         WHERE job_id = ($1->>'id')::bigint
                         ORDER BY at DESC
                         LIMIT 100) e) AS events
          FROM retry_queue.jobs
         WHERE id = ($1->>'id')::bigint) j;

-- read: job_documents
-- The first "limit" characters of each of a job's JSON values, or of the one named.
SELECT json_object_agg(name, json_build_object('text', left(text, ($1->>'limit')::int),
                                               'length', length(text)))
  FROM (SELECT d.name, d.value::text AS text
          FROM retry_queue.jobs j,
               LATERAL (VALUES ('payload', j.payload), ('result', j.result),
                               ('headers', j.headers), ('checkpoint', j.checkpoint)) d (name, value)
         WHERE j.id = ($1->>'id')::bigint AND d.value IS NOT NULL
           AND d.name = coalesce($1->>'name', d.name)
        OFFSET 0) t;

-- read: job_explanation
-- "queue" is the one that the fix acts on, which for a root cause is not the job's
-- own.  "target" is worked out first, since only a plain comparison gets past the
-- view's security barrier to its index.
WITH findings AS MATERIALIZED (
    SELECT *, (args->>'job_id')::bigint AS target FROM retry_queue.diagnose_job(($1->>'id')::bigint)
)
SELECT json_agg(d)
  FROM (SELECT cause, message, advice, fix, args, job_id::text,
               coalesce(args->>'queue', args->>'name',
                        (SELECT queue FROM retry_queue.jobs WHERE id = target)) AS queue
          FROM findings) d;

-- read: job_graph
WITH edges AS (
    SELECT * FROM retry_queue.job_graph(($1->>'id')::bigint, ($1->>'limit')::int)
), nodes AS (
    SELECT DISTINCT ON (id) *
      FROM (SELECT job_id AS id, state FROM edges
            UNION ALL
            SELECT waits_for, waits_for_state FROM edges) n
)
SELECT json_build_object(
    'edges', (SELECT coalesce(json_agg(ARRAY[waits_for::text, job_id::text] ORDER BY job_id, waits_for), '[]')
                FROM edges),
    'nodes', (SELECT coalesce(json_agg(json_build_object('id', n.id::text, 'state', n.state,
                                                         'queue', j.queue, 'key', j.key) ORDER BY n.id), '[]')
                FROM nodes n
                LEFT JOIN LATERAL (SELECT queue, key FROM retry_queue.jobs WHERE id = n.id LIMIT 1) j ON true));

-- read: errors
-- With "minutes", only the groups that have been seen so lately.
WITH matching AS (
    SELECT queue, sqlstate, pattern, left(message, 1000) AS message, failures, jobs, deaths,
           first_at, last_at, example_job_id::text,
           row_number() OVER (
               ORDER BY CASE $1->>'sort'
                            WHEN 'first' THEN extract(epoch FROM first_at)
                            WHEN 'last' THEN extract(epoch FROM last_at)
                            WHEN 'deaths' THEN deaths
                            ELSE failures
                        END DESC, queue, pattern, sqlstate) AS place
      FROM retry_queue.error_summary
     WHERE ($1->>'queue' IS NULL OR queue = $1->>'queue')
       AND ($1->>'minutes' IS NULL OR last_at > now() - ($1->>'minutes')::int * interval '1 minute')
       AND ($1->>'search' IS NULL
            OR strpos(lower(concat_ws(' ', sqlstate, message, pattern)), lower($1->>'search')) > 0)
)
SELECT json_build_object(
    'total', count(*),
    'rows', coalesce(json_agg(m ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching m;
