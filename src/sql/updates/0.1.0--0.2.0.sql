--
-- From 0.1.0 to 0.2.0: the steps that update.awk cannot derive from the install
-- script.  None of them reads or rewrites the rows of jobs or history.
--

ALTER TABLE queue ADD search_path text;
ALTER TABLE subscription ADD format smallint;
ALTER TABLE history ADD result_id bigint;
ALTER TABLE relay_offset ADD last_record bigint, ADD halted text;

DROP FUNCTION cluster_route;

-- @install

ALTER TYPE backoff SET (RECEIVE = backoff_recv, SEND = backoff_send);
ALTER TYPE role_ref SET (RECEIVE = role_ref_recv, SEND = role_ref_send);

GRANT SELECT ON SEQUENCE object_id, job_id TO pg_database_owner;
GRANT UPDATE (last_record, halted) ON relay_offsets TO PUBLIC;

-- The stored arrays of type job[] are valid values of job_pack.  ALTER TABLE would
-- rewrite them all, since no cast from an array may be declared binary.
UPDATE pg_catalog.pg_attribute SET atttypid = 'job_pack'::regtype, attndims = 0
 WHERE attrelid = 'history'::regclass::oid AND attname = 'jobs';
UPDATE pg_catalog.pg_depend SET refobjid = 'job_pack'::regtype
 WHERE classid = 'pg_catalog.pg_class'::regclass::oid AND objid = 'history'::regclass::oid
   AND refclassid = 'pg_catalog.pg_type'::regclass::oid AND refobjid = 'job[]'::regtype::oid;

-- On Citus each node converts its own copy; the others are not updated yet.
ALTER TABLE subscription DISABLE TRIGGER send;
SELECT convert_subscriptions();
ALTER TABLE subscription ENABLE TRIGGER send;
