-- When each attempt began, and who made it.  test/t/060_attempts.pl has the workers'.

SELECT format('session %s', pg_backend_pid()) AS me, later('1 hour') AS "then" \gset
SELECT create_queue('q', 'work', max_attempts => 2), create_queue('pulled', max_attempts => 2);

SELECT enqueue('q', '{"fail": "22012"}') AS failing \gset
SELECT is(words((started_at, attempted_by)), '- -', 'a job that has not started') FROM job(:failing);
SELECT clock_timestamp() AS before \gset
SELECT dispatch('q');
SELECT ok(started_at > :'before' AND started_at < updated_at AND attempted_by = :'me',
          'a failed job keeps its last attempt') FROM job(:failing);
SELECT started_at AS first FROM job(:failing) \gset
SELECT dispatch('q', as_of => :'then');
SELECT results_eq(format('SELECT event, started_at, attempted_by FROM job_events WHERE job_id = %s ORDER BY at', :failing),
                  format($$VALUES ('failed', %L::timestamptz, %L), ('dead', %3$L, %2$L)$$, :'first', :'me', :'then'),
                  'each failure names its own attempt, by the clock of as_of if there is one');
SELECT redrive_job(:failing, '1');
SELECT is(started_at, :'then', 'a new payload leaves the last attempt') FROM job(:failing);
SELECT gives($$SELECT started_at, attempted_by FROM job_events WHERE event = 'redriven'$$, '- -',
             'an operator''s action is no attempt');
SELECT cancel(:failing);
SELECT is(started_at, :'then', 'and history keeps it') FROM job(:failing);

SELECT enqueue('q', delay => '1 hour') AS unstarted \gset
SELECT cancel(:unstarted);
SELECT is(words((started_at, attempted_by)), '- -', 'a job that ends without an attempt') FROM job(:unstarted);

SELECT clock_timestamp() AS before \gset
SELECT ok(state = 'done' AND started_at > :'before' AND started_at < finished_at AND attempted_by = :'me',
          'a done job') FROM fate_of('q', '1');
SELECT ok(state = 'scheduled' AND started_at > :'before' AND attempted_by = :'me', 'a step is an attempt')
  FROM fate_of('q', doing($$SELECT snooze('1 hour')$$));

-- Packs
CREATE FUNCTION many(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
SELECT create_queue('batched', 'many'), enqueue_batch('batched', numbers(1, 5));
SELECT dispatch('batched');
CREATE VIEW batch AS
SELECT id, started_at, attempted_by FROM jobs WHERE queue = 'batched' AND state = 'done';
SELECT gives('SELECT count(started_at) a, count(DISTINCT started_at) b, min(attempted_by) FROM batch',
             '5 1 ' || :'me', 'the jobs of a batch start together');
CREATE TABLE whole AS TABLE batch;
SELECT is(purge('batched', 'done', max_jobs => 2), 2::bigint, 'a purge splits the pack');
SELECT is(count(*), 3::bigint, 'and the rest keep their attempts') FROM (TABLE batch INTERSECT TABLE whole) kept;
UPDATE history SET jobs = jobs::text::job_pack;
SELECT is(count(*), 3::bigint, 'as they do in the text of a dump') FROM (TABLE batch INTERSECT TABLE whole) kept;
SELECT replay('batched');
SELECT is(count(started_at), 0::bigint, 'a replayed job has had none') FROM jobs WHERE queue = 'batched' AND state = 'ready';

-- Leases
SELECT enqueue('pulled') AS lent, clock_timestamp() AS before \gset
SELECT receipt FROM receive('pulled') \gset
SELECT started_at AS first FROM job(:lent) \gset
SELECT ok(state = 'running' AND started_at > :'before' AND attempted_by = :'me', 'a leased job') FROM job(:lent);
SELECT extend_lease(:'receipt', '1 hour');
SELECT is(started_at, :'first', 'a longer lease is the same attempt') FROM job(:lent);
SELECT nack(:'receipt', retry_in => '0');
SELECT receipt FROM receive('pulled') \gset
SELECT ack(:'receipt');
SELECT ok(j.state = 'done' AND j.started_at > e.at AND e.started_at = :'first' AND e.attempted_by = :'me',
          'each lease is an attempt')
  FROM job(:lent) j JOIN job_events e ON e.job_id = j.id;

SELECT enqueue('pulled') AS named \gset
SELECT receipt FROM receive('pulled', consumer => 'web-1:42') \gset
SELECT is(attempted_by, 'web-1:42', 'a consumer may give its name') FROM job(:named);
SELECT FROM settle(ARRAY[:'receipt'], '{put_back}');
SELECT is(words((started_at, attempted_by)), '- -', 'a job that is put back has not started') FROM job(:named);
