--
-- From 0.1.0 to 0.2.0: the steps that update.awk cannot derive from the install
-- script.  None of them reads or rewrites the rows of jobs or history.
--

ALTER TABLE queue ADD search_path text;
ALTER TABLE job ADD enqueued_by role_ref, ADD timeout bigint, ADD checkpoint jsonb,
    ADD signal_name text COLLATE "C", ADD signal jsonb, ADD signal_seq bigint;
ALTER TABLE queue ADD tenant_concurrency int, ADD tenant_rate_limit int,
    ADD tenant_backlog bigint, ADD carry_settings text[], ADD breaker_failures int,
    ADD breaker_wait backoff NOT NULL
        DEFAULT exponential_backoff('1s', max_delay => '30s', jitter => 0.1);
ALTER TABLE queue ADD to_endpoints boolean NOT NULL DEFAULT false;
ALTER TABLE job ADD tenant text COLLATE "C", ADD settings jsonb;
ALTER TABLE event ADD tenant text COLLATE "C";
ALTER FOREIGN TABLE job_scan ADD tenant text;
ALTER TYPE running_job ADD ATTRIBUTE tenant text;
ALTER TABLE subscription ADD kept_topics int[];
ALTER TABLE history ADD result_id bigint;
ALTER TABLE schedule ALTER command DROP NOT NULL, ADD time_zone text, ADD catch_up text,
    ADD payload jsonb, ADD options jsonb, ADD settings jsonb;
ALTER TABLE relay_offset ADD last_record bigint, ADD halted text;
ALTER TYPE relay_message ADD ATTRIBUTE tenant bytea;

-- These predicates differ from the old ones only for states that no row has yet.
-- So the indexes keep their entries, and get the predicates from empty models.
CREATE TABLE model (LIKE job);
CREATE INDEX model_expiry ON model (id) WHERE expires_at IS NOT NULL AND state NOT BETWEEN 6 AND 8;
CREATE INDEX model_unique ON model (id) WHERE unique_key IS NOT NULL AND state NOT BETWEEN 7 AND 8;
CREATE INDEX model_order ON model (id) WHERE ordering_key IS NOT NULL AND state <> 8;
UPDATE pg_catalog.pg_index i SET indpred = m.indpred
  FROM pg_catalog.pg_index m, pg_catalog.unnest('{expiry,unique,order}'::text[]) name
 WHERE i.indexrelid = ('job_' || name)::regclass::oid
   AND m.indexrelid = ('model_' || name)::regclass::oid;
DROP TABLE model;

ALTER TYPE running_job ADD ATTRIBUTE checkpoint jsonb, ADD ATTRIBUTE woken_by text,
    ADD ATTRIBUTE signal jsonb;
ALTER FOREIGN TABLE job_scan ADD checkpoint jsonb, ADD started_at timestamptz, ADD attempted_by text;
ALTER TABLE job ADD started_at timestamptz, ADD attempted_by text;
ALTER TABLE event ADD started_at timestamptz, ADD attempted_by text;
ALTER TABLE history ADD attempted_by text;

DROP FUNCTION cluster_route;

-- @install

ALTER TYPE backoff SET (RECEIVE = backoff_recv, SEND = backoff_send);
ALTER TYPE role_ref SET (RECEIVE = role_ref_recv, SEND = role_ref_send);

SELECT update_grant(name::regclass, NULL, statement, statement)
  FROM unnest('{object_id, job_id}'::text[]) name,
       format('GRANT SELECT ON SEQUENCE %I TO PUBLIC', name) statement;

-- The relay writes these with next_offset, whose grants a DBA may have changed.
SELECT update_grant('relay_offsets', name, update_grants_like(attacl, 'UPDATE', what),
                    format('GRANT %s TO PUBLIC', what))
  FROM pg_catalog.pg_attribute, unnest('{last_record, halted}'::name[]) name,
       format('UPDATE (%I) ON relay_offsets', name) what
 WHERE attrelid = 'relay_offsets'::regclass::oid AND attname = 'next_offset';

-- The stored arrays of type job[] are valid values of job_pack.  ALTER TABLE would
-- rewrite them all, since no cast from an array may be declared binary.
UPDATE pg_catalog.pg_attribute SET atttypid = 'job_pack'::regtype, attndims = 0
 WHERE attrelid = 'history'::regclass::oid AND attname = 'jobs';
UPDATE pg_catalog.pg_depend SET refobjid = 'job_pack'::regtype
 WHERE classid = 'pg_catalog.pg_class'::regclass::oid AND objid = 'history'::regclass::oid
   AND refclassid = 'pg_catalog.pg_type'::regclass::oid AND refobjid = 'job[]'::regtype::oid;

SELECT convert_failures();

-- On Citus each node converts its own copy; the others are not updated yet.
ALTER TABLE subscription DISABLE TRIGGER send;
SELECT convert_subscriptions();
ALTER TABLE subscription ENABLE TRIGGER send;

SELECT convert_schedule(name, EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'pg_cron'))
  FROM schedule;
