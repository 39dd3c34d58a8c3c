--
-- Who changed what; see src/store/changes.c.
--

CREATE FUNCTION is_own_statement() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_is_own_statement';
COMMENT ON FUNCTION is_own_statement IS
    'internal: whether one of the extension''s functions has made the running statement';

CREATE FUNCTION add_change(
    event text, object_id int, last_owner oid, queue text, topic text, resource text,
    tenant text, schedule text, old_value jsonb, new_value jsonb)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_add_change';
COMMENT ON FUNCTION add_change IS 'internal: logs a change, unless its two values are the same';

-- The columns that say whose row it is are left out, and so are pauses.
CREATE FUNCTION change_value(kind text, stored jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    value CONSTANT jsonb := stored - '{id, object_id, queue_id, name, topic, resource, tenant}'::text[];
BEGIN
    CASE kind
        WHEN 'queue' THEN
            RETURN value - '{paused_until, pause_reason}'::text[] || jsonb_build_object('on_dead',
                (SELECT name FROM retry_queue.queue WHERE id = (value ->> 'on_dead')::int));
        WHEN 'grant' THEN
            RETURN jsonb_build_object('role', value -> 'grantee', 'privilege', value -> 'privilege');
        WHEN 'subscription' THEN
            RETURN value || jsonb_build_object('kept_topics',
                (SELECT jsonb_agg(name ORDER BY name) FROM retry_queue.topic
                  WHERE id IN (SELECT jsonb_path_query(value, '$.kept_topics[*] ? (@ != null)')::int)));
        ELSE
            RETURN value;
    END CASE;
END
$$;
COMMENT ON FUNCTION change_value IS 'internal: a stored definition, as the view "changes" shows it';

CREATE FUNCTION log_change(kind text, old_row jsonb, new_row jsonb) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored CONSTANT jsonb := coalesce(new_row, old_row);
    object CONSTANT int := coalesce(stored -> 'id', stored -> 'object_id', stored -> 'queue_id')::int;
    old_value jsonb := retry_queue.change_value(kind, old_row);
    new_value jsonb := retry_queue.change_value(kind, new_row);
    action text := 'altered';
    queue_name text := CASE kind WHEN 'queue' THEN stored ->> 'name'
                       ELSE (SELECT name FROM retry_queue.queue WHERE id = object) END;
    topic_name text := CASE kind WHEN 'topic' THEN stored ->> 'name'
                       ELSE coalesce(stored ->> 'topic', (SELECT name FROM retry_queue.topic WHERE id = object)) END;
    unset jsonb;
BEGIN
    -- These are the remains of a dropped role, or of a partial restore.
    IF stored ->> 'grantee' = 'none' OR coalesce(queue_name, topic_name) IS NULL THEN
        RETURN;
    END IF;

    IF kind = 'tenant' THEN
        -- A tenant exists without a row, and then has no option set.
        SELECT jsonb_object_agg(option, NULL::jsonb) INTO unset
          FROM jsonb_object_keys(coalesce(new_value, old_value)) option;
        old_value := coalesce(old_value, unset);
        new_value := coalesce(new_value, unset);
    ELSIF old_value IS NULL OR new_value IS NULL THEN
        action := CASE WHEN old_value IS NULL THEN 'created' ELSE 'dropped' END;
        old_value := retry_queue.without_unset(old_value);
        new_value := retry_queue.without_unset(new_value);
    END IF;

    PERFORM retry_queue.add_change(
        kind || '_' || action, object,
        CASE WHEN new_row IS NULL THEN (old_row ->> 'owner')::retry_queue.role_ref::oid END,
        queue_name, topic_name, stored ->> 'resource', stored ->> 'tenant',
        CASE kind WHEN 'schedule' THEN stored ->> 'name' END, old_value, new_value);
END
$$;
COMMENT ON FUNCTION log_change IS 'internal: logs the change of a definition from one row to another';

-- jsonb_strip_nulls would reach into a schedule's payload.
CREATE FUNCTION without_unset(options jsonb) RETURNS jsonb
    LANGUAGE sql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
SELECT options - ARRAY(SELECT key FROM jsonb_each(options) WHERE value = 'null')
$$;
COMMENT ON FUNCTION without_unset IS 'internal: an object without its null members';

CREATE FUNCTION definition_changed() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
DECLARE
    kind CONSTANT text := TG_ARGV[0];
    old_row jsonb := to_jsonb(OLD);
    new_row CONSTANT jsonb := to_jsonb(NEW);
BEGIN
    IF old_row -> 'queue_id' <> new_row -> 'queue_id' THEN
        -- Who may read one of the two queues learns nothing of the other.
        PERFORM retry_queue.log_change(kind, old_row, NULL);
        old_row := NULL;
    END IF;
    PERFORM retry_queue.log_change(kind, old_row, new_row);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION definition_changed IS 'internal: logs the change of a row';

-- create_queue inserts a bare row and then sets its options, which together are one change.
CREATE FUNCTION log_new_queue(object int) RETURNS void
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET intervalstyle = postgres AS $$
DELETE FROM retry_queue.change
 WHERE queue = (SELECT name COLLATE "default" FROM retry_queue.queue WHERE id = object) AND object_id = object;
SELECT retry_queue.log_change('queue', NULL, to_jsonb(q)) FROM retry_queue.queue q WHERE id = object
$$;
COMMENT ON FUNCTION log_new_queue IS 'internal: logs the making of a queue, in place of its first change';

REVOKE ALL ON FUNCTION add_change, change_value, log_change, without_unset, definition_changed,
    log_new_queue FROM PUBLIC;

CREATE TRIGGER logged AFTER DELETE OR UPDATE OF owner,
    @{queue.OPTION: %name}
    ON queue FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('queue');
CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON topic
    FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('topic');
CREATE TRIGGER logged AFTER INSERT OR DELETE ON privilege
    FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('grant');
CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON subscription
    FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('subscription');
CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON schedule
    FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('schedule');
CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON tenant_override
    FOR EACH ROW WHEN (is_own_statement()) EXECUTE FUNCTION definition_changed('tenant');

-- A LIMIT does not pass a security barrier, so the order that makes one quick is inside.
CREATE VIEW changes WITH (security_barrier) AS
SELECT at, actor, event, queue, topic, resource, tenant, schedule, old_value, new_value, reason
  FROM change
 WHERE has_privilege(object_id, CASE WHEN starts_with(event, 'grant_') THEN 'own' ELSE 'read' END)
    OR object_id IN (SELECT object_id FROM change
                      WHERE last_owner IS NOT NULL AND pg_has_role(last_owner::oid, 'USAGE'))
 ORDER BY at DESC;
COMMENT ON VIEW changes IS 'who changed which definition, or steered a whole queue, in the last year';

GRANT SELECT ON changes TO PUBLIC;
