--
-- The optional layer for Citus.  Every node keeps and runs its own jobs; this
-- file copies definitions to the nodes, and cluster_calls.sql routes calls to a
-- tenant's node and gathers the views.  Nothing in them is used until
-- cluster_setup() is called, which makes the schema retry_queue_cluster.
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
    'tenant_overrides', ARRAY(SELECT o FROM retry_queue.tenant_override o WHERE queue_id = object),
    'tenant_pauses', ARRAY(SELECT p FROM retry_queue.tenant_pause p WHERE queue_id = object),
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
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON tenant_override
    FOR EACH ROW EXECUTE FUNCTION cluster_changed('queue_id');
CREATE TRIGGER send AFTER INSERT OR UPDATE OR DELETE ON tenant_pause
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

    -- Keep this node's ids apart from those of every other.  With "false",
    -- setval leaves the session's currval alone.
    PERFORM setval('retry_queue.job_id', first_job_id + 1, false)
       FROM retry_queue.job_id WHERE last_value < first_job_id;
    PERFORM setval('retry_queue.object_id', first_local_object_id + 1, false)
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

    DELETE FROM retry_queue.pause WHERE queue_id = object;

    -- Writing the queue's row has made shared memory forget its tenants' rules.
    DELETE FROM retry_queue.tenant_override WHERE queue_id = object;
    INSERT INTO retry_queue.tenant_override
    SELECT * FROM jsonb_populate_recordset(NULL::retry_queue.tenant_override,
                                           body -> 'tenant_overrides');
    DELETE FROM retry_queue.tenant_pause WHERE queue_id = object;
    INSERT INTO retry_queue.tenant_pause
    SELECT * FROM jsonb_populate_recordset(NULL::retry_queue.tenant_pause, body -> 'tenant_pauses');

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

REVOKE ALL ON FUNCTION cluster_send, cluster_store, cluster_changed, cluster_apply FROM PUBLIC;

