-- One role's calls do not reach into another's queues.  alice owns q; bob has no right to it.

GRANT EXECUTE ON FUNCTION create_queue TO bob;
SET ROLE alice;
CREATE FUNCTION hers(jsonb) RETURNS text RETURN 'hers';
SELECT create_queue('q', 'work'), create_queue('overloaded', 'hers'), create_queue('pull');
SELECT fate_of('q', '{"fail": "22012", "say": "secret"}');
CREATE FUNCTION tick() RETURNS int SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    RETURN retry_queue.dispatch('q');
SELECT grant_queue('pull', 'bob', 'consume'), enqueue('pull', delay => '1 day');
RESET ROLE;

SELECT is_empty($$SELECT relname FROM pg_class
                   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind IN ('r', 'v', 'f')
                     AND has_table_privilege('bob', oid, 'UPDATE, DELETE, TRUNCATE')$$,
                'no relation gives everyone a right that allows LOCK TABLE');

SET ROLE bob;
CREATE TABLE deferred (n int);
CREATE FUNCTION note_role() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN INSERT INTO public.ran DEFAULT VALUES; RETURN NULL; END $$;
CREATE CONSTRAINT TRIGGER note AFTER INSERT ON deferred INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION note_role();
BEGIN;
INSERT INTO deferred VALUES (1);
SELECT tick();
COMMIT;
SELECT gives('SELECT who FROM ran', 'bob', 'dispatch does not fire the caller''s triggers as a definer');

CREATE FUNCTION plan_for(guess text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE format('EXPLAIN (ANALYZE, TIMING off, SUMMARY off, BUFFERS off, FORMAT json)
                    SELECT * FROM job_events WHERE message = %L', guess) INTO plan;
    RETURN replace(plan, guess, '');
END
$$;
SELECT is(plan_for('secret'), plan_for('wrong'), 'EXPLAIN ANALYZE does not confirm a guess at an error');

SELECT create_queue('his', 'work');
SELECT enqueue('his', doing($$SELECT FROM receive('pull')$$)) AS id, dispatch('his', as_of => later('2 days')) \gset
SELECT is(code_of(:id), '42501', 'as_of does not move the clock of another''s queue');

CREATE FUNCTION hers(n int) RETURNS text RETURN 'his';
SET ROLE alice;
SELECT is(result, '"hers"', 'a stranger''s overload does not displace a handler') FROM fate_of('overloaded', '{"n": 1}');
SELECT refuses($$alter_queue('q', keep_history => '5000000 years -1800000000 days')$$, '22023', 'keep_history');
RESET ROLE;

SELECT refuses($$create_queue('q', 'work', or_replace => true)$$, '42501', 'q');
SELECT accepts($$create_queue('q', 'work', or_replace => true, owner => 'alice')$$);

SET quote_all_identifiers = on;
SELECT create_queue('quoted', 'public.hers(jsonb)');
RESET quote_all_identifiers;
SELECT is(state, 'done', 'a stored handler does not depend on quote_all_identifiers') FROM fate_of('quoted', '1');

CREATE ROLE loader IN ROLE pg_write_all_data, pg_read_all_data;
SET ROLE loader;
SELECT throws_ok($$UPDATE retry_queue.queue SET owner = 'postgres'$$, '42501', NULL,
                 'pg_write_all_data cannot change whom a handler runs as');
RESET ROLE;

ANALYZE retry_queue.event;
SELECT is_empty($$SELECT attname FROM pg_stats
                   WHERE schemaname = 'retry_queue' AND tablename = 'event'
                     AND attname IN ('key', 'message', 'detail', 'context')$$,
                'the planner has no statistics that could tell of a job''s text');

BEGIN;
DROP EXTENSION retry_queue CASCADE;
DROP SCHEMA retry_queue;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO bob;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO bob;
CREATE EXTENSION retry_queue;
SELECT is_empty($$SELECT relname FROM pg_class
                   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind IN ('r', 'v', 'f')
                     AND has_table_privilege('bob', oid, 'UPDATE, DELETE, TRUNCATE')$$,
                'default privileges reach none of the extension''s relations');
SELECT ok(NOT has_schema_privilege('bob', 'retry_queue', 'CREATE'), 'nor its schema');
COMMIT;
