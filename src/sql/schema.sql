\echo Use "CREATE EXTENSION retry_queue" to load this file. \quit

-- Whoever owns the schema can replace what is in it.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
              FROM pg_catalog.pg_namespace n
              JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
             WHERE n.nspname OPERATOR(pg_catalog.=) 'retry_queue') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "retry_queue" is owned by a role that is not a superuser',
            HINT = 'Drop or rename the schema, then create the extension again.';
    END IF;
END
$$;

