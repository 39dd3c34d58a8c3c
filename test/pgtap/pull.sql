-- receive, ack, ack_batch, nack, release and extend_lease.

SELECT create_queue('q', max_attempts => 3, backoff => fixed_backoff('0')), create_queue('pushed', 'work');

SELECT is_empty($$SELECT * FROM receive('q')$$, 'an empty queue gives no rows');
SELECT enqueue('q', '"low"'), enqueue('q', '"later"', delay => '1 hour', priority => 9) AS later,
       enqueue('q', '"high"', priority => 2, key => 'k', ordering_key => 'o', headers => '{"h": 1}') AS id \gset
CREATE TABLE held AS SELECT * FROM receive('q');
SELECT gives($$SELECT job_id, attempt, payload, headers, key, ordering_key, message_id,
                      lease_until - now() BETWEEN '-1 min' AND '30s' AND lease_until >= enqueued_at + '30s'
                 FROM held$$,
             :id || ' 1 high {"h": 1} k o - true', 'receive leases one job for 30 s, by priority');
SELECT is(words((state, attempts)), 'running 1', 'it is running') FROM job(:id);
SELECT ack(receipt, '{"ok": true}') FROM held;
SELECT is(words((state, attempts, result)), 'done 1 {"ok": true}', 'ack finishes it, with a result') FROM job(:id);

BEGIN;
SELECT receipt AS undone FROM receive('q') \gset
ROLLBACK;
SELECT * FROM receive('q', 10) \gset
SELECT is(words((:'payload'::jsonb, :attempt)), 'low 1', 'a rolled-back receive does not count');
SELECT refuses(format('ack(%L)', :'undone'), '55000');
BEGIN;
SELECT ack(:'receipt');
ROLLBACK;
SELECT is(state_of(:job_id), 'running', 'nor does a rolled-back ack');

-- release, nack and extend_lease
SELECT release(:'receipt');
SELECT :'receipt' AS stale, * FROM receive('q') \gset
SELECT is(words((:attempt, events_of(:job_id))), '1 ', 'release spends no attempt');
SELECT refuses(format(call, receipt), code)
  FROM unnest(ARRAY['ack(%L)', 'nack(%L)', 'release(%L)', 'extend_lease(%L)', 'ack_batch(ARRAY[%L])']) call,
       (VALUES (:'stale', '55000'), ((SELECT receipt FROM held), '55000'), ('nonsense', '22023'),
               ('', '22023'), (:'receipt' || 'x', '22023'), (NULL, '22004')) v (receipt, code);

SELECT clock_timestamp() AS t, extend_lease(:'receipt', '1 hour') AS until \gset
SELECT ok(:'until'::timestamptz - '1 hour'::interval BETWEEN :'t' AND clock_timestamp(),
          'extend_lease counts from the call');
SELECT nack(:'receipt', 'no luck');
SELECT is(words((state, attempts, last_error, code_of(id))), 'retrying 1 no luck RQ006',
          'the receipt stays good, and nack is a failure') FROM job(:job_id);
SELECT * FROM receive('q') \gset
SELECT nack(:'receipt', 'busy', code => '53300', retry_in => '1 hour');
SELECT is(words((:attempt, code_of(id), run_at > later('59 min'))), '2 53300 true', 'with a code and a wait')
  FROM job(:job_id);
SELECT reschedule(:job_id, now());
SELECT nack(receipt) FROM receive('q');
SELECT is(words((state, attempts)), 'dead 3', 'the last attempt makes a dead letter') FROM job(:job_id);

SELECT enqueue('q') AS id \gset
SELECT release(receipt, '1 hour') FROM receive('q');
SELECT is(words((state, attempts, run_at > later('59 min'))), 'scheduled 0 true', 'release with a delay')
  FROM job(:id);

SELECT create_queue('morgue'),
       create_queue('picky', retry_on => '{08}', give_up_on => '{08P01}', on_dead => 'morgue',
                    backoff => fixed_backoff('1 hour'));
CREATE FUNCTION state_after(code text, give_up boolean) RETURNS text LANGUAGE sql AS $$
    SELECT enqueue('picky');
    SELECT nack(receipt, 'x', code, give_up => give_up) FROM receive('picky');
    SELECT state FROM jobs WHERE queue = 'picky' ORDER BY id DESC LIMIT 1
$$;
SELECT is(state_after(code, give_up), expected, format('nack with code %L and give_up %L', code, give_up))
  FROM (VALUES ('08006', NULL::boolean, 'retrying'), ('connection_failure', NULL, 'retrying'),
               ('08p01', NULL, 'dead'), ('22012', NULL, 'dead'), (NULL, NULL, 'retrying'),
               ('08006', true, 'dead')) v (code, give_up, expected);
SELECT is(states_in('morgue'), 'ready ready ready', 'on_dead holds for consumers too');

-- ack_batch
SELECT enqueue_batch('q', numbers(1, 500));
SELECT array_agg(receipt) AS receipts, count(DISTINCT receipt) AS n FROM receive('q', 1000, '1 hour') \gset
SELECT is(:n, 500, 'each delivery has its own receipt');
SELECT refuses(format('ack_batch(%L::text[] || %L::text)', :'receipts', :'stale'), '55000');
SELECT is(count(*)::int, 500, 'one stale receipt undoes the whole batch') FROM jobs WHERE state = 'running';
SELECT is(ack_batch(:'receipts'::text[] || :'stale'::text || (:'receipts'::text[])[1], strict => false), 500,
          'unless strict is false; a repeated one counts once');
SELECT is(ack_batch('{}'), 0, 'an empty batch');
SELECT refuses('ack_batch(NULL)', '22004', 'receipts');

-- Lapsing
SELECT enqueue('q', '"lapses"', max_attempts => 2) AS id \gset
SELECT receipt AS lapsed FROM receive('q', lease => '1ms') \gset
SELECT pg_sleep(0.002);
SELECT * FROM receive('q', lease => '1ms', wait => '30s') \gset
SELECT is(words((:job_id, :attempt, code_of(:id))), :id || ' 2 RQ005', 'a lapsed lease is a failed attempt');
SELECT refuses(format('ack(%L)', :'lapsed'), '55000');
SELECT eventually(format($$NOT EXISTS (SELECT FROM receive('q')) AND state_of(%s) = 'dead'$$, :id),
                  'and the last one a death');

SELECT enqueue('q', '"kept"') AS id \gset
-- If the lease is over before it can be extended, the receive is undone too.
CREATE FUNCTION extends_in_time() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM extend_lease(receipt, '1 hour') FROM receive('q', lease => '1s');
    RETURN FOUND;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN false;
END
$$;
SELECT eventually('extends_in_time()', 'a short lease is extended');
SELECT is_empty($$SELECT * FROM receive('q', wait => '1.1s')$$, 'an extended lease does not lapse');

BEGIN;
SELECT pg_sleep(0.02), enqueue('q');
SELECT clock_timestamp() AS t \gset
SELECT lease_until FROM receive('q', lease => '1 hour') \gset
COMMIT;
SELECT ok(:'lease_until'::timestamptz >= :'t'::timestamptz + '1 hour',
          'a lease counts from the call, not from the start of the transaction');

-- wait
SELECT enqueue('q', '"soon"', delay => '100ms') AS id \gset
SELECT clock_timestamp() AS t, * FROM receive('q', lease => '1 hour', wait => '30s') \gset
SELECT ok(id = :job_id AND run_at <= :'t', 'wait sleeps until a job is due') FROM job(:id);
SELECT refuses($$* FROM receive('q', wait => '31s')$$, '22023', 'wait');
SELECT refuses($$* FROM receive('q', wait => '-1s')$$, '22023', 'wait');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT refuses($$* FROM receive('q', wait => '1s')$$, '55000', 'wait');
COMMIT;
BEGIN;
INSERT INTO ran DEFAULT VALUES;
SELECT refuses($$* FROM receive('q', wait => '1s')$$, '55000', 'wait');
COMMIT;

-- Pauses, expiry and bad input
SELECT enqueue('q', '"held"'), pause_queue('q');
SELECT is_empty($$SELECT * FROM receive('q')$$, 'a paused queue gives nothing');
SELECT resume_queue('q'), enqueue('q', '"stale"', expires_at => clock_timestamp() + '50ms'), pg_sleep(0.05);
SELECT payload, receipt FROM receive('q', 10, '1 hour') \gset
SELECT is(:'payload'::jsonb, '"held"', 'an expired job is not delivered');

SELECT refuses($$* FROM receive(NULL)$$, '22004', 'queue');
SELECT refuses($$* FROM receive('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$* FROM receive('pushed')$$, '55000', 'pushed');
SELECT refuses($$* FROM receive('q', 0)$$, '22023', 'max_jobs');
SELECT refuses($$* FROM receive('q', lease => '0')$$, '22023', 'lease');
SELECT refuses(format($$extend_lease(%L, '-1s')$$, :'receipt'), '22023', 'lease');
SELECT refuses(format($$release(%L, '-1s')$$, :'receipt'), '22023', 'delay');
SELECT refuses(format($$nack(%L, retry_in => '-1s')$$, :'receipt'), '22023', 'retry_in');
SELECT refuses(format($$nack(%L, code => 'not a code')$$, :'receipt'), '22023', 'not a code');
SELECT drop_queue('q', force => true);
SELECT refuses(format('ack(%L)', :'receipt'), '55000');
