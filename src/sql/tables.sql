--
-- The tables are private.  src/store reads and writes most of them through the
-- table and index access methods, so their columns and indexes must match
-- src/store/layout.h.  There are no foreign keys: they would make MultiXacts.
--

CREATE SEQUENCE object_id AS int;   -- of queues and topics alike
CREATE SEQUENCE job_id AS bigint;   -- uncached, so that ids follow call order

CREATE TABLE queue (
    id               int PRIMARY KEY DEFAULT nextval('object_id'),
    name             text COLLATE "C" NOT NULL UNIQUE,
    owner            role_ref NOT NULL,
    handler          text,
    max_attempts     int NOT NULL DEFAULT 20,
    backoff          backoff NOT NULL DEFAULT exponential_backoff('1s', jitter => 0.1),
    retry_on         text[],
    give_up_on       text[],
    timeout          interval NOT NULL DEFAULT '5 min',
    on_dead          int,
    keep_history     interval NOT NULL DEFAULT '24 hours',
    max_concurrency  int,
    rate_limit       int,
    rate_period      interval NOT NULL DEFAULT '1s',
    max_backlog      bigint,
    reserved_workers int NOT NULL DEFAULT 0,
    priority_aging   interval,
    unique_for       interval NOT NULL DEFAULT '0',
    dead_blocks_key  boolean NOT NULL DEFAULT true,
    own_transaction  boolean NOT NULL DEFAULT false,
    durability       text NOT NULL DEFAULT 'full',
    paused_until     timestamptz,
    pause_reason     text,
    search_path      text
) USING heap;

-- Left out of dumps on purpose: that is what makes a restored queue inactive.
CREATE TABLE activation (
    queue_id int PRIMARY KEY
) USING heap;

CREATE TABLE topic (
    id    int PRIMARY KEY DEFAULT nextval('object_id'),
    name  text COLLATE "C" NOT NULL UNIQUE,
    owner role_ref NOT NULL
) USING heap;

CREATE TABLE privilege (
    object_id int NOT NULL,
    grantee   role_ref NOT NULL,
    privilege text NOT NULL
) USING heap;
CREATE INDEX privilege_object ON privilege (object_id);
ALTER TABLE privilege REPLICA IDENTITY FULL;

CREATE TABLE subscription (
    queue_id int,
    topic    text COLLATE "C",
    resource text COLLATE "C",
    filter   jsonpath,
    PRIMARY KEY (queue_id, topic, resource)
) USING heap;

CREATE TABLE schedule (
    name     text COLLATE "C" PRIMARY KEY,
    queue_id int NOT NULL,
    cron     text NOT NULL,
    command  text NOT NULL,
    run_as   role_ref NOT NULL
) USING heap;

-- Unfinished and dead jobs.
CREATE TABLE job (
    id           bigint PRIMARY KEY WITH (deduplicate_items = off),
    run_at       timestamptz NOT NULL,
    claim_at     timestamptz NOT NULL,
    enqueued_at  timestamptz NOT NULL,
    updated_at   timestamptz NOT NULL,
    queue_id     int NOT NULL,
    attempts     int NOT NULL,
    max_attempts int NOT NULL,
    lane         smallint NOT NULL,
    state        smallint NOT NULL,
    priority     smallint NOT NULL,
    flags        smallint NOT NULL,
    payload      jsonb,
    headers      jsonb,
    expires_at   timestamptz,
    receipt      bigint,
    key          text COLLATE "C",
    unique_key   text COLLATE "C",
    ordering_key text COLLATE "C",
    message_id   text,
    topic        text,
    resource     text,
    backoff      backoff,
    last_error   text
) USING heap WITH (
    toast_tuple_target = 8160,
    vacuum_index_cleanup = on,
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_limit = 2000
);

-- Aligned and ready to use.  A large one is not in this table.
ALTER TABLE job ALTER payload SET STORAGE PLAIN;

-- Like the primary key, it has too few equal entries to be worth looking for them.
CREATE INDEX job_claim ON job (queue_id, lane, claim_at, id) WITH (deduplicate_items = off);
CREATE INDEX job_timer ON job (queue_id, state, claim_at) WHERE state BETWEEN 1 AND 3;
CREATE INDEX job_expiry ON job (queue_id, expires_at)
    WHERE expires_at IS NOT NULL AND state < 6;
CREATE INDEX job_key ON job (queue_id, key, updated_at) WHERE key IS NOT NULL;
CREATE INDEX job_unique ON job (queue_id, unique_key, updated_at)
    WHERE unique_key IS NOT NULL AND state < 7;
CREATE INDEX job_order ON job (queue_id, ordering_key, id)
    WHERE ordering_key IS NOT NULL AND state < 8;
CREATE INDEX job_order_parked ON job (queue_id, ordering_key, id)
    WHERE ordering_key IS NOT NULL AND state BETWEEN 3 AND 4;
CREATE INDEX job_order_lease ON job (queue_id, ordering_key, updated_at)
    WHERE ordering_key IS NOT NULL AND state = 6;

-- The payload and headers of a large job, written once and kept through history.
CREATE TABLE body (
    job_id   bigint PRIMARY KEY,
    queue_id int NOT NULL,
    payload  jsonb NOT NULL,
    headers  jsonb
) USING heap WITH (
    autovacuum_vacuum_scale_factor = 0.05,
    toast.autovacuum_vacuum_scale_factor = 0.05,
    toast.autovacuum_vacuum_cost_limit = 2000
);

-- Finished jobs, packed several to a row.
CREATE TABLE history (
    last_id     bigint NOT NULL,
    finished_at timestamptz NOT NULL,
    queue_id    int NOT NULL,
    outcome     smallint NOT NULL,
    key         text COLLATE "C",
    unique_key  text COLLATE "C",
    jobs        job[] NOT NULL,
    results     jsonb[],
    PRIMARY KEY (last_id)
) USING heap WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_limit = 2000
);
ALTER TABLE history ALTER jobs SET STATISTICS 0, ALTER results SET STATISTICS 0;

-- Only lz4 is quick enough to be worth it on each pack.
DO $$
BEGIN
    ALTER TABLE retry_queue.body ALTER payload SET COMPRESSION lz4;
    ALTER TABLE retry_queue.history ALTER jobs SET COMPRESSION lz4,
        ALTER results SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

CREATE INDEX history_age ON history (queue_id, finished_at);
CREATE INDEX history_key ON history (queue_id, key) WHERE key IS NOT NULL;
CREATE INDEX history_unique ON history (queue_id, unique_key, finished_at)
    WHERE unique_key IS NOT NULL;

-- Failures and operator actions.  job_id is NULL for what was done to a queue.
CREATE TABLE event (
    job_id   bigint,
    at       timestamptz NOT NULL,
    queue_id int NOT NULL,
    attempt  int,
    event    text NOT NULL,
    key      text COLLATE "C",
    sqlstate text,
    message  text,
    detail   text,
    context  text,
    actor    text
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX event_job ON event (job_id);
CREATE INDEX event_age ON event (queue_id, at);
ALTER TABLE event REPLICA IDENTITY FULL;

-- Anyone can see the planner's estimates, which would tell of others' text.
ALTER TABLE event ALTER key SET STATISTICS 0, ALTER message SET STATISTICS 0,
    ALTER detail SET STATISTICS 0, ALTER context SET STATISTICS 0;
ALTER TABLE schedule ALTER command SET STATISTICS 0;

-- What is to be done to a job, or an ordering key, once its holder lets go.
CREATE TABLE request (
    job_id       bigint NOT NULL,
    at           timestamptz NOT NULL,
    queue_id     int NOT NULL,
    action       smallint NOT NULL,
    ordering_key text
) USING heap;
CREATE INDEX request_job ON request (job_id);
CREATE INDEX request_age ON request (queue_id, at);
ALTER TABLE request REPLICA IDENTITY FULL;

SELECT pg_extension_config_dump('object_id', '');
SELECT pg_extension_config_dump('job_id', '');
SELECT pg_extension_config_dump('queue', '');
SELECT pg_extension_config_dump('topic', '');
SELECT pg_extension_config_dump('privilege', '');
SELECT pg_extension_config_dump('subscription', '');
SELECT pg_extension_config_dump('schedule', '');
SELECT pg_extension_config_dump('job', '');
SELECT pg_extension_config_dump('body', '');
SELECT pg_extension_config_dump('history', '');
SELECT pg_extension_config_dump('event', '');
SELECT pg_extension_config_dump('request', '');

CREATE FUNCTION config_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_config_changed';
COMMENT ON FUNCTION config_changed IS 'internal: tells other processes of a change at commit';
REVOKE ALL ON FUNCTION config_changed FROM PUBLIC;

CREATE FUNCTION check_writer() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_check_writer';
COMMENT ON FUNCTION check_writer IS
    'internal: keeps out roles such as pg_write_all_data, which could run code as anyone';
REVOKE ALL ON FUNCTION check_writer FROM PUBLIC;

DO $$
DECLARE
    configuration CONSTANT text[] := '{queue, activation, topic, privilege, subscription}';
    name text;
BEGIN
    FOREACH name IN ARRAY configuration LOOP
        EXECUTE format(
            'CREATE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON retry_queue.%1$I '
            '  FOR EACH ROW EXECUTE FUNCTION retry_queue.config_changed();'
            'ALTER TABLE retry_queue.%1$I ENABLE ALWAYS TRIGGER changed', name);
    END LOOP;
    FOREACH name IN ARRAY configuration || '{schedule, job, body, history, event, request}' LOOP
        EXECUTE format(
            'CREATE TRIGGER private BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE '
            '  ON retry_queue.%I EXECUTE FUNCTION retry_queue.check_writer()', name);
    END LOOP;
END
$$;

-- Unfinished jobs and unpacked history as one relation; see src/api/jobs_fdw.c.
CREATE FUNCTION jobs_handler() RETURNS fdw_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_jobs_handler';
COMMENT ON FUNCTION jobs_handler IS 'internal: the scan behind the view "jobs"';
REVOKE ALL ON FUNCTION jobs_handler FROM PUBLIC;

CREATE FOREIGN DATA WRAPPER retry_queue HANDLER jobs_handler;
CREATE SERVER retry_queue FOREIGN DATA WRAPPER retry_queue;

CREATE FOREIGN TABLE job_scan (
    id           bigint,
    queue        text,
    state        text,
    priority     int,
    attempts     int,
    max_attempts int,
    run_at       timestamptz,
    enqueued_at  timestamptz,
    updated_at   timestamptz,
    finished_at  timestamptz,
    key          text,
    unique_key   text,
    ordering_key text,
    message_id   text,
    topic        text,
    resource     text,
    payload      jsonb,
    headers      jsonb,
    result       jsonb,
    last_error   text
) SERVER retry_queue;

