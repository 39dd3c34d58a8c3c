--
-- Endpoints on Citus.  A tenant's jobs may be on any node, since they do not move
-- with its shards, so every node gets every endpoint.  They travel as definitions
-- do in cluster.sql, but a row for each, since a queue may have a great many.
-- What deliveries show of an endpoint stays on the node that made them.
--

CREATE FUNCTION cluster_store_endpoint(queue_id int, tenant text, body jsonb) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
INSERT INTO retry_queue_cluster.endpoint VALUES ($1, $2, $3)
    ON CONFLICT (queue_id, tenant) DO UPDATE SET body = excluded.body;

-- If that made the nodes drop it, new ones need not hear of it.
DELETE FROM retry_queue_cluster.endpoint e WHERE e.queue_id = $1 AND e.tenant = $2 AND $3 IS NULL
$$;
COMMENT ON FUNCTION cluster_store_endpoint IS 'internal: writes an endpoint, or NULL, on every node';

CREATE FUNCTION cluster_send_endpoint(queue_id int, tenant text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT retry_queue.cluster_is_set_up() THEN
        RETURN;
    ELSIF retry_queue.cluster_group() <> 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this node is not the coordinator', HINT = 'Change endpoints on the coordinator.';
    ELSIF to_regclass('retry_queue_cluster.endpoint') IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the cluster was set up by a version that had no endpoints',
            HINT = 'A superuser repeats retry_queue.cluster_setup.';
    END IF;
    PERFORM retry_queue.cluster_store_endpoint($1, $2,
        (SELECT to_jsonb(e) FROM retry_queue.endpoint e WHERE e.queue_id = $1 AND e.tenant = $2));
END
$$;
COMMENT ON FUNCTION cluster_send_endpoint IS 'internal: sends an endpoint, or its absence, to the nodes';

CREATE FUNCTION cluster_note_endpoint(queue_id int, tenant text, is_new_version boolean)
    RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_cluster_note_endpoint';
COMMENT ON FUNCTION cluster_note_endpoint IS 'internal: brings the rest in line with an endpoint''s row';

CREATE FUNCTION cluster_apply_endpoint(queue_id int, tenant text, body jsonb) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old_version bigint;
BEGIN
    IF retry_queue.cluster_group() <> 0 THEN
        DELETE FROM retry_queue.endpoint e WHERE e.queue_id = $1 AND e.tenant = $2
            RETURNING version INTO old_version;
        INSERT INTO retry_queue.endpoint
        SELECT * FROM jsonb_populate_record(NULL::retry_queue.endpoint, body) WHERE body IS NOT NULL;
        PERFORM retry_queue.cluster_note_endpoint(
            $1, $2, old_version IS DISTINCT FROM (body ->> 'version')::bigint);
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION cluster_apply_endpoint IS 'internal: makes this node match an endpoint';

-- Each node deletes its own copies when it drops the queue.
CREATE FUNCTION cluster_delete_endpoints(queue_id int) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
DELETE FROM retry_queue_cluster.endpoint e WHERE e.queue_id = $1
$$;
COMMENT ON FUNCTION cluster_delete_endpoints IS 'internal: sends a queue''s endpoints to no further node';

CREATE FUNCTION cluster_forget_endpoints() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF retry_queue.cluster_is_set_up() AND to_regclass('retry_queue_cluster.endpoint') IS NOT NULL THEN
        IF retry_queue.cluster_group() = 0 THEN
            PERFORM retry_queue.cluster_delete_endpoints(OLD.id);
        END IF;
    END IF;
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION cluster_forget_endpoints IS 'internal: keeps new nodes from getting a dropped queue''s endpoints';

CREATE TRIGGER forget_endpoints AFTER DELETE ON queue
    FOR EACH ROW EXECUTE FUNCTION cluster_forget_endpoints();

CREATE FUNCTION cluster_setup_endpoints() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- plpgsql_check would look for Citus's function.
    PERFORM 'PRAGMA:disable:check';

    IF to_regclass('retry_queue_cluster.endpoint') IS NULL THEN
        EXECUTE $sql$
            CREATE TABLE retry_queue_cluster.endpoint (
                queue_id int,
                tenant   text COLLATE "C",
                body     jsonb,
                PRIMARY KEY (queue_id, tenant),
                CONSTRAINT applied CHECK (retry_queue.cluster_apply_endpoint(queue_id, tenant, body)));
            ALTER TABLE retry_queue_cluster.endpoint ALTER body SET STATISTICS 0;
            COMMENT ON TABLE retry_queue_cluster.endpoint IS
                'internal: the endpoints that every node is to have';
            SELECT create_reference_table('retry_queue_cluster.endpoint')$sql$;
        PERFORM retry_queue.cluster_send_endpoint(queue_id, tenant) FROM retry_queue.endpoint;
    END IF;
END
$$;
COMMENT ON FUNCTION cluster_setup_endpoints IS 'internal: the part of cluster_setup that is about endpoints';

REVOKE ALL ON FUNCTION cluster_store_endpoint, cluster_send_endpoint, cluster_note_endpoint,
    cluster_apply_endpoint, cluster_delete_endpoints, cluster_forget_endpoints,
    cluster_setup_endpoints FROM PUBLIC;
