-- redrive, replay and purge, and the selection they share.

SELECT create_queue('q', 'work', max_attempts => 1), create_queue('bystander', 'work', max_attempts => 1);
SELECT fate_of('bystander', '{"fail": "22012"}'), fate_of('bystander', '0'), take_runs();

-- Jobs 1 to 4 die at 01:00 to 04:00; the odd ones say "odd".
SELECT enqueue('q', jsonb_build_object('fail', '22012', 'say', (ARRAY['even', 'odd'])[n % 2 + 1] || ' 100%'),
               key => n::text),
       dispatch('q', as_of => '2100-01-01'::timestamptz + n * interval '1 hour')
  FROM generate_series(1, 4) n;

-- The call's count and the keys of the jobs it took from the dead, all undone.
CREATE FUNCTION taken_by(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    taken text;
BEGIN
    EXECUTE 'SELECT ' || call INTO taken;
    RAISE '%: %', taken, ARRAY(SELECT n::text FROM generate_series(1, 4) n
                               EXCEPT SELECT key FROM dead_letters ORDER BY 1);
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END
$$;
SELECT is(taken_by(call || selection || ')'), expected, call || selection || ')')
  FROM (VALUES ($$redrive('q'$$), ($$purge('q', 'dead'$$)) c (call),
       (VALUES ('', '4: {1,2,3,4}'),
               ($$, since => '2100-01-01 02:00'$$, '3: {2,3,4}'),
               ($$, until => '2100-01-01 02:00'$$, '1: {1}'),
               ($$, error_like => 'odd%'$$, '2: {1,3}'),
               ($$, error_like => 'odd'$$, '0: {}'),
               ($$, error_like => '_ven 100\%'$$, '2: {2,4}'),
               ($$, error_like => ''' OR true --'$$, '0: {}'),
               ($$, max_jobs => 3$$, '3: {1,2,3}'),
               ($$, since => '2100-01-01 02:00', error_like => 'odd%', max_jobs => 1$$, '1: {3}')
       ) v (selection, expected);

SELECT refuses(format('%s, %I => NULL)', call, argument), '22004', argument)
  FROM (VALUES ($$redrive('q'$$), ($$purge('q', 'dead'$$), ($$replay('q'$$)) c (call),
       unnest('{since,until,error_like,max_jobs}'::text[]) argument;
SELECT refuses(format(call, queue), code, naming)
  FROM (VALUES ('redrive(%s)'), ($$purge(%s, 'dead')$$), ('replay(%s)')) c (call),
       (VALUES ('NULL', '22004', 'queue'), ($$'nowhere'$$, '42704', 'nowhere')) v (queue, code, naming);
SELECT refuses($$redrive('q', max_jobs => -1)$$, '22023', 'max_jobs');
SELECT refuses($$redrive('q', spread => '-1s')$$, '22023', 'spread');
SELECT refuses($$purge('q', NULL)$$, '22004', 'state');
SELECT refuses($$purge('q', 'gone')$$, '22023', 'gone');
SELECT refuses($$purge('q', 'running')$$, '22023', 'running');
SELECT refuses($$replay('q', into_queue => 'nowhere')$$, '42704', 'nowhere');
SELECT is(states_in('q'), 'dead dead dead dead', 'none of those changed anything');

SELECT redrive('q', spread => '1 hour', reason => 'mended');
SELECT ok(count(DISTINCT run_at) = 4 AND max(run_at) - min(run_at) BETWEEN '40 min' AND '1 hour'
          AND max(run_at) <= clock_timestamp() + '1 hour', 'spread spaces the jobs over that time')
  FROM jobs WHERE queue = 'q';
SELECT is(count(*)::int, 4, 'each is logged') FROM job_events WHERE event = 'redriven' AND message = 'mended';
SELECT drop_queue('q', force => true);

-- purge, state by state
SELECT create_queue('q', 'work', backoff => fixed_backoff('1 day'));
SELECT enqueue('q'), enqueue('q', '{"fail": "22012"}', ordering_key => 'o'), enqueue('q', ordering_key => 'o'),
       enqueue('q', '{"fail": "22012"}', max_attempts => 1), enqueue('q', expires_at => later('1 min')),
       cancel(enqueue('q')), pause_job(enqueue('q')), enqueue('q', delay => '1 day');
SELECT drain('q', later('1 hour')), enqueue('q');
SELECT is(states_in('q'), 'done retrying blocked dead expired cancelled paused scheduled ready',
          'a job in each state');
SELECT is(words((purge('q', upper(state)), states_in('q') ~ state)), '1 false', 'purge ' || state)
  FROM unnest('{done,blocked,retrying,dead,expired,cancelled,paused,scheduled,ready}'::text[]) state;
SELECT gives($$SELECT DISTINCT event, job_id, actor FROM job_events WHERE queue = 'q'$$,
             'purged - postgres', 'their log goes too, and the purge is logged');

SELECT enqueue_batch('q', numbers(1, 600)), drain('q');
SELECT is(purge('q', 'done', max_jobs => 333), 333::bigint, 'purge can take part of the history');
SELECT gives($$SELECT count(*), min(payload::int), max(payload::int) FROM jobs WHERE queue = 'q'$$,
             '267 334 600', 'and leaves just the rest');
SELECT is(count(job(id))::int, 267, 'each still found by id') FROM jobs WHERE queue = 'q';
SELECT purge('q', 'done');

-- replay
SELECT create_topic('t'), subscribe('q', 't'), create_queue('new_group', 'work');
SELECT publish('t', '1', 'r', 'm1', key => 'k', ordering_key => 'o', headers => '{"h": 1}', priority => 2),
       enqueue('q', '2', priority => 2), cancel(enqueue('q', '"cancelled"'));
SELECT drain('q', '2100-01-01');
SELECT enqueue('q', to_jsonb(repeat('3', 5000))), drain('q', '2100-01-02');

SELECT is(replay('q', until => '2100-01-02', into_queue => 'new_group'), 2::bigint, 'replay counts done jobs');
SELECT gives($$SELECT state, payload, topic, resource, message_id, key, ordering_key, headers, attempts
                 FROM jobs WHERE queue = 'new_group' ORDER BY id$$,
             'ready 1 t r m1 k o {"h": 1} 0 | ready 2 - - - - - - 0', 'and copies them to another queue');
SELECT is(replay('q'), 3::bigint, 'or to their own');
SELECT is(states_in('q'), 'done done cancelled done ready ready ready', 'as new jobs');
SELECT purge('q', 'done');
SELECT is(drain('q'), '1 2 ' || repeat('3', 5000), 'which run in order, and outlive the originals');
SELECT purge('q', 'done'), enqueue_batch('q', numbers(1, 600)), drain('q');
SELECT replay('q', max_jobs => 500);
SELECT is(drain('q'), array_to_string(numbers(1, 500), ' '), 'max_jobs takes the first');
SELECT is(states_in('bystander'), 'dead done', 'other queues are left alone');
