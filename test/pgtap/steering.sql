-- Steering one job.  Jobs that another transaction holds are in test/specs.

SELECT create_queue('q', 'work', backoff => fixed_backoff('1 hour')),
       create_queue('pull', backoff => fixed_backoff('0'));

CREATE FUNCTION job_in(state text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    id bigint := enqueue('q',
        CASE WHEN state IN ('retrying', 'dead') THEN '{"fail": "22012"}'::jsonb END,
        delay => CASE state WHEN 'scheduled' THEN '1 hour'::interval END,
        max_attempts => CASE state WHEN 'dead' THEN 1 END);
BEGIN
    CASE state
        WHEN 'paused' THEN PERFORM pause_job(id);
        WHEN 'cancelled' THEN PERFORM cancel(id);
        WHEN 'retrying', 'dead', 'done' THEN PERFORM dispatch('q'), take_runs();
        ELSE NULL;
    END CASE;
    ASSERT state_of(id) = state;
    RETURN id;
END
$$;

-- cancel
SELECT is(words((cancel(id), state_of(id))), expected, 'cancel a job that is ' || state)
  FROM (VALUES ('scheduled', 'cancelled cancelled'), ('ready', 'cancelled cancelled'),
               ('retrying', 'cancelled cancelled'), ('paused', 'cancelled cancelled'),
               ('dead', 'cancelled cancelled'), ('done', 'finished done'),
               ('cancelled', 'finished cancelled')) v (state, expected), job_in(state) id;
SELECT is(cancel(id), 'not_found', 'cancel job ' || id)
  FROM unnest('{0,-1,999999,9223372036854775807,-9223372036854775808}'::bigint[]) id;
SELECT is(drain('q', later('1 day')), '', 'cancelled jobs do not run');

SELECT job_in('ready') AS id \gset
BEGIN;
SELECT cancel(:id);
ROLLBACK;
SELECT is(words((drain('q'), events_of(:id))), '{} ', 'a rolled-back cancel leaves no trace');

SELECT enqueue('q', key => 'k') AS done, dispatch('q'), take_runs() \gset
SELECT enqueue('q', key => 'k') AS a, enqueue('q', key => 'k', delay => '1 day') AS b,
       enqueue('q', '"other key"', key => 'K'), enqueue('pull', key => 'k') AS elsewhere \gset
SELECT gives($$SELECT * FROM cancel_by_key('q', 'k') ORDER BY 1$$,
             format('%s cancelled | %s cancelled', :a, :b), 'cancel_by_key takes each unfinished job');
SELECT is(words((drain('q'), state_of(:elsewhere))), 'other key ready', 'of that key and queue');
SELECT enqueue('q', '{"fail": "22012"}', key => 'k', max_attempts => 1) AS dead, dispatch('q') \gset
SELECT is_empty($$SELECT * FROM cancel_by_key('q', 'k')$$, 'but no dead one');
SELECT is(cancel(:dead), 'cancelled', 'which cancel does take');
SELECT is_empty($$SELECT * FROM cancel_by_key('q', '%')$$, 'a key is not a pattern');
SELECT refuses($$* FROM cancel_by_key('q', NULL)$$, '22004', 'key');
SELECT refuses($$* FROM cancel_by_key('nowhere', 'k')$$, '42704', 'nowhere');
SELECT cancel(:elsewhere);

-- Leased jobs
CREATE FUNCTION steer_leased(steer text, settle text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    id bigint := enqueue('pull');
    receipt text := (SELECT r.receipt FROM receive('pull') r);
    answer text;
    outcome text;
BEGIN
    EXECUTE format('SELECT %I($1)::text', steer) USING id INTO answer;
    EXECUTE format('SELECT %I($1)', settle) USING receipt;
    PERFORM receive('pull');
    outcome := concat_ws(' ', nullif(answer, ''), state_of(id));
    RETURN outcome;
END
$$;
SELECT is(steer_leased(steer, settle), expected, format('%s a leased job, then %s', steer, settle))
  FROM (VALUES ('cancel', 'ack', 'running done'), ('cancel', 'nack', 'running cancelled'),
               ('cancel', 'release', 'running cancelled'), ('pause_job', 'ack', 'done'),
               ('pause_job', 'nack', 'paused'), ('pause_job', 'release', 'paused')
       ) v (steer, settle, expected);

SELECT enqueue('pull') AS id \gset
SELECT is(abort_job(:id), false, 'abort_job is false when no attempt is under way');
SELECT receipt FROM receive('pull') \gset
SELECT refuses(format('reschedule(%s, now())', :id), '55000', :'id');
SELECT is(abort_job(:id, 'stuck'), true, 'and true for a leased job');
SELECT is(words((state, attempts, code_of(id))), 'retrying 1 RQ003', 'which has then failed') FROM job(:id);
SELECT refuses(format('ack(%L)', :'receipt'), '55000');

-- pause_job and resume_job
SELECT job_in('ready') AS id \gset
SELECT pause_job(:id), pause_job(:id);
SELECT is(words((state_of(:id), drain('q'))), 'paused ', 'a paused job does not run; pausing is idempotent');
SELECT resume_job(:id);
SELECT is(drain('q'), '{}', 'resumed, it runs');
SELECT is(concat(pause_job(id), resume_job(id), state_of(id)), state, 'resume_job leaves a job ' || state)
  FROM unnest('{scheduled,retrying}'::text[]) state, job_in(state) id;
SELECT is(drain('q'), '', 'and no sooner due');
SELECT purge('q', 'scheduled'), purge('q', 'retrying');

-- reschedule
SELECT job_in('scheduled') AS id \gset
SELECT reschedule(:id, '2100-01-01');
SELECT reschedule(:id, priority => 8);
SELECT is(words((run_at::date, priority)), '2100-01-01 8', 'reschedule changes what it is given') FROM job(:id);
SELECT enqueue('q', '"low"'), reschedule(:id, now());
SELECT is(drain('q'), '{} low', 'and the job runs accordingly');
SELECT job_in('paused') AS id \gset
SELECT reschedule(:id, now());
SELECT is(state_of(:id), 'paused', 'it does not resume a paused job');
SELECT refuses(format('reschedule(%s)', :id), '22004');
SELECT refuses(format('reschedule(%s, %L)', :id, 'infinity'), '22023', 'run_at');
SELECT refuses(format('reschedule(%s, priority => 10)', :id), '22023', 'priority');

-- redrive_job
SELECT enqueue('q', '{"fail": "22012"}', max_attempts => 1, expires_at => later('1 hour')) AS id,
       dispatch('q') \gset
SELECT redrive_job(:id);
SELECT is(words((state, attempts, finished_at)), 'ready 0 -', 'redrive_job gives fresh attempts') FROM job(:id);
SELECT dispatch('q');
SELECT redrive_job(:id, to_jsonb(repeat('x', 5000)));
SELECT is(length(drain('q', later('1 day'))), 5000, 'a new payload if one is given, and no expiry');
SELECT is(events_of(:id), 'dead redriven dead redriven', 'the job keeps its id and log');

-- The log
SELECT job_in('dead') AS id \gset
SELECT grant_queue('q', 'bob', 'manage');
SET ROLE bob;
SELECT redrive_job(:id, reason => 'a');
SELECT pause_job(:id, 'b');
SELECT resume_job(:id, 'c');
SELECT reschedule(:id, priority => 2, reason => 'd');
SELECT cancel(:id, 'e');
RESET ROLE;
SELECT gives(format($$SELECT event, message, actor FROM job_events
                       WHERE job_id = %s AND event <> 'dead' ORDER BY at$$, :id),
             'redriven a bob | paused b bob | resumed c bob | rescheduled d bob | cancelled e bob',
             'each action is logged with its reason and actor');

-- The wrong state, no such job, and NULL
SELECT refuses(format(call, job_in(state)), '55000') FROM (VALUES
    ('pause_job(%s)', 'done'), ('pause_job(%s)', 'cancelled'), ('pause_job(%s)', 'dead'),
    ('resume_job(%s)', 'done'), ('resume_job(%s)', 'scheduled'), ('resume_job(%s)', 'dead'),
    ('reschedule(%s, now())', 'done'), ('reschedule(%s, now())', 'dead'),
    ('redrive_job(%s)', 'done'), ('redrive_job(%s)', 'retrying')) v (call, state);
SELECT refuses(format(call, id), code, naming)
  FROM unnest('{pause_job(%s),resume_job(%s),"reschedule(%s, now())",redrive_job(%s),abort_job(%s),envelope(%s)}'::text[]) call,
       (VALUES ('999999', '42704', '999999'), ('NULL', '22004', 'job_id')) v (id, code, naming);
SELECT refuses('cancel(NULL)', '22004', 'job_id');

-- wait_idle
SELECT create_queue('idle', 'work'), enqueue('idle', delay => '1 hour'), pause_job(enqueue('idle'));
SELECT is(wait_idle('idle', '1 min'), true, 'wait_idle is true when nothing is due');
SELECT enqueue('idle');
SELECT is(wait_idle('idle', '20ms'), false, 'and false after the time-out while a job is due');
SELECT count(*) FROM receive('pull', 100, '1 hour');
SELECT is(wait_idle('pull', '0'), false, 'or leased');
SELECT refuses($$wait_idle('idle', '-1s')$$, '22023', 'timeout');
SELECT refuses($$wait_idle('nowhere')$$, '42704', 'nowhere');
