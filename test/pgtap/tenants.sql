-- Tenants without workers: shares, limits, pauses, and where the name shows.

-- So many jobs of a tenant, with its name as their payload.
CREATE FUNCTION give(queue text, tenant text, jobs int, priority int DEFAULT NULL) RETURNS int
    RETURN cardinality(enqueue_batch(queue, array_fill(to_jsonb(coalesce(tenant, '-')), ARRAY[jobs]),
                                     priority => priority, tenants => array_fill(tenant, ARRAY[jobs])));

CREATE TABLE lent (n serial, queue text, receipt text, tenant text);

-- Receives in so many calls, and returns the tenants in order.
CREATE FUNCTION lend(queue text, calls int, max_jobs int DEFAULT 1) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    since int := (SELECT coalesce(max(n), 0) FROM lent);
BEGIN
    FOR i IN 1..calls LOOP
        INSERT INTO lent (queue, receipt, tenant)
        SELECT lend.queue, r.receipt, r.tenant FROM receive(queue, max_jobs, '1 hour') r;
    END LOOP;
    RETURN (SELECT coalesce(string_agg(coalesce(tenant, '-'), '' ORDER BY n), '') FROM lent WHERE n > since);
END
$$;

CREATE FUNCTION tally(letters text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(c || n, ' ' ORDER BY c)
      FROM (SELECT c, count(*) AS n FROM regexp_split_to_table(replace(letters, ' ', ''), '') c GROUP BY c) t
$$;

CREATE FUNCTION a_receipt(text, text) RETURNS text LANGUAGE sql AS $$
    DELETE FROM lent WHERE n = (SELECT min(n) FROM lent WHERE queue = $1 AND tenant = $2) RETURNING receipt
$$;

SELECT is(tenant_id(''), x'726fdb47dd0e0e31'::bigint >> 1, 'the hash that indexes are built on is SipHash');

-- Shares
SELECT create_queue('fair'), give('fair', 'a', 1000), give('fair', 'b', 1000), give('fair', NULL, 1000);
SELECT is(lend('fair', 6), 'ab-ab-', 'tenants take turns, and the jobs with none count as one');
SELECT give('fair', 'c', 1);
SELECT matches(lend('fair', 4), 'c', 'a newcomer does not wait for the backlog');
SELECT alter_tenant('fair', 'a', weight => 4);
SELECT is(tally(lend('fair', 60)), '-10 a40 b10', 'a new weight applies to the backlog');
SELECT ok(abs(length(replace(lend('fair', 1, 600), 'a', '')) - 200) < 40, 'also within one large receive');
SELECT give('fair', 'd', 3, priority => 5), give('fair', 'e', 1, priority => 0);
SELECT is(lend('fair', 3), 'ddd', 'priority comes before fairness');
SELECT doesnt_match(lend('fair', 20), 'e', 'both ways');

SELECT create_queue('idle'), give('idle', 'a', 200), give('idle', 'b', 1), lend('idle', 101);
SELECT give('idle', 'b', 100);
SELECT ok(tally(lend('idle', 20)) IN ('a10 b10', 'a9 b11'), 'a tenant saves nothing up while it has no jobs');

SELECT create_queue('aged', priority_aging => '1ms'), give('aged', 'a', 1, priority => 0), pg_sleep(0.05);
BEGIN;
SELECT give('aged', 'b', 1, priority => 1);
SELECT is(lend('aged', 2), 'ab', 'priority_aging works across tenants');
COMMIT;

SELECT create_queue('run', 'work'), give('run', 'a', 4), give('run', 'b', 2), give('run', NULL, 2);
SELECT is(drain('run'), 'a b - a b - a a', 'dispatch is fair');
SELECT give('run', 'a', 30), give('run', 'c', 30), alter_tenant('run', 'c', weight => 2);
SELECT sum(dispatch('run', 1)) FROM generate_series(1, 30);
SELECT ok(tally(take_runs()) IN ('a10 c20', 'a9 c21', 'a11 c19'), 'also over many short calls');
SELECT drain('run');

BEGIN;
SELECT create_queue('own'), give('own', 'a', 3), give('own', 'b', 1);
SELECT is(lend('own', 2), 'ab', 'a transaction receives its own jobs');
SAVEPOINT s;
SELECT is(lend('own', 9), 'aa', 'all of them');
ROLLBACK TO s;
SELECT is(lend('own', 9), 'aa', 'and again after a rollback');
ROLLBACK;

-- Keys are the queue's, whatever the tenant.
SELECT enqueue('run', to_jsonb(n), ordering_key => 'k', tenant => CASE WHEN n < 4 THEN 'a' ELSE 'b' END)
  FROM generate_series(1, 6) n;
SELECT is(dispatch('run'), 6, 'an ordering key may span tenants');
SELECT is(take_runs(), '1 2 3 4 5 6', 'and keeps its order');
SELECT is(enqueue('idle', unique_key => 'u', tenant => 'x'), enqueue('idle', unique_key => 'u', tenant => 'y'),
          'a unique key does too');

-- Concurrency
SELECT create_queue('narrow', tenant_concurrency => 2);
SELECT give('narrow', 'a', 9), give('narrow', 'b', 9), give('narrow', NULL, 3);
BEGIN;
SELECT lend('narrow', 1, 99);
ROLLBACK;
SELECT is(tally(lend('narrow', 2, 99)), '-3 a2 b2', 'tenant_concurrency bounds each tenant, and only tenants');
SELECT ack(a_receipt('narrow', 'a'));
SELECT is(lend('narrow', 1, 99), 'a', 'an ack makes room');
BEGIN;
SELECT ack(a_receipt('narrow', 'b'));
SELECT is(lend('narrow', 2, 99), 'b', 'also in its own transaction');
COMMIT;
SELECT alter_tenant('narrow', 'b', max_concurrency => 4);
SELECT is(lend('narrow', 1, 99), 'bb', 'an override replaces the limit');
SELECT alter_queue('narrow', tenant_concurrency => 3);
SELECT is(lend('narrow', 1, 99), 'a', 'a new limit applies to the others');
SELECT gives($$SELECT tenant, waiting, running, dead, held_by, max_concurrency, oldest_due_age > '0'
                 FROM tenant_stats WHERE queue = 'narrow' ORDER BY 1$$,
             'a 5 3 0 max_concurrency 3 true | b 4 4 0 max_concurrency 4 true', 'tenant_stats');
SELECT matches(explain_job(max(id)), 'tenant is at its max_concurrency of 4', 'explain_job')
  FROM jobs WHERE queue = 'narrow' AND tenant = 'b';
SELECT gives($$SELECT ready, running, oldest_due_age > '0' FROM queue_stats WHERE queue = 'narrow'$$,
             '9 10 true', 'queue_stats counts tenants'' jobs');
SELECT is(count(*), 9::bigint, 'and jobs lists them') FROM jobs WHERE queue = 'narrow' AND state = 'ready';

SELECT create_queue('late'), give('late', 'a', 5), lend('late', 2), alter_tenant('late', 'a', max_concurrency => 2);
SELECT is(lend('late', 1), '', 'a new limit counts the leases already out');

-- Rate
SELECT create_queue('slow', 'work', tenant_rate_limit => 2, rate_period => '1 hour');
SELECT alter_tenant('slow', 'b', rate_limit => 3), give('slow', 'a', 5), give('slow', 'b', 5);
SELECT is(tally(drain('slow')), 'a2 b3', 'tenant_rate_limit holds for dispatch');
SELECT is(drain('slow', later('1 day')), '', 'as_of does not lift it');
SELECT gives($$SELECT done, job_id > 0 FROM try_now('slow', '"a"', tenant => 'a')$$, 'false true', 'and for try_now');
SELECT gives($$SELECT done FROM generate_series(1, 3) n, try_now('slow', to_jsonb(n), tenant => 'c')$$,
             'true | true | false', 'which counts against it');
SELECT alter_queue('slow', rate_period => '50ms');
SELECT eventually($$dispatch('slow') >= 0 AND states_in('slow') !~ 'ready'$$, 'time lifts it');
SELECT take_runs();

SELECT create_queue('metered', tenant_rate_limit => 2, rate_period => '1 hour'), give('metered', 'a', 1);
SELECT lend('metered', 3, 9), give('metered', 'a', 5);
SELECT is(lend('metered', 2, 9), 'a', 'starts that found no job are given back');
SELECT gives($$SELECT held_by, held_until > now() FROM tenant_stats WHERE queue = 'metered'$$,
             'rate_limit true', 'tenant_stats says until when');

-- Backlog
SELECT create_queue('small', 'work', tenant_backlog => 3), give('small', 'a', 3), give('small', NULL, 5);
SELECT refuses($$give('small', 'a', 1)$$, '53400', 'tenant "a"');
SELECT refuses($$give('small', 'b', 4)$$, '53400', 'max_backlog of 3');
SELECT is(give('small', 'b', 3), 3, 'a refused batch leaves nothing');
SELECT enqueue('small', unique_key => 'u', tenant => 'c');
SELECT refuses($$enqueue('small', unique_key => 'u', if_exists => 'replace', tenant => 'a')$$, '53400');
SELECT refuses($$try_now('small', '{"fail": "40001"}', tenant => 'a')$$, '53400');
SELECT alter_tenant('small', 'a', max_backlog => 4);
SELECT is(give('small', 'a', 1), 1, 'an override raises it');
SELECT drain('small');
SELECT is(give('small', 'b', 3), 3, 'finished jobs make room');
SELECT drain('small');

-- Pauses
SELECT create_queue('held'), give('held', 'a', 5), give('held', 'b', 5);
SELECT pause_queue('held', reason => 'unpaid', tenant => 'a');
SELECT is(lend('held', 2), 'bb', 'a paused tenant is skipped');
SELECT matches(explain_job(min(id)), 'tenant is paused \(unpaid\)', 'explain_job') FROM jobs WHERE queue = 'held';
SELECT matches(explain_queue('held'), 'tenants are held', 'explain_queue');
BEGIN;
SELECT resume_queue('held', tenant => 'a');
SELECT matches(lend('held', 2), 'a', 'a transaction sees its own resume');
ROLLBACK;
SELECT is(lend('held', 1), 'b', 'which can be rolled back');
BEGIN;
SELECT pause_queue('held', tenant => 'b');
SELECT is(lend('held', 1), '', 'and its own pause');
ROLLBACK;
SELECT is(lend('held', 1), 'b', 'likewise');
SELECT resume_queue('held', tenant => 'a');
SELECT nack(a_receipt('held', 'b'), retry_in => '1 hour', pause_tenant => true);
SELECT nack(a_receipt('held', 'b'), retry_in => '0', pause_tenant => true);
SELECT is(lend('held', 9), 'aaaaa', 'nack holds a tenant, and does not shorten a pause');
SELECT refuses($$nack(a_receipt('held', 'a'), pause_tenant => true)$$, '22023', 'pause_tenant');
SELECT gives($$SELECT event, tenant FROM job_events WHERE queue = 'held' ORDER BY at$$,
             'tenant_paused a | tenant_resumed a | failed b | failed b', 'events have the tenant');
SELECT pause_queue('held', clock_timestamp() + '50ms', tenant => 'b');
SELECT eventually($$lend('held', 1) = 'b'$$, 'a manager may shorten a pause, and it ends by itself');

SELECT enqueue('run', doing($$SELECT retry_in('1 hour', '429', pause_tenant => true)$$), tenant => 'p');
SELECT give('run', 'p', 2), give('run', 'q', 2);
SELECT is(drain('run'), 'q q', 'retry_in holds a tenant');
SELECT is(dispatch('run', 2, later('2 hours')), 2, 'until as_of has passed the pause');
SELECT purge('run', 'retrying'), purge('run', 'ready'), take_runs();

-- Overrides
SELECT alter_tenant('late', 'z', 2, 3, 4, 5), alter_tenant('late', 'z', 7, reset => '{rate_limit}');
SELECT gives($$SELECT * FROM tenants WHERE tenant = 'z'$$, 'late z 7 3 - 5 - -', 'alter_tenant changes what it is given');
SELECT ok($$SELECT retry_queue.alter_tenant('late', 'z', weight => 7, max_concurrency => 3, max_backlog => 5);$$
          IN (SELECT definitions()), 'definitions');
SELECT alter_tenant('late', 'z', reset => '{weight, max_concurrency, max_backlog}');
SELECT is_empty($$SELECT FROM tenant_stats WHERE tenant = 'z'$$, 'a tenant with nothing left is forgotten');
SELECT refuses($$alter_tenant('late', 'z', weight => 0)$$, '22023', 'weight');
SELECT refuses($$alter_tenant('late', 'z', weight => 1001)$$, '22023', 'weight');
SELECT refuses($$alter_tenant('late', 'z', max_backlog => 0)$$, '22023', 'max_backlog');
SELECT refuses($$alter_tenant('late', 'z', weight => 1, reset => '{weight}')$$, '22023', 'weight');
SELECT refuses($$alter_tenant('late', NULL, weight => 1)$$, '22004', 'tenant');
SELECT refuses($$enqueue('late', tenant => repeat('x', 1025))$$, '54000', 'tenant');
SELECT drop_queue('late', force => true);
SELECT is_empty($$SELECT FROM tenant_override WHERE queue_id NOT IN (SELECT id FROM queue)$$, 'drop_queue');

-- Where the name goes
SELECT create_queue('notices'), create_queue('named', 'work', on_dead => 'notices');
SELECT enqueue('named', doing($$SELECT enqueue('notices'), enqueue('notices', tenant => 'other'),
                                       enqueue_batch('notices', '{1}')$$), tenant => 'a');
SELECT enqueue('named', doing('SELECT give_up()'), tenant => t) FROM unnest('{b,c}'::text[]) t;
SELECT dispatch('named');
SELECT is((job).tenant, 'a', 'current_job') FROM ran;
SELECT gives($$SELECT tenant FROM jobs WHERE queue = 'notices' ORDER BY id$$, 'a | other | a | b | c',
             'a handler''s jobs inherit its tenant, as notices of deaths do');
SELECT gives($$SELECT tenant FROM dead_letters WHERE queue = 'named' ORDER BY id$$, 'b | c', 'dead_letters');
SELECT gives($$SELECT redrive('named', tenant => 'b'), purge('named', 'dead', tenant => 'b'),
                      replay('named', tenant => 'b'), replay('named', tenant => 'a'),
                      purge('named', 'done', tenant => 'a')$$, '1 0 0 1 1', 'selections');
SELECT gives($$SELECT tenant, state FROM jobs WHERE queue = 'named' ORDER BY id$$,
             'b ready | c dead | a ready', 'which keep it');

-- Rights
SELECT grant_queue('held', 'bob', 'consume');
SET ROLE bob;
SELECT refuses($$alter_tenant('held', 'a', 2)$$, '42501');
SELECT refuses($$pause_queue('held', tenant => 'a')$$, '42501');
SELECT accepts($$pause_queue('held', now() + '1 min', tenant => 'a')$$);
SELECT is_empty($$SELECT tenant FROM tenant_stats UNION SELECT tenant FROM tenants
                  UNION SELECT tenant FROM tenant_figures('held')
                  UNION SELECT held_by FROM tenant_status('held', 'a') WHERE held_by IS NOT NULL$$,
                'only managers learn of tenants');
RESET ROLE;
