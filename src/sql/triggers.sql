--
-- The triggers on all the tables; see src/api/triggers.c.
--

CREATE FUNCTION config_changed() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_config_changed';
COMMENT ON FUNCTION config_changed IS 'internal: tells other processes of a change at commit';
REVOKE ALL ON FUNCTION config_changed FROM PUBLIC;

CREATE FUNCTION check_writer() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_check_writer';
COMMENT ON FUNCTION check_writer IS
    'internal: keeps out roles such as pg_write_all_data, which could run code as anyone';
REVOKE ALL ON FUNCTION check_writer FROM PUBLIC;

CREATE FUNCTION skip_replicated() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'rq_sql_skip_replicated';
COMMENT ON FUNCTION skip_replicated IS 'internal: keeps a logical subscriber''s queues inactive';
REVOKE ALL ON FUNCTION skip_replicated FROM PUBLIC;

CREATE TRIGGER local BEFORE INSERT ON activation
    FOR EACH ROW EXECUTE FUNCTION skip_replicated();
-- Updates run this too.
ALTER TABLE activation ENABLE REPLICA TRIGGER local;

-- Updates run this too.
DO $$
DECLARE
    configuration CONSTANT text[] := ARRAY[
        @{table.CONFIG: '%name'}];
    data CONSTANT text[] := ARRAY[
        @{table.DATA: '%name'}];
    name text;
BEGIN
    FOREACH name IN ARRAY configuration LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER changed AFTER INSERT OR UPDATE OR DELETE ON retry_queue.%1$I '
            '  FOR EACH ROW EXECUTE FUNCTION retry_queue.config_changed();'
            'ALTER TABLE retry_queue.%1$I ENABLE ALWAYS TRIGGER changed', name);
    END LOOP;
    FOREACH name IN ARRAY configuration || data LOOP
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER private BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE '
            '  ON retry_queue.%I EXECUTE FUNCTION retry_queue.check_writer()', name);
    END LOOP;
END
$$;

