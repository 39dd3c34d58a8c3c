--
-- What the views are made of.  Each function shows the caller only what the
-- caller may see.
--

CREATE FUNCTION has_privilege(object_id int, privilege text) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'rq_sql_has_privilege';
COMMENT ON FUNCTION has_privilege IS
    'internal: whether the caller has that privilege, or "any", on a queue or topic';

CREATE FUNCTION privileges_on(object_id int) RETURNS text[]
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'rq_sql_privileges_on';
COMMENT ON FUNCTION privileges_on IS 'internal: the caller''s privileges on a queue or topic';

CREATE FUNCTION queue_figures(only_queue text DEFAULT NULL)
    RETURNS TABLE (
        queue text,
        scheduled bigint, ready bigint, blocked bigint, running bigint,
        retrying bigint, paused bigint, dead bigint,
        oldest_due_age interval,
        enqueued_total bigint, done_total bigint, failed_total bigint,
        dead_total bigint, cancelled_total bigint, expired_total bigint,
        enqueued_per_second float8, done_per_second float8, failed_per_second float8,
        wait_p50 interval, wait_p95 interval, wait_p99 interval,
        run_p50 interval, run_p95 interval, run_p99 interval,
        stats_since timestamptz, suspended bigint)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_queue_figures';
COMMENT ON FUNCTION queue_figures IS 'internal: the rows of the view "queue_stats"';

CREATE FUNCTION queue_status(only_queue text DEFAULT NULL)
    RETURNS TABLE (queue text, obstacle text, detail text, last_start timestamptz)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_queue_status';
COMMENT ON FUNCTION queue_status IS 
    'internal: a row for each thing that keeps a queue from starting jobs, or one with none';

CREATE FUNCTION job_status(
    job_id bigint,
    OUT blocked_by bigint, OUT lease_until timestamptz, OUT held_by xid, OUT request text,
    OUT expires_at timestamptz, OUT missing_settings text)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_job_status';
COMMENT ON FUNCTION job_status IS 'internal: what explain_job needs beyond the view "jobs"';

CREATE FUNCTION pool_status(
    OUT launcher_running boolean, OUT workers int, OUT busy int,
    OUT no_slot_since timestamptz)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_pool_status';
COMMENT ON FUNCTION pool_status IS 'internal: the state of the launcher and its pool';

CREATE FUNCTION worker_status()
    RETURNS TABLE (
        pid int, database text, role text, state text, queue text, job_id bigint,
        since timestamptz)
    LANGUAGE c ROWS 4 AS 'MODULE_PATHNAME', 'rq_sql_worker_status';
COMMENT ON FUNCTION worker_status IS 'internal: the rows of the view "workers"';

--
-- Jobs.  A view tests the caller's right on the very table whose text it shows,
-- or EXPLAIN ANALYZE would count the hidden rows that match a condition.
--

CREATE VIEW jobs WITH (security_barrier) AS
SELECT * FROM job_scan;
COMMENT ON VIEW jobs IS 'unfinished, dead and recently finished jobs';

CREATE VIEW job_events WITH (security_barrier) AS
SELECT e.job_id, q.name COLLATE "default" AS queue, e.key, e.at, e.event, e.attempt,
       e.sqlstate, e.message, e.detail, e.context, e.actor, e.tenant,
       e.started_at, e.attempted_by
  FROM event e
  JOIN queue q ON q.id = e.queue_id
 WHERE has_privilege(e.queue_id, 'read');
COMMENT ON VIEW job_events IS 'each failure and each operator action';

CREATE VIEW dead_letters WITH (security_barrier) AS
SELECT j.id, j.queue, j.key, j.ordering_key, j.attempts, j.enqueued_at,
       j.finished_at AS died_at,
       (SELECT e.sqlstate
          FROM event e
         WHERE e.job_id = j.id AND e.event = 'dead'
         ORDER BY e.at DESC
         LIMIT 1) AS sqlstate,
       j.last_error, j.payload, j.headers, j.tenant
  FROM job_scan j
 WHERE j.state = 'dead';
COMMENT ON VIEW dead_letters IS 'dead jobs with their last error';

--
-- Configuration
--

CREATE VIEW queues WITH (security_barrier) AS
SELECT q.name, nullif(q.owner::text, 'none') AS owner,
       @{queue.OPTION handler..timeout: q.%name},
       (SELECT d.name FROM queue d WHERE d.id = q.on_dead) AS on_dead,
       @{queue.OPTION keep_history..durability: q.%name},
       EXISTS (SELECT FROM activation a WHERE a.queue_id = q.id) AS active,
       p.until IS NOT NULL AS paused,
       p.until AS paused_until,
       CASE WHEN has_privilege(q.id, 'read') THEN p.reason END AS pause_reason,
       @{queue.OPTION search_path..: q.%name},
       privileges_on(q.id) AS privileges
  FROM queue q
  LEFT JOIN LATERAL (SELECT until, reason
                       FROM (SELECT q.paused_until, q.pause_reason
                             UNION ALL
                             SELECT until, reason FROM pause WHERE queue_id = q.id) s (until, reason)
                      WHERE until > statement_timestamp()
                      ORDER BY until DESC
                      LIMIT 1) p ON true
 WHERE has_privilege(q.id, 'any');
COMMENT ON VIEW queues IS 'queues and their options';

CREATE VIEW topics WITH (security_barrier) AS
SELECT name, nullif(owner::text, 'none') AS owner, privileges_on(id) AS privileges
  FROM topic
 WHERE has_privilege(id, 'any');
COMMENT ON VIEW topics IS 'topics and their owners';

CREATE VIEW subscriptions WITH (security_barrier) AS
SELECT q.name AS queue, s.topic, s.resource, s.filter
  FROM (SELECT queue_id, topic, resource, filter FROM subscription
        UNION ALL
        SELECT p.queue_id, t.name, p.resource, p.filter
          FROM subscription p, unnest(p.kept_topics) kept JOIN topic t ON t.id = kept) s
  JOIN queue q ON q.id = s.queue_id
 WHERE has_privilege(s.queue_id, 'read');
COMMENT ON VIEW subscriptions IS 'which messages each queue gets';

CREATE VIEW grants WITH (security_barrier) AS
SELECT o.kind, o.name, p.grantee::text AS role, p.privilege
  FROM privilege p
  JOIN (SELECT id, 'queue' AS kind, name FROM queue
        UNION ALL
        SELECT id, 'topic', name FROM topic) o ON o.id = p.object_id
 WHERE has_privilege(o.id, 'own') AND p.grantee::text <> 'none';
COMMENT ON VIEW grants IS 'who has been granted what on the caller''s queues and topics';

--
-- Figures
--

CREATE VIEW queue_stats WITH (security_barrier) AS
SELECT * FROM queue_figures();
COMMENT ON VIEW queue_stats IS 'backlog by state, totals, rates, and wait and run times';

CREATE VIEW workers WITH (security_barrier) AS
SELECT * FROM worker_status();
COMMENT ON VIEW workers IS 'the background workers and what each is running';

--
-- Tenants
--

CREATE FUNCTION tenant_figures(queue text)
    RETURNS TABLE (
        tenant text, waiting bigint, running bigint, dead bigint, oldest_due_age interval)
    LANGUAGE c STRICT ROWS 100 AS 'MODULE_PATHNAME', 'rq_sql_tenant_figures';
COMMENT ON FUNCTION tenant_figures IS 'internal: the jobs of each tenant of a queue that has any';

CREATE FUNCTION tenant_status(
    queue text, tenant text, OUT held_by text, OUT held_until timestamptz)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_tenant_status';
COMMENT ON FUNCTION tenant_status IS
    'internal: what keeps the jobs of a tenant, or with NULL those that have none, from starting';

CREATE FUNCTION tenant_holds(only_queue text DEFAULT NULL)
    RETURNS TABLE (
        queue text, breaker_open boolean, open_breakers int, held_tenants int,
        others_due timestamptz)
    LANGUAGE c ROWS 1000 AS 'MODULE_PATHNAME', 'rq_sql_tenant_holds';
COMMENT ON FUNCTION tenant_holds IS
    'internal: the open breakers of each queue, and how many of its tenants are held';

CREATE VIEW tenants WITH (security_barrier) AS
SELECT q.name COLLATE "default" AS queue, t.tenant,
       @{tenant_override weight..: t.%name},
       t.until AS paused_until, t.reason AS pause_reason
  FROM ((SELECT * FROM tenant_override WHERE has_privilege(queue_id, 'read')) o
        FULL JOIN (SELECT DISTINCT ON (queue_id, tenant) *
                     FROM tenant_pause
                    WHERE has_privilege(queue_id, 'read') AND until > statement_timestamp()
                    ORDER BY queue_id, tenant, until DESC) p USING (queue_id, tenant)) t
  JOIN queue q ON q.id = t.queue_id;
COMMENT ON VIEW tenants IS 'the tenants that have a weight or limits of their own, or are paused';

CREATE VIEW tenant_stats WITH (security_barrier) AS
SELECT q.name COLLATE "default" AS queue, t.tenant COLLATE "C" AS tenant,
       coalesce(t.waiting, 0) AS waiting,
       coalesce(t.running, 0) AS running,
       coalesce(t.dead, 0) AS dead,
       t.oldest_due_age, s.held_by, s.held_until,
       coalesce(t.weight, 1) AS weight,
       coalesce(t.max_concurrency, q.tenant_concurrency) AS max_concurrency,
       coalesce(t.rate_limit, q.tenant_rate_limit) AS rate_limit,
       coalesce(t.max_backlog, q.tenant_backlog) AS max_backlog
  FROM queue q,
       LATERAL (SELECT *
                  FROM tenant_figures(q.name) f
                  FULL JOIN (SELECT * FROM tenants WHERE queue = q.name COLLATE "default") o
                       USING (tenant)) t,
       tenant_status(q.name, t.tenant) s
 WHERE has_privilege(q.id, 'read');
COMMENT ON VIEW tenant_stats IS 'each tenant''s backlog and limits, and what holds it';

GRANT SELECT ON jobs, job_events, dead_letters, queues, topics, subscriptions,
    grants, queue_stats, workers, tenants, tenant_stats TO PUBLIC;
