--
-- Queues, their figures and their tenants.
--
-- In all of these files $1 is the page's arguments, a jsonb object.  Ids, limits
-- of type bigint and users' JSON travel as text, both ways, because JavaScript
-- would round a number above 2^53.  Durations go to the page as seconds.
--

-- read: directory
SELECT json_build_object(
    'now', clock_timestamp(),
    'queues', (SELECT coalesce(json_agg(q ORDER BY name), '[]')
                 FROM (SELECT name, privileges, to_endpoints FROM retry_queue.queues) q));

-- read: health
SELECT json_agg(h) FROM retry_queue.health() h;

-- read: queues
-- The planner expects ten queues.  A full join keeps it from a nested loop over thousands.
WITH troubles AS (
    SELECT queue, array_agg(DISTINCT cause) AS troubles,
           max(CASE WHEN cause IN ('rate_limit', 'max_concurrency', 'worker_share', 'standby') THEN 1
                    WHEN cause = 'paused' THEN 2
                    WHEN cause = 'breaker' THEN 3
                    ELSE 4
               END) AS urgency
      FROM retry_queue.queue_troubles
     GROUP BY queue
), figures AS MATERIALIZED (
    SELECT queue AS name, coalesce(troubles, '{}') AS troubles, coalesce(urgency, 0) AS urgency,
           ready, running, scheduled, retrying, blocked, suspended, paused, dead,
           enqueued_per_second, done_per_second, failed_per_second,
           extract(epoch FROM oldest_due_age) AS oldest_due_age
      FROM retry_queue.queue_stats
      FULL JOIN troubles USING (queue)
), matching AS (
    SELECT *, row_number() OVER (
               ORDER BY CASE $1->>'sort'
                            WHEN 'name' THEN 0
                            WHEN 'ready' THEN ready
                            WHEN 'running' THEN running
                            WHEN 'retrying' THEN retrying
                            WHEN 'dead' THEN dead
                            WHEN 'done' THEN done_per_second
                            WHEN 'failed' THEN failed_per_second
                            WHEN 'age' THEN oldest_due_age
                            ELSE greatest(urgency, (dead > 0)::int * 2) * 2 + (retrying > 0)::int
                        END DESC NULLS LAST,
                        CASE WHEN $1->>'sort' IS NULL THEN floor(log(ready + 1)) END DESC,
                        name) AS place
      FROM figures
     WHERE strpos(lower(name), lower(coalesce($1->>'search', ''))) > 0
)
SELECT json_build_object(
    'total', count(*),
    'rows', coalesce(json_agg(m ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching m;

-- read: totals
-- A count is NULL while any queue's is, which is for a moment after a restart.
SELECT to_json(t)
  FROM (SELECT count(*) AS queues, count(*) > count(ready) AS counting,
               sum(ready) AS ready, sum(running) AS running, sum(scheduled) AS scheduled,
               sum(retrying) AS retrying, sum(blocked) AS blocked, sum(suspended) AS suspended,
               sum(paused) AS paused, sum(dead) AS dead,
               sum(enqueued_per_second) AS enqueued_per_second,
               sum(done_per_second) AS done_per_second,
               sum(failed_per_second) AS failed_per_second,
               extract(epoch FROM max(oldest_due_age)) AS oldest_due_age
          FROM retry_queue.queue_stats
         WHERE $1->>'queue' IS NULL OR queue = $1->>'queue') t;

-- read: queue
SELECT json_build_object(
    'name', name, 'owner', owner, 'handler', handler, 'to_endpoints', to_endpoints,
    'paused', paused, 'paused_until', paused_until, 'pause_reason', pause_reason,
    'troubles', ARRAY(SELECT DISTINCT cause FROM retry_queue.queue_troubles WHERE queue = $1->>'queue'),
    'options', (SELECT json_object_agg(key, value) FROM json_each_text(to_json(q))),
    'grants', (SELECT coalesce(json_agg(g ORDER BY role), '[]')
                 FROM (SELECT role, array_agg(privilege ORDER BY privilege) AS privileges
                         FROM retry_queue.grants
                        WHERE kind = 'queue' AND name = $1->>'queue'
                        GROUP BY role) g))
  FROM retry_queue.queues q
 WHERE name = $1->>'queue';

-- read: queue_explanation
SELECT json_agg(d)
  FROM (SELECT cause, message, advice, fix, args, job_id::text, $1->>'queue' AS queue
          FROM retry_queue.diagnose_queue($1->>'queue')) d;

-- read: chart
SELECT coalesce(json_agg(c ORDER BY at), '[]')
  FROM (SELECT at, extract(epoch FROM period) AS period, enqueued, done, failed,
               ready, scheduled, retrying, dead,
               extract(epoch FROM wait_p50) AS wait_p50, extract(epoch FROM run_p50) AS run_p50,
               extract(epoch FROM wait_p95) AS wait_p95, extract(epoch FROM run_p95) AS run_p95,
               extract(epoch FROM wait_p99) AS wait_p99, extract(epoch FROM run_p99) AS run_p99
          FROM retry_queue.queue_chart($1->>'queue',
                                       since => now() - ($1->>'hours')::int * interval '1 hour')) c;

-- read: tenants
-- tenant_stats reads every unfinished job.  So a large queue, unless "count" asks
-- for that, lists only the tenants that are held or have rules, without counts.
WITH size AS MATERIALIZED (
    SELECT $1 ? 'count' OR coalesce(sum(ready + running + scheduled + retrying + blocked
                                        + suspended + paused + dead) <= 100000, false) AS counted
      FROM retry_queue.queue_stats
     WHERE queue = $1->>'queue'
), listed AS (
    SELECT tenant, waiting, running, dead, extract(epoch FROM oldest_due_age) AS oldest_due_age,
           held_by, held_until, weight, max_concurrency, rate_limit, max_backlog::text
      FROM retry_queue.tenant_stats
     WHERE queue = $1->>'queue' AND (SELECT counted FROM size)
    UNION ALL
    SELECT tenant, NULL, NULL, NULL, NULL,
           coalesce(held_by, CASE WHEN paused_until IS NOT NULL THEN 'paused' END),
           coalesce(held_until, paused_until), coalesce(weight, 1), max_concurrency, rate_limit,
           max_backlog::text
      FROM (SELECT * FROM retry_queue.held_tenants WHERE queue = $1->>'queue') h
      FULL JOIN (SELECT * FROM retry_queue.tenants WHERE queue = $1->>'queue') t USING (tenant)
     WHERE NOT (SELECT counted FROM size)
), matching AS (
    SELECT *, row_number() OVER (ORDER BY held_by IS NULL, waiting DESC, tenant) AS place
      FROM listed
     WHERE strpos(lower(tenant COLLATE "default"), lower(coalesce($1->>'search', ''))) > 0
)
SELECT json_build_object(
    'counted', (SELECT counted FROM size),
    'total', count(*),
    'rows', coalesce(json_agg(m ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching m;

-- read: tenant_limits
SELECT json_build_object('weight', weight::text, 'max_concurrency', max_concurrency::text,
                         'rate_limit', rate_limit::text, 'max_backlog', max_backlog::text)
  FROM retry_queue.tenants
 WHERE queue = $1->>'queue' AND tenant = $1->>'tenant';

-- write: pause_queue
SELECT to_json(true)
  FROM retry_queue.pause_queue($1->>'queue', until => now() + ($1->>'duration')::interval,
                               reason => $1->>'reason', tenant => $1->>'tenant');

-- write: resume_queue
SELECT to_json(true) FROM retry_queue.resume_queue($1->>'queue', tenant => $1->>'tenant');

-- write: alter_queue
SELECT to_json(true)
  FROM retry_queue.alter_queue(
           $1->>'queue',
           max_concurrency => ($1->>'max_concurrency')::int,
           max_backlog => ($1->>'max_backlog')::bigint,
           rate_limit => ($1->>'rate_limit')::int,
           rate_period => ($1->>'rate_period')::interval,
           max_attempts => ($1->>'max_attempts')::int,
           timeout => ($1->>'timeout')::interval,
           tenant_concurrency => ($1->>'tenant_concurrency')::int,
           tenant_rate_limit => ($1->>'tenant_rate_limit')::int,
           tenant_backlog => ($1->>'tenant_backlog')::bigint,
           breaker_failures => ($1->>'breaker_failures')::int,
           reset => ARRAY(SELECT jsonb_array_elements_text($1->'reset')));

-- write: alter_tenant
SELECT to_json(true)
  FROM retry_queue.alter_tenant(
           $1->>'queue', $1->>'tenant',
           weight => ($1->>'weight')::int,
           max_concurrency => ($1->>'max_concurrency')::int,
           rate_limit => ($1->>'rate_limit')::int,
           max_backlog => ($1->>'max_backlog')::bigint,
           reset => ARRAY(SELECT jsonb_array_elements_text($1->'reset')));

-- write: enqueue
SELECT to_json(retry_queue.enqueue($1->>'queue', ($1->>'payload')::jsonb, key => $1->>'key',
                                   tenant => $1->>'tenant', delay => ($1->>'delay')::interval)::text);
