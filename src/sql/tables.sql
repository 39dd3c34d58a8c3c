--
-- The tables are private.  src/store reads and writes most of them through the
-- table and index access methods, so their columns are in src/store/columns.h,
-- and their indexes must match src/store/catalog.c.  There are no foreign keys:
-- they would make MultiXacts.
--

-- src/store/ids.c takes the ids from these.  Queues and topics share the first.
CREATE SEQUENCE object_id AS int;
CREATE SEQUENCE job_id AS bigint;

CREATE TABLE queue (
    @{queue: %declaration}
) USING heap;

-- Left out of dumps on purpose: that is what makes a restored queue inactive.
CREATE TABLE activation (
    @{activation: %declaration}
) USING heap;

-- A pause that could not be written to the queue's row without waiting.
CREATE TABLE pause (
    @{pause: %declaration}
) USING heap;
CREATE INDEX pause_queue ON pause (queue_id);
ALTER TABLE pause REPLICA IDENTITY FULL, ALTER reason SET STATISTICS 0;

CREATE TABLE topic (
    @{topic: %declaration}
) USING heap;

CREATE TABLE privilege (
    @{privilege: %declaration}
) USING heap;
CREATE INDEX privilege_object ON privilege (object_id);
ALTER TABLE privilege REPLICA IDENTITY FULL;

CREATE TABLE subscription (
    @{subscription: %declaration},
    PRIMARY KEY (queue_id, topic, resource)
) USING heap;

-- Unfinished and dead jobs.
CREATE TABLE job (
    @{job: %declaration}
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
    WHERE expires_at IS NOT NULL AND state NOT BETWEEN 6 AND 8;
CREATE INDEX job_key ON job (queue_id, key, updated_at) WHERE key IS NOT NULL;
CREATE INDEX job_unique ON job (queue_id, unique_key, updated_at)
    WHERE unique_key IS NOT NULL AND state NOT BETWEEN 7 AND 8;
CREATE INDEX job_order ON job (queue_id, ordering_key, id)
    WHERE ordering_key IS NOT NULL AND state <> 8;
CREATE INDEX job_order_parked ON job (queue_id, ordering_key, id)
    WHERE ordering_key IS NOT NULL AND state BETWEEN 3 AND 4;
CREATE INDEX job_order_lease ON job (queue_id, ordering_key, updated_at)
    WHERE ordering_key IS NOT NULL AND state = 6;

-- The payload and headers of a large job, written once and kept through history.
CREATE TABLE body (
    @{body: %declaration}
) USING heap WITH (
    autovacuum_vacuum_scale_factor = 0.05,
    toast.autovacuum_vacuum_scale_factor = 0.05,
    toast.autovacuum_vacuum_cost_limit = 2000
);

-- Finished jobs, packed several to a row.
CREATE TABLE history (
    @{history: %declaration}
) USING heap WITH (
    toast_tuple_target = 8160,
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_cost_limit = 2000
);
ALTER TABLE history ALTER jobs SET STATISTICS 0, ALTER results SET STATISTICS 0;

-- A result that many finished jobs share.
CREATE TABLE result (
    @{result: %declaration},
    PRIMARY KEY (queue_id, finished_at, id)
) USING heap;
ALTER TABLE result ALTER value SET STATISTICS 0;

-- Only lz4 is quick enough to be worth it on each pack.
-- Updates run this too.
DO $$
BEGIN
    ALTER TABLE retry_queue.body ALTER payload SET COMPRESSION lz4;
    ALTER TABLE retry_queue.history ALTER jobs SET COMPRESSION lz4,
        ALTER results SET COMPRESSION lz4;
    ALTER TABLE retry_queue.result ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL;
END
$$;

CREATE INDEX history_age ON history (queue_id, finished_at);
CREATE INDEX history_key ON history (queue_id, key) WHERE key IS NOT NULL;
CREATE INDEX history_unique ON history (queue_id, unique_key, finished_at)
    WHERE unique_key IS NOT NULL;

-- Failures and operator actions.
CREATE TABLE event (
    @{event: %declaration}
) USING heap WITH (autovacuum_vacuum_scale_factor = 0.05);
CREATE INDEX event_job ON event (job_id);
CREATE INDEX event_age ON event (queue_id, at);
ALTER TABLE event REPLICA IDENTITY FULL;

-- Anyone can see the planner's estimates, which would tell of others' text.
ALTER TABLE event ALTER key SET STATISTICS 0, ALTER message SET STATISTICS 0,
    ALTER detail SET STATISTICS 0, ALTER context SET STATISTICS 0;
-- Updates run this too.
ALTER TABLE event ALTER attempted_by SET STATISTICS 0;

-- Who changed what.
CREATE TABLE change (
    @{change: %declaration}
) USING heap;
CREATE INDEX change_age ON change (at);
CREATE INDEX change_queue ON change (queue, at);
CREATE INDEX change_drop ON change (object_id) WHERE last_owner IS NOT NULL;
ALTER TABLE change REPLICA IDENTITY FULL,
    @{change topic..: ALTER %name SET STATISTICS 0};

-- What is to be done to a job, or to the ordering or unique key in ordering_key,
-- once its holder lets go.
CREATE TABLE request (
    @{request: %declaration}
) USING heap;
CREATE INDEX request_job ON request (job_id);
CREATE INDEX request_age ON request (queue_id, at);
ALTER TABLE request REPLICA IDENTITY FULL;

SELECT pg_extension_config_dump('object_id', '');
SELECT pg_extension_config_dump('job_id', '');
SELECT pg_extension_config_dump('queue', '');
SELECT pg_extension_config_dump('pause', '');
SELECT pg_extension_config_dump('topic', '');
SELECT pg_extension_config_dump('privilege', '');
SELECT pg_extension_config_dump('subscription', '');
SELECT pg_extension_config_dump('job', '');
SELECT pg_extension_config_dump('body', '');
SELECT pg_extension_config_dump('history', '');
SELECT pg_extension_config_dump('result', '');
SELECT pg_extension_config_dump('event', '');
SELECT pg_extension_config_dump('change', '');
SELECT pg_extension_config_dump('request', '');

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
    @{job.TEXT key..resource: %name %type},
    payload      jsonb,
    headers      jsonb,
    result       jsonb,
    @{job.TEXT last_error..: %name %type},
    checkpoint   jsonb,
    started_at   timestamptz,
    attempted_by text
) SERVER retry_queue;

