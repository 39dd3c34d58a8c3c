-- receive_any and settle.

SELECT create_queue(name, max_attempts => 3, backoff => fixed_backoff('0'))
  FROM unnest('{a,b,c,idle}'::text[]) name;
SELECT create_queue('pushed', 'work');

CREATE FUNCTION shares(queues text[], max_jobs int, limits int[] DEFAULT NULL) RETURNS text
    LANGUAGE sql AS $$
    SELECT string_agg(queue || n, ' ' ORDER BY queue)
      FROM (SELECT queue, count(*) AS n
              FROM receive_any(queues, max_jobs, '1h', max_per_queue => limits) GROUP BY queue) s
$$;

SELECT is_empty($$SELECT * FROM receive_any('{a,b}', 10)$$, 'empty queues give no rows');
SELECT enqueue('b', '"x"', priority => 2, timeout => '7s') AS id \gset
SELECT nack(receipt, 'first', trace => 'its trace') FROM receive('b');
SELECT is(context, 'its trace', 'nack keeps a trace') FROM job_events WHERE job_id = :id;
SELECT gives($$SELECT queue, job_id, attempt, payload, max_attempts, priority, timeout = '7s', last_error
                 FROM receive_any('{a,b}', 10, '1h')$$,
             'b ' || :id || ' 2 x 3 2 true first', 'a row names its queue');

-- Fairness
SELECT cardinality(enqueue_batch(name, array_fill('1'::jsonb, '{3000}'))) FROM unnest('{a,b,c}'::text[]) name;
SELECT is(shares('{a,b,c}', 9), 'a3 b3 c3', 'a call shares evenly');
SELECT is(shares('{a,idle,c}', 10), 'a5 c5', 'and what one queue lacks, between the rest');
SELECT is(shares('{a,b,c}', 10, '{1,NULL,0}'), 'a1 b9', 'max_per_queue');
SELECT is(shares('{a,b,a}', 10), 'a5 b5', 'a queue that is named twice counts once');
SELECT is(shares('{a,b,a}', 10, '{1,0,2}'), 'a3', 'with the sum of its limits');
SELECT gives($$SELECT string_agg(queue, '') FILTER (WHERE lease_until > now() + '90 min')
                 FROM receive_any('{a,b}', 2, '1h', lease_per_queue => '{NULL,2h}')$$, 'b', 'lease_per_queue');
SELECT is(shares('{a,b}', 0), NULL, 'max_jobs may be 0');

CREATE FUNCTION spread(queues text[], max_jobs int) RETURNS text LANGUAGE sql AS $$
    SELECT count(*) || ' ' || max(n) - min(n)
      FROM (SELECT count(*) AS n
              FROM generate_series(1, 12) call, receive_any(queues, max_jobs + 0 * call, '1h')
             GROUP BY queue) s
$$;
SELECT is(spread(queues, max_jobs), '3 0', format('12 calls for %s of %s come out even', max_jobs, queues))
  FROM (VALUES ('{a,b,c}'::text[]), ('{c,idle,b,a}')) v (queues), generate_series(1, 11) max_jobs;

-- Queues that cannot be used
SELECT pause_queue('a');
SET client_min_messages = error;
SELECT is(shares('{a,absent,b,pushed}', 4), 'b4', 'paused, missing and pushed queues do not stop the rest');
RESET client_min_messages;
SELECT resume_queue('a');
SELECT refuses($$receive_any('{absent,gone}')$$, '42704');
SELECT refuses($$receive_any('{pushed}', 0)$$, '55000');
SELECT refuses(call, '22023')
  FROM unnest(ARRAY[$$receive_any('{}')$$, $$receive_any('{{a},{b}}')$$, $$receive_any('{a}', -1)$$,
                    $$receive_any('{a}', max_per_queue => '{-1}')$$,
                    $$receive_any('{a}', max_per_queue => '{1,1}')$$,
                    $$receive_any(array_fill('a'::text, '{10001}'))$$]) call;
SELECT refuses($$receive_any('{a,NULL}')$$, '22004');
SELECT refuses($$receive_any('{a}', consumer => repeat('x', 1025))$$, '54000');

-- settle
SELECT create_queue(name, max_attempts => 3, backoff => fixed_backoff('1h')) FROM unnest('{s,t}'::text[]) name;
CREATE TABLE cases (n serial, queue text, action text, result jsonb, error text, code text, delay interval,
                    expected text, id bigint, receipt text);
INSERT INTO cases (queue, action, result, error, code, delay, expected) VALUES
    ('s', 'ack', '1', NULL, NULL, NULL, 'done 1 1 -'),
    ('t', NULL, '2', NULL, NULL, NULL, 'done 1 2 -'),
    ('s', ' ACK ', NULL, NULL, NULL, NULL, 'done 1 - -'),
    ('s', 'nack', NULL, 'boom', 'division_by_zero', NULL, 'retrying 1 - boom'),
    ('t', 'ack', '3', NULL, NULL, NULL, 'done 1 3 -'),
    ('s', 'give_up', NULL, 'never', NULL, NULL, 'dead 1 - never'),
    ('s', 'release', NULL, NULL, NULL, '1h', 'scheduled 0 - -'),
    ('s', 'put_back', NULL, NULL, NULL, NULL, 'ready 0 - -'),
    ('s', 'snooze', NULL, NULL, NULL, '1h', 'scheduled 0 - -'),
    ('s', 'extend', NULL, NULL, NULL, '2h', 'running 1 - -'),
    ('s', 'check', NULL, NULL, NULL, NULL, 'running 1 - -');
UPDATE cases SET id = enqueue(queue);
UPDATE cases SET receipt = r.receipt FROM receive_any('{s,t}', 100, '1h') r WHERE r.job_id = id;
CREATE VIEW settling AS
    SELECT s.* FROM (SELECT array_agg(receipt) AS r, array_agg(action) AS a, array_agg(result) AS v,
                            array_agg(error) AS e, array_agg(code) AS c, array_agg(delay) AS d
                       FROM (SELECT * FROM cases ORDER BY n) ordered) given, settle(r, a, v, e, c, d, e) s;
SELECT is_empty('SELECT * FROM settling', 'settle says nothing of good receipts');
SELECT is(words((j.state, j.attempts, j.result, j.last_error)), expected, format('settle: %s', action))
  FROM cases c, job(c.id) j ORDER BY n;
SELECT gives($$SELECT sqlstate, context FROM job_events WHERE message = 'boom'$$, '22012 boom',
             'a nack has its code and trace');

SELECT abort_job(id) FROM cases WHERE action = 'extend';
SELECT gives($$SELECT reason, count(*) FROM settling GROUP BY 1 HAVING reason = 'lost'$$, 'lost 9',
             'ended leases are lost');
SELECT gives($$SELECT action FROM settling JOIN cases USING (receipt) WHERE reason = 'aborted'$$, 'extend',
             'and one was aborted');

SELECT receipt FROM cases WHERE action = 'check' \gset
BEGIN;
SELECT count(*) FROM settle(ARRAY[:'receipt'], '{check}');
SELECT is(pg_current_xact_id_if_assigned(), NULL, 'a check writes nothing');
COMMIT;
SELECT refuses(format(call, ARRAY[:'receipt']), '22023')
  FROM unnest(ARRAY[$$settle(%L, '{finish}')$$, $$settle(%L, '{ack,ack}')$$, $$settle(%L, '{}')$$,
                    $$settle(%L, '{pause_tenant}')$$, $$settle(%L, '{nack}', codes => '{no}')$$,
                    $$settle(%L, '{extend}', delays => '{0}')$$,
                    $$settle(%L, '{release}', delays => '{-1s}')$$]) call;
SELECT is(count(*), 2::bigint, 'a receipt may come more than once')
  FROM settle(array_fill(:'receipt'::text, '{5}'), '{extend,extend,ack,ack,check}');

SELECT create_queue('u', backoff => fixed_backoff('0'));
SELECT enqueue('u', tenant => 'x') AS id \gset
SELECT nack(receipt) FROM receive('u');
SELECT count(*) FROM receive('u') r, settle(ARRAY[r.receipt], '{snooze}');
SELECT * FROM receive('u') \gset
SELECT is(:attempt, 1, 'a snooze starts the attempts afresh');
SELECT count(*) FROM settle(ARRAY[:'receipt'], '{pause_tenant}', delays => '{1h}');
SELECT enqueue('u', tenant => 'x'), enqueue('u', tenant => 'y');
SELECT gives($$SELECT tenant FROM receive('u', 10)$$, 'y', 'pause_tenant holds the tenant');

SELECT create_queue('v');
SELECT enqueue_batch('v', '{1,2,3,4}');
SELECT count(*) FROM settle(ARRAY(SELECT receipt FROM receive('v', 2)), '{release,put_back}');
SELECT gives($$SELECT payload FROM receive_any('{v}', 3, consumer => 'host:1')$$, '2 | 3 | 4',
             'a job that is put back keeps its place, and a released one does not');
SELECT count(*) FROM receive('v', consumer => 'host:2');
SELECT gives($$SELECT attempted_by FROM jobs WHERE queue = 'v' ORDER BY id$$,
             'host:2 | host:1 | host:1 | host:1', 'a job shows its consumer');

SELECT create_queue('rated', rate_limit => 5, rate_period => '1 day'),
       create_queue('by_tenant', tenant_rate_limit => 5, rate_period => '1 day'), create_queue('later');
CREATE TABLE ahead AS
SELECT queue, ARRAY(SELECT receipt FROM receive(queue, 9) LIMIT 2) AS receipts
  FROM unnest('{rated,by_tenant,later}'::text[]) queue,
       enqueue_batch(queue, numbers(1, 20), tenants => array_fill('x'::text, '{20}')) ids WHERE ids IS NOT NULL;
SELECT alter_queue('later', rate_limit => 5, rate_period => '1 day');
SELECT count(*) FROM receive('later', 9);
BEGIN;
SELECT count(*) FROM ahead, settle(receipts, '{put_back,put_back}');
ROLLBACK;
SELECT is_empty($$SELECT receive(queue, 9) FROM ahead$$, 'putting back frees no start unless it commits');
DO $$ BEGIN PERFORM FROM ahead, settle(receipts, '{put_back,put_back}'); EXCEPTION WHEN OTHERS THEN RAISE; END $$;
SELECT gives($$SELECT queue, (SELECT count(*) FROM receive(queue, 9)) FROM ahead ORDER BY 1$$,
             'by_tenant 2 | later 0 | rated 2', 'then it frees those that the limit had counted');

CREATE FUNCTION after_a_time_without(option text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    set_limit CONSTANT text := format('SELECT alter_queue(%L, %1$I => 5, rate_period => ''1 day'')', option);
BEGIN
    PERFORM create_queue(option), enqueue_batch(option, numbers(1, 20), tenants => array_fill('x'::text, '{20}'));
    EXECUTE set_limit;
    PERFORM receive(option), alter_queue(option, reset => ARRAY[option]);
    INSERT INTO ahead SELECT option, ARRAY(SELECT receipt FROM receive(option, 2));
    EXECUTE set_limit;
    RETURN count(*) FROM receive(option, 9);
END $$;
TRUNCATE ahead;
SELECT is(after_a_time_without(option), 4::bigint, option || ' does not count what started without it')
  FROM unnest('{rate_limit,tenant_rate_limit}'::text[]) option;
SELECT count(*) FROM ahead, settle(receipts, '{put_back,put_back}');
SELECT is_empty($$SELECT receive(queue, 9) FROM ahead$$, 'and gets nothing back for it');

SELECT create_queue('picky', retry_on => '{deadlock_detected}');
SELECT enqueue('picky') AS id \gset
SELECT nack(receipt, code => 'RQ002', retry_in => '1h') FROM receive('picky');
SELECT is(state_of(:id), 'retrying', 'retry_on does not apply to the code of retry_in');

SELECT create_queue('w');
SELECT cardinality(enqueue_batch('w', array_fill('1'::jsonb, '{600}')));
CREATE TABLE batch AS SELECT receipt, job_id, job_id % 7 AS kind FROM receive('w', 600, '1h');
SELECT count(release(receipt, '1h')) FROM batch WHERE kind = 0;
SELECT count(extend_lease(receipt)) FROM batch WHERE kind = 1;
SELECT is(count(*), (SELECT count(*) FILTER (WHERE kind <> 2) + count(*) FILTER (WHERE kind = 0) FROM batch),
          'of a large batch in which each receipt comes twice, the second and the stale are lost')
  FROM settle(ARRAY(SELECT receipt FROM batch, generate_series(1, 2) WHERE kind <> 2 ORDER BY job_id DESC));
SELECT is_empty($$SELECT FROM batch JOIN jobs ON id = job_id
                   WHERE state <> CASE kind WHEN 0 THEN 'scheduled' WHEN 2 THEN 'running' ELSE 'done' END$$,
                'and only the jobs of the rest are done');
