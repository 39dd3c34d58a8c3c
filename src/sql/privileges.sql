-- Undo whatever ALTER DEFAULT PRIVILEGES has granted so far.  The views are
-- for everyone to read, and show each caller only what is theirs.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT format('REVOKE %s ON %s FROM %s', a.privilege_type, o.name,
                               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
          FROM (SELECT format('retry_queue.%I', relname), relowner, relacl, relkind = 'v'
                  FROM pg_class
                 WHERE relnamespace = 'retry_queue'::regnamespace::oid
                UNION ALL
                SELECT 'SCHEMA retry_queue', nspowner, nspacl, false
                  FROM pg_namespace
                 WHERE nspname = 'retry_queue') o (name, owner, acl, is_view),
               aclexplode(o.acl) a
         WHERE a.grantee <> o.owner AND NOT (o.is_view AND a.grantee = 0 AND a.privilege_type = 'SELECT')
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;

GRANT USAGE ON SCHEMA retry_queue TO PUBLIC;

-- pg_dump reads the sequences even for a dump of the schema alone.  They tell
-- no more than pg_stat_all_tables does.
GRANT SELECT ON SEQUENCE object_id, job_id TO PUBLIC;
