--
-- Tenants.  Their views, and what those are made of, are in views.sql.
--

CREATE FUNCTION alter_tenant(
    queue text,
    tenant text,
    @{tenant_override weight..: %name %type DEFAULT NULL},
    reset text[] DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_alter_tenant';
COMMENT ON FUNCTION alter_tenant IS
    'gives one tenant of a queue a weight or limits of its own, and takes away those in reset';

CREATE FUNCTION explain_tenant(queue text, tenant text) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT CASE s.held_by
    WHEN 'no_endpoint' THEN retry_queue.explain_endpoint($1, $2)
    WHEN 'endpoint_disabled' THEN retry_queue.explain_endpoint($1, $2)
    WHEN 'paused' THEN
        format('Its tenant is paused%s%s. Resume it with '
               'SELECT retry_queue.resume_queue(%L, tenant => %L);',
               ' until ' || nullif(t.paused_until, 'infinity')::text,
               ' (' || t.pause_reason || ')', $1, $2)
    WHEN 'max_concurrency' THEN
        format('Its tenant is at its max_concurrency of %s. Raise it with '
               'SELECT retry_queue.alter_tenant(%L, %L, max_concurrency => ...);',
               coalesce(t.max_concurrency, q.tenant_concurrency), $1, $2)
    WHEN 'rate_limit' THEN
        format('Its tenant is at its rate_limit of %s per %s. Raise it with '
               'SELECT retry_queue.alter_tenant(%L, %L, rate_limit => ...);',
               coalesce(t.rate_limit, q.tenant_rate_limit), q.rate_period, $1, $2)
    WHEN 'breaker' THEN
        format('The breaker of %s is open, since too many jobs failed in a row; see '
               'retry_queue.error_summary. It lets one job through %s, and a success closes it. '
               'Close it now with SELECT retry_queue.resume_queue(%L%s);',
               CASE WHEN $2 IS NULL THEN 'the queue' ELSE 'its tenant' END,
               coalesce('at ' || s.held_until::text, 'now'), $1,
               ', tenant => ' || quote_literal($2))
    WHEN 'max_tenants' THEN
        'Shared memory has no room to count the starts of another tenant within this '
        'rate_period. Make more with ALTER SYSTEM SET retry_queue.max_tenants = ...; and a restart.'
    WHEN 'recovering' THEN
        'A breaker has just closed, so the backlog is being started gradually.'
END
  FROM retry_queue.tenant_status($1, $2) s
  JOIN retry_queue.queues q ON q.name = $1
  LEFT JOIN retry_queue.tenants t ON t.queue = $1 AND t.tenant = $2
$$;
COMMENT ON FUNCTION explain_tenant IS
    'internal: what keeps the due jobs of one tenant from starting, or NULL';

CREATE FUNCTION explain_tenants(queue text) RETURNS text
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
SELECT nullif(concat_ws(E'\n',
    CASE WHEN h.breaker_open THEN retry_queue.explain_tenant($1, NULL) END,
    CASE WHEN h.open_breakers > 0 THEN
        CASE h.open_breakers WHEN 1 THEN 'The breaker of one of its tenants is open.'
        ELSE format('The breakers of %s of its tenants are open.', h.open_breakers) END
    END,
    'Some of its jobs have nowhere to go: ' || e.problem || '.',
    CASE WHEN h.open_breakers > 0 OR h.held_tenants > 0 OR e.problem IS NOT NULL
              OR EXISTS (SELECT FROM retry_queue.tenants t
                          WHERE t.queue = $1 AND paused_until IS NOT NULL) THEN
        format('Some of its tenants are held: SELECT * FROM retry_queue.held_tenants '
               'WHERE queue = %L;', $1)
    END), '')
  FROM retry_queue.tenant_holds($1) h
  LEFT JOIN retry_queue.endpoint_problems($1) e ON true
$$;
COMMENT ON FUNCTION explain_tenants IS 'internal: what keeps some of a queue''s jobs from starting';
