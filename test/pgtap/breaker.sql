-- The circuit breaker, under a clock that dispatch moves.

CREATE TABLE down (tenant text);
CREATE FUNCTION call_out(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('starts');
    IF payload = '"poison"' OR coalesce((current_job()).tenant, '-') IN (TABLE down) THEN
        RAISE connection_failure;
    END IF;
END
$$;
CREATE FUNCTION call_many(payloads jsonb[]) RETURNS void LANGUAGE sql AS $$ SELECT call_out('0') $$;

CREATE FUNCTION breaker_events(text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(concat_ws(':', substr(event, 9), tenant), ' ' ORDER BY at), '')
      FROM job_events WHERE queue = $1 AND event LIKE 'breaker%'
$$;

-- A 45-second outage with 20,000 jobs waiting.  Calls on the real clock get a wait that they cannot outlast.
SELECT create_queue('q', 'call_out', max_attempts => 2, breaker_failures => 5, breaker_wait => fixed_backoff('1 hour'));
SELECT cardinality(enqueue_batch('q', numbers(1, 20000)));
INSERT INTO down VALUES ('-');
SELECT is(dispatch('q'), 5, 'the breaker opens after so many failures');
SELECT matches(explain_queue('q'), 'breaker of the queue is open', 'explain_queue');
SELECT matches(explain_job(100), 'breaker of the queue is open', 'explain_job');
SELECT gives($$SELECT ok FROM health() WHERE check_name = 'breakers'$$, 'false', 'health');
SELECT matches(metrics(), 'open_breakers\{queue="q"\} 1\n', 'metrics');
SELECT gives($$SELECT done, job_id > 0 FROM try_now('q')$$, 'false true', 'try_now is held too');

SELECT alter_queue('q', reset => '{breaker_wait}');
CREATE TABLE outage AS
SELECT dispatch('q', as_of => now() + n * interval '100ms') AS probes FROM generate_series(1, 450) n;
SELECT ok(max(probes) = 1 AND sum(probes) BETWEEN 4 AND 6, 'one probe goes through for each wait') FROM outage;
SELECT gives($$SELECT count(*) = count(DISTINCT job_id) FROM job_events WHERE event = 'failed'$$,
             'true', 'a different job each time');
SELECT gives($$SELECT sum(attempts), count(*) FILTER (WHERE state = 'dead') FROM jobs$$, '5 0',
             'probes cost no attempt, and no job dies');

DELETE FROM down;
SELECT later('100s') AS mended \gset
SELECT is(dispatch('q', as_of => :'mended'), 3, 'a success closes it, and a few jobs follow');
SELECT is(ARRAY(SELECT dispatch('q', as_of => :'mended'::timestamptz + n * interval '250ms') FROM generate_series(1, 3) n),
          '{4, 8, 16}', 'the backlog comes back gradually');
SELECT is(dispatch('q', as_of => later('110s')), 20001 - 31, 'and then in full');
SELECT is(breaker_events('q'), 'opened closed', 'both are events');
SELECT gives($$SELECT ok FROM health() WHERE check_name = 'breakers'$$, 'true', 'health');

-- What does not open it
SELECT create_queue('calm', 'work', backoff => fixed_backoff('0'), give_up_on => '{22}', breaker_failures => 3);
SELECT enqueue('calm', '{"fail": "08006"}') FROM generate_series(1, 2);
SELECT drain('calm');
SELECT is(states_in('calm'), 'dead dead', 'the same jobs failing again and again');
SELECT enqueue('calm'), enqueue('calm', '{"fail": "22012"}');
SELECT enqueue('calm', '{"fail": "22012"}') FROM generate_series(1, 5);
SELECT enqueue('calm', CASE WHEN n % 3 > 0 THEN '{"fail": "08006"}'::jsonb END, max_attempts => 1)
  FROM generate_series(1, 12) n;
SELECT is(dispatch('calm'), 19, 'failures that are not retried, or not in a row');
SELECT is(breaker_events('calm'), '', 'leave it closed');

-- Tenants
SELECT create_queue('t', 'call_out', backoff => fixed_backoff('0'), breaker_failures => 2,
                    breaker_wait => fixed_backoff('1 min'));
SELECT enqueue('t', tenant => t) FROM unnest('{a,b,NULL}'::text[]) t, generate_series(1, 5);
INSERT INTO down VALUES ('a');
BEGIN;
SELECT dispatch('t');
ROLLBACK;
SELECT is(dispatch('t'), 12, 'a tenant has its own breaker, which a rollback leaves closed');
SELECT gives($$SELECT tenant, held_by FROM tenant_stats WHERE queue = 't'$$, 'a breaker', 'tenant_stats');
SELECT matches(explain_queue('t'), 'breaker of one of its tenants', 'explain_queue');

SELECT enqueue('t', '"poison"', tenant => 'a', priority => 9);
DELETE FROM down;
SELECT is(dispatch('t', as_of => later('2 min')), 1, 'a poisonous job is the probe');
SELECT dispatch('t', 1, later('4 min'));
SELECT is(breaker_events('t'), 'opened:a closed:a', 'but not twice in a row, whatever its priority');

SELECT create_queue('lone', 'call_out', backoff => fixed_backoff('0'), breaker_failures => 2);
INSERT INTO down VALUES ('-');
SELECT enqueue('lone', max_attempts => 1), enqueue('lone');
SELECT dispatch('lone');
DELETE FROM down;
SELECT dispatch('lone', as_of => later('1 min'));
SELECT is(states_in('lone'), 'dead done', 'unless it is the only job');

SELECT create_queue('venom', 'call_out', max_attempts => 3, backoff => fixed_backoff('0'), breaker_failures => 2);
SELECT enqueue('venom', '"poison"', priority => 5) FROM generate_series(1, 3);
SELECT enqueue('venom');
SELECT dispatch('venom', 1, later('1 min') + n * interval '1 min') FROM generate_series(1, 6) n;
SELECT is(breaker_events('venom'), 'opened closed', 'nor can several poisonous jobs take turns at it');

SELECT create_queue('last', 'call_out', max_attempts => 3, backoff => fixed_backoff('0'), breaker_failures => 2);
SELECT enqueue('last', '"poison"', max_attempts => 1), enqueue('last', '"poison"');
SELECT dispatch('last', as_of => later('1 min') + n * interval '1 min') FROM generate_series(1, 6) n;
SELECT is(states_in('last'), 'dead dead', 'one that is left alone dies');

SELECT create_queue('batch', 'call_many', breaker_failures => 5, breaker_wait => fixed_backoff('1 hour')),
       enqueue_batch('batch', numbers(1, 500));
INSERT INTO down VALUES ('-');
SELECT is(dispatch('batch'), 5, 'a batch is not split any further once the breaker is open');

-- Pull consumers
SELECT create_queue('pull', max_attempts => 2, backoff => fixed_backoff('0'), breaker_failures => 3,
                    breaker_wait => fixed_backoff('1 hour'));
SELECT enqueue('pull', tenant => 'a') FROM generate_series(1, 20);
SELECT nack(receipt) FROM receive('pull', 10);
SELECT is(sum(attempts), 3::bigint, 'jobs that were out when it opened spend no attempt') FROM jobs WHERE queue = 'pull';
SELECT is_empty($$SELECT * FROM receive('pull', 10)$$, 'receive gets nothing');
SELECT resume_queue('pull', tenant => 'a');
SELECT isnt_empty($$SELECT * FROM receive('pull', 10)$$, 'resume_queue closes it');

SELECT create_queue('probed', backoff => fixed_backoff('0'), breaker_failures => 2,
                    breaker_wait => stepped_backoff('{50ms, 1 hour}'));
SELECT enqueue_batch('probed', numbers(1, 9));
SELECT nack(receipt) FROM receive('probed', 2);
SELECT receipt FROM receive('probed', 9, wait => '30s') \gset
SELECT nack(:'receipt');
SELECT is_empty($$SELECT * FROM receive('probed', 9)$$, 'a waiting consumer is woken for one probe');
SELECT alter_queue('probed', reset => '{breaker_failures}');
SELECT is(count(*), 9::bigint, 'turning the breaker off lets every job go') FROM receive('probed', 9);

SELECT alter_queue('probed', breaker_failures => 2), enqueue('probed');
SELECT isnt_empty($$SELECT * FROM receive('probed')$$, 'and it is closed when it is turned on again');

SELECT create_queue('waited', backoff => fixed_backoff('0'), breaker_failures => 2, breaker_wait => fixed_backoff('1 hour'));
SELECT enqueue('waited', tenant => t) FROM unnest('{a,NULL}'::text[]) t, generate_series(1, 2);
SELECT nack(receipt) FROM receive('waited', 4);
SELECT alter_queue('waited', breaker_wait => fixed_backoff('2 hours'));
SELECT is_empty($$SELECT * FROM receive('waited', 4)$$, 'two breakers wait');
SELECT ok(held_until < later('61 min'), 'a longer breaker_wait leaves the wait under way') FROM tenant_stats WHERE queue = 'waited';
SELECT alter_queue('waited', breaker_wait => stepped_backoff('{1 ms, 1 hour}'));
SELECT eventually($$(SELECT count(*) >= 0 FROM receive('waited', 4)) AND
                    (SELECT count(DISTINCT coalesce(tenant, '')) = 2 FROM jobs WHERE queue = 'waited' AND state = 'running')$$,
                  'a shorter one shortens it');

SELECT create_queue('retried', backoff => fixed_backoff('0')), enqueue_batch('retried', numbers(1, 30));
SELECT nack(receipt, retry_in => (payload::int || 'ms')::interval) FROM receive('retried', 30);
SELECT alter_queue('retried', breaker_failures => 20, backoff => fixed_backoff('1 hour'));
SELECT eventually($$(SELECT count(nack(receipt)) >= 0 FROM receive('retried', 30)) AND breaker_events('retried') = 'opened'$$,
                  'jobs that had failed before count too');

SELECT refuses($$alter_queue('q', breaker_failures => 1)$$, '22023', 'breaker_failures');
