-- Handlers that use the interface themselves, on their own job and queue.

SELECT create_queue('q', 'work', backoff => fixed_backoff('0')), create_queue('inner', 'work'),
       create_queue('pull');

-- Runs a statement as a job, and returns the states of its queue's jobs.
CREATE FUNCTION states_after(statement text, fail boolean DEFAULT false) RETURNS text LANGUAGE sql AS $$
    SELECT drop_queue('own', force => true, missing_ok => true);
    SELECT create_queue('own', 'work', backoff => fixed_backoff('1 hour'));
    SELECT enqueue('own', doing('SELECT ' || statement) || CASE WHEN fail THEN '{"fail": "22012"}'::jsonb ELSE '{}' END,
                   unique_key => 'u', ordering_key => 'o'),
           enqueue('own', key => 'other', priority => 0);
    SELECT dispatch('own'), take_runs();
    SELECT states_in('own')
$$;

SELECT is(states_after(statement), expected, statement) FROM (VALUES
    ($$enqueue('own', unique_key => 'u')$$, 'done done ready'),
    ($$enqueue('own', unique_key => 'u', if_exists => 'replace', delay => '1 hour')$$, 'done done scheduled'),
    ($$enqueue('own', ordering_key => 'o')$$, 'done done ready'),
    ($$cancel((current_job()).id)$$, 'done done'),
    ($$cancel((current_job()).id), snooze('0')$$, 'cancelled done'),
    ($$pause_job((current_job()).id), snooze('0')$$, 'paused done'),
    ($$abort_job((current_job()).id)$$, 'done done'),
    ($$reschedule((current_job()).id, now())$$, 'retrying done'),
    ($$cancel_by_key('own', 'other')$$, 'done cancelled'),
    ($$purge('own', 'ready')$$, 'done'),
    ($$pause_queue('own')$$, 'done ready'),
    ($$alter_queue('own', reset => '{handler}')$$, 'done ready'),
    ($$dispatch('own')$$, 'done done'),
    ($$try_now('own', ordering_key => 'o')$$, 'done done ready'),
    ($$1 / (state_of((current_job()).id) = 'running')::int$$, 'done done')) v (statement, expected);

SELECT is(states_after(statement, fail => true), 'retrying done', 'a failure undoes ' || statement)
  FROM unnest(ARRAY[
    $$enqueue('own', unique_key => 'u', if_exists => 'replace')$$, $$cancel((current_job()).id)$$,
    $$cancel_by_key('own', 'other')$$, $$purge('own', 'ready')$$, $$pause_queue('own')$$,
    $$dispatch('own')$$, $$drop_queue('own', force => true)$$]) statement;

SELECT states_after($$drop_queue('own', force => true)$$);
SELECT is_empty('SELECT FROM retry_queue.history WHERE queue_id NOT IN (SELECT id FROM retry_queue.queue)',
                'dropping its own queue leaves nothing behind');

-- One handler inside another
SELECT is(words((state, take_runs() ~ 'after')), 'done true', 'current_job is the outer one again after try_now')
  FROM fate_of('q', doing($$SELECT try_now('inner', '1');
                            INSERT INTO ran (payload) SELECT '"after"' WHERE (current_job()).queue = 'q'$$));
SELECT enqueue('inner', doing('SELECT give_up()'));
SELECT is(words((state, states_in('inner'))), 'done dead', 'the inner job''s give_up is its own')
  FROM fate_of('q', doing($$SELECT dispatch('inner')$$));

CREATE FUNCTION recurse(payload jsonb) RETURNS boolean LANGUAGE sql AS
    $$ SELECT done FROM try_now('endless', payload, inline_attempts => 1) $$;
SELECT create_queue('endless', 'recurse', give_up_on => '{54001}');
SELECT is(words((state, code_of(id))), 'dead 54001', 'endless nesting is an error, not a crash')
  FROM fate_of('endless', '1');

SELECT enqueue('pull'), fate_of('q', doing($$SELECT ack(receipt) FROM receive('pull')$$) || '{"fail": "22012"}');
SELECT is(states_in('pull'), 'ready', 'a handler''s receive and ack share its fate');
