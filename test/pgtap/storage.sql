-- Shared results, the encoding of history, and others' DDL.

SELECT create_queue('q'), create_topic('t');

-- Repeated deployments use no ids.
SELECT last_value AS object_id FROM object_id \gset
SELECT create_queue('q', or_replace => true), create_topic('t', or_replace => true)
  FROM generate_series(1, 10);
SELECT is(last_value, :object_id::bigint, 'or_replace uses no id') FROM object_id;

-- A sequence that is set back is moved past the stored ids.
SELECT enqueue_batch('q', numbers(1, 10));
SELECT setval('job_id', 1);
SELECT is(enqueue('q'), 11::bigint, 'no id of a waiting job is given again');
SELECT ack_batch(ARRAY(SELECT receipt FROM receive('q', 100)));
ALTER SEQUENCE job_id RESTART;
SELECT nextval('job_id');
SELECT is(enqueue('q'), 12::bigint, 'nor one in history');
ALTER SEQUENCE object_id RESTART;
SELECT accepts($$create_queue('after restart'), create_topic('after restart')$$);
SELECT is(count(DISTINCT id), 4::bigint, 'nor that of a queue or topic')
  FROM (SELECT id FROM queue UNION ALL SELECT id FROM topic) o;
SELECT setval('job_id', 9223372036854775800);
SELECT throws_ok($$SELECT enqueue('q')$$, '2200H', NULL, 'ids do not wrap around');
SELECT setval('job_id', 100);

-- A result that belongs to a whole call is stored once, until its last job goes.
CREATE FUNCTION report(jsonb[]) RETURNS jsonb LANGUAGE sql AS
    'SELECT to_jsonb(string_agg(md5(n::text), '''')) FROM generate_series(1, 3000) n';
SELECT create_queue('batch', 'report');
SELECT enqueue_batch('batch', numbers(1, 60),
                     keys => ARRAY(SELECT CASE WHEN n % 3 = 0 THEN n::text END FROM generate_series(1, 60) n));
SELECT dispatch('batch');
CREATE VIEW stored AS
SELECT (SELECT count(*) FROM jobs WHERE queue = 'batch' AND result = report(NULL)) AS jobs,
       (SELECT count(*) FROM retry_queue.result) AS results,
       (SELECT count(results) FROM history) AS copies;
SELECT gives('TABLE stored', '60 1 0', 'each job shows the one stored result');
SELECT purge('batch', 'done', max_jobs => 1);
SELECT gives('TABLE stored', '59 1 0', 'a pack that loses a job keeps it');
SELECT purge('batch', 'done', max_jobs => 58);
SELECT gives('TABLE stored', '1 1 0', 'and so does the last job');
SELECT purge('batch', 'done');
SELECT gives('TABLE stored', '0 0 0', 'which takes it along');
SELECT enqueue_batch('batch', numbers(1, 2)), dispatch('batch');
SELECT drop_queue('batch');
SELECT is(count(*), 0::bigint, 'so does drop_queue') FROM retry_queue.result;

-- History survives columns being appended to "job".
SELECT enqueue('q', '{"a": "\"é\\"}', key => 'NULL', backoff => fixed_backoff('1s'));
SELECT ack_batch(ARRAY(SELECT receipt FROM receive('q', 100)));
CREATE TABLE shown AS SELECT j::text AS line FROM jobs j;
CREATE TABLE dumped AS SELECT last_id, jobs::text FROM history;
\set v1 '{"(7,2026-01-01,2026-01-01,2026-01-01,2026-01-01,1,1,0,0,0,0,0,1,,,,k,,,,,,,oops)"}'
BEGIN;
ALTER TABLE retry_queue.job ADD novelty text;
CREATE TABLE widened AS
SELECT h.jobs::text AS stored, d.jobs::job_pack::text AS restored, :'v1'::job_pack::text AS v1
  FROM history h JOIN dumped d USING (last_id);
SELECT bool_and(stored = restored AND stored LIKE '%,NULL}}') AS alike, min(v1) AS v1_widened FROM widened \gset
ROLLBACK;
SELECT ok(:'alike', 'stored and dumped packs gain a NULL column');
SELECT alike(:'v1_widened'::text, '%,k,NULL,NULL,NULL,NULL,NULL,NULL,oops,NULL%}}', 'and so does a dump of 0.1.0');
SELECT refuses(format('%L::job_pack', :'v1_widened'::text), '22P02', 'more columns');

UPDATE history h SET jobs = regexp_replace(d.jobs, ',NULL}', '}', 'g')::job_pack
  FROM dumped d WHERE d.last_id = h.last_id;
SELECT bag_eq('SELECT j::text FROM jobs j', 'TABLE shown', 'packs that lack the last column read whole');

SELECT refuses($$'v2{{1,2026-01-01}}'::job_pack$$, '22P02', 'NOT NULL');
SELECT refuses($$'v2{}'::job_pack$$, '22P02', 'dimensions');
SELECT refuses($$'{NULL}'::job_pack$$, '22P02', 'NULL');

-- What would lose jobs is refused.
SELECT throws_ok(format('TRUNCATE retry_queue.%I', name), '0A000', NULL, 'TRUNCATE of ' || name)
  FROM unnest('{job,body,history,queue}'::text[]) name;
SELECT throws_ok(format('CREATE TRIGGER t BEFORE UPDATE ON retry_queue.%I FOR EACH ROW '
                        'EXECUTE FUNCTION suppress_redundant_updates_trigger()', name),
                 '0A000', NULL, 'a trigger on ' || name)
  FROM unnest('{job,body,history,result,event,request}'::text[]) name;
SELECT throws_ok('CREATE TABLE note (id bigint REFERENCES retry_queue.job)', '0A000', NULL,
                 'a foreign key to job');
SELECT throws_ok('ALTER ' || change, '0A000', NULL, change)
  FROM unnest(ARRAY['TABLE retry_queue.job SET UNLOGGED', 'TABLE retry_queue.relay_offset SET UNLOGGED',
                    'SEQUENCE retry_queue.job_id SET UNLOGGED',
                    'TABLE retry_queue.job ADD CHECK (priority < 1000)',
                    'TABLE retry_queue.event ADD EXCLUDE (at WITH =) WHERE (attempt < 0)',
                    'TABLE retry_queue.body ADD n int CHECK (n > 0)',
                    'TABLE retry_queue.request ADD n int NOT NULL',
                    'TABLE retry_queue.request ALTER ordering_key SET NOT NULL']) change;
SELECT lives_ok('CREATE TABLE public.history (id int PRIMARY KEY REFERENCES public.history);'
                'TRUNCATE public.history; DROP TABLE public.history', 'a namesake is left alone');

-- REASSIGN OWNED
CREATE ROLE leaver LOGIN;
GRANT EXECUTE ON FUNCTION create_queue, create_topic TO leaver;
SET ROLE leaver;
CREATE FUNCTION private(jsonb) RETURNS text RETURN current_user;
REVOKE ALL ON FUNCTION private FROM PUBLIC;
SELECT create_queue('left', 'private'), create_topic('left'), enqueue('left');
RESET ROLE;
REASSIGN OWNED BY leaver TO bob;
SELECT gives($$SELECT q.owner, t.owner AS topic FROM queues q JOIN topics t USING (name) WHERE name = 'left'$$,
             'bob bob', 'REASSIGN OWNED moves queues and topics');
SET ROLE bob;
SELECT is(dispatch('left'), 1, 'and their jobs');
SELECT is(states_in('left'), 'done', 'succeed');
RESET ROLE;

-- definitions()
SELECT drop_queue(name, force => true) FROM queues;
SELECT drop_topic(name) FROM topics;
SET ROLE alice;
SELECT create_topic('it''s'), create_queue('z morgue'),
       create_queue('a', 'work', retry_on => '{40,23505}', on_dead => 'z morgue', max_backlog => 5,
                    timeout => '1 day 2s', backoff => stepped_backoff('{1s,1h}'), own_transaction => true),
       create_queue('b', 'work', search_path => '"My schema", public'),
       grant_queue('a', 'bob', 'enqueue'), grant_topic('it''s', 'public', 'subscribe'),
       subscribe('a', 'it''s', 'r*', '$.n > 1');
RESET ROLE;
SELECT create_queue('other'), subscribe('other', 'it''s');
CREATE VIEW defined AS
SELECT v::text FROM queues v UNION ALL SELECT v::text FROM topics v
UNION ALL SELECT v::text FROM subscriptions v UNION ALL SELECT v::text FROM grants v;
CREATE TABLE original AS TABLE defined;
SELECT string_agg(d, E'\n') AS script FROM definitions() d \gset
SELECT drop_queue(name, force => true) FROM queues ORDER BY name;
SELECT drop_topic('it''s');
SET search_path = public, retry_queue;
:script
SELECT bag_eq('TABLE defined', 'TABLE original', 'definitions() makes everything again');
:script
SELECT bag_eq('TABLE defined', 'TABLE original', 'and can be repeated');
SET ROLE alice;
SELECT is(count(*) FILTER (WHERE d ~ 'other|owner|ROLE') || ' of ' || count(*), '0 of 9',
          'a role gets its own, free of its name')
  FROM definitions() d;
SET ROLE bob;
SELECT is_empty('SELECT definitions()', 'and one that only uses a queue gets none');
