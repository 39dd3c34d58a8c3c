--
-- From 0.1.0 to 0.2.0: the steps that update.awk cannot derive from the install
-- script.  None of them reads or rewrites the rows of jobs or history.
--

ALTER TABLE queue ADD search_path text;
ALTER TABLE subscription ADD kept_topics int[];
ALTER TABLE history ADD result_id bigint;
ALTER TABLE relay_offset ADD last_record bigint, ADD halted text;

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

-- On Citus each node converts its own copy; the others are not updated yet.
ALTER TABLE subscription DISABLE TRIGGER send;
SELECT convert_subscriptions();
ALTER TABLE subscription ENABLE TRIGGER send;
