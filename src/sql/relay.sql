--
-- What retry_queue_relay keeps in the database, and the functions it calls.
--
-- The functions run with the caller's rights, and reach the tables through
-- views that check them.  A target is the queue or topic that a route feeds.
-- Whoever may feed it may also move its offsets and fingerprints.
--

CREATE TABLE relay_offset (
    target_id      int,
    consumer_group text COLLATE "C",
    kafka_topic    text COLLATE "C",
    partition      int,
    next_offset    bigint NOT NULL CHECK (next_offset >= 0),
    last_record    bigint,  -- a checksum of the record before next_offset, if the relay read it
    halted         text,    -- why the relay will not read on from next_offset
    PRIMARY KEY (target_id, consumer_group, kafka_topic, partition)
) USING heap WITH (fillfactor = 50);

CREATE TABLE relay_reject (
    target_id      int NOT NULL,
    rejected_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    consumer_group text NOT NULL,
    kafka_topic    text NOT NULL,
    partition      int NOT NULL,
    record_offset  bigint NOT NULL,
    key            bytea,
    headers        bytea,
    body           bytea,
    sqlstate       text NOT NULL,
    error          text NOT NULL,
    PRIMARY KEY (target_id, rejected_at, partition, record_offset)
) USING heap;

-- A planner's estimate would tell an outsider which values are there.
ALTER TABLE relay_reject ALTER key SET STATISTICS 0, ALTER headers SET STATISTICS 0,
    ALTER body SET STATISTICS 0, ALTER error SET STATISTICS 0;

CREATE TABLE relay_fingerprint (
    target_id   int,
    forget_at   timestamptz NOT NULL,
    fingerprint text COLLATE "C",
    PRIMARY KEY (target_id, fingerprint)
) USING heap;
CREATE INDEX relay_fingerprint_age ON relay_fingerprint (target_id, forget_at);

SELECT pg_extension_config_dump('relay_offset', '');
SELECT pg_extension_config_dump('relay_reject', '');
SELECT pg_extension_config_dump('relay_fingerprint', '');

CREATE FUNCTION relay_forget_target() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM retry_queue.relay_offset WHERE target_id = OLD.id;
    DELETE FROM retry_queue.relay_reject WHERE target_id = OLD.id;
    DELETE FROM retry_queue.relay_fingerprint WHERE target_id = OLD.id;
    RETURN OLD;
END
$$;
COMMENT ON FUNCTION relay_forget_target IS 'internal: removes the relay''s rows for a dropped target';
REVOKE ALL ON FUNCTION relay_forget_target FROM PUBLIC;

CREATE TRIGGER relay_forget BEFORE DELETE ON queue
    FOR EACH ROW EXECUTE FUNCTION relay_forget_target();
CREATE TRIGGER relay_forget BEFORE DELETE ON topic
    FOR EACH ROW EXECUTE FUNCTION relay_forget_target();

-- The relay moves an offset together with its checksum.  Whoever sets the offset
-- alone vouches for it, so what the relay knew about the old one is dropped.
CREATE FUNCTION relay_offset_set() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    NEW.last_record := NULL;
    NEW.halted := NULL;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION relay_offset_set IS 'internal: lifts the halt of a partition whose offset is set';
REVOKE ALL ON FUNCTION relay_offset_set FROM PUBLIC;

CREATE TRIGGER relay_offset_set BEFORE UPDATE OF next_offset ON relay_offset
    FOR EACH ROW WHEN (NEW.last_record IS NOT DISTINCT FROM OLD.last_record)
    EXECUTE FUNCTION relay_offset_set();

--
-- Views.  DELETE on a view would let anyone LOCK the tables behind it, so rows
-- are deleted by setting the column "forget".
--

CREATE VIEW relay_targets WITH (security_barrier) AS
SELECT id, 'queue' AS kind, name FROM queue WHERE has_privilege(id, 'enqueue')
UNION ALL
SELECT id, 'topic', name FROM topic WHERE has_privilege(id, 'publish');
COMMENT ON VIEW relay_targets IS 'internal: the queues and topics that the caller may feed';

CREATE VIEW relay_offsets WITH (security_barrier, check_option = local) AS
SELECT (SELECT t.name FROM relay_targets t WHERE t.id = o.target_id) AS target, o.*
  FROM relay_offset o
 WHERE has_privilege(o.target_id, 'enqueue') OR has_privilege(o.target_id, 'publish');
COMMENT ON VIEW relay_offsets IS 'where the relay goes on reading each Kafka partition';

CREATE VIEW relay_halted_partitions WITH (security_barrier) AS
SELECT t.name AS target, o.consumer_group, o.kafka_topic, o.partition, o.next_offset,
       o.halted AS reason,
       format('UPDATE retry_queue.relay_offsets SET next_offset = 0 WHERE target_id = %s'
              ' AND consumer_group = %L AND kafka_topic = %L AND partition = %s',
              o.target_id, o.consumer_group, o.kafka_topic, o.partition) AS to_read_from_start
  FROM relay_offset o
  JOIN (SELECT id, name FROM queue UNION ALL SELECT id, name FROM topic) t ON t.id = o.target_id
 WHERE o.halted IS NOT NULL AND has_privilege(o.target_id, 'any');
COMMENT ON VIEW relay_halted_partitions IS
    'Kafka partitions that the relay does not read until their offset is set, and why';

CREATE VIEW relay_fingerprints WITH (security_barrier, check_option = local) AS
SELECT *, false AS forget
  FROM relay_fingerprint
 WHERE has_privilege(target_id, 'enqueue') OR has_privilege(target_id, 'publish');
COMMENT ON VIEW relay_fingerprints IS 'internal: the jobs that have come from other databases';

CREATE RULE forget AS ON UPDATE TO relay_fingerprints DO INSTEAD
DELETE FROM relay_fingerprint f
 WHERE NEW.forget AND f.target_id = OLD.target_id AND f.fingerprint = OLD.fingerprint;

CREATE VIEW relay_new_rejects WITH (security_barrier, check_option = local) AS
SELECT *
  FROM relay_reject
 WHERE has_privilege(target_id, 'enqueue') OR has_privilege(target_id, 'publish');
COMMENT ON VIEW relay_new_rejects IS 'internal: takes the rows of "relay_rejects", and shows none';

CREATE VIEW relay_rejects WITH (security_barrier) AS
SELECT coalesce((SELECT q.name FROM queue q WHERE q.id = r.target_id),
                (SELECT t.name FROM topic t WHERE t.id = r.target_id)) AS target,
       r.*, false AS forget
  FROM relay_reject r
 WHERE has_privilege(r.target_id, 'read') OR has_privilege(r.target_id, 'own');
COMMENT ON VIEW relay_rejects IS 'Kafka records that could not become jobs, and why';

CREATE RULE forget AS ON UPDATE TO relay_rejects DO INSTEAD
DELETE FROM relay_reject r
 WHERE NEW.forget
   AND (has_privilege(r.target_id, 'manage') OR has_privilege(r.target_id, 'own'))
   AND (r.target_id, r.rejected_at, r.partition, r.record_offset)
       = (OLD.target_id, OLD.rejected_at, OLD.partition, OLD.record_offset);

-- Undo whatever ALTER DEFAULT PRIVILEGES has granted on the above.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT pg_catalog.format('REVOKE ALL ON retry_queue.%I FROM %s', c.relname,
                   CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::pg_catalog.regrole::text END)
          FROM pg_catalog.pg_class c, pg_catalog.aclexplode(c.relacl) a
         WHERE c.relnamespace = 'retry_queue'::pg_catalog.regnamespace::pg_catalog.oid
           AND a.grantee <> c.relowner AND c.relname LIKE 'relay\_%'
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT SELECT ON relay_targets, relay_halted_partitions TO PUBLIC;
GRANT SELECT, INSERT, UPDATE (next_offset, last_record, halted) ON relay_offsets TO PUBLIC;
GRANT SELECT, INSERT, UPDATE (forget) ON relay_fingerprints TO PUBLIC;
GRANT INSERT ON relay_new_rejects TO PUBLIC;
GRANT SELECT, UPDATE (forget) ON relay_rejects TO PUBLIC;

--
-- Out of a queue
--

CREATE FUNCTION relay_settle(
    queue text, receipts text[], actions text[], delays_ms bigint[], codes text[],
    errors text[])
    RETURNS SETOF bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    delay interval;
BEGIN
    FOR i IN 1 .. cardinality(receipts) LOOP
        delay := nullif(delays_ms[i], 0) * interval '1 ms';
        BEGIN
            CASE actions[i]
            WHEN 'renew' THEN
                PERFORM retry_queue.extend_lease(receipts[i], delay);
            WHEN 'release' THEN
                PERFORM retry_queue.release(receipts[i]);
            WHEN 'retry', 'pause', 'dead' THEN
                PERFORM retry_queue.nack(receipts[i], errors[i], codes[i], delay,
                                         give_up => actions[i] = 'dead');
            END CASE;
        EXCEPTION WHEN object_not_in_prerequisite_state OR undefined_object THEN
            RETURN NEXT i;
        END;
    END LOOP;

    PERFORM retry_queue.pause_queue(queue, clock_timestamp() + max(ms) * interval '1 ms',
                                    'the endpoint sent Retry-After')
       FROM unnest(actions, delays_ms) s (action, ms)
      WHERE action = 'pause'
     HAVING count(*) > 0;
END
$$;
COMMENT ON FUNCTION relay_settle IS
    'internal: renews, releases or fails leased jobs, and returns the places of stale receipts';

--
-- Into a queue or topic.  Text comes as UTF-8 bytes, so that what the database's
-- encoding lacks fails one message, and not the call.
--

CREATE TYPE relay_message AS (
    body         bytea,
    headers      bytea,
    key          bytea,
    ordering_key bytea,
    place        bigint,    -- in its batch
    tenant       bytea
);
COMMENT ON TYPE relay_message IS 'internal: a message on its way into a queue or topic';

CREATE FUNCTION relay_target(kind text, name text) RETURNS int
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int := (SELECT t.id FROM retry_queue.relay_targets t
                WHERE t.kind = relay_target.kind AND t.name = relay_target.name);
BEGIN
    IF id IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no %s "%s" that role "%s" may write to',
                             kind, name, current_user),
            HINT = 'Create it, or grant the role enqueue on the queue or publish on the topic.';
    END IF;
    RETURN id;
END
$$;
COMMENT ON FUNCTION relay_target IS 'internal: the id of a queue or topic that the caller may feed';

CREATE FUNCTION relay_capacity(queue text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_relay_capacity';
COMMENT ON FUNCTION relay_capacity IS
    'internal: how many more jobs a queue takes; NULL if it has no max_backlog';

CREATE FUNCTION relay_add(kind text, target text, messages relay_message[], unpack boolean)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM CASE WHEN kind = 'queue'
            THEN retry_queue.enqueue(target, payload, key => key, ordering_key => ordering_key,
                                     headers => headers, tenant => tenant)
            ELSE (retry_queue.publish(target, payload, headers ->> 'rq-resource',
                      headers ->> 'rq-message-id', key => key, ordering_key => ordering_key,
                      headers => nullif(headers - '{rq-message-id,rq-topic,rq-resource}'::text[],
                                        '{}'),
                      tenant => tenant)).jobs
            END
       FROM (SELECT CASE WHEN packed THEN body #> '{data,content}' ELSE body END AS payload,
                    CASE WHEN packed THEN
                        coalesce(headers, '{}')
                        || (body -> 'header') - '{id,to,body,timestamp}'::text[]
                        || jsonb_strip_nulls(jsonb_build_object(
                               'rq-message-id', body #>> '{header,id}',
                               'rq-topic', body #>> '{header,to}',
                               'rq-resource', body #>> '{data,resource}'))
                    ELSE headers END AS headers,
                    key, ordering_key, tenant
               FROM (SELECT convert_from(coalesce(m.body, ''), 'UTF8')::jsonb AS body,
                            convert_from(m.headers, 'UTF8')::jsonb AS headers,
                            convert_from(m.key, 'UTF8') AS key,
                            convert_from(m.ordering_key, 'UTF8') AS ordering_key,
                            convert_from(m.tenant, 'UTF8') AS tenant
                       FROM unnest(messages) m
                     OFFSET 0) parsed,  -- or each use would parse again
                    LATERAL (SELECT unpack AND body #>> '{header,body}' = 'event'
                                    AND body #> '{data,content}' IS NOT NULL AS packed) p
            ) unpacked;
END
$$;
COMMENT ON FUNCTION relay_add IS 'internal: enqueues or publishes messages, in order';

CREATE FUNCTION error_text(message text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'rq_sql_error_text';
COMMENT ON FUNCTION error_text IS 'internal: the first 1000 bytes, as text that every client can read';

CREATE FUNCTION relay_add_or_refuse(
    kind text, target text, messages relay_message[], unpack boolean)
    RETURNS TABLE (place bigint, code text, error text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    message retry_queue.relay_message;
    good    retry_queue.relay_message[] := ARRAY[]::retry_queue.relay_message[];
    detail  text;
BEGIN
    BEGIN
        PERFORM retry_queue.relay_add(kind, target, messages, unpack);
        RETURN;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        NULL;
    END;

    -- Try each alone.  Trials are undone, as a transaction that keeps more than
    -- 64 subtransactions slows down the whole server.
    FOREACH message IN ARRAY messages LOOP
        BEGIN
            PERFORM retry_queue.relay_add(kind, target, ARRAY[message], unpack);
            RAISE SQLSTATE 'RQ999';
        EXCEPTION
        WHEN SQLSTATE 'RQ999' THEN
            good := good || message;
        WHEN data_exception OR program_limit_exceeded THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            place := message.place;
            code := SQLSTATE;
            error := CASE WHEN message.body IS NULL THEN 'the record has no value'
                          ELSE retry_queue.error_text(concat_ws(': ', SQLERRM, nullif(detail, ''))) END;
            RETURN NEXT;
        END;
    END LOOP;
    PERFORM retry_queue.relay_add(kind, target, good, unpack);
END
$$;
COMMENT ON FUNCTION relay_add_or_refuse IS
    'internal: adds the messages that can become jobs, and returns why the others cannot';

-- moves has three numbers a partition: itself, the offset that the consumer
-- believes to be stored (negative for none), and the one to store.  last_records
-- has the checksum to store for each of these partitions.
CREATE FUNCTION relay_consume(
    kind text, target text, group_id text, topic text, key_use text, unpack boolean,
    moves bigint[], partitions bigint[], offsets bigint[], bodies bytea[], header_sets bytea[],
    keys bytea[], last_records bigint[] DEFAULT NULL)
    RETURNS bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id      int := retry_queue.relay_target(kind, target);
    rejects bigint;
BEGIN
    BEGIN
        FOR i IN 1 .. cardinality(moves) BY 3 LOOP
            IF moves[i + 1] < 0 THEN
                INSERT INTO retry_queue.relay_offsets
                       (target_id, consumer_group, kafka_topic, partition, next_offset, last_record)
                VALUES (id, group_id, topic, moves[i], moves[i + 2], last_records[i / 3 + 1])
                    ON CONFLICT DO NOTHING;
            ELSE
                UPDATE retry_queue.relay_offsets
                   SET next_offset = moves[i + 2], last_record = last_records[i / 3 + 1]
                 WHERE target_id = id AND consumer_group = group_id AND kafka_topic = topic
                   AND partition = moves[i] AND next_offset = moves[i + 1] AND halted IS NULL;
            END IF;
            IF NOT FOUND THEN
                RAISE no_data_found;
            END IF;
        END LOOP;
    EXCEPTION WHEN no_data_found THEN
        RETURN NULL;
    END;

    INSERT INTO retry_queue.relay_new_rejects
           (target_id, consumer_group, kafka_topic, partition, record_offset, key, headers, body,
            sqlstate, error)
    SELECT id, group_id, topic, partitions[r.place], offsets[r.place], keys[r.place],
           header_sets[r.place], bodies[r.place], r.code, r.error
      FROM retry_queue.relay_add_or_refuse(kind, target,
               ARRAY(SELECT ROW(m.*, NULL)::retry_queue.relay_message
                       FROM unnest(bodies, header_sets,
                                   CASE WHEN key_use = 'key' THEN keys END,
                                   CASE WHEN key_use = 'ordering_key' THEN keys END)
                            WITH ORDINALITY m),
               unpack) r;
    GET DIAGNOSTICS rejects = ROW_COUNT;
    RETURN rejects;
END
$$;
COMMENT ON FUNCTION relay_consume IS
    'internal: adds Kafka records and returns the number rejected; NULL if an offset has moved';

-- Like relay_consume, this counts only if "stored" is still the partition's
-- offset (negative for none).  "start" is the offset of a partition that has none.
CREATE FUNCTION relay_note_partition(
    kind text, target text, group_id text, topic text, number int, stored bigint, start bigint,
    halt_reason text)
    RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id int := retry_queue.relay_target(kind, target);
BEGIN
    IF stored < 0 THEN
        INSERT INTO retry_queue.relay_offsets
               (target_id, consumer_group, kafka_topic, partition, next_offset, halted)
        VALUES (id, group_id, topic, number, start, halt_reason)
            ON CONFLICT DO NOTHING;
    ELSE
        UPDATE retry_queue.relay_offsets
           SET halted = halt_reason
         WHERE target_id = id AND consumer_group = group_id AND kafka_topic = topic
           AND partition = number AND next_offset = stored;
    END IF;
    RETURN FOUND;
END
$$;
COMMENT ON FUNCTION relay_note_partition IS
    'internal: stores where a Kafka partition starts, or why it halts; false if its offset has moved';

CREATE FUNCTION relay_tenant_capacity(queue text, tenant text) RETURNS bigint
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'rq_sql_relay_tenant_capacity';
COMMENT ON FUNCTION relay_tenant_capacity IS
    'internal: how many more jobs of one tenant a queue takes; NULL if it has no max_backlog';

-- These are left for later, since an error would hold up every other tenant too.
CREATE FUNCTION relay_surplus(queue text, messages relay_message[]) RETURNS SETOF bigint
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name   bytea;
    places bigint[];
    room   bigint;
BEGIN
    FOR name, places IN
        SELECT tenant, array_agg(place ORDER BY place)
          FROM unnest(messages) WHERE tenant IS NOT NULL GROUP BY tenant
    LOOP
        BEGIN
            room := retry_queue.relay_tenant_capacity(queue, convert_from(name, 'UTF8'));
        EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
            room := NULL;  -- relay_add will refuse that name
        END;
        IF room < cardinality(places) THEN
            RETURN QUERY SELECT unnest(places[room + 1:]);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION relay_surplus IS
    'internal: the places of the messages for which their tenants have no room';

CREATE FUNCTION relay_forward(
    kind text, target text, remember interval, fingerprints text[], bodies bytea[],
    header_sets bytea[], keys bytea[], ordering_keys bytea[], tenants bytea[] DEFAULT NULL)
    RETURNS TABLE (place bigint, code text, error text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id    int := retry_queue.relay_target(kind, target);
    fresh retry_queue.relay_message[];
BEGIN
    -- Fingerprints go in sorted, so that two relays with the same jobs cannot deadlock.
    WITH noted AS (
        INSERT INTO retry_queue.relay_fingerprints (target_id, forget_at, fingerprint)
        SELECT id, now() + remember, f FROM unnest(fingerprints) f ORDER BY f COLLATE "C"
            ON CONFLICT DO NOTHING
        RETURNING fingerprint)
    SELECT ARRAY(SELECT (m.body, m.headers, m.key, m.ordering_key, m.n,
                         m.tenant)::retry_queue.relay_message
                   -- A job whose lease lapsed can be here twice.  The last copy is the live one.
                   FROM (SELECT DISTINCT ON (u.fingerprint) u.*
                           FROM unnest(fingerprints, bodies, header_sets, keys, ordering_keys,
                                       tenants) WITH ORDINALITY
                                u (fingerprint, body, headers, key, ordering_key, tenant, n)
                          ORDER BY u.fingerprint, u.n DESC) m
                  WHERE m.fingerprint COLLATE "C" IN (SELECT fingerprint FROM noted)
                  ORDER BY m.n)
      INTO fresh;

    -- The commit that brought these jobs may not have reached the synchronous
    -- standbys.  This one waits for them only if it writes WAL, as a row lock does.
    IF cardinality(fresh) = 0 THEN
        PERFORM FROM retry_queue.relay_fingerprints
          WHERE target_id = id AND fingerprint = ANY (fingerprints)
          LIMIT 1 FOR UPDATE;
    END IF;

    FOR place, code, error IN
        WITH surplus AS (
            SELECT * FROM retry_queue.relay_surplus(target, fresh) s (place) WHERE kind = 'queue')
        SELECT s.place, '53400', 'its tenant is at its max_backlog' FROM surplus s
        UNION ALL
        SELECT * FROM retry_queue.relay_add_or_refuse(kind, target,
            ARRAY(SELECT m FROM unnest(fresh) m WHERE m.place NOT IN (TABLE surplus)), false)
    LOOP
        UPDATE retry_queue.relay_fingerprints SET forget = true
         WHERE target_id = id AND fingerprint = fingerprints[place];
        RETURN NEXT;
    END LOOP;

    -- Delete a few more expired fingerprints than this call has added.  That keeps
    -- up with any rate, and no single call has much to delete.
    UPDATE retry_queue.relay_fingerprints SET forget = true
     WHERE target_id = id
       AND fingerprint = ANY (ARRAY(
               SELECT fingerprint
                 FROM retry_queue.relay_fingerprints
                WHERE target_id = id AND forget_at < now()
                LIMIT cardinality(fingerprints) + 100));
END
$$;
COMMENT ON FUNCTION relay_forward IS
    'internal: adds the jobs of another database once each, and returns those it refuses';
