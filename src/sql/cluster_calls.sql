--
-- Routing.  Citus delegates a distributed function only when it is called on
-- its own with a constant key, and otherwise quietly runs it in place.  So each
-- routed call is a pair: an outer function that makes that one form of call,
-- and a distributed inner one that refuses to run on the wrong node.
--

CREATE FUNCTION cluster_require_local(tenant anyelement) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT retry_queue.cluster_holds(tenant) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('tenant "%s" is on another node, and Citus cannot route from here',
                             tenant),
            HINT = 'In a trigger on a shard or a delegated function, name that call''s own tenant.';
    END IF;
END
$$;
COMMENT ON FUNCTION cluster_require_local IS 'internal: refuses a tenant of another node';

CREATE FUNCTION cluster_holds(tenant anyelement) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT EXISTS (
    SELECT FROM pg_dist_placement
     WHERE groupid = retry_queue.cluster_group()
       AND shardid = (SELECT get_shard_id_for_distribution_column(
                                 'retry_queue_cluster.tenant', tenant)))
$$;
COMMENT ON FUNCTION cluster_holds IS 'internal: whether this node holds the tenant''s shards';

CREATE FUNCTION cluster_routed(local_call regproc, key_type text)
    RETURNS TABLE (name text, definition text, description text, distributed boolean)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f record;
BEGIN
    -- The job option "tenant" is left out of the pair, whose first argument fills it.
    SELECT proname::text AS outer_name, proname || '_here' AS inner_name,
           format('(tenant %s, %s) RETURNS %s SET search_path = pg_catalog, pg_temp', key_type,
                  regexp_replace(pg_get_function_arguments(oid), ', tenants? text[^,]*', ''),
                  pg_get_function_result(oid)) AS signature,
           given.arguments,
           concat_ws(', ', given.by_name,
               CASE WHEN 'tenant' = ANY (proargnames) THEN 'tenant => $1::text'
                    WHEN 'tenants' = ANY (proargnames) THEN
                        'tenants => array_fill($1::text, ARRAY[coalesce(cardinality(payloads), 0)])'
               END) AS local_arguments,
           CASE WHEN proretset THEN 'RETURN QUERY EXECUTE %L USING $1, %s;'
                WHEN proargmodes IS NULL THEN
                    format('DECLARE r %s; BEGIN EXECUTE %%L INTO r USING $1, %%s; RETURN r; END;',
                           prorettype::regtype)
                ELSE format('EXECUTE %%L INTO %s USING $1, %%s;',
                            (SELECT string_agg(quote_ident(a.name), ', ')
                               FROM unnest(proargnames, proargmodes) a (name, mode)
                              WHERE mode <> 'i'))
           END AS forward
      INTO STRICT f
      FROM pg_proc,
           LATERAL (SELECT string_agg('$' || n, ', ' ORDER BY n),
                           string_agg(format('%I => $%s', i.name, n), ', ' ORDER BY n)
                      FROM (SELECT a.name, 1 + row_number() OVER (ORDER BY place) AS n
                              FROM unnest(proargnames, proargmodes)
                                   WITH ORDINALITY a (name, mode, place)
                             WHERE coalesce(mode, 'i') IN ('i', 'b')
                               AND a.name NOT IN ('tenant', 'tenants')) i) given (arguments, by_name)
     WHERE oid = local_call;

    name := f.inner_name;
    definition := format('CREATE OR REPLACE FUNCTION retry_queue_cluster.%I %s LANGUAGE sql AS %L',
        name, f.signature,
        format('SELECT retry_queue.cluster_require_local($1); SELECT * FROM %s(%s)',
               local_call, f.local_arguments));
    description := format('internal: the part of retry_queue_cluster.%I that Citus delegates',
                          f.outer_name);
    distributed := true;
    RETURN NEXT;

    name := f.outer_name;
    definition := format('CREATE OR REPLACE FUNCTION retry_queue_cluster.%I %s LANGUAGE plpgsql AS %L',
        name, f.signature, concat($body$
        BEGIN
            IF tenant IS NULL THEN
                RAISE null_value_not_allowed USING
                    MESSAGE = 'tenant must not be NULL', HINT = 'Pass a value for tenant.';
            END IF;
        $body$,
        format(f.forward,
               format('SELECT * FROM retry_queue_cluster.%I($1, %s)', f.inner_name, f.arguments),
               f.arguments),
        ' END'));
    description := format('%s on the node that holds the tenant', local_call);
    distributed := false;
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION cluster_routed IS 'internal: the pair of functions that routes a call';

--
-- Gathering.  Each node answers the caller's own role, so rights hold as usual.
--

CREATE FUNCTION cluster_ask(query text)
    RETURNS TABLE (node text, answered boolean, answer text)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT coalesce(n.nodename || ':' || n.nodeport, 'coordinator'), r.success, r.result
  FROM run_command_on_all_nodes(
           format('SELECT coalesce(pg_catalog.jsonb_agg(r), ''[]'') FROM (%s) r', query)) r
  LEFT JOIN pg_dist_node n USING (nodeid)
$$;
COMMENT ON FUNCTION cluster_ask IS 'internal: each node''s rows for a query as JSON, or its error';

CREATE FUNCTION cluster_gather(query text) RETURNS TABLE (node text, found_rows jsonb)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reply record;
BEGIN
    FOR reply IN SELECT * FROM retry_queue.cluster_ask(query) LOOP
        IF NOT reply.answered THEN
            RAISE connection_failure USING
                MESSAGE = format('node %s did not answer: %s', reply.node, reply.answer),
                HINT = 'See the view retry_queue_cluster.health.';
        END IF;
        RETURN QUERY VALUES (reply.node, reply.answer::jsonb);
    END LOOP;
END
$$;
COMMENT ON FUNCTION cluster_gather IS 'internal: like cluster_ask, but every node must answer';

CREATE FUNCTION cluster_make_views() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['jobs', 'job_events', 'changes', 'dead_letters', 'error_summary',
                                'queue_stats', 'tenant_stats', 'held_tenants', 'endpoints',
                                'workers'] LOOP
        EXECUTE format($sql$
            CREATE OR REPLACE VIEW retry_queue_cluster.%1$I AS
            SELECT g.node, r.*
              FROM retry_queue.cluster_gather('TABLE retry_queue.%1$I') g,
                   jsonb_populate_recordset(NULL::retry_queue.%1$I, g.found_rows) r;
            COMMENT ON VIEW retry_queue_cluster.%1$I IS 'retry_queue.%1$I of every node'$sql$, name);
    END LOOP;

    EXECUTE $sql$
        CREATE OR REPLACE VIEW retry_queue_cluster.health AS
        SELECT a.node, h.*
          FROM retry_queue.cluster_ask('SELECT * FROM retry_queue.health()') a,
               jsonb_to_recordset(CASE WHEN a.answered THEN a.answer::jsonb
                   ELSE jsonb_build_array(jsonb_build_object(
                       'check_name', 'node', 'ok', false, 'detail', a.answer)) END)
                   h (check_name text, ok boolean, detail text);
        COMMENT ON VIEW retry_queue_cluster.health IS
            'retry_queue.health() of every node, or why the node did not answer'$sql$;
END
$$;
COMMENT ON FUNCTION cluster_make_views IS 'internal: makes the cluster-wide views';

--
-- Setting up.  An update of the extension makes the views and functions again.
--

CREATE FUNCTION cluster_functions(key_type text)
    RETURNS TABLE (name text, definition text, description text, distributed boolean)
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT r.*
  FROM unnest(ARRAY['enqueue', 'enqueue_batch', 'publish', 'publish_batch',
                    'cancel', 'cancel_by_key']) call,
       retry_queue.cluster_routed(('retry_queue.' || call)::regproc, key_type) r
UNION ALL
SELECT 'find_jobs', $sql$
        CREATE OR REPLACE FUNCTION retry_queue_cluster.find_jobs(
            queue text DEFAULT NULL, state text DEFAULT NULL, key text DEFAULT NULL,
            job_id bigint DEFAULT NULL, max_jobs int DEFAULT NULL)
            RETURNS SETOF retry_queue_cluster.jobs
            LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $body$
        SELECT g.node, r.*
          FROM retry_queue.cluster_gather(concat(
                   'SELECT * FROM retry_queue.jobs WHERE true',
                   ' AND queue = ' || quote_literal($1), ' AND state = ' || quote_literal($2),
                   ' AND key = ' || quote_literal($3), ' AND id = ' || $4,
                   ' LIMIT ', greatest(coalesce($5, 1000), 0))) g,
               jsonb_populate_recordset(NULL::retry_queue.jobs, g.found_rows) r
         LIMIT coalesce($5, 1000)
        $body$ $sql$,
       'up to max_jobs (1,000) matching jobs, selected on the nodes', false
$$;
COMMENT ON FUNCTION cluster_functions IS 'internal: the functions of the schema retry_queue_cluster';

CREATE FUNCTION cluster_key_type(tenant_table regclass) RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT format_type(a.atttypid, NULL)
  FROM pg_dist_partition p
  JOIN pg_attribute a ON a.attrelid = p.logicalrelid
 WHERE p.logicalrelid = tenant_table
   AND a.attname = CASE p.partmethod WHEN 'h' THEN column_to_column_name(tenant_table, p.partkey) END
$$;
COMMENT ON FUNCTION cluster_key_type IS 'internal: the type of a table''s distribution column';

CREATE FUNCTION cluster_is_colocated(tenant_table regclass) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
SELECT count(DISTINCT colocationid) = 1
  FROM pg_dist_partition
 WHERE logicalrelid IN (tenant_table, 'retry_queue_cluster.tenant')
$$;
COMMENT ON FUNCTION cluster_is_colocated IS 'internal: whether jobs are routed like that table';

CREATE FUNCTION cluster_setup(tenant_table regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET citus.multi_shard_modify_mode = sequential AS $$
DECLARE
    key_type text;
    view_name text;
    f record;
BEGIN
    -- The pieces of SQL come quoted from the catalog, which plpgsql_check cannot tell.
    PERFORM 'PRAGMA:disable:security_warnings';

    IF NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'only a superuser may set up a cluster', HINT = 'Connect as one.';
    ELSIF tenant_table IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'tenant_table must not be NULL', HINT = 'Pass a value for tenant_table.';
    ELSIF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'Citus is not installed in this database',
            HINT = 'Run CREATE EXTENSION citus. A single server needs no set-up.';
    END IF;

    key_type := retry_queue.cluster_key_type(tenant_table);
    IF retry_queue.cluster_group() <> 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this node is not the coordinator', HINT = 'Connect to the coordinator.';
    ELSIF key_type IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('table %s is not distributed by a column', tenant_table),
            HINT = 'Call create_distributed_table on it first.';
    END IF;

    IF NOT retry_queue.cluster_is_set_up() THEN
        EXECUTE format($sql$
            CREATE SCHEMA retry_queue_cluster;
            COMMENT ON SCHEMA retry_queue_cluster IS 'retry_queue across the nodes of Citus';
            GRANT USAGE ON SCHEMA retry_queue_cluster TO PUBLIC;

            -- Without a key, it would stop its neighbours' shards from moving online.
            CREATE TABLE retry_queue_cluster.tenant (tenant %s PRIMARY KEY CHECK (false));
            COMMENT ON TABLE retry_queue_cluster.tenant IS
                'internal: empty; its shards say where each tenant is';
            SELECT create_distributed_table('retry_queue_cluster.tenant', 'tenant',
                                            colocate_with => %L);
            GRANT SELECT ON retry_queue_cluster.tenant TO PUBLIC;

            CREATE TABLE retry_queue_cluster.definition (
                object_id int PRIMARY KEY,
                body      jsonb NOT NULL,
                CONSTRAINT applied CHECK (retry_queue.cluster_apply(object_id, body)));
            COMMENT ON TABLE retry_queue_cluster.definition IS
                'internal: the queues and topics that every node is to have';
            SELECT create_reference_table('retry_queue_cluster.definition')$sql$,
            key_type, tenant_table);
    ELSIF NOT retry_queue.cluster_is_colocated(tenant_table) THEN
        RAISE duplicate_object USING
            MESSAGE = format('schema "retry_queue_cluster" was not set up for %s or a table '
                             'colocated with it', tenant_table),
            HINT = 'To start again, run DROP SCHEMA retry_queue_cluster CASCADE; jobs stay.';
    END IF;

    PERFORM retry_queue.cluster_send(id)
       FROM (SELECT id FROM retry_queue.queue UNION SELECT id FROM retry_queue.topic) o;
    PERFORM retry_queue.cluster_setup_endpoints();

    PERFORM retry_queue.cluster_make_views();
    FOR view_name IN SELECT viewname FROM pg_views WHERE schemaname = 'retry_queue_cluster' LOOP
        EXECUTE format('GRANT SELECT ON retry_queue_cluster.%I TO PUBLIC', view_name);
    END LOOP;

    FOR f IN SELECT format('retry_queue_cluster.%I', name) AS qualified, *
               FROM retry_queue.cluster_functions(key_type) LOOP
        EXECUTE f.definition;
        IF f.distributed THEN
            EXECUTE format('SELECT create_distributed_function(%L, %L, %L, force_delegation => true)',
                           f.qualified::regproc::regprocedure, 'tenant', 'retry_queue_cluster.tenant');
        END IF;
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', f.qualified, f.description);
    END LOOP;
END
$$;
COMMENT ON FUNCTION cluster_setup IS
    'on Citus: copies queues and topics to every node, and routes jobs as that table routes rows';

REVOKE ALL ON FUNCTION cluster_routed, cluster_functions, cluster_make_views, cluster_key_type,
    cluster_is_colocated FROM PUBLIC;
