--
-- The optional layer for Citus.  Every node keeps and runs its own jobs; this
-- file copies definitions to the nodes, routes calls to a tenant's node and
-- gathers the views.  Nothing here is used until cluster_setup() is called,
-- which makes the schema retry_queue_cluster.
--
-- Citus's catalogs exist only where Citus does, so the statements that name
-- them are in SQL functions or dynamic, and are parsed when first run.
--

--
-- Definitions.  Each queue and topic is a row of the reference table
-- "definition", which Citus writes on every node in the same commit.  A CHECK
-- constraint applies the row to the node's own tables.  A trigger would not
-- do: on a new node Citus copies the rows first and makes the triggers after.
--

CREATE FUNCTION cluster_group() RETURNS int
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT groupid FROM pg_dist_local_group
$$;
COMMENT ON FUNCTION cluster_group IS 'internal: this node''s Citus group; 0 is the coordinator';

-- A schema of that name which is not a superuser's could hold anything.
CREATE FUNCTION cluster_is_set_up() RETURNS boolean
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
SELECT EXISTS (SELECT FROM pg_namespace n JOIN pg_roles r ON r.oid = n.nspowner
                WHERE n.nspname = 'retry_queue_cluster' AND r.rolsuper)
   AND to_regclass('retry_queue_cluster.definition') IS NOT NULL
$$;
COMMENT ON FUNCTION cluster_is_set_up IS 'internal: whether cluster_setup has been called';

CREATE FUNCTION cluster_send(object int) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
-- Two transactions that change one object must each see the other's change.
LOCK retry_queue_cluster.definition IN EXCLUSIVE MODE;

SELECT retry_queue.cluster_store(object, jsonb_build_object(
    'queue', (SELECT to_jsonb(q) FROM retry_queue.queue q WHERE id = object),
    'topic', (SELECT to_jsonb(t) FROM retry_queue.topic t WHERE id = object),
    'active', EXISTS (SELECT FROM retry_queue.activation WHERE queue_id = object),
    'privileges', ARRAY(SELECT p FROM retry_queue.privilege p WHERE object_id = object),
    'subscriptions', ARRAY(SELECT s FROM retry_queue.subscription s WHERE queue_id = object)))
$$;
COMMENT ON FUNCTION cluster_send IS 'internal: sends a queue or topic, or its absence, to the nodes';

CREATE FUNCTION cluster_store(object int, body jsonb) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
INSERT INTO retry_queue_cluster.definition VALUES ($1, $2)
    ON CONFLICT (object_id) DO UPDATE SET body = excluded.body;

-- If that made the nodes drop it, new ones need not hear of it.
DELETE FROM retry_queue_cluster.definition
 WHERE object_id = $1 AND body -> 'queue' = 'null' AND body -> 'topic' = 'null'
$$;
COMMENT ON FUNCTION cluster_store IS 'internal: writes a definition on every node';

CREATE FUNCTION cluster_changed() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT retry_queue.cluster_is_set_up() THEN
        RETURN NULL;
    ELSIF retry_queue.cluster_group() = 0 THEN
        PERFORM retry_queue.cluster_send(
            (coalesce(to_jsonb(NEW), to_jsonb(OLD)) ->> TG_ARGV[0])::int);
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION cluster_changed IS 'internal: sends a definition that has changed';

CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON queue
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('id');
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON topic
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('id');
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON activation
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('queue_id');
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON privilege
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('object_id');
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON subscription
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('queue_id');

CREATE FUNCTION cluster_apply(object int, body jsonb) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_job_id CONSTANT bigint := retry_queue.cluster_group()::bigint << 48;
    first_local_object_id CONSTANT int := 1 << 30;
    kind text;
BEGIN
    IF retry_queue.cluster_group() = 0 THEN
        RETURN true;
    END IF;

    -- Keep this node's ids apart from those of every other.
    PERFORM setval('retry_queue.job_id', first_job_id)
       FROM retry_queue.job_id WHERE last_value < first_job_id;
    PERFORM setval('retry_queue.object_id', first_local_object_id)
       FROM retry_queue.object_id WHERE last_value < first_local_object_id;

    PERFORM FROM (SELECT 'queue' AS kind_of, id, name FROM retry_queue.queue
                  UNION ALL
                  SELECT 'topic', id, name FROM retry_queue.topic) o
      WHERE (id = object) <> ((body -> kind_of ->> 'name' = name) IS TRUE)
        AND coalesce(body ->> 'queue', body ->> 'topic') IS NOT NULL;
    IF FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('"%s" collides with a queue or topic that was made on this node',
                             coalesce(body -> 'queue' ->> 'name', body -> 'topic' ->> 'name')),
            HINT = 'Drop the node''s own, and make queues and topics on the coordinator.';
    END IF;

    PERFORM retry_queue.drop_queue(name)
       FROM retry_queue.queue WHERE id = object AND body ->> 'queue' IS NULL;
    DELETE FROM retry_queue.topic WHERE id = object AND body ->> 'topic' IS NULL;

    FOREACH kind IN ARRAY ARRAY['queue', 'topic'] LOOP
        CONTINUE WHEN body ->> kind IS NULL;
        EXECUTE format(
            'INSERT INTO retry_queue.%1$I '
            'SELECT * FROM jsonb_populate_record(NULL::retry_queue.%1$I, $1) '
            'ON CONFLICT (id) DO UPDATE SET (%2$s) = ROW(excluded.*)', kind,
            (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum)
               FROM pg_attribute
              WHERE attrelid = format('retry_queue.%I', kind)::regclass
                AND attnum > 0 AND NOT attisdropped))
        USING body -> kind;
    END LOOP;

    INSERT INTO retry_queue.activation
    SELECT object WHERE (body -> 'active')::boolean
        ON CONFLICT DO NOTHING;

    DELETE FROM retry_queue.privilege WHERE object_id = object;
    INSERT INTO retry_queue.privilege
    SELECT * FROM jsonb_populate_recordset(NULL::retry_queue.privilege, body -> 'privileges');

    DELETE FROM retry_queue.subscription WHERE queue_id = object;
    INSERT INTO retry_queue.subscription
    SELECT * FROM jsonb_populate_recordset(NULL::retry_queue.subscription, body -> 'subscriptions');

    RETURN true;
END
$$;
COMMENT ON FUNCTION cluster_apply IS 'internal: makes this node match a definition';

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

CREATE FUNCTION cluster_route(local_call regproc, key_type text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    f record;
BEGIN
    -- The pieces of SQL come quoted from the catalog, which plpgsql_check cannot tell.
    PERFORM 'PRAGMA:disable:security_warnings';

    SELECT format('retry_queue_cluster.%I', proname) AS outer_name,
           format('retry_queue_cluster.%I', proname || '_here') AS inner_name,
           format('(tenant %s, %s) RETURNS %s SET search_path = pg_catalog, pg_temp', key_type,
                  pg_get_function_arguments(oid), pg_get_function_result(oid)) AS signature,
           (SELECT string_agg('$' || n, ', ') FROM generate_series(2, pronargs + 1) n) AS arguments,
           CASE WHEN proretset THEN 'RETURN QUERY EXECUTE %L USING $1, %s;'
                WHEN proargmodes IS NULL THEN
                    format('DECLARE r %s; BEGIN EXECUTE %%L INTO r USING $1, %%s; RETURN r; END;',
                           prorettype::regtype)
                ELSE format('EXECUTE %%L INTO %s USING $1, %%s;',
                            (SELECT string_agg(quote_ident(name), ', ')
                               FROM unnest(proargnames, proargmodes) a (name, mode)
                              WHERE mode <> 'i'))
           END AS forward
      INTO STRICT f
      FROM pg_proc
     WHERE oid = local_call;

    EXECUTE format('CREATE OR REPLACE FUNCTION %s %s LANGUAGE sql AS %L', f.inner_name, f.signature,
        format('SELECT retry_queue.cluster_require_local($1); SELECT * FROM %s(%s)',
               local_call, f.arguments));
    EXECUTE format('SELECT create_distributed_function(%L, %L, %L, force_delegation => true)',
                   f.inner_name::regproc::regprocedure, 'tenant', 'retry_queue_cluster.tenant');

    EXECUTE format('CREATE OR REPLACE FUNCTION %s %s LANGUAGE plpgsql AS %L',
        f.outer_name, f.signature, concat($body$
        BEGIN
            IF tenant IS NULL THEN
                RAISE null_value_not_allowed USING
                    MESSAGE = 'tenant must not be NULL', HINT = 'Pass a value for tenant.';
            END IF;
        $body$,
        format(f.forward, format('SELECT * FROM %s($1, %s)', f.inner_name, f.arguments),
               f.arguments),
        ' END'));

    EXECUTE format('COMMENT ON FUNCTION %s IS %L', f.outer_name,
                   format('%s on the node that holds the tenant', local_call));
    EXECUTE format('COMMENT ON FUNCTION %s IS %L', f.inner_name,
                   format('internal: the part of %s that Citus delegates', f.outer_name));
END
$$;
COMMENT ON FUNCTION cluster_route IS 'internal: makes the routed form of a function';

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
    FOREACH name IN ARRAY ARRAY['jobs', 'job_events', 'dead_letters', 'error_summary',
                                'queue_stats', 'workers'] LOOP
        EXECUTE format($sql$
            CREATE OR REPLACE VIEW retry_queue_cluster.%1$I AS
            SELECT g.node, r.*
              FROM retry_queue.cluster_gather('TABLE retry_queue.%1$I') g,
                   jsonb_populate_recordset(NULL::retry_queue.%1$I, g.found_rows) r;
            COMMENT ON VIEW retry_queue_cluster.%1$I IS 'retry_queue.%1$I of every node';
            GRANT SELECT ON retry_queue_cluster.%1$I TO PUBLIC$sql$, name);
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
            'retry_queue.health() of every node, or why the node did not answer';
        GRANT SELECT ON retry_queue_cluster.health TO PUBLIC;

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
        $body$;
        COMMENT ON FUNCTION retry_queue_cluster.find_jobs IS
            'up to max_jobs (1,000) matching jobs, selected on the nodes'$sql$;
END
$$;
COMMENT ON FUNCTION cluster_make_views IS 'internal: makes the cluster-wide views';

--
-- Setting up
--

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
BEGIN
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
    PERFORM retry_queue.cluster_route(('retry_queue.' || name)::regproc, key_type)
       FROM unnest(ARRAY['enqueue', 'enqueue_batch', 'publish', 'publish_batch',
                         'cancel', 'cancel_by_key']) name;
    PERFORM retry_queue.cluster_make_views();
END
$$;
COMMENT ON FUNCTION cluster_setup IS
    'on Citus: copies queues and topics to every node, and routes jobs as that table routes rows';

REVOKE ALL ON FUNCTION cluster_send, cluster_store, cluster_changed, cluster_apply, cluster_route,
    cluster_make_views, cluster_key_type, cluster_is_colocated FROM PUBLIC;
