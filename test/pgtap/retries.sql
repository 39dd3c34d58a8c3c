-- Failures: waits, which errors are retried, time-outs, dead letters and on_dead.

SELECT create_queue('q', 'work', max_attempts => 4, backoff => linear_backoff('60s'));
SELECT enqueue('q', '{"fail": "22012"}', key => 'k', headers => '{"h": 1}') AS id \gset
\set waiting 'SELECT state, attempts, to_char(run_at, ''HH24:MI''), last_error FROM jobs WHERE id = ' :id

SELECT is(dispatch('q', as_of => '2100-01-01 21:00'), 1, 'dispatch counts a failed attempt');
SELECT gives(:'waiting', 'retrying 1 21:01 boom', 'the wait counts from the failure');
SELECT is(take_runs(), '', 'the writes of a failed attempt are undone');
SELECT is(dispatch('q', as_of => '2100-01-01 21:00:59.999'), 0, 'no retry starts early');
SELECT dispatch('q', as_of => '2100-01-01 21:01');
SELECT gives(:'waiting', 'retrying 2 21:03 boom', 'the second wait is longer');
SELECT dispatch('q', as_of => '2100-01-01 21:10');
SELECT gives(:'waiting', 'retrying 3 21:13 boom', 'a late attempt moves the next');
SELECT dispatch('q', as_of => '2100-01-01 21:13');
SELECT gives($$SELECT id, queue, key, attempts, sqlstate, last_error, payload, headers FROM dead_letters$$,
             :id || ' q k 4 22012 boom {"fail": "22012"} {"h": 1}', 'max_attempts counts the first run');
SELECT is(dispatch('q', as_of => '2200-01-01'), 0, 'a dead job does not run');
SELECT is(state_of(:id), 'dead', 'and is not dropped');
SELECT gives($$SELECT event, attempt, key, sqlstate, message, detail, context LIKE '%work(jsonb)%'
                 FROM job_events ORDER BY attempt$$,
             'failed 1 k 22012 boom some detail true | failed 2 k 22012 boom some detail true | '
             'failed 3 k 22012 boom some detail true | dead 4 k 22012 boom some detail true',
             'each failure is logged');
SELECT gives('SELECT queue, sqlstate, message, failures, jobs, deaths, example_job_id FROM error_summary',
             'q 22012 boom 4 1 1 ' || :id, 'error_summary groups them');

SELECT enqueue('q', '{"fail": "22012"}', max_attempts => 2, backoff => fixed_backoff('0')) AS id \gset
SELECT is(dispatch('q'), 1, 'one dispatch gives one attempt, even with no wait');
SELECT dispatch('q');
SELECT is(words((state, attempts)), 'dead 2', 'a job can have its own max_attempts and backoff')
  FROM job(:id);

SELECT enqueue('q', '{"fail": "22012", "times": 1, "return": 5}') AS id, enqueue('q', '"behind"') \gset
SELECT is(drain('q'), 'behind', 'a failing job does not hold up the next');
SELECT drain('q', later('1 hour'));
SELECT is(words((state, attempts, result)), 'done 2 5', 'a retry can succeed') FROM job(:id);

SELECT enqueue('q', '{"fail": "22012"}', expires_at => later('30s')) AS id, dispatch('q') \gset
SELECT dispatch('q', as_of => later('1 hour'));
SELECT is(words((state, attempts)), 'expired 1', 'expires_at ends retries') FROM job(:id);

SELECT ok(state = 'retrying' AND last_error LIKE 'ééé%' AND length(last_error) < 100000,
          'a huge error message is cut at a character')
  FROM fate_of('q', jsonb_build_object('fail', '22012', 'say', repeat('é', 100000)));
SELECT is(state, 'retrying', 'a failed assertion is a failure like any other')
  FROM fate_of('q', doing('DO $$ BEGIN ASSERT false; END $$'));

-- retry_on and give_up_on
CREATE FUNCTION state_after(code text, retry_on text[], give_up_on text[]) RETURNS text
    LANGUAGE sql AS $$
    SELECT create_queue('picky', 'work', retry_on => retry_on, give_up_on => give_up_on,
                        or_replace => true);
    SELECT state FROM fate_of('picky', jsonb_build_object('fail', code))
$$;
SELECT is(state_after(code, retry_on, give_up_on), expected,
          format('%s with retry_on %L and give_up_on %L', code, retry_on, give_up_on))
  FROM (VALUES ('40001', '{40001}'::text[], NULL::text[], 'retrying'),
               ('40P01', '{40001}', NULL, 'dead'),
               ('40P01', '{40}', NULL, 'retrying'),
               ('40P01', '{" 40p01 "}', NULL, 'retrying'),
               ('40P01', '{08,Deadlock_Detected}', NULL, 'retrying'),
               ('40P01', '{transaction_rollback}', NULL, 'retrying'),
               ('AB123', '{ab}', NULL, 'retrying'),
               ('22012', '{}', NULL, 'dead'),
               ('22012', NULL, '{}', 'retrying'),
               ('22012', NULL, '{DIVISION_BY_ZERO}', 'dead'),
               ('22012', NULL, '{23}', 'retrying'),
               ('22012', '{22012}', '{22}', 'dead'),
               ('22004', NULL, '{null_value_not_allowed}', 'dead'),
               ('39004', NULL, '{null_value_not_allowed}', 'dead')
       ) v (code, retry_on, give_up_on, expected);
SELECT alter_queue('picky', retry_on => '{40001}');
SELECT is(state, 'retrying', 'retry_in is retried whatever retry_on says')
  FROM fate_of('picky', doing($$SELECT retry_in('1 day')$$));

-- timeout
SELECT create_queue('slow', 'work', timeout => '50ms');
SELECT is(words((state, attempts, code_of(id))), 'retrying 1 57014', 'overrunning is a failure')
  FROM fate_of('slow', doing('SELECT pg_sleep(600)'));
SELECT is(words((state, code_of(id))), 'retrying 57014', 'also if the handler swallows the cancel')
  FROM fate_of('slow', doing('DO $$ BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN END $$'));
SELECT lives_ok('SELECT pg_sleep(0.1)', 'the timer does not outlive the handler');

-- on_dead
SELECT create_queue('morgue', max_backlog => 1), enqueue('morgue', delay => '1 day');
SELECT create_queue('mortal', 'work', max_attempts => 1, on_dead => 'morgue');
SELECT enqueue('mortal', '{"fail": "22012"}', key => 'k', ordering_key => 'o', headers => '{"h": 1}') AS id,
       enqueue('mortal'), dispatch('mortal') \gset
SELECT payload FROM receive('morgue', 10) \gset
SELECT is(:'payload'::jsonb - '{enqueued_at,died_at}'::text[],
          jsonb_build_object('job_id', :id) || '{"queue": "mortal", "attempts": 1, "key": "k",
              "ordering_key": "o", "message_id": null, "topic": null, "resource": null,
              "payload": {"fail": "22012"}, "headers": {"h": 1}, "sqlstate": "22012", "error": "boom"}',
          'on_dead gets a job describing the dead one, whatever its max_backlog');
SELECT is(words(((:'payload'::jsonb ->> 'enqueued_at')::timestamptz, (:'payload'::jsonb ->> 'died_at')::timestamptz)),
          words((enqueued_at, died_at)), 'with its times') FROM dead_letters WHERE id = :id;

SELECT refuses($$alter_queue('mortal', on_dead => 'mortal')$$, '22023', 'mortal');
SELECT refuses($$alter_queue('morgue', on_dead => 'mortal')$$, '22023', 'mortal');
SELECT create_queue('third', on_dead => 'mortal');
SELECT refuses($$create_queue('morgue', on_dead => 'third', or_replace => true)$$, '22023', 'third');

SET retry_queue.max_payload_size = '1kB';
SELECT is(state, 'dead', 'a description too large to enqueue does not stop the death')
  FROM fate_of('mortal', jsonb_build_object('fail', '22012', 'pad', repeat('x', 950)));
RESET retry_queue.max_payload_size;
SELECT drop_queue('morgue', force => true);
SELECT is(state, 'dead', 'nor does a dropped on_dead queue') FROM fate_of('mortal', '{"fail": "22012"}');

-- A snooze commits a step, and the next starts afresh.
CREATE SEQUENCE runs;
CREATE FUNCTION in_steps() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('runs') % 3 <> 0 THEN RAISE lock_not_available; END IF;
    PERFORM snooze('1 min');
END
$$;
SELECT create_queue('steps', 'in_steps', max_attempts => 3, backoff => linear_backoff('1 hour'));
SELECT enqueue('steps') AS id \gset
SELECT dispatch('steps', as_of => later(n * interval '1 day')) FROM generate_series(1, 9) n;
SELECT is(words((state, attempts)), 'scheduled 0', 'a snooze resets the attempts') FROM job(:id);
SELECT dispatch('steps', as_of => later('10 days')), later('10 days 1 hour') AS due \gset
SELECT ok(run_at BETWEEN :'due'::timestamptz - interval '1 min' AND :'due', 'and the backoff') FROM job(:id);

SELECT create_queue('released', backoff => fixed_backoff('0'));
SELECT enqueue('released') AS id \gset
SELECT nack(receipt) FROM receive('released');
SELECT release(receipt) FROM receive('released');
SELECT is(attempts, 1, 'the release of a lease does not') FROM job(:id);
