--
-- Endpoints.  Their deliveries are jobs, which jobs.sql finds.
--

-- read: endpoints
WITH matching AS (
    SELECT queue, tenant, url, state, last_success_at, last_failure_at, last_failure_code,
           row_number() OVER (ORDER BY state = 'active', state, queue, tenant) AS place
      FROM retry_queue.endpoints
     WHERE ($1->>'queue' IS NULL OR queue = $1->>'queue')
       AND ($1->>'state' IS NULL OR state = $1->>'state')
       AND ($1->>'search' IS NULL
            OR strpos(lower(concat_ws(' ', tenant, url) COLLATE "default"), lower($1->>'search')) > 0)
)
SELECT json_build_object(
    'total', count(*),
    'rows', coalesce(json_agg(m ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching m;

-- read: endpoint
SELECT to_json(e)
  FROM (SELECT *
          FROM retry_queue.endpoints
          LEFT JOIN (SELECT held_by, held_until FROM retry_queue.held_tenants
                      WHERE queue = $1->>'queue' AND tenant = $1->>'tenant') h ON true
         WHERE queue = $1->>'queue' AND tenant = $1->>'tenant') e;

-- write: set_endpoint
SELECT to_json(retry_queue.set_endpoint($1->>'queue', $1->>'tenant', $1->>'url'));

-- write: rotate_secret
SELECT to_json(retry_queue.rotate_secret($1->>'queue', $1->>'tenant',
                                         keep_old => ($1->>'keep_old')::interval));

-- write: drop_endpoint
SELECT to_json(retry_queue.drop_endpoint($1->>'queue', $1->>'tenant'));
