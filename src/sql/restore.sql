--
-- Carrying queues to another database or version
--

CREATE FUNCTION stored_format() RETURNS int
    LANGUAGE sql IMMUTABLE AS 'SELECT RQ_STORED_FORMAT';
COMMENT ON FUNCTION stored_format IS
    'internal: the format of the tables and functions, which the library must share';

CREATE FUNCTION activate() RETURNS int
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_activate';
COMMENT ON FUNCTION activate IS
    'starts the queues that came by a dump or logical replication, and returns their number';

-- The same rule as rq_acl_allows in src/store/acl.c.
CREATE FUNCTION role_may(role oid, wanted text, object int, owner oid) RETURNS boolean
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT EXISTS (SELECT FROM pg_roles WHERE oid = role)
   AND (pg_has_role(role, owner, 'USAGE')
        OR EXISTS (SELECT FROM retry_queue.privilege p
                    WHERE p.object_id = object AND p.privilege = wanted
                      AND (p.grantee::text = 'public' OR pg_has_role(role, p.grantee::oid, 'USAGE'))))
$$;
COMMENT ON FUNCTION role_may IS 'internal: whether a role has a privilege on a queue or topic';

-- In format 1 a pattern matched the topics of every owner.  It matches only those
-- whose owner may enqueue to the queue, so it keeps the ids of the topics that this
-- would cut off.  Until then kept_topics is NULL, and it matches as in format 1.
CREATE FUNCTION convert_subscriptions() RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
UPDATE retry_queue.subscription s
   SET kept_topics = ARRAY(
    SELECT t.id
      FROM retry_queue.queue q
      JOIN retry_queue.topic t
        ON t.name LIKE replace(regexp_replace(s.topic, '[!%_]', E'!\\&', 'g'), '*', '%') ESCAPE '!'
     WHERE q.id = s.queue_id AND strpos(s.topic, '*') > 0
       AND retry_queue.role_may(q.owner, 'subscribe', t.id, t.owner)
       AND NOT retry_queue.role_may(t.owner, 'enqueue', q.id, q.owner)
     ORDER BY t.id)
 WHERE kept_topics IS NULL
$$;
COMMENT ON FUNCTION convert_subscriptions IS
    'internal: keeps the flows of the pattern subscriptions that version 0.1.0 stored';

REVOKE ALL ON FUNCTION role_may, convert_subscriptions FROM PUBLIC;

-- The calls come in an order in which each finds what it needs: a subscription
-- and an on_dead queue need grants.  A topic or schedule belongs to the role that
-- makes it, so another role's is made under SET ROLE.
CREATE FUNCTION definitions() RETURNS SETOF text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
WITH mine AS (
    SELECT rolname::text AS owner FROM pg_roles WHERE pg_has_role(oid, 'USAGE')
), queue AS (
    SELECT q.* FROM retry_queue.queues q WHERE owner IN (TABLE mine)
), call (step, run_as, call) AS (
    SELECT 1, NULL, concat(
               'create_queue(', quote_literal(name),
               (SELECT string_agg(format(', %s => %L', option, value), '' ORDER BY n)
                  FROM ROWS FROM (
                           unnest(ARRAY[
                               @{queue.OPTION: '%name'}]),
                           unnest(ARRAY[
                               @{queue.OPTION: %name::text}]))
                       WITH ORDINALITY o (option, value, n)
                 WHERE value IS NOT NULL AND option <> 'on_dead'),
               ', owner => ' || quote_literal(nullif(owner, current_user)),
               ', or_replace => true)')
      FROM queue
    UNION ALL
    -- The session that runs these may have set a path, which the queue would keep.
    SELECT 2, NULL, format('alter_queue(%L, reset => ''{search_path}'')', name)
      FROM queue WHERE handler IS NOT NULL AND search_path IS NULL
    UNION ALL
    SELECT 3, owner, format('create_topic(%L, or_replace => true)', name)
      FROM retry_queue.topics WHERE owner IN (TABLE mine)
    UNION ALL
    SELECT 4, NULL, format('grant_%s(%L, %L, %L)', kind, name, role, privilege)
      FROM retry_queue.grants
    UNION ALL
    SELECT 5, NULL, format('alter_queue(%L, on_dead => %L)', name, on_dead)
      FROM queue WHERE on_dead IS NOT NULL
    UNION ALL
    SELECT 5, NULL, concat(format('alter_tenant(%L, %L', t.queue, t.tenant),
                           @{tenant_override weight..: ', %name => ' || t.%name}, ')')
      FROM retry_queue.tenants t
     WHERE t.queue IN (SELECT name FROM queue)
       AND num_nonnulls(@{tenant_override weight..: t.%name}) > 0
    UNION ALL
    SELECT 6, NULL, format('subscribe(%L, %L, %L, %L)', s.queue, s.topic, s.resource, s.filter)
      FROM retry_queue.subscriptions s WHERE s.queue IN (SELECT name FROM queue)
    UNION ALL
    -- A schedule takes its settings from the session, so those are set around the call.
    SELECT 7, run_as, CASE WHEN carried IS NULL THEN made ELSE
               format('apply_settings(former) FROM (SELECT retry_queue.apply_settings(%L) AS former, retry_queue.%s) s',
                      carried, made) END
      FROM retry_queue.schedules s,
           format('schedule(%L, %L, %s, time_zone => %L, catch_up => %L)', name, cron,
                  left(substr(command, strpos(command, '(') + 1), -1), time_zone, catch_up) made,
           LATERAL (SELECT jsonb_object_agg(setting, coalesce(s.settings ->> setting, '')) AS carried
                      FROM retry_queue.queues q, unnest(q.carry_settings) setting WHERE q.name = s.queue) c
     WHERE run_as IN (TABLE mine) AND (retry_queue.read_schedule_command(command)).options IS NOT NULL
)
SELECT CASE WHEN run_as <> current_user
            THEN format('SET ROLE %I; SELECT retry_queue.%s; RESET ROLE;', run_as, call)
            ELSE format('SELECT retry_queue.%s;', call) END
  FROM call
 ORDER BY step, call COLLATE "C"
$$;
COMMENT ON FUNCTION definitions IS
    'the repeatable calls that make the caller''s queues, topics, subscriptions, schedules and grants';
