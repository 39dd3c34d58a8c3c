-- Jobs that go in steps: suspend, signal, checkpoint, and a job's own timeout.

SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('1 min')), create_queue('pull');

-- A payload that executes its next statement in each step.
CREATE FUNCTION next_step(statements text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    done int := coalesce((current_job()).checkpoint::int, 0);
BEGIN
    PERFORM checkpoint(to_jsonb(done + 1));
    EXECUTE coalesce(statements[done + 1], 'SELECT');
END
$$;
CREATE FUNCTION steps(VARIADIC statements text[]) RETURNS jsonb
    RETURN doing(format('SELECT next_step(%L)', statements));

-- What each run was told, since the last call.
CREATE FUNCTION wakes(as_of timestamptz DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    told text;
BEGIN
    WHILE dispatch(as_of => as_of) > 0 LOOP
    END LOOP;
    WITH taken AS (DELETE FROM ran RETURNING *)
    SELECT string_agg(concat_ws(' ', coalesce((job).woken_by, '-'), (job).signal), ' | ' ORDER BY n) INTO told FROM taken;
    RETURN coalesce(told, '');
END
$$;

-- Signals

SELECT enqueue('q', steps($$SELECT suspend(signal => 'paid', timeout => '1h')$$), key => 'k') AS id \gset
SELECT is(wakes() || ' ' || state_of(:id) || ' ' || (job(:id)).attempts, '- suspended 0', 'suspend keeps the writes and spends no attempt');
SELECT gives($$SELECT suspended, blocked, scheduled FROM queue_stats WHERE queue = 'q'$$, '1 0 0', 'the job is counted as suspended');
SELECT gives($$SELECT id FROM jobs WHERE queue = 'q' AND state = 'suspended'$$, :'id', 'and listed');
SELECT matches(explain_job(:id), $$the signal "paid", or for its timeout.*SELECT retry_queue.signal\('q', 'k', 'paid'\);$$, 'and explained');
SELECT is(signal('q', 'other', 'paid') || ' ' || signal('q', 'k', 'other') || wakes(later('59 min')), '0 1', 'another key or name does not wake it');
BEGIN;
SELECT wakes(later('61 min')) AS told \gset
ROLLBACK;
SELECT is(:'told'::text, 'timeout', 'the timeout does');
BEGIN;
SELECT signal('q', 'k', 'paid');
ROLLBACK;
SELECT is(wakes(), '', 'a signal that is rolled back does not');
SELECT signal('q', 'k', 'paid', '{"sum": 5}');
SELECT is(wakes(later('61 min')), 'signal {"sum": 5}', 'a signal wakes it once, though the timeout has passed too');
SELECT is(signal('q', 'k', 'paid'), 0, 'a finished job gets none');

SELECT enqueue('q', steps(s, s, s), key => 'early') AS id FROM format($$SELECT suspend(signal => 's')$$) s \gset
SELECT signal('q', 'early', 's', '1'), signal('q', 'early', 's', '2');
SELECT is(wakes() || ' ' || state_of(:id), '- | signal 1 | signal 2 suspended', 'early signals are kept, and used in order');
SELECT signal('q', 'early', 's');
SELECT is(wakes(), 'signal {}', 'the payload is {} by default');

CREATE TABLE switch AS SELECT 0 AS on_off;
SELECT enqueue('q', steps($$SELECT suspend(signal => 's')$$, $$SELECT 1 / on_off, snooze('0') FROM switch$$), key => 'fails') AS id \gset
SELECT signal('q', 'fails', 's', '"kept"'), wakes(), wakes(later('2 min'));
SELECT is(state_of(:id) || ' ' || (job(:id)).checkpoint, 'dead 1', 'a failed run keeps no checkpoint');
UPDATE switch SET on_off = 1;
SELECT redrive_job(:id, (job(:id)).payload || '{"edited": true}');
SELECT is(wakes(), 'signal "kept" | -', 'a signal lasts through retries and redrives, until a run commits');
SELECT is((job(:id)).checkpoint, '3', 'the last checkpoint stays in history');

SELECT enqueue('q', steps($$SELECT suspend(timeout => '1h')$$)) AS id, wakes() \gset
SELECT pause_job(:id), wakes(later('2h')), resume_job(:id);
SELECT is(state_of(:id), 'suspended', 'a job that is resumed is suspended again');
SELECT reschedule(:id, now());
SELECT is(wakes(), 'timeout', 'reschedule moves its timeout');
SELECT enqueue('q', steps($$SELECT suspend(signal => 's')$$), key => 'paused') AS id, wakes() \gset
SELECT pause_job(:id), signal('q', 'paused', 's'), wakes() AS told, resume_job(:id) \gset
SELECT is(:'told' || wakes(), 'signal {}', 'a signal waits out a pause');

SELECT enqueue('q', doing(format($$SELECT signal('q', '%s', 'ball'), suspend(signal => 'ball')$$, 1 - n)), key => n::text)
  FROM generate_series(0, 1) n;
SELECT is(dispatch('q'), 2, 'dispatch ends though jobs keep waking each other');
SELECT cancel_by_key('q', '0'), cancel_by_key('q', '1'), take_runs();

SELECT enqueue('q', waits, unique_key => 'u'), wakes(), signal('q', 'u', 's', '1'), signal('q', 'u', 's', '2'),
       enqueue('q', waits, unique_key => 'u', if_exists => 'replace')
  FROM format($$SELECT suspend(signal => 's')$$) s, steps(s, s) waits;
SELECT is(wakes(), '- | signal 1 | signal 2', 'a replacement gets the signals that no run has used up');
SELECT enqueue('q', waits, unique_key => 'u', ordering_key => 'o'), wakes(), signal('q', 'u', 's', '1'), signal('q', 'u', 's', '2'),
       enqueue('q', ordering_key => 'o'), enqueue('q', waits, unique_key => 'u', ordering_key => 'o', if_exists => 'replace')
  FROM format($$SELECT suspend(signal => 's')$$) s, steps(s, s) waits;
SELECT is(wakes(), '- | - | signal 1 | signal 2', 'also under a new id');

-- A signal goes to both a running job and its replacement.  The job then fails, in this step or the one that it is woken for.
CREATE FUNCTION signals_of_heir(wakes_first boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job record;
    told text;
BEGIN
    PERFORM create_queue('heirs', backoff => fixed_backoff('0'));
    PERFORM enqueue('heirs', '"old"', unique_key => 'k');
    SELECT * INTO job FROM receive('heirs');
    PERFORM signal('heirs', 'k', 's', '1') WHERE NOT wakes_first;
    PERFORM enqueue('heirs', '"new"', unique_key => 'k', if_exists => 'replace');
    PERFORM signal('heirs', 'k', 's', '2'), signal('heirs', 'k', 's', '2'), signal('heirs', 'k', 's', '3');
    PERFORM CASE WHEN wakes_first THEN suspend(signal => 's', receipt => job.receipt) ELSE nack(job.receipt, retry_in => '1h') END;
    LOOP
        SELECT * INTO job FROM receive('heirs');
        EXIT WHEN NOT FOUND;
        IF job.payload = '"old"' THEN
            PERFORM nack(job.receipt, retry_in => '1h');
        ELSE
            told := concat_ws(' ', told, job.signal);
            PERFORM suspend(signal => 's', receipt => job.receipt);
        END IF;
    END LOOP;
    PERFORM drop_queue('heirs', force => true);
    RETURN trim(told);
END
$$;
SELECT is(signals_of_heir(false), '1 2 2 3', 'a signal that both jobs got wakes the replacement once');
SELECT is(signals_of_heir(true), '2 2 3', 'even if it had woken the old one');

-- Signals that two jobs got apart are two, whatever their contents.
CREATE FUNCTION signals_in(queue text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    job record;
    told text;
BEGIN
    LOOP
        SELECT * INTO job FROM receive(queue);
        EXIT WHEN NOT FOUND;
        told := concat_ws(' ', told, job.signal);
        PERFORM suspend(signal => 's', receipt => job.receipt);
    END LOOP;
    PERFORM drop_queue(queue, force => true);
    RETURN trim(told);
END
$$;
SELECT create_queue('heirs'), enqueue('heirs', unique_key => 'k'), signal('heirs', 'k', 's');
SELECT suspend(signal => 's', receipt => receipt) FROM receive('heirs');
SELECT nack(receipt, give_up => true) FROM receive('heirs');
SELECT enqueue('heirs', unique_key => 'k'), signal('heirs', 'k', 's'), redrive('heirs');
SELECT is(signals_in('heirs'), '{} {}', 'a dead job''s signal is added to an equal one of its heir');

SELECT create_queue('heirs', backoff => fixed_backoff('1h')), enqueue('heirs', unique_key => 'k');
SELECT signal('heirs', 'k', 's', '1'), signal('heirs', 'k', 's', '2');
SELECT enqueue('heirs', unique_key => 'k', if_exists => 'replace'), nack(receipt) FROM receive('heirs');
SELECT suspend(signal => 's', receipt => receipt) FROM receive('heirs');
SELECT enqueue('heirs', unique_key => 'k', if_exists => 'replace');
SELECT suspend(signal => 's', receipt => receipt) FROM receive('heirs');
SELECT enqueue('heirs', unique_key => 'k', if_exists => 'replace'), nack(receipt) FROM receive('heirs');
SELECT is(signals_in('heirs'), '1 2', 'signals keep their order through three replacements');

-- Jobs

SELECT enqueue('q', steps($$SELECT suspend(enqueue_batch('q', numbers(1, 2)))$$, $$SELECT suspend('{}')$$)) AS id \gset
SELECT is(wakes() || ' ' || words(progress(:id)), '- | - | - | jobs | jobs 2 2 0 0', 'a job waits for its children, or for none');

CREATE TABLE seen (state text);
SELECT enqueue('pull') AS slow, enqueue('q', '{"fail": "22012"}', max_attempts => 1) AS dies \gset
SELECT enqueue('q', steps(wait, 'INSERT INTO seen SELECT state FROM outcomes(); ' || wait)) AS id
  FROM format($$SELECT suspend('{%s, %s}', timeout => '1h')$$, :slow, :dies) wait \gset
SELECT wakes(), purge('q', 'dead'), reschedule(:id, now());
SELECT is(wakes(), 'timeout', 'a timeout ends the wait for jobs');
SELECT gives('TABLE seen', 'ready | dead', 'outcomes then shows how they stand');
SELECT is(words(progress(:id)), '2 0 1 1', 'waiting for them again counts each once, even one that has been purged');
SELECT ack(receipt) FROM receive('pull');
SELECT is(wakes(), 'jobs', 'a dead job has ended');

SELECT enqueue('pull') AS slow \gset
SELECT enqueue('q', steps(format($$SELECT suspend('{%s}', timeout => '0')$$, :slow), $$SELECT suspend(signal => 's')$$), key => 'moved on') AS id \gset
SELECT wakes(), wakes();
SELECT ack(receipt) FROM receive('pull');
SELECT is(state_of(:id), 'suspended', 'the jobs of an earlier wait do not end a later one');
SELECT cancel(:id);

SELECT enqueue('q', '{"fail": "22012"}', max_attempts => 1) AS child \gset
SELECT enqueue('q', steps(format($$SELECT suspend('{%s}')$$, :child), $$SELECT give_up() FROM outcomes() WHERE state <> 'done'$$)) AS id,
       wakes() \gset
SELECT redrive_job(:child, '{}'), wakes(), redrive_job(:id), wakes();
SELECT is(state_of(:id) || ' ' || words(progress(:id)), 'done 1 1 0 0', 'a job that died of an outcome sees the new one after both are redriven');

-- Waits that could never end

CREATE FUNCTION refusal(id bigint) RETURNS text LANGUAGE sql AS $$
    SELECT wakes();
    SELECT concat_ws(': ', sqlstate, detail) FROM job_events WHERE job_id = id AND event = 'dead'
$$;
SELECT alter_queue('q', max_attempts => 1);
SELECT is(refusal(enqueue('q', doing('SELECT suspend()'))), '22004', 'suspend needs something to wait for');
SELECT alike(refusal(enqueue('q', doing($$SELECT suspend(signal => 's')$$))), '22023: It has no key%', 'a signal needs a key');
SELECT is(refusal(enqueue('q', doing('SELECT suspend(ARRAY[(current_job()).id])'))), '22023: It would wait for itself.', 'a job cannot wait for itself');
SELECT alike(refusal(enqueue('q', doing($$SELECT suspend(ARRAY[enqueue('q', after => ARRAY[enqueue('q', after => ARRAY[(current_job()).id])])])$$))),
             '22023: %which waits for it.', 'nor in a cycle');
SELECT alike(refusal(enqueue('q', doing($$SELECT suspend(ARRAY[enqueue('q', ordering_key => 'a')])$$), ordering_key => 'a')),
             '22023: %behind it with the same ordering_key.', 'nor behind its own ordering key');
SELECT alike(refusal(enqueue('q', doing($$SELECT enqueue('q', after => ARRAY[(current_job()).id], ordering_key => 'b');
                                          SELECT suspend(ARRAY[enqueue('q', ordering_key => 'b')])$$))),
             '22023: %which waits for it.', 'nor in a cycle through another ordering key');
SELECT is(refusal(enqueue('q', doing($$SELECT wait_job((current_job()).id)$$))), '55000: The transaction has enqueued, changed or claimed it.',
          'nor sleep until its own end');
SELECT refuses(call, '55000', 'receipt') FROM unnest('{"suspend(timeout => ''1s'')", checkpoint(''1'')}'::text[]) call;

SELECT create_queue('loose', max_attempts => 1, dead_blocks_key => false);
SELECT enqueue('loose', ordering_key => 'k') AS waits, enqueue('loose', ordering_key => 'k') AS dies, enqueue('pull') AS other \gset
SELECT nack(receipt) FROM receive('loose');
SELECT nack(receipt) FROM receive('loose');
SELECT redrive_job(:waits);
SELECT suspend(ARRAY[:dies, :other], receipt => receipt) FROM receive('loose');
SELECT redrive_job(:dies), ack(receipt) FROM receive('pull');
SELECT is(state_of(:waits), 'ready', 'a redrive closes no cycle');

-- What a caught error undoes

SELECT enqueue('q', doing($$DO 'BEGIN
    PERFORM checkpoint(''1'');
    BEGIN PERFORM checkpoint(''2''); EXCEPTION WHEN OTHERS THEN NULL; END;
    BEGIN PERFORM checkpoint(''3''), suspend(timeout => ''1h''); RAISE division_by_zero; EXCEPTION WHEN OTHERS THEN NULL; END;
END'$$)) AS id, wakes() \gset
SELECT is(state_of(:id) || ' ' || (job(:id)).checkpoint, 'done 2', 'a checkpoint and a suspension are undone with the writes of their block');

-- Batches

CREATE FUNCTION work_on_all(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ran (payload) SELECT unnest(payloads);
    IF '2' = ANY (payloads) THEN PERFORM suspend(timeout => '1h'); END IF;
    IF '4' = ANY (payloads) THEN PERFORM checkpoint('"four"'); END IF;
END
$$;
SELECT create_queue('batches', 'work_on_all'), enqueue_batch('batches', numbers(1, 5));
SELECT is(drain('batches'), '1 2 3 4 5', 'a batch is split, and each job runs once');
SELECT gives($$SELECT state, checkpoint FROM jobs WHERE queue = 'batches' ORDER BY id$$,
             'done - | suspended - | done - | done four | done -', 'so that the call is about one job');

-- Pull consumers

SELECT alter_queue('pull', max_concurrency => 1);
SELECT enqueue('pull', key => 'p') AS id \gset
SELECT receipt FROM receive('pull') \gset
SELECT checkpoint('{"step": 1}', receipt => :'receipt');
SELECT is(state_of(:id) || ' ' || (job(:id)).checkpoint, 'running {"step": 1}', 'a checkpoint keeps the lease');
SELECT suspend(ARRAY[enqueue('pull', key => 'child')], receipt => :'receipt');
SELECT refuses(format(call, :'receipt'), '55000', 'stale')
  FROM unnest(ARRAY['ack(%L)', 'outcomes(%L)', $$checkpoint('1', %L)$$, $$suspend(timeout => '1s', receipt => %L)$$]) call;
SELECT ack(receipt, '42') FROM receive('pull');
SELECT receipt, concat_ws(' ', attempt, checkpoint, woken_by) AS told FROM receive('pull') \gset
SELECT is(:'told'::text, '1 {"step": 1} jobs', 'a suspended job holds no place under a limit, and comes back with its state');
SELECT gives(format('SELECT key, state, result FROM outcomes(%L)', :'receipt'), 'child done 42', 'outcomes takes a receipt');
SET ROLE bob;
SELECT refuses(format(call, :'receipt'), '42501', 'job ' || :id)
  FROM unnest(ARRAY['outcomes(%L)', $$checkpoint('1', %L)$$, $$suspend(timeout => '1s', receipt => %L)$$]) call;
SELECT refuses($$signal('pull', 'p', 's')$$, '42501', 'pull');
RESET ROLE;
SELECT suspend(signal => 's', receipt => :'receipt'), signal('pull', 'p', 's', '"go"');
SELECT release(receipt) FROM receive('pull');
SELECT receipt, signal FROM receive('pull') \gset
SELECT is(:'signal'::text, '"go"', 'a release does not use the signal up');
SELECT jsonb_agg(md5(n::text)) AS large FROM generate_series(1, 1500) n \gset
SELECT checkpoint(:'large', :'receipt'), suspend(timeout => '0', receipt => :'receipt');
SELECT receipt, concat_ws(' ', woken_by, signal, checkpoint = :'large') AS told FROM receive('pull') \gset
SELECT is(:'told'::text, 'timeout t', 'receive finds a job that has timed out, and a large checkpoint whole');
SELECT refuses(format('checkpoint(to_jsonb(repeat(%L, 70000)), %L)', 'x', :'receipt'), '54000', 'value');
SELECT refuses($$signal('pull', 'p', 's', to_jsonb(repeat('x', 70000)))$$, '54000', 'payload');
SELECT refuses($$signal('pull', 'p', NULL)$$, '22004', 'name');
SELECT signal('pull', 'p', 'unused'), ack(:'receipt');
SELECT is((job(:id)).checkpoint, :'large', 'also in history');
SELECT is(count(*), 0::bigint, 'no signal outlives its job') FROM job_signal;

-- A job's own timeout

SELECT create_queue('timed', 'work', timeout => '1ms', max_attempts => 1);
SELECT enqueue('timed', doing('SELECT pg_sleep(0.02)'), timeout => '1h') AS longer,
       enqueue('q', doing('SELECT pg_sleep(600)'), timeout => '10ms') AS shorter, wakes() \gset
SELECT is(state_of(:longer), 'done', 'a job''s timeout may be longer than its queue''s');
SELECT is((job(:shorter)).last_error, 'the handler ran past the job''s timeout of 0.01 s', 'or shorter');
SELECT refuses($$enqueue('q', timeout => '0')$$, '22023', 'timeout');
