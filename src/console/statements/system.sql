--
-- Schedules, topics, workers and activity.
--

-- read: schedules
WITH matching AS (
    SELECT *, row_number() OVER (ORDER BY name) AS place
      FROM retry_queue.schedules
     WHERE strpos(lower(concat_ws(' ', name, queue) COLLATE "default"),
                  lower(coalesce($1->>'search', ''))) > 0
)
SELECT json_build_object(
    'total', count(*),
    'rows', coalesce(json_agg(json_build_object(
                'name', name, 'cron', cron, 'queue', queue, 'time_zone', time_zone,
                'paused', paused, 'next_at', next_at, 'last_at', last_at,
                'last_job_id', last_job_id::text, 'run_as', run_as, 'catch_up', catch_up,
                'command', left(command, 2000),
                'last_state', (SELECT state FROM retry_queue.jobs WHERE id = last_job_id))
                ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching;

-- read: next_ticks
SELECT coalesce(json_agg(tick), '[]') FROM retry_queue.next_ticks($1->>'cron', $1->>'time_zone') tick;

-- write: run_schedule
SELECT to_json(retry_queue.run_schedule($1->>'name')::text);

-- write: pause_schedule
SELECT to_json(true) FROM retry_queue.pause_schedule($1->>'name', reason => $1->>'reason');

-- write: resume_schedule
SELECT to_json(true) FROM retry_queue.resume_schedule($1->>'name');

-- read: topics
-- A subscription's pattern, in which only * is special, is turned into one for LIKE.
WITH matching AS (
    SELECT name, owner, row_number() OVER (ORDER BY name) AS place
      FROM (SELECT name, owner FROM retry_queue.topics) t
      FULL JOIN (SELECT DISTINCT topic AS name FROM retry_queue.subscriptions) s USING (name)
     WHERE strpos(lower(name COLLATE "default"), lower(coalesce($1->>'search', ''))) > 0
), subscriptions AS MATERIALIZED (
    SELECT queue, topic, resource, filter::text,
           replace(regexp_replace(topic, '[%_\\]', '\\\&', 'g'), '*', '%') AS pattern
      FROM retry_queue.subscriptions
)
SELECT json_build_object(
    'total', count(*),
    'rows', coalesce(json_agg(json_build_object(
                'name', name, 'owner', owner,
                'subscriptions', (SELECT coalesce(json_agg(s ORDER BY queue, topic, resource), '[]')
                                    FROM subscriptions s
                                   WHERE CASE WHEN strpos(name, '*') > 0 THEN topic = name
                                              ELSE name LIKE pattern END))
                ORDER BY place) FILTER (
                WHERE place - ($1->>'skip')::bigint BETWEEN 1 AND ($1->>'limit')::int), '[]'))
  FROM matching;

-- read: workers
SELECT coalesce(json_agg(w ORDER BY pid), '[]')
  FROM (SELECT pid, database, role, state, queue, job_id::text, since,
               database = current_database() AS here
          FROM retry_queue.workers) w;

-- read: changes
-- Rows of one instant stay on one page, so that the time is enough for a cursor.
SELECT coalesce(json_agg(c ORDER BY at DESC), '[]')
  FROM (SELECT at, actor, event, queue, topic, resource, tenant, schedule, reason,
               (SELECT coalesce(json_agg(json_build_object(
                           'name', name, 'old', left(old_value->>name, 500),
                           'new', left(new_value->>name, 500))), '[]')
                  FROM jsonb_object_keys(coalesce(old_value, '{}') || coalesce(new_value, '{}')) name
                 WHERE coalesce(old_value->>name, new_value->>name) IS NOT NULL) AS values
          FROM (SELECT *
                  FROM retry_queue.changes
                 WHERE ($1->>'queue' IS NULL OR queue = $1->>'queue')
                   AND ($1->>'actor' IS NULL OR actor = $1->>'actor')
                   AND at < coalesce($1->>'before', 'infinity')::timestamptz
                 ORDER BY at DESC
                 FETCH FIRST (($1->>'limit')::int) ROWS WITH TIES) latest) c;

-- read: queue_events
-- What happened to queues by itself, in the shape of "changes".
SELECT coalesce(json_agg(e ORDER BY at DESC), '[]')
  FROM (SELECT at, actor, event, queue, NULL AS topic, NULL AS resource, tenant,
               NULL AS schedule,
               left(nullif(concat_ws(': ', detail, message), ''), 1000) AS reason, '[]'::json AS values
          FROM retry_queue.job_events
         WHERE job_id IS NULL
           AND event IN ('breaker_opened', 'breaker_closed', 'tick_skipped', 'tick_failed',
                         'endpoint_disabled')
           AND ($1->>'queue' IS NULL OR queue = $1->>'queue')
           AND ($1->>'actor' IS NULL OR actor = $1->>'actor')
           AND at < coalesce($1->>'before', 'infinity')::timestamptz
         ORDER BY at DESC
         FETCH FIRST (($1->>'limit')::int) ROWS WITH TIES) e;
