-- schedule and unschedule, with the real pg_cron, whose database this is.

SELECT create_queue('q', 'work');
SELECT refuses($$schedule('tick', '* * * * *', 'q')$$, '55000', 'pg_cron');

SELECT NOT EXISTS (SELECT FROM pg_available_extensions WHERE name = 'pg_cron') AS no_cron \gset
\if :no_cron
    SELECT skip('pg_cron is not installed for this server');
    \quit
\endif
CREATE EXTENSION pg_cron;

-- Logical replication brings pg_cron's rows, but not its sequence.
SELECT cron.schedule('copied', '0 0 1 1 *', 'SELECT 1'), setval('cron.jobid_seq', 1, false);
SELECT accepts($$schedule('next', '0 0 1 1 *', 'q')$$);
SELECT setval('cron.jobid_seq', 1, false), activate();
SELECT lives_ok($$SELECT cron.schedule('own', '0 0 1 1 *', 'SELECT 1')$$, 'activate moves that sequence too');
SELECT unschedule('next');
DELETE FROM cron.job;

-- Runs the entries as pg_cron would on its tick.
CREATE FUNCTION tick() RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog AS $$
DECLARE
    entry record;
BEGIN
    FOR entry IN SELECT username, command FROM cron.job ORDER BY jobid LOOP
        EXECUTE format('SET LOCAL ROLE %I; %s; RESET ROLE', entry.username, entry.command);
    END LOOP;
END
$$;

SELECT schedule('it''s nightly', '0 0 29 2 *', 'q', '{"text": "it''s \\ $$ %s"}', delay => '1 hour', priority => 4,
                key => 'k''', unique_key => 'u', if_exists => 'replace', ordering_key => 'o',
                headers => '{"h": 1}', max_attempts => 2, backoff => fixed_backoff('1s'));
SELECT gives('SELECT name, cron, queue, run_as FROM schedules', 'it''s nightly 0 0 29 2 * q postgres',
             'the view shows a schedule');
SELECT tick();
SELECT gives($$SELECT state, payload ->> 'text', priority, key, unique_key, ordering_key, headers, max_attempts FROM jobs$$,
             'scheduled it''s \ $$ %s 4 k'' u o {"h": 1} 2', 'its entry enqueues with every option, as text');

SELECT schedule('it''s nightly', '0 1 29 2 *', 'q', '2');
SELECT gives('SELECT c.schedule, s.cron FROM cron.job c, schedules s', '0 1 29 2 * 0 1 29 2 *',
             'scheduling again replaces it');
BEGIN;
SELECT unschedule('it''s nightly'), schedule('other', '* * * * *', 'q');
ROLLBACK;
SELECT is(unschedule('it''s nightly'), true, 'unschedule is true if there was one');
SELECT is(unschedule('it''s nightly'), false, 'and then false');
SELECT is_empty('TABLE cron.job', 'no entry is left');

SELECT refuses($$schedule('bad', 'often', 'q')$$, '22023', 'often');
SELECT refuses($$schedule('bad', NULL, 'q')$$, '22004', 'cron');
SELECT refuses($$schedule(NULL, '* * * * *', 'q')$$, '22004', 'name');
SELECT refuses($$schedule('bad', '* * * * *', 'nowhere')$$, '42704', 'nowhere');
SELECT refuses($$schedule('bad', '* * * * *', 'q', priority => 10)$$, '22023', 'priority');
SELECT refuses($$schedule(repeat('n', 129), '* * * * *', 'q')$$, '54000', '128');
SELECT refuses($$unschedule(NULL)$$, '22004', 'name');

SELECT schedule(repeat('n', 127) || n, '0 0 29 2 *', 'q') FROM generate_series(1, 2) n;
SELECT is(count(*)::int, 2, 'long names that differ at the end are two entries') FROM cron.job;
SELECT unschedule(name) FROM schedules;

-- Rights
GRANT USAGE ON SCHEMA cron TO alice, bob;
SELECT schedule('not his', '0 0 29 2 *', 'q');
SET ROLE bob;
SELECT refuses($$schedule('his', '0 0 29 2 *', 'q')$$, '42501', 'q');
SELECT refuses($$unschedule('not his')$$, '42501');
SELECT is_empty('TABLE schedules', 'a stranger sees no schedule');
SET ROLE alice;
SELECT create_queue('hers');
SELECT refuses($$schedule('not his', '0 0 29 2 *', 'hers')$$, '42501');
SELECT schedule('hers', '0 0 29 2 *', 'hers');
RESET ROLE;
SELECT gives('SELECT username FROM cron.job ORDER BY 1', 'alice | postgres', 'an entry runs as its maker');

SELECT schedule(repeat('n', 60), '0 0 29 2 *', 'q');
SELECT substring(jobname FROM '[0-9a-f]{40}') AS hash FROM cron.job ORDER BY jobid DESC LIMIT 1 \gset
SET ROLE alice;
SELECT schedule(:'hash', '0 0 29 2 *', 'hers'), unschedule(:'hash');
RESET ROLE;
SELECT is(count(*)::int, 3, 'no name collides with the entry of a long one') FROM cron.job;
SELECT unschedule(repeat('n', 60));

SELECT nextval('starts') AS mine \gset
SET ROLE alice;
SELECT schedule('hers', '1 0 29 2 *', 'hers', '{"a": 1}', priority => 2);
SELECT is(lastval(), :mine::bigint, 'schedule leaves lastval() alone');
SELECT command AS original, string_agg(d, ' ') AS script FROM schedules, definitions() d GROUP BY 1 \gset
SELECT unschedule('hers');
:script
SELECT is(cron || command, '1 0 29 2 *' || :'original', 'definitions() makes it again') FROM schedules;
RESET ROLE;
REASSIGN OWNED BY alice TO bob;
SELECT gives($$SELECT run_as, username FROM schedules, cron.job WHERE name = 'hers' AND jobname ~ 'hers'$$,
             'bob bob', 'REASSIGN OWNED moves a schedule');

-- Nothing is left to fail.
SELECT cron.schedule('unrelated', '0 0 29 2 *', 'SELECT 1');
SELECT drop_queue('hers');
SELECT is(count(*)::int, 2, 'dropping a queue removes its entries, whoever made them') FROM cron.job;
SET client_min_messages = warning;
DROP EXTENSION retry_queue CASCADE;
SELECT is(array_agg(jobname::text), '{unrelated}', 'so does dropping the extension') FROM cron.job;
