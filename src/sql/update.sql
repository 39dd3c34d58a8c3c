\echo Use "ALTER EXTENSION retry_queue UPDATE" to load this file. \quit

--
-- The tools of every update script, which update_finish removes again.  They are
-- not temporary objects, because Citus must be able to prepare the transaction.
--

CREATE TABLE update_existing AS
SELECT 'relation' AS kind, relname AS name
  FROM pg_catalog.pg_class WHERE relnamespace = 'retry_queue'::regnamespace::oid
UNION ALL
SELECT 'type', typname
  FROM pg_catalog.pg_type WHERE typnamespace = 'retry_queue'::regnamespace::oid
UNION ALL
SELECT 'function', proname
  FROM pg_catalog.pg_proc WHERE pronamespace = 'retry_queue'::regnamespace::oid;

CREATE FUNCTION update_if_new(kind text, name text, statement text) RETURNS void
    LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM update_existing e WHERE e.kind = $1 AND e.name = $2) THEN
        EXECUTE statement;
    END IF;
END
$$;

-- The names and types of a function's arguments that have one of these modes.
CREATE FUNCTION update_arguments(f oid, modes "char"[]) RETURNS text LANGUAGE sql AS $$
SELECT coalesce(string_agg(format('%s %s,', quote_nullable(a.name), a.type), '' ORDER BY a.n), '')
  FROM pg_proc p,
       unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargnames, p.proargmodes)
           WITH ORDINALITY a (type, name, mode, n)
 WHERE p.oid = f AND coalesce(a.mode, 'i') = ANY (modes)
$$;

-- Replaces a function by one that may have more arguments or result columns.
--
-- To the server a longer signature is another function, and dropping the old one
-- would take along its grants and whatever calls it: views, SQL-body functions,
-- policies, column defaults.  All those refer to it by OID, and they get the
-- defaults of missing arguments when they are planned.  So the new signature is
-- copied into the old function's row of pg_proc, after which CREATE OR REPLACE
-- accepts the rest and records its dependencies.
CREATE FUNCTION update_function(schema text, name text, statement text) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    qualified CONSTANT text := format('%I.%I', schema, name);
    old_function oid;
    new_function oid;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_proc
                    WHERE pronamespace = schema::regnamespace::oid AND proname = name) THEN
        EXECUTE statement;
        RETURN;
    END IF;

    old_function := qualified::regproc;
    EXECUTE format('ALTER FUNCTION %s RENAME TO update_old', qualified);
    EXECUTE statement;
    new_function := qualified::regproc;

    UPDATE pg_proc o
       SET (pronargs, pronargdefaults, proargtypes, proallargtypes, proargmodes, proargnames,
            proargdefaults)
         = (n.pronargs, n.pronargdefaults, n.proargtypes, n.proallargtypes, n.proargmodes,
            n.proargnames, n.proargdefaults)
      FROM pg_proc n
     WHERE o.oid = old_function AND n.oid = new_function
       AND (n.prorettype, n.proretset, n.provariadic) = (o.prorettype, o.proretset, o.provariadic)
       AND n.pronargs - n.pronargdefaults <= o.pronargs - o.pronargdefaults
       AND starts_with(update_arguments(n.oid, '{i,b,v}'), update_arguments(o.oid, '{i,b,v}'))
       AND starts_with(update_arguments(n.oid, '{o,b,t}'), update_arguments(o.oid, '{o,b,t}'));

    IF FOUND THEN
        EXECUTE format('DROP FUNCTION %s', qualified);
        EXECUTE format('ALTER FUNCTION %I.update_old RENAME TO %I', schema, name);
        EXECUTE statement;
    ELSE
        -- Old calls would mean something else, so fail if any depends on it.
        EXECUTE format('DROP FUNCTION %I.update_old', schema);
        DELETE FROM update_existing e WHERE e.kind = 'function' AND e.name = $2;
    END IF;
END
$$;

-- Takes back what ALTER DEFAULT PRIVILEGES has granted on new tables and views.
CREATE FUNCTION update_undo_default_privileges() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM update_if_new('relation', name, format('REVOKE ALL ON %I FROM %s', name, grantee))
       FROM (SELECT DISTINCT c.relname::text AS name,
                    CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS grantee
               FROM pg_class c, aclexplode(c.relacl) a
              WHERE c.relnamespace = 'retry_queue'::regnamespace::oid
                AND a.grantee <> c.relowner) g;
END
$$;

-- Replaces the ACL of a relation, or of its column "col", and returns the old one.
CREATE FUNCTION update_swap_acl(relation oid, col int, acl aclitem[]) RETURNS aclitem[]
    LANGUAGE sql AS $$
WITH r AS (UPDATE pg_class n SET relacl = acl FROM pg_class o
            WHERE n.oid = relation AND o.oid = relation AND col = 0 RETURNING o.relacl),
     c AS (UPDATE pg_attribute n SET attacl = acl FROM pg_attribute o
            WHERE (n.attrelid, n.attnum, o.attrelid, o.attnum) = (relation, col, relation, col)
           RETURNING o.attacl)
TABLE r UNION ALL TABLE c
$$;

-- Every GRANT that meets or makes a user's privileges must go through this.
--
-- In a script, GRANT records the object's whole ACL as the extension's own, which
-- dumps leave out and DROP ROLE does not clean.  So after the "actual" statements,
-- the one that a fresh installation has is run on the ACL that was recorded before,
-- and leaves the right record.
CREATE FUNCTION update_grant(relation regclass, column_name name, actual text, fresh text)
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    col CONSTANT int := coalesce(
        (SELECT attnum FROM pg_attribute WHERE attrelid = relation::oid AND attname = column_name), 0);
    acl aclitem[] := (SELECT initprivs FROM pg_init_privs
                       WHERE (classoid, objoid, objsubid) = ('pg_class'::regclass::oid, relation::oid, col));
BEGIN
    EXECUTE actual;
    acl := update_swap_acl(relation, col, acl);
    EXECUTE fresh;
    PERFORM update_swap_acl(relation, col, acl);
END
$$;

-- The statements that grant "what" to the roles that have a privilege in an ACL.
CREATE FUNCTION update_grants_like(acl aclitem[], privilege text, what text) RETURNS text
    LANGUAGE sql AS $$
SELECT coalesce(string_agg(format('GRANT %s TO %s %s;', what,
                                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                                  CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END), ''), '')
  FROM aclexplode(acl) WHERE privilege_type = privilege
$$;

-- A role that may read "job" may read the new tables and sequences, or its dumps
-- would fail.  A grant to the owner stands for the none of a fresh installation.
CREATE FUNCTION update_admit_readers() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM update_grant(c.oid, NULL, grants,
                         format('GRANT SELECT ON %I TO %s', c.relname, c.relowner::regrole))
       FROM pg_class c, pg_class job,
            update_grants_like(job.relacl, 'SELECT', format('SELECT ON %I', c.relname)) grants
      WHERE job.oid = 'job'::regclass::oid AND c.relnamespace = job.relnamespace
        AND c.relkind IN ('r', 'S') AND grants <> ''
        AND c.relname NOT IN (SELECT name FROM update_existing WHERE kind = 'relation');
END
$$;

-- A script may replace only what belongs to its extension, which the objects
-- that cluster_setup makes do not.  "action" is ADD or DROP.
CREATE FUNCTION update_cluster_membership(action text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    object text;
BEGIN
    FOR object IN
        SELECT format('VIEW %s', oid::regclass) FROM pg_class
         WHERE relnamespace = 'retry_queue_cluster'::regnamespace::oid AND relkind = 'v'
        UNION ALL
        SELECT format('FUNCTION %s', oid::regprocedure) FROM pg_proc
         WHERE pronamespace = 'retry_queue_cluster'::regnamespace::oid AND prokind = 'f'
    LOOP
        EXECUTE format('ALTER EXTENSION retry_queue %s %s', action, object);
    END LOOP;
END
$$;

CREATE FUNCTION update_finish() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM update_admit_readers();

    -- Citus runs the update on every node, and passes on none of its statements.
    -- The functions keep their OIDs, and so stay distributed.
    IF cluster_is_set_up() THEN
        PERFORM update_cluster_membership('ADD');
        PERFORM cluster_make_views();
        PERFORM update_function('retry_queue_cluster', f.name, f.definition)
           FROM pg_attribute a, cluster_functions(format_type(a.atttypid, NULL)) f
          WHERE a.attrelid = 'retry_queue_cluster.tenant'::regclass::oid AND a.attnum = 1;
        PERFORM update_cluster_membership('DROP');
    END IF;

    DROP FUNCTION update_if_new, update_arguments, update_function,
        update_swap_acl, update_grant, update_grants_like, update_admit_readers,
        update_undo_default_privileges, update_cluster_membership, update_finish;
    DROP TABLE update_existing;
END
$$;

