-- replay_job, retry_now, error groups, and the calls that take ids.

SELECT create_queue('q', backoff => fixed_backoff('1 hour')), create_queue('r', backoff => fixed_backoff('1 hour'));

-- Makes jobs that have failed once, and returns their ids.
CREATE FUNCTION failed(queue text, total int, give_up boolean, message text DEFAULT 'boom %s', code text DEFAULT NULL)
    RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := enqueue_batch(queue, numbers(1, total), priority => 9);
BEGIN
    PERFORM nack(r.receipt, format(message, r.job_id), code => code, give_up => give_up)
       FROM generate_series(0, total - 1, 1000) done, receive(queue, least(1000, total - done)) r;
    RETURN ids;
END
$$;
CREATE FUNCTION clear() RETURNS bigint LANGUAGE sql AS $$
    SELECT sum(purge(queue, state)) FROM (SELECT DISTINCT queue, state FROM jobs) j
$$;
CREATE FUNCTION last_change() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', event, queue, new_value, reason) FROM changes ORDER BY at DESC LIMIT 1
$$;

-- replay_job
SELECT enqueue('q', '"a"', unique_key => 'u', priority => 3, tenant => 't') AS done \gset
SELECT ack(receipt) FROM receive('q');
SELECT enqueue('q', '"b"', expires_at => clock_timestamp() + '1 ms') AS expired, pg_sleep(0.002) \gset
SELECT FROM receive('q');
SELECT enqueue('q', '"c"', delay => '1 day') AS cancelled \gset
SELECT cancel(:cancelled);
SELECT is(states_in('q'), 'done expired cancelled', 'three ways to finish');
SELECT throws_like(format('SELECT redrive_job(%s)', :expired), '%is finished', 'redrive_job is not for them');
CREATE TABLE again AS SELECT replay_job(id, reason => 'oops') AS id FROM unnest(ARRAY[:done, :expired, :cancelled]) id;
SELECT gives('SELECT state, payload, priority, tenant, unique_key, (job_status(id)).expires_at FROM again JOIN jobs USING (id) ORDER BY id',
             'ready a 3 t - - | ready b 1 - - - | ready c 1 - - -', 'each is replayed as a new job that is due');
SELECT is(last_change(), 'jobs_replayed q {"jobs": 1, "into_queue": "q"} oops', 'and that is logged');
SELECT replay_job(:done, '"edited"', 'r') AS moved \gset
SELECT is(words((queue, payload)), 'r edited', 'with another payload, in another queue') FROM job(:moved);
SELECT refuses(format('replay_job(%s)', :moved), '55000', 'is ready');
SELECT refuses(format('replay_job(%s)', (failed('q', 1, true))[1]), '55000', 'is dead');
SELECT refuses('replay_job(-1)', '42704');
SELECT is(replay_jobs(ARRAY[:done, :expired, :cancelled, :moved]), 3::bigint, 'replay_jobs takes the finished ones');
SELECT is(purge_jobs(ARRAY[:done, :expired], 'expired'), 1::bigint, 'purge_jobs only those in its state');
SELECT is(words((state_of(:done), state_of(:expired))), 'done -', 'and leaves the others');
SELECT clear() \gset

-- retry_now
SELECT failed('q', 4, false) AS waiting, enqueue('q', delay => '1 day') AS scheduled \gset
SELECT is(retry_now('q', error_like => 'other%'), 0::bigint, 'retry_now takes a selection');
SELECT is(retry_now('q', spread => '40 min', reason => 'it is back'), 4::bigint, 'and only jobs that are retrying');
SELECT gives($$SELECT round(extract(epoch FROM run_at - min(run_at) OVER ()) / 60) m, attempts FROM jobs WHERE state = 'retrying' ORDER BY id$$,
             '0 1 | 10 1 | 20 1 | 30 1', 'they are spread, and keep their attempts');
SELECT is(last_change(), 'jobs_retried q {"jobs": 4} it is back', 'that is logged');
SELECT is(events_of((:'waiting'::bigint[])[1]), 'failed rescheduled', 'for each job too');
SELECT is(retry_now('q', spread => '1 year'), 3::bigint, 'a job that is due is left alone');
SELECT ok(max(run_at) < later('31 min'), 'and none is put off') FROM jobs WHERE state = 'retrying';
SELECT is(retry_jobs(:'waiting'::bigint[] || :scheduled::bigint), 3::bigint, 'retry_jobs takes scheduled jobs too');
SELECT is(count(ack(receipt)), 5::bigint, 'they all run') FROM receive('q', 10);
SELECT clear() \gset

-- Error groups
SELECT failed('q', 3, true, 'no account %s', 'XX503'), failed('q', 2, true, 'no account %s', 'XX404'), failed('q', 1, true, 'gone', 'XX503') \gset
SELECT is(redrive('q', error_pattern => 'no account ?', sqlstate => 'XX503'), 3::bigint, 'a group is a pattern and a code');
SELECT is(purge('q', 'dead', error_pattern => 'no account ?'), 2::bigint, 'either can be given alone');
SELECT nack(receipt, 'no account 1', code => 'XX404', give_up => true) FROM receive('q');
SELECT is(redrive('q', sqlstate => 'XX503'), 1::bigint, 'only the last failure counts');
SELECT refuses(format('%s(''q'', %s => NULL)', call, argument), '22004', argument)
  FROM unnest('{redrive,retry_now,replay}'::text[]) call, unnest('{tenant,error_pattern,sqlstate}'::text[]) argument;
SELECT refuses($$purge('q', 'dead', tenant => NULL)$$, '22004', 'tenant');
SELECT is(sum(purge('q', 'dead', tenant => name)), 0::numeric, 'no name of a tenant stands for all')
  FROM unnest(ARRAY['', '%', '*', repeat('*', 1024)]) name;
SELECT failed('q', 2, true, 'oops', '22012') \gset
SELECT is(purge('q', 'dead', sqlstate => 'Division_By_Zero'), 2::bigint, 'a code may be given by name');
SELECT clear() \gset

-- Ids
SELECT failed('q', 2, true) || failed('r', 1, true) AS dead, failed('q', 1, true) AS spared \gset
SELECT enqueue('q') AS ready, enqueue('r', priority => 9) AS leased \gset
SELECT receipt FROM receive('r', lease => '1 hour') \gset
SELECT is(redrive_jobs(:'dead'::bigint[] || :'dead'::bigint[] || ARRAY[:ready, NULL, -1]::bigint[]), 3::bigint,
          'ids may be of any queues, repeated, NULL, unknown or in another state');
SELECT is(states_in('q'), 'ready ready dead ready', 'and no other job is touched');
SELECT is(pause_jobs(:'spared'::bigint[] || ARRAY[:ready, :leased]), 2::bigint, 'pause_jobs passes over the dead');
SELECT nack(:'receipt');
SELECT is(pause_jobs(ARRAY[:ready, :leased]), 0::bigint, 'and over the paused, which the running one has become');
SELECT is(resume_jobs(:'dead'::bigint[] || ARRAY[:ready, :leased]), 2::bigint, 'resume_jobs takes those');
SELECT is(cancel_jobs(:'spared'::bigint[] || :ready::bigint, 'enough'), 2::bigint, 'cancel_jobs takes the dead too');
SELECT is(last_change(), 'jobs_cancelled q {"jobs": 2} enough', 'and is logged');
SELECT is(cancel_jobs(ARRAY[:ready]), 0::bigint, 'but not the finished');
SELECT is(purge_jobs('{}', 'ready'), 0::bigint, 'no ids are no jobs');
SELECT refuses($$purge_jobs(NULL, 'ready')$$, '22004', 'job_ids');
SELECT refuses($$purge_jobs('{1}', 'running')$$, '22023', 'state');
SELECT grant_queue('q', 'bob', 'manage'), grant_queue('r', 'bob', 'read');
SET ROLE bob;
SELECT refuses(format('cancel_jobs(%L)', :'dead'), '42501');
SELECT refuses(format('replay_jobs(ARRAY[%s], ''r'')', :ready), '42501', '"r"');
RESET ROLE;
SELECT clear() \gset

SELECT enqueue_batch('q', numbers(1, 20)) AS packed \gset
SELECT ack_batch(array_agg(receipt)) FROM receive('q', 20);
SELECT is(purge_jobs((:'packed'::bigint[])[2:19], 'done'), 18::bigint, 'part of a pack is purged');
SELECT gives($$SELECT payload FROM jobs ORDER BY id$$, '1 | 20', 'and the rest stays');
SELECT clear() \gset

-- More jobs than are written at once, with gaps between their ids and unique keys among them.
SELECT failed('q', 1500, true) \gset
SELECT count(enqueue('r')) FROM generate_series(1, 100) \gset
SELECT enqueue('q', unique_key => 'u') AS older \gset
SELECT nack(receipt, give_up => true) FROM receive('q');
SELECT failed('q', 1000, true) \gset
SELECT enqueue('q', unique_key => 'u') AS newer \gset
SELECT nack(receipt, give_up => true) FROM receive('q');
SELECT is(redrive('q', spread => '2502 min'), 2501::bigint, 'a large redrive');
SELECT is(state_of(:older), 'cancelled', 'runs the newest of a unique key');
SELECT gives($$SELECT round(extract(epoch FROM gap)) s, count(*) FROM (SELECT run_at - lag(run_at) OVER (ORDER BY id) AS gap
                 FROM jobs WHERE queue = 'q' AND state <> 'cancelled') g WHERE gap IS NOT NULL GROUP BY 1 ORDER BY 1$$,
             '60 2499 | 120 1', 'spreads all evenly, in order');
SELECT is(count(DISTINCT job_id), 2501::bigint, 'and logs each') FROM job_events WHERE event = 'redriven';
SELECT gives($$SELECT scheduled + ready n, dead FROM queue_stats WHERE queue = 'q'$$, '2501 0', 'the counts follow');
