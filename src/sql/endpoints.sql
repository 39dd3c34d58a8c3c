--
-- Endpoints: where a relay route with to_endpoints sends each tenant's jobs.
--

CREATE FUNCTION set_endpoint(
    queue text, tenant text, url text DEFAULT NULL, secrets anycompatible DEFAULT NULL::text,
    headers jsonb DEFAULT NULL)
    RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_set_endpoint';
COMMENT ON FUNCTION set_endpoint IS
    'stores and enables the endpoint of a tenant; returns a new secret if none is given or stored';

CREATE FUNCTION rotate_secret(queue text, tenant text, keep_old interval DEFAULT NULL)
    RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_rotate_secret';
COMMENT ON FUNCTION rotate_secret IS
    'returns a new secret for an endpoint, whose old ones also sign for keep_old (24 hours)';

CREATE FUNCTION drop_endpoint(queue text, tenant text)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_drop_endpoint';
COMMENT ON FUNCTION drop_endpoint IS
    'removes the endpoint of a tenant, whose jobs then wait; false if it had none';

CREATE FUNCTION masked_url(url text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'rq_sql_masked_url';
COMMENT ON FUNCTION masked_url IS 'internal: a URL with *** for any user and password';

-- The right is a condition that the primary key can take.  As a filter after the
-- index, it would let EXPLAIN ANALYZE count the hidden endpoints of a tenant.
CREATE VIEW endpoints WITH (security_barrier) AS
SELECT q.name COLLATE "default" AS queue, e.tenant, masked_url(e.url) AS url,
       CASE WHEN s.disabled_at IS NOT NULL THEN 'disabled'
            WHEN s.failing_since IS NOT NULL THEN 'failing'
            ELSE 'active' END AS state,
       string_to_array(rtrim(regexp_replace(coalesce(e.headers, ''), ':.*', '', 'gn'), E'\n'),
                       E'\n') AS header_names,
       (SELECT max(until) FROM unnest(e.secrets_until) until
         WHERE until > statement_timestamp() AND isfinite(until)) AS old_secrets_until,
       e.created_at, e.updated_at, s.last_success_at, s.last_failure_at, s.last_failure_code,
       s.failing_since, s.disabled_at, s.disabled_reason
  FROM endpoint e
  JOIN queue q ON q.id = e.queue_id
  LEFT JOIN LATERAL (
        SELECT last_success_at, last_failure_at, last_failure_code,
               CASE version WHEN e.version THEN failing_since END AS failing_since,
               CASE version WHEN e.version THEN disabled_at END AS disabled_at,
               CASE version WHEN e.version THEN disabled_reason END AS disabled_reason
          FROM endpoint_state
         WHERE queue_id = e.queue_id AND tenant_id(tenant) = tenant_id(e.tenant)
         ORDER BY written_at DESC
         LIMIT 1) s ON true
 WHERE has_privilege(q.id, 'read')
   AND e.queue_id = ANY (ARRAY(SELECT id FROM queue WHERE has_privilege(id, 'read')));
COMMENT ON VIEW endpoints IS 'each tenant''s endpoint, and how deliveries to it have fared';

CREATE FUNCTION tenant_obstacles(only_queue text)
    RETURNS TABLE (has_tenant boolean, tenant text, held_by text, held_until timestamptz)
    LANGUAGE c STRICT ROWS 10 AS 'MODULE_PATHNAME', 'rq_sql_tenant_obstacles';
COMMENT ON FUNCTION tenant_obstacles IS
    'internal: the rows of the view "held_tenants", without their names for pg_monitor';

CREATE VIEW held_tenants WITH (security_barrier) AS
SELECT q.name COLLATE "default" AS queue, o.tenant COLLATE "C" AS tenant, o.held_by, o.held_until
  FROM queue q, tenant_obstacles(q.name) o
 WHERE has_privilege(q.id, 'read');
COMMENT ON VIEW held_tenants IS 'the tenants that have jobs waiting and may start none, and why';

GRANT SELECT ON endpoints, held_tenants TO PUBLIC;

CREATE FUNCTION explain_endpoint(queue text, tenant text) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT CASE
    WHEN $2 IS NULL THEN
        format('The queue sends each job to its tenant''s endpoint, so a job that has no tenant '
               'is held. Cancel it and enqueue it with one, or if the queue is not for webhooks, '
               'run SELECT retry_queue.alter_queue(%L, to_endpoints => false);', $1)
    WHEN e.state IS NULL THEN
        format('Its tenant has no endpoint, so it is held and spends no attempt. Give it one with '
               'SELECT retry_queue.set_endpoint(%L, %L, ''https://...'');', $1, $2)
    WHEN e.state = 'disabled' THEN
        format('Its tenant''s endpoint was disabled at %s, as %s, so it is held and spends no '
               'attempt. Enable it with SELECT retry_queue.set_endpoint(%L, %L, NULL); '
               'or pass a new URL.', e.disabled_at, e.disabled_reason, $1, $2)
END
  FROM retry_queue.queues q
  LEFT JOIN retry_queue.endpoints e ON e.queue = $1 AND e.tenant = $2
 WHERE q.name = $1 AND q.to_endpoints
$$;
COMMENT ON FUNCTION explain_endpoint IS
    'internal: why the jobs of a tenant, or those that have none, have nowhere to go; or NULL';

CREATE FUNCTION endpoint_problems(only_queue text DEFAULT NULL)
    RETURNS TABLE (queue text, problem text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT q.name,
       concat_ws(', and ',
           CASE count(*) FILTER (WHERE held_by = 'no_endpoint' AND has_tenant)
               WHEN 0 THEN NULL
               WHEN 1 THEN '1 tenant with jobs has no endpoint'
               ELSE count(*) FILTER (WHERE held_by = 'no_endpoint' AND has_tenant)
                    || ' tenants with jobs have no endpoint' END,
           CASE count(*) FILTER (WHERE held_by = 'endpoint_disabled')
               WHEN 0 THEN NULL
               WHEN 1 THEN '1 tenant with jobs has a disabled endpoint'
               ELSE count(*) FILTER (WHERE held_by = 'endpoint_disabled')
                    || ' tenants with jobs have a disabled endpoint' END,
           CASE WHEN NOT bool_and(has_tenant) THEN 'some jobs have no tenant' END)
  FROM retry_queue.tenant_holds(only_queue) h
  JOIN retry_queue.queues q ON q.name = h.queue,
       retry_queue.tenant_obstacles(CASE WHEN q.to_endpoints THEN h.queue END)
 WHERE held_by IN ('no_endpoint', 'endpoint_disabled')
 GROUP BY q.name
$$;
COMMENT ON FUNCTION endpoint_problems IS 'internal: the queues that have jobs with nowhere to go';

--
-- For the relay.  Successes need no call: an ack records them.
--

CREATE FUNCTION relay_use_endpoints(queue text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_relay_use_endpoints';
COMMENT ON FUNCTION relay_use_endpoints IS 'internal: sets a queue''s option to_endpoints';

CREATE FUNCTION relay_endpoint(
    queue text, tenant text, OUT url text, OUT secrets text, OUT headers text, OUT version bigint)
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_relay_endpoint';
COMMENT ON FUNCTION relay_endpoint IS 'internal: what a request to a tenant''s endpoint is made of';

CREATE FUNCTION relay_note_failure(queue text, tenant text, version bigint, code text)
    RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_relay_note_failure';
COMMENT ON FUNCTION relay_note_failure IS
    'internal: records a failed request to that version of an endpoint, which may disable it';
