-- enqueue and enqueue_batch: each option, order, limits and bad input.

SELECT create_queue('q', 'work');

SELECT enqueue('q') AS id \gset
SELECT gives(format($$SELECT queue, state, priority, attempts, max_attempts, payload, key, unique_key,
                             ordering_key, headers, message_id, result, last_error, finished_at
                        FROM job(%s)$$, :id),
             'q ready 1 0 20 {} - - - - - - - -', 'the defaults');
SELECT drain('q');
SELECT ok(state = 'done' AND attempts = 1 AND finished_at >= enqueued_at, 'a job that ran is done')
  FROM job(:id);

SELECT enqueue('q', '[1, null]', priority => 7, key => 'k', unique_key => 'u', ordering_key => 'o',
               headers => '{"trace": "t"}', max_attempts => 3) AS id \gset
\set shown 'SELECT payload, priority, key, unique_key, ordering_key, headers, max_attempts FROM jobs WHERE id = ' :id
SELECT gives(:'shown', '[1, null] 7 k u o {"trace": "t"} 3', 'the options are stored');
SELECT drain('q');
SELECT gives(:'shown', '[1, null] 7 k u o {"trace": "t"} 3', 'and kept in history');

BEGIN;
SELECT enqueue('q', '"rolled back"');
ROLLBACK;
BEGIN;
SELECT enqueue('q', '"before"');
SAVEPOINT s;
SELECT enqueue('q', '"undone"');
ROLLBACK TO s;
SELECT enqueue('q', '"after"');
COMMIT;
SELECT is(drain('q'), 'before after', 'a job exists exactly when its transaction commits');

-- Time
SELECT later('1 hour') AS t \gset
SELECT enqueue('q', '1', run_at => :'t') AS id \gset
SELECT is(state_of(:id), 'scheduled', 'a job for later is scheduled');
SELECT is(drain('q', :'t'::timestamptz - '1 microsecond'::interval), '', 'it does not start early');
SELECT is(drain('q', :'t'), '1', 'it starts at run_at');

BEGIN;
SELECT pg_sleep(0.02);
SELECT clock_timestamp() AS t \gset
SELECT enqueue('q', '2', delay => '10 min') AS id \gset
SELECT ok(run_at - '10 min'::interval BETWEEN :'t' AND clock_timestamp(),
          'delay counts from the call, not from the start of the transaction') FROM job(:id);
COMMIT;
SELECT cancel(:id);

SELECT enqueue('q', '"late"', run_at => later('2 hours'), expires_at => later('3 hours')) AS late,
       enqueue('q', '"in time"', expires_at => later('5 hours')) \gset
SELECT is(drain('q', later('4 hours')), 'in time', 'a job does not start after expires_at');
SELECT is(state_of(:late) || ', ' || events_of(:late), 'expired, expired', 'it expires, and is logged');

-- Order
SELECT enqueue('q', to_jsonb(name), priority => priority)
  FROM (VALUES ('a1', NULL), ('b0', 0), ('c9', 9), ('d1', 1), ('e5', 5), ('f9', 9)) v (name, priority);
SELECT is(drain('q'), 'c9 f9 e5 a1 d1 b0', 'higher priority first, then first come');

SELECT enqueue('q', '"third"', delay => '2 min'), enqueue('q', '"second"', delay => '1 min'),
       enqueue('q', '"first"');
SELECT is(drain('q', later('1 hour')), 'first second third', 'jobs go in the order they became due');

SELECT enqueue('q', '"first"');
SELECT enqueue('q', '"second"', run_at => '2000-01-01');
SELECT is(drain('q'), 'first second', 'a run_at in the past counts as now');

-- Batches
SELECT enqueue_batch('q', numbers(1, 3), priority => 4, keys => '{a,NULL,c}',
                     unique_keys => '{NULL,u,NULL}', ordering_keys => '{o,o,NULL}',
                     headers => '{"h": 1}', max_attempts => 2, delay => '1 min') AS ids \gset
SELECT gives(format($$SELECT payload, key, unique_key, ordering_key, priority, headers, max_attempts
                        FROM unnest(%L::bigint[]) i, job(i)$$, :'ids'),
             '1 a - o 4 {"h": 1} 2 | 2 u u o 4 {"h": 1} 2 | 3 c - - 4 {"h": 1} 2',
             'a batch returns ids in payload order, and takes parallel keys');
SELECT drain('q', later('1 hour'));
SELECT is(enqueue_batch('q', '{}'), '{}', 'an empty batch returns no ids');
SELECT cardinality(enqueue_batch('q', numbers(1, 2500)));
SELECT is(drain('q'), array_to_string(numbers(1, 2500), ' '), 'a large batch runs in order');
SELECT is(count(DISTINCT payload)::int, 2500, 'and all of it is in history')
  FROM jobs WHERE queue = 'q' AND state = 'done' AND id > (:'ids'::bigint[])[3];

SELECT refuses($$enqueue_batch('q', NULL)$$, '22004', 'payloads');
SELECT refuses($$enqueue_batch('q', '{1,NULL}')$$, '22004', 'payloads');
SELECT refuses(format($$enqueue_batch('q', '{1,2}', %I => '{a}')$$, keys), '22023', keys)
  FROM unnest('{keys,unique_keys,ordering_keys}'::text[]) keys;
SELECT refuses($$enqueue_batch('q', '{1,2}', keys => ARRAY['a', repeat('k', 1025)])$$, '54000');

-- Every function that makes jobs refuses the same options.
SELECT create_topic('t'), subscribe('q', 't');
SELECT refuses(format('%s, %s)', call, options), code, naming)
  FROM (VALUES ($$enqueue('q'$$), ($$enqueue_batch('q', '{1}'$$), ($$try_now('q'$$),
               ($$publish('t'$$), ($$* FROM publish_batch('t', '{1}'$$)) c (call),
       (VALUES ($$delay => '-1s'$$, '22023', 'delay'),
               ($$delay => '178000000 years'$$, '22023', 'delay'),
               ($$delay => '1s', run_at => now()$$, '22023', 'run_at'),
               ($$run_at => 'infinity'$$, '22023', 'run_at'),
               ($$run_at => '-infinity'$$, '22023', 'run_at'),
               ($$expires_at => '-infinity'$$, '22023', 'expires_at'),
               ($$priority => 10$$, '22023', '10'),
               ($$priority => -1$$, '22023', '-1'),
               ($$max_attempts => 0$$, '22023', 'max_attempts'),
               ($$if_exists => 'merge'$$, '22023', 'merge'),
               ($$headers => '[1]'$$, '22023', 'headers'),
               ($$headers => jsonb_build_object('h', repeat('h', 65537))$$, '54000', 'headers')
       ) v (options, code, naming);
SELECT refuses($$enqueue(NULL)$$, '22004', 'queue');
SELECT refuses($$enqueue('Q')$$, '42704', 'Q');
SELECT refuses($$enqueue(repeat('q', 100000))$$, '54000');
SELECT refuses($$enqueue_batch('nowhere', '{}')$$, '42704', 'nowhere');
SELECT refuses($$enqueue('q', if_exists => 'replace')$$, '22023', 'if_exists');
SELECT is(drain('q'), '', 'none of those left a job');

SELECT refuses($$set_config('transaction_read_only', 'on', true), enqueue('q')$$, '25006', 'read-only');

-- Sizes.  Hashes do not compress.
CREATE FUNCTION noise(bytes int) RETURNS text
    RETURN (SELECT left(string_agg(md5(n::text), ''), bytes) FROM generate_series(0, bytes / 32) n);

SELECT refuses(format($$enqueue('q', %I => noise(1025))$$, key), '54000', key)
  FROM unnest('{key,unique_key,ordering_key}'::text[]) key;
SELECT enqueue('q', to_jsonb(noise(size)), key => noise(1024), unique_key => left(size || noise(1024), 1024),
               ordering_key => noise(1024), headers => jsonb_build_object('h', noise(least(size, 65000))))
  FROM unnest('{900,1000,1900,8200,1000000}'::int[]) size;
SELECT is(md5(drain('q')),
          md5(concat_ws(' ', noise(900), noise(1000), noise(1900), noise(8200), noise(1000000))),
          'payloads of any size reach the handler, with the longest keys');
SELECT gives($$SELECT length(payload #>> '{}') a, length(headers ->> 'h') b FROM jobs
                WHERE queue = 'q' AND key = noise(1024) ORDER BY id$$,
             '900 900 | 1000 1000 | 1900 1900 | 8200 8200 | 1000000 65000', 'and are kept in history');

CREATE TABLE stored AS SELECT to_jsonb(noise(100000)) AS payload;
SELECT enqueue('q', payload) FROM stored;
DROP TABLE stored;
SELECT is(length(drain('q')), 100000, 'a payload read from a table does not depend on that table');

SELECT refuses($$enqueue('q', to_jsonb(repeat('x', 16 * 1024 * 1024 + 1)))$$, '54000', 'payload');
SET retry_queue.max_payload_size = '1kB';
SELECT refuses($$enqueue('q', to_jsonb(repeat('x', 1025)))$$, '54000', 'payload');
SELECT refuses($$enqueue_batch('q', ARRAY['1', to_jsonb(repeat('x', 1025))])$$, '54000', 'payload');
SELECT refuses($$publish('t', to_jsonb(repeat('x', 1025)))$$, '54000', 'payload');
SELECT accepts($$enqueue('q', to_jsonb(repeat('x', 1000)))$$);
RESET retry_queue.max_payload_size;

SELECT create_queue('forgetful', 'work', keep_history => '0');
SELECT enqueue('forgetful', key => 'k'), cancel(enqueue('forgetful')), dispatch('forgetful');
SELECT is(states_in('forgetful'), '', 'keep_history 0 keeps no finished job');
