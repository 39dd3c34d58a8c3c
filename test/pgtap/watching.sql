-- queue_stats, the view jobs, metrics, and the comments that \dx+ and \df+ show.

SELECT create_queue('q', backoff => fixed_backoff('1 day')), create_queue('empty');
\set backlog 'SELECT scheduled, ready, blocked, running, retrying, paused, dead FROM queue_stats WHERE queue = ''q'''
\set totals 'SELECT enqueued_total, done_total, failed_total, dead_total, cancelled_total, expired_total FROM queue_stats WHERE queue = ''q'''

-- A different number in each state.
SELECT enqueue_batch('q', numbers(1, 8));
SELECT ack(receipt) FROM receive('q', 100);
SELECT enqueue_batch('q', numbers(1, 7));
SELECT nack(receipt, give_up => true) FROM receive('q', 100);
SELECT enqueue_batch('q', numbers(1, 5));
SELECT nack(receipt) FROM receive('q', 100);
SELECT enqueue_batch('q', numbers(1, 7), ordering_keys => '{a,a,a,a,b,c,d}', keys => '{k,k,k,k,k,k,k}');
SELECT count(*) FROM receive('q', 100, '1 hour');
SELECT pause_job(unnest(enqueue_batch('q', numbers(1, 6))));
SELECT cancel(unnest(enqueue_batch('q', numbers(1, 9))));
SELECT enqueue('q', delay => '1 day'), enqueue_batch('q', numbers(1, 2), priority => 0);

SELECT gives(:'backlog', '1 2 3 4 5 6 7', 'queue_stats counts the backlog by state');
SELECT gives(:'totals', '45 8 12 7 9 0', 'and the totals');
SELECT gives($$SELECT state, count(*) FROM jobs GROUP BY 1 ORDER BY 2$$,
             'scheduled 1 | ready 2 | blocked 3 | running 4 | retrying 5 | paused 6 | dead 7 | done 8 | cancelled 9',
             'as the view jobs does');

BEGIN;
SELECT enqueue('q'), purge('q', 'dead'), ack_batch(ARRAY(SELECT receipt FROM receive('q', 100)));
ROLLBACK;
BEGIN;
SAVEPOINT s;
SELECT enqueue('q'), redrive('q');
ROLLBACK TO s;
COMMIT;
SELECT gives(:'backlog', '1 2 3 4 5 6 7', 'what is rolled back does not count');
SELECT gives(:'totals', '45 8 12 7 9 0', 'in the totals either');

SELECT now() - min(run_at) AS age FROM jobs WHERE state = 'ready' \gset
SELECT ok(oldest_due_age BETWEEN :'age' AND :'age'::interval + '10 min', 'the age of the oldest due job'),
       ok(wait_p50 <= wait_p95 AND wait_p95 <= wait_p99 AND run_p50 <= run_p99, 'percentiles rise')
  FROM queue_stats WHERE queue = 'q' \g (fieldsep='\n')
SELECT gives($$SELECT ready, oldest_due_age, done_per_second, wait_p50 FROM queue_stats WHERE queue = 'empty'$$,
             '0 - 0 -', 'an unused queue has no ages');

-- Whichever index a condition picks, the rows are those of a plain scan.
SELECT enqueue('empty', key => 'k');
CREATE TABLE copy AS SELECT * FROM jobs;
SELECT bag_eq('SELECT * FROM jobs WHERE ' || condition, 'SELECT * FROM copy WHERE ' || condition, condition)
  FROM unnest(ARRAY[
    'id = 3', 'id = 9::smallint', '12 = id', 'id = 12.0', 'id = NULL', 'id = 3 AND id = 4', 'id IN (3, 3, 12, 999, NULL)',
    'id BETWEEN 5 AND 25', 'id <> ALL (''{1,2}'')', 'id = ALL (''{1,2}'')', 'id = attempts', 'id = (SELECT 22)',
    $$queue = 'q'$$, $$queue = 'nowhere'$$, $$queue IN ('q', 'empty', 'q')$$, $$queue = 'empty' AND id = 3$$,
    $$key = 'k'$$, $$queue = 'q' AND key = 'k'$$, $$queue = 'q' AND key = 'k' AND state = 'blocked'$$,
    $$queue = 'q' AND key = repeat('k', 10000)$$, $$queue = 'q' AND key IS NULL$$, $$state = 'nonsense'$$,
    $$state IN ('done', 'ready', 'dead')$$, $$state <> 'done'$$, $$state = 'DONE'$$, $$state = 'done' OR id = 12$$]
    || ARRAY(SELECT DISTINCT format($$queue = 'q' AND state = %L$$, state) FROM copy)) condition;
SELECT is(count(*)::int, 46, 'the view can be the inner side of a join')
  FROM copy c, LATERAL (SELECT FROM jobs j WHERE j.id = c.id OFFSET 0) j;
SELECT throws_ok('DELETE FROM jobs', NULL, NULL, 'it cannot be written to');

SELECT purge('q', 'dead', max_jobs => 1), redrive('q', max_jobs => 2), purge('q', 'paused');
SELECT gives(:'backlog', '1 4 3 4 5 0 4', 'bulk calls keep the counts right');
SELECT enqueue('q', delay => '1ms'), pg_sleep(0.002);
SELECT gives(:'backlog', '1 5 3 4 5 0 4', 'so does time passing');

SELECT pause_queue('q');
SELECT ok(line = ANY (string_to_array(metrics(), E'\n')), 'metrics has ' || line) FROM unnest(ARRAY[
    'retry_queue_jobs{queue="q",state="retrying"} 5', 'retry_queue_done_total{queue="q"} 8',
    'retry_queue_queue_paused{queue="q"} 1', 'retry_queue_queue_paused{queue="empty"} 0',
    'retry_queue_launcher_up 1']) line;
SELECT gives('SELECT check_name, ok FROM health()',
             'launcher true | worker_slots true | handlers true | owners true | restored_queues true | '
             'stalled_queues true | relay_rejects true | relay_partitions true | held_jobs true | '
             'breakers true | schedules true | endpoints true | failing_queues false | vacuum true', 'the checks of health');

SELECT drop_queue('q', force => true), create_queue('q');
SELECT gives(:'totals', '0 0 0 0 0 0', 'a new queue does not inherit the figures of its namesake');

-- Self-description
SELECT is_empty($$SELECT oid::regproc FROM pg_proc
                   WHERE pronamespace = 'retry_queue'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL$$,
                'every function has a comment');
SELECT is_empty($$SELECT proname FROM pg_proc WHERE pronamespace = 'retry_queue'::regnamespace
                   GROUP BY 1 HAVING count(*) > 1$$, 'and no overload');
SELECT is_empty($$SELECT relname FROM pg_class
                   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'v'
                     AND (obj_description(oid, 'pg_class') IS NULL
                          OR (reloptions @> '{security_barrier=true}') IS NOT TRUE)$$,
                'every view has a comment, and is a security barrier');
SELECT gives($$SELECT name, boot_val, unit, short_desc <> '' FROM pg_settings WHERE name LIKE 'retry\_queue.%' ORDER BY 1$$,
             'retry_queue.idle_timeout 300000 ms true | retry_queue.max_payload_size 16384 kB true | '
             'retry_queue.max_tenants 102400 - true | '
             'retry_queue.max_workers 4 - true | retry_queue.run_workers on - true | '
             'retry_queue.sweep_interval 60000 ms true | retry_queue.tenant  - true | '
             'retry_queue.yield_to_clients on - true',
             'every setting has its default and a description');
SELECT throws_ok('SET retry_queue.max_wrokers = 1', '42602', NULL, 'a misspelt setting is refused');
