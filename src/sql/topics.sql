--
-- Topics
--

CREATE FUNCTION create_topic(name text, or_replace boolean DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_create_topic';
COMMENT ON FUNCTION create_topic IS 'makes a topic, owned by the caller';
REVOKE ALL ON FUNCTION create_topic FROM PUBLIC;

CREATE FUNCTION drop_topic(name text, missing_ok boolean DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_drop_topic';
COMMENT ON FUNCTION drop_topic IS 'removes a topic and the subscriptions that name it; jobs stay';

CREATE FUNCTION grant_topic(topic text, role text, privilege text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_grant_topic';
COMMENT ON FUNCTION grant_topic IS 'gives a role the privilege publish or subscribe';

CREATE FUNCTION revoke_topic(topic text, role text, privilege text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_revoke_topic';
COMMENT ON FUNCTION revoke_topic IS 'takes back what grant_topic gave';

CREATE FUNCTION subscribe(
    queue text, topic text DEFAULT NULL, resource text DEFAULT NULL,
    filter jsonpath DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_subscribe';
COMMENT ON FUNCTION subscribe IS
    'gives the queue a job for each matching message; * matches any run of characters';

CREATE FUNCTION unsubscribe(queue text, topic text DEFAULT NULL, resource text DEFAULT NULL)
    RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_unsubscribe';
COMMENT ON FUNCTION unsubscribe IS
    'removes the subscription made with these patterns; false if there was none';

CREATE FUNCTION publish(
    topic text,
    payload jsonb DEFAULT NULL,
    resource text DEFAULT NULL,
    INOUT message_id text DEFAULT NULL,
    @{job_options: %declaration},
    OUT jobs int)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_publish';
COMMENT ON FUNCTION publish IS 'adds a job to each subscribed queue, and returns their number';

CREATE FUNCTION publish_batch(
    topic text,
    payloads jsonb[],
    resource text DEFAULT NULL,
    message_ids text[] DEFAULT NULL,
    @{job_options: %batch})
    RETURNS TABLE (message_id text, jobs int)
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_publish_batch';
COMMENT ON FUNCTION publish_batch IS 'publishes each payload, and returns a row for each';

CREATE FUNCTION envelope(job_id bigint) RETURNS jsonb
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_envelope';
COMMENT ON FUNCTION envelope IS 'the wire form of a job: a header and its data';

