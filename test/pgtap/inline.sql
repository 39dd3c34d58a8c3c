-- dispatch and try_now, which run handlers in the caller's transaction.

SELECT create_queue('left', 'work'), create_queue('right', 'work');
SELECT enqueue('left', '9', priority => 9), enqueue('left', '1', priority => 1),
       enqueue('right', '5', priority => 5);
SELECT is(drain(NULL), '9 5 1', 'the first dispatch of a session goes by priority across queues');

SELECT create_queue('q', 'work'), create_queue('r', 'work'), create_queue('pull'),
       create_queue('foreign', 'work', owner => 'alice');

BEGIN;
SELECT enqueue('q', '"uncommitted"');
SELECT drain('q') AS ran \gset
ROLLBACK;
SELECT is(:'ran'::text, 'uncommitted', 'dispatch runs the uncommitted jobs of its transaction');

SELECT enqueue_batch('q', numbers(1, 5));
BEGIN;
SELECT dispatch('q');
ROLLBACK;
SELECT is(states_in('q'), 'ready ready ready ready ready', 'a rollback undoes it');
SELECT is(dispatch('q', max_jobs => 2), 2, 'max_jobs stops it');
SELECT is(drain('q'), '1 2 3 4 5', 'and the rest wait');

SELECT enqueue('q', '"low"'), enqueue('r', '"high"', priority => 5), enqueue('q', '"top"', priority => 9),
       enqueue('pull'), enqueue('foreign');
SELECT is(drain(NULL), 'top high low', 'with no queue it runs all the caller''s, by priority');
SELECT is(states_in('pull') || ' ' || states_in('foreign'), 'ready ready', 'and no others');

SELECT enqueue('q', doing($$SELECT enqueue('q', doing('SELECT 1'))$$));
SELECT is(dispatch('q'), 1, 'jobs that handlers enqueue wait for the next call');
SELECT drain('q');

SELECT enqueue('q', doing('CREATE TABLE clock AS SELECT now()'), delay => '1 day');
SELECT dispatch('q', as_of => later('2 days')), take_runs();
SELECT ok(now < now(), 'as_of does not change now()') FROM clock;

CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
SELECT enqueue('q', doing('INSERT INTO child VALUES (1)')) AS orphan,
       enqueue('q', doing('INSERT INTO child VALUES (1); INSERT INTO parent VALUES (1)')) AS both,
       dispatch('q'), take_runs() \gset
SELECT is(words((state_of(:orphan), code_of(:orphan), state_of(:both))), 'retrying 23503 done',
          'deferred constraints are checked after each job');
SELECT cancel(:orphan);
SELECT throws_ok($$INSERT INTO child VALUES (2); SELECT fate_of('q', '1')$$, '23503', NULL,
                 'a violation of the caller''s own is raised, not blamed on a job');
BEGIN;
SELECT fate_of('q', '1');
SELECT lives_ok('INSERT INTO child VALUES (3)', 'constraints are deferred again afterwards');
INSERT INTO parent VALUES (3);
COMMIT;
SELECT take_runs();

SELECT enqueue('q', doing('SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(600)')) AS id \gset
CREATE FUNCTION is_cancelled() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN dispatch('q') < 0;
EXCEPTION WHEN query_canceled THEN
    RETURN true;
END
$$;
SELECT ok(is_cancelled(), 'cancelling the caller stops dispatch');
SELECT is(words((state, attempts)), 'ready 0', 'and costs the job nothing') FROM job(:id);
SELECT cancel(:id);

SELECT refuses($$dispatch('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$dispatch('foreign')$$, '42501', 'foreign');
SELECT refuses($$dispatch('pull')$$, '55000', 'pull');
SELECT refuses($$dispatch('q', max_jobs => -1)$$, '22023', 'max_jobs');
SELECT refuses($$dispatch('q', as_of => 'infinity')$$, '22023', 'as_of');

-- try_now
SELECT gives($$SELECT done, result, error FROM try_now('q', '{"return": 7}')$$, 'true 7 -',
             'try_now runs the handler');
SELECT is(drain('q'), '{"return": 7}', 'once, and leaves nothing to run');

ALTER SEQUENCE starts RESTART;
SELECT gives($$SELECT done, error FROM try_now('q', doing('SELECT 1 / (currval(''starts'') / 3)'))$$,
             'true -', 'it retries inline');
SELECT is(count(*)::int, 1, 'undoing the tries that failed') FROM ran;
SELECT take_runs();

ALTER SEQUENCE starts RESTART;
SELECT * FROM try_now('q', '{"fail": "22012"}', key => 'k', priority => 4, delay => '1 hour') \gset
SELECT is(words((:'done'::boolean, :'error'::text, currval('starts'))), 'false boom 3',
          'three times by default');
SELECT is(words((key, priority, run_at > later('59 min'), finished_at)), 'k 4 true -',
          'then it enqueues the job, with the options') FROM job(:job_id);

ALTER SEQUENCE starts RESTART;
SELECT clock_timestamp() AS t \gset
SELECT try_now('q', '{"fail": "22012"}', inline_attempts => 2, inline_backoff => fixed_backoff('50ms'),
               delay => '1 hour');
SELECT ok(currval('starts') = 2 AND clock_timestamp() - :'t' >= '50ms', 'inline_attempts and inline_backoff');

SELECT alter_queue('r', retry_on => '{40001}');
SELECT throws_ok($$SELECT try_now('r', '{"fail": "22012"}')$$, '22012', 'boom',
                 'an error that the queue would not retry is raised');
SELECT throws_ok($$SELECT try_now('r', doing('SELECT give_up(''no'')'))$$, 'RQ001', NULL, 'so is give_up');

SELECT pause_queue('r');
SELECT is(words((done, state_of(job_id), take_runs())), 'false ready ', 'a paused queue gets the job at once')
  FROM try_now('r', '1');
SELECT create_queue('limited', 'work', rate_limit => 1, rate_period => '1 hour');
SELECT is(words(((try_now('limited')).done, (try_now('limited')).done)), 'true false',
          'so does one at its limit');
SELECT take_runs();

SELECT enqueue('q', '"head"', ordering_key => 'o', delay => '1 min');
SELECT ok(NOT done, 'try_now does not overtake within an ordering key')
  FROM try_now('q', '"next"', ordering_key => 'o');
SELECT is(drain('q', later('2 min')), 'head next', 'it queues up');
SELECT enqueue('q', '"holder"', unique_key => 'u') AS id \gset
SELECT is(words((done, job_id)), 'false ' || :id, 'nor run what a unique key already holds')
  FROM try_now('q', '"double"', unique_key => 'u');

SELECT refuses($$try_now(NULL)$$, '22004', 'queue');
SELECT refuses($$try_now('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$try_now('foreign')$$, '42501', 'foreign');
SELECT refuses($$try_now('pull')$$, '55000', 'pull');
SELECT refuses($$try_now('q', inline_attempts => -1)$$, '22023', 'inline_attempts');
