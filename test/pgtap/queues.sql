-- create_queue, alter_queue and drop_queue: each option, and bad input.

CREATE VIEW options AS
SELECT name, to_jsonb(q) - '{name,owner,handler,active,paused,paused_until,pause_reason}'::text[] AS o
  FROM queues q;

SELECT create_queue('plain');
SELECT gives($$SELECT owner, handler, max_attempts, retry_on, give_up_on, timeout, on_dead,
                      keep_history, max_concurrency, rate_limit, rate_period, max_backlog,
                      reserved_workers, priority_aging, unique_for, dead_blocks_key,
                      own_transaction, durability, active, paused FROM queues$$,
    'postgres - 20 - - 00:05:00 - 24:00:00 - - 00:00:01 - 0 - 00:00:00 true false full true false',
    'the defaults');
SELECT is(backoff::text, exponential_backoff('1s', jitter => 0.1)::text, 'the default backoff')
  FROM queues;

-- Each option: set alone by create_queue, kept by alter_queue, reset, and set by alter_queue.
CREATE FUNCTION try_option(option text, value text, shown text) RETURNS SETOF text
    LANGUAGE plpgsql AS $$
DECLARE
    plain jsonb := (SELECT o FROM options WHERE name = 'plain');
    changed jsonb := plain || jsonb_build_object(option, shown::jsonb);
BEGIN
    EXECUTE format('SELECT create_queue(%L, %L, %I => %L)', 'q', 'work', option, value);
    RETURN NEXT is(o, changed, 'create_queue sets ' || option) FROM options WHERE name = 'q';
    PERFORM alter_queue('q', handler => 'work');
    RETURN NEXT is(o, changed, 'alter_queue keeps ' || option) FROM options WHERE name = 'q';
    PERFORM alter_queue('q', reset => ARRAY[option]);
    RETURN NEXT is(o, plain, 'alter_queue resets ' || option) FROM options WHERE name = 'q';
    EXECUTE format('SELECT alter_queue(%L, %I => %L)', 'q', option, value);
    RETURN NEXT is(o, changed, 'alter_queue sets ' || option) FROM options WHERE name = 'q';
    PERFORM create_queue('q', or_replace => true);
    RETURN NEXT is(o, plain, 'or_replace resets ' || option) FROM options WHERE name = 'q';
    PERFORM drop_queue('q');
END
$$;
SELECT try_option(option, value, shown) FROM (VALUES
    ('max_attempts', '3', '3'),
    ('backoff', fixed_backoff('1s')::text, to_json(fixed_backoff('1s')::text)::text),
    ('retry_on', '{40001,08}', '["40001", "08"]'),
    ('give_up_on', '{22}', '["22"]'),
    ('timeout', '2s', '"00:00:02"'),
    ('on_dead', 'plain', '"plain"'),
    ('keep_history', '0', '"00:00:00"'),
    ('max_concurrency', '2', '2'),
    ('rate_limit', '7', '7'),
    ('rate_period', '1 min', '"00:01:00"'),
    ('max_backlog', '5000000000', '5000000000'),
    ('reserved_workers', '1', '1'),
    ('priority_aging', '1 min', '"00:01:00"'),
    ('unique_for', '1 hour', '"01:00:00"'),
    ('dead_blocks_key', 'false', 'false'),
    ('own_transaction', 'true', 'true'),
    ('durability', ' RELAXED ', '"relaxed"')) v (option, value, shown);

-- Both functions refuse the same values.
SELECT refuses(format('%s, %I => %L)', call, option, value), code, naming)
  FROM (VALUES ($$create_queue('bad', 'work'$$), ($$alter_queue('plain', 'work'$$)) c (call),
       (VALUES ('max_attempts', '0', '22023', 'max_attempts'),
               ('max_attempts', '-1', '22023', '-1'),
               ('retry_on', '{no_such_condition}', '22023', 'no_such_condition'),
               ('retry_on', '{4000}', '22023', '4000'),
               ('retry_on', '{NULL}', '22004', 'retry_on'),
               ('give_up_on', '{""}', '22023', ''),
               ('timeout', '0', '22023', 'timeout'),
               ('timeout', '-1s', '22023', 'timeout'),
               ('timeout', '178000000 years', '22023', 'timeout'),
               ('on_dead', 'nowhere', '42704', 'nowhere'),
               ('keep_history', '-1s', '22023', 'keep_history'),
               ('max_concurrency', '0', '22023', 'max_concurrency'),
               ('rate_limit', '0', '22023', 'rate_limit'),
               ('rate_period', '0', '22023', 'rate_period'),
               ('max_backlog', '-1', '22023', 'max_backlog'),
               ('reserved_workers', '-1', '22023', 'reserved_workers'),
               ('priority_aging', '0', '22023', 'priority_aging'),
               ('unique_for', '-1s', '22023', 'unique_for'),
               ('durability', 'fast', '22023', 'fast'),
               ('owner', 'nobody_here', '42704', 'nobody_here')) v (option, value, code, naming);

-- Names
SELECT refuses($$create_queue(NULL)$$, '22004', 'name');
SELECT refuses($$create_queue('plain')$$, '42710', 'plain');
SELECT refuses(format('create_queue(%L)', name), '22023')
  FROM unnest(ARRAY['', ' lead', 'trail ', E'two\nlines', E'a\tb', E'a\x7fb']) name;
SELECT refuses($$create_queue(repeat('é', 64) || 'x')$$, '54000', '128');
SELECT accepts($$create_queue(repeat('é', 64))$$);
SELECT accepts($$create_queue('PLAIN')$$);
SELECT create_queue($$it's "odd"; -- \ %s$$, 'work');
SELECT enqueue($$it's "odd"; -- \ %s$$, '1');
SELECT is(drain($$it's "odd"; -- \ %s$$), '1', 'a name is only text');
SELECT accepts($x$drop_queue($$it's "odd"; -- \ %s$$)$x$);

-- alter_queue
SELECT refuses($$alter_queue('nowhere', max_attempts => 1)$$, '42704', 'nowhere');
SELECT refuses($$alter_queue(NULL)$$, '22004', 'name');
SELECT refuses($$alter_queue('plain', reset => '{colour}')$$, '22023', 'colour');
SELECT refuses($$alter_queue('plain', reset => '{NULL}')$$, '22004', 'reset');
SELECT refuses($$alter_queue('plain', timeout => '1s', reset => '{timeout}')$$, '22023', 'timeout');

SELECT create_queue('q', 'work', max_attempts => 2);
SELECT enqueue('q', '1');
SELECT alter_queue('q', reset => '{" Handler ", MAX_ATTEMPTS}');
SELECT gives($$SELECT handler, max_attempts FROM queues WHERE name = 'q'$$, '- 20',
             'reset takes any case, and can make a pull queue');
SELECT create_queue('q', 'work', or_replace => true);
SELECT is(drain('q'), '1', 'or_replace keeps the jobs');
SELECT accepts($$create_queue('fresh', or_replace => true)$$);

-- reserved_workers leaves one of the four workers shared.
SELECT accepts($$create_queue('reserved', 'work', reserved_workers => 3)$$);
SELECT accepts($$alter_queue('reserved', reserved_workers => 3)$$);
SELECT refuses($$alter_queue('reserved', reserved_workers => 4)$$, '22023', 'reserved_workers');
SELECT refuses($$alter_queue('q', reserved_workers => 1)$$, '22023', 'reserved_workers');
SELECT drop_queue('reserved');

-- Transactions
BEGIN;
SELECT create_queue('brief', 'work');
SELECT enqueue('brief', '1');
SELECT drain('brief') AS ran \gset
SELECT alter_queue('q', max_attempts => 7), drop_queue('fresh');
ROLLBACK;
SELECT is(:'ran'::text, '1', 'a queue can be used in the transaction that creates it');
SELECT refuses($$enqueue('brief')$$, '42704', 'brief');
SELECT enqueue('q') AS id \gset
SELECT is((job(:id)).max_attempts, 20, 'a rolled-back alter_queue leaves no trace');
SELECT accepts($$enqueue('fresh')$$);

-- drop_queue
SELECT refuses($$drop_queue('q')$$, '55000', 'q');
SELECT refuses($$drop_queue('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$drop_queue(NULL, missing_ok => true)$$, '22004', 'name');
SELECT accepts($$drop_queue('nowhere', missing_ok => true)$$);
SELECT enqueue('q', '{"fail": "22012"}', max_attempts => 1) AS dead \gset
SELECT drain('q');
SELECT refuses($$drop_queue('q')$$, '55000', 'q');
SELECT grant_queue('q', 'bob', 'enqueue'), subscribe('q');
SELECT drop_queue('q', force => true);
SELECT create_queue('q');
SELECT gives(format($$SELECT state_of(%s), state_of(%2$s), events_of(%2$s),
                             (SELECT count(*) FROM grants), (SELECT count(*) FROM subscriptions)$$,
                    :id, :dead),
             '- -  0 0', 'jobs, history, log, grants and subscriptions go with their queue');

-- pause_queue and resume_queue
SELECT create_queue('p', 'work'), enqueue('p', '1'), pause_queue('p', reason => 'deploy');
SELECT gives($$SELECT paused, paused_until, pause_reason FROM queues WHERE name = 'p'$$,
             'true infinity deploy', 'a pause shows in the view');
SELECT accepts($$enqueue('p', '2')$$);
SELECT is(drain('p'), '', 'a paused queue starts nothing');
SELECT resume_queue('p', reason => 'deployed');
SELECT is(drain('p'), '1 2', 'until it is resumed');
SELECT gives($$SELECT event, message, actor FROM job_events
                WHERE queue = 'p' AND job_id IS NULL ORDER BY at$$,
             'queue_paused deploy postgres | queue_resumed deployed postgres', 'both are logged');
SELECT accepts($$resume_queue('p')$$);

SELECT enqueue('p', '3'), pause_queue('p', until => later('1 hour'));
SELECT is(drain('p', later('59 min')), '', 'a pause holds until its time');
SELECT is(drain('p', later('61 min')), '3', 'and then ends by itself');
SELECT refuses($$pause_queue('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$resume_queue('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$pause_queue(NULL)$$, '22004', 'name');

-- The search_path that is kept with a handler.
CREATE FUNCTION path_of(text) RETURNS text
    RETURN (SELECT search_path FROM queues WHERE name = $1);
SELECT create_queue('path', 'work');
SELECT is(path_of('path'), NULL, 'a path from the server''s settings is not kept');
SET search_path = retry_queue, "My schema", public;
SELECT alter_queue('path', max_attempts => 2), create_queue('no handler');
SELECT is(coalesce(path_of('path'), path_of('no handler')), NULL, 'nor any, unless a handler is named');
SELECT alter_queue('path', 'work');
SELECT is(path_of('path'), 'retry_queue, "My schema", public', 'one that was SET is kept');
SELECT alter_queue('path', 'work', search_path => 'other');
SELECT is(path_of('path'), 'other', 'the argument wins');
SELECT alter_queue('path', 'work', reset => '{search_path}');
SELECT is(path_of('path'), NULL, 'and so does reset');
SELECT create_queue('path', 'work', or_replace => true);
SELECT isnt(path_of('path'), NULL, 'or_replace keeps it too');
SET search_path = '';
SELECT retry_queue.alter_queue('path', 'public.work');
RESET search_path;
SELECT is(path_of('path'), NULL, 'an empty path is not kept');
SELECT alter_queue('path', search_path => 'other'), alter_queue('path', 'work');
SELECT is(path_of('path'), NULL, 'a handler named without SET clears the path');
SELECT refuses($$alter_queue('path', search_path => 'a,,b')$$, '22023', 'search_path');

SELECT is(activate(), 0, 'activate finds nothing to do where nothing was restored');

SELECT refuses($$count(create_queue('many ' || n)) FROM generate_series(1, 10001) n$$, '54000', '10000');
SELECT accepts($$create_queue('room again'), enqueue('room again')$$);
