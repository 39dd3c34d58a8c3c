--
-- Queues
--

CREATE FUNCTION create_queue(
    name text,
    @{queue.OPTION handler..timeout: %name %type DEFAULT NULL},
    on_dead text DEFAULT NULL,
    @{queue.OPTION keep_history..durability: %name %type DEFAULT NULL},
    owner text DEFAULT NULL,
    or_replace boolean DEFAULT NULL,
    @{queue.OPTION search_path..: %name %type DEFAULT NULL})
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_create_queue';
COMMENT ON FUNCTION create_queue IS
    'makes a queue: with a handler the workers run it, without one it is read by receive';
REVOKE ALL ON FUNCTION create_queue FROM PUBLIC;

CREATE FUNCTION alter_queue(
    name text,
    @{queue.OPTION handler..timeout: %name %type DEFAULT NULL},
    on_dead text DEFAULT NULL,
    @{queue.OPTION keep_history..durability: %name %type DEFAULT NULL},
    owner text DEFAULT NULL,
    reset text[] DEFAULT NULL,
    @{queue.OPTION search_path..: %name %type DEFAULT NULL})
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_alter_queue';
COMMENT ON FUNCTION alter_queue IS
    'changes the given options of a queue, and returns those in reset to their defaults';

CREATE FUNCTION drop_queue(
    name text, force boolean DEFAULT NULL, missing_ok boolean DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_drop_queue';
COMMENT ON FUNCTION drop_queue IS
    'removes a queue and its history; needs force while unfinished or dead jobs remain';

CREATE FUNCTION pause_queue(
    name text, until timestamptz DEFAULT NULL, reason text DEFAULT NULL,
    tenant text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_pause_queue';
COMMENT ON FUNCTION pause_queue IS
    'starts no job of the queue, or of that tenant, until then, or until resume_queue';

CREATE FUNCTION resume_queue(name text, reason text DEFAULT NULL, tenant text DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_resume_queue';
COMMENT ON FUNCTION resume_queue IS
    'ends the pause of a queue, or of that tenant, and closes its breaker';

CREATE FUNCTION grant_queue(queue text, role text, privilege text)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_grant_queue';
COMMENT ON FUNCTION grant_queue IS 'gives a role the privilege enqueue, consume, manage or read';

CREATE FUNCTION revoke_queue(queue text, role text, privilege text)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_revoke_queue';
COMMENT ON FUNCTION revoke_queue IS 'takes back what grant_queue gave';

