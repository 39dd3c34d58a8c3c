-- Operators who steer jobs while those run, and what their calls must have done.
--
-- An operator notes each call and its outcome in "steering", in the call's own
-- transaction.  The steered queues keep their whole history, so at the end
-- every job's fate and events can be held against those notes.

CREATE TABLE steering (
    seq      serial PRIMARY KEY,
    job_id   bigint,
    call     text,
    outcome  text,
    run_at   timestamptz,   -- the time that reschedule was given
    failures int            -- the job's failed attempts once a cancel had committed
);

-- A few jobs are slow, so that abort_job finds some running.
CREATE FUNCTION enter_slowly(batch int, n int, fails int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n = 7 THEN
        PERFORM pg_sleep(0.01);
    END IF;
    PERFORM enter(batch, n, fails);
END
$$;

-- With two attempts, a job that plans two failures dies, and can be redriven.
SELECT create_queue(name, handler, max_attempts => 2, keep_history => '1 year', owner => 'alice',
                    backoff => fixed_backoff('20ms', jitter => 1))
  FROM (VALUES ('steered', 'enter_slowly'), ('steered, pulled', NULL)) v (name, handler);

-- Makes the call, and returns its outcome.
CREATE FUNCTION make_call(call text, job jobs, run_at timestamptz) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CASE call
        WHEN 'cancel' THEN
            RETURN cancel(job.id);
        WHEN 'abort_job' THEN
            RETURN abort_job(job.id);
        WHEN 'redrive' THEN
            RETURN redrive(job.queue, max_jobs => 5);
        WHEN 'redrive_job' THEN
            PERFORM redrive_job(job.id, job.payload || '{"fails": 0}');
        WHEN 'reschedule' THEN
            PERFORM reschedule(job.id, run_at, floor(random() * 3)::int);
        WHEN 'resume_job' THEN
            PERFORM resume_job(job.id);
        WHEN 'pause_job' THEN
            PERFORM pause_job(job.id);
            RETURN CASE (SELECT state FROM jobs WHERE id = job.id) WHEN 'paused' THEN 'paused' ELSE 'requested' END;
    END CASE;
    RETURN 'done';
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN 'refused';
END
$$;

CREATE FUNCTION note_call(call text, job jobs) RETURNS steering LANGUAGE sql AS $$
    INSERT INTO steering (job_id, call, outcome, run_at)
    SELECT job.id, call, outcome, run_at
      FROM (SELECT clock_timestamp() + random() * interval '100ms' AS run_at) t, make_call(call, job, run_at) outcome
    RETURNING *
$$;

CREATE FUNCTION failures_of(job bigint) RETURNS bigint LANGUAGE sql AS
    $$ SELECT count(*) FROM job_events WHERE job_id = job AND event IN ('failed', 'dead') $$;

-- One call of operator 0 or 1, aimed at a job that is running or about to.  A
-- job is paused and resumed by only one of them, so that the order of those
-- notes is the order of the calls.
CREATE PROCEDURE steer(operator int, seed float8) LANGUAGE plpgsql AS $$
DECLARE
    choice record;
    job jobs;
    note steering;
BEGIN
    PERFORM setseed(seed);
    SELECT * INTO choice
      FROM unnest('{steered,"steered, pulled"}'::text[]) queue,
           (VALUES ('cancel', '{running,running,ready,blocked,retrying,paused,dead}'::text[]),
                   ('abort_job', '{running,running,ready}'),
                   ('pause_job', '{running,ready,blocked,retrying}'),
                   ('resume_job', '{paused,paused,paused,paused,running}'),
                   ('reschedule', '{running,ready,scheduled,blocked,paused}'),
                   ('redrive_job', '{dead,dead,dead,dead,dead,dead}'),
                   ('redrive', '{dead}')) v (call, states),
           unnest(states) state
     ORDER BY random() LIMIT 1;

    SELECT * INTO job FROM jobs
     WHERE queue = choice.queue AND state = choice.state AND (choice.call !~ 'pause|resume' OR id % 2 = operator)
     LIMIT 1;
    IF NOT FOUND THEN RETURN; END IF;

    note := note_call(choice.call, job);
    IF random() < 0.1 THEN PERFORM pg_sleep(random() * 0.02); END IF;
    IF random() < 0.1 THEN ROLLBACK; ELSE COMMIT; END IF;

    IF note.call = 'cancel' THEN
        UPDATE steering SET failures = failures_of(job_id) WHERE seq = note.seq;
    END IF;
END
$$;

-- Lets paused and dead jobs go on, once the operators have stopped.  Returns
-- the number of steered jobs that are yet to finish.
CREATE FUNCTION release_steered() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FILTER (WHERE state NOT IN ('paused', 'dead')
                               OR (note_call(CASE state WHEN 'dead' THEN 'redrive_job' ELSE 'resume_job' END, j)).seq > 0)
      FROM jobs j
     WHERE queue IN ('steered', 'steered, pulled')
       AND state IN ('scheduled', 'ready', 'blocked', 'running', 'retrying', 'paused', 'dead')
$$;

-- How many of the seven kinds of call have taken effect.
CREATE VIEW calls_tried AS
SELECT count(DISTINCT call) FROM steering
 WHERE outcome NOT IN ('refused', 'false', 'finished', 'running', 'requested', '0')
   AND (call <> 'abort_job' OR EXISTS (SELECT FROM job_events e WHERE e.job_id = steering.job_id AND sqlstate = 'RQ003'));

-- Each steered job, with what the operators were told and what was logged.
CREATE VIEW steered AS
SELECT id, (payload -> 'batch')::int AS batch, (payload -> 'n')::int AS n, state, finished_at, told.*, logged.*
  FROM jobs
  LEFT JOIN (SELECT job_id AS told_id,
                    count(*) FILTER (WHERE outcome = 'cancelled') AS cancels,
                    count(*) FILTER (WHERE outcome = 'running') AS cancel_requests,
                    min(failures) FILTER (WHERE outcome = 'running') AS failures_at_cancel,
                    count(*) FILTER (WHERE outcome = 'true') AS aborts,
                    max(seq) FILTER (WHERE outcome = 'paused') AS last_pause,
                    max(seq) FILTER (WHERE call = 'resume_job' AND outcome = 'done') AS last_resume,
                    (array_agg(run_at ORDER BY seq DESC)
                         FILTER (WHERE call = 'reschedule' AND outcome = 'done'))[1] AS rescheduled_to
               FROM steering GROUP BY job_id) told ON told_id = id
  LEFT JOIN (SELECT job_id AS logged_id,
                    count(*) FILTER (WHERE event IN ('failed', 'dead')) AS failures,
                    count(*) FILTER (WHERE sqlstate = 'RQ003') AS aborted,
                    count(*) FILTER (WHERE event = 'dead') AS deaths,
                    count(*) FILTER (WHERE event = 'redriven') AS redrives,
                    max(at) FILTER (WHERE event = 'redriven')
                        > min(at) FILTER (WHERE event = 'cancel_requested') AS redriven_since_cancel
               FROM job_events GROUP BY job_id) logged ON logged_id = id
 WHERE queue IN ('steered', 'steered, pulled');

-- The checker's part for these queues, once each job is done or cancelled.
CREATE VIEW steering_violations (kind, cases) AS
WITH job AS MATERIALIZED (TABLE steered)
SELECT 'ran though cancelled', count(*) FROM job
 WHERE cancels > 0 AND state <> 'cancelled'
    OR state = 'cancelled' AND (batch, n) IN (SELECT batch, n FROM entry JOIN sent USING (batch) WHERE kind LIKE 'steered%')
UNION ALL
SELECT 'cancelled twice or unasked', count(*) FROM job
 WHERE cancels > 1 OR state = 'cancelled' AND coalesce(cancels + cancel_requests, 0) = 0
UNION ALL
SELECT 'started after a cancel', count(*) FROM job
 WHERE coalesce(failures, 0) + (state = 'done')::int > failures_at_cancel + 1
   AND redriven_since_cancel IS NOT TRUE   -- a redrive withdraws what was asked before the death
UNION ALL
SELECT 'ran while paused', count(*) FROM job WHERE state = 'done' AND last_pause > coalesce(last_resume, 0)
UNION ALL
SELECT 'ran before its new time', count(*) FROM job WHERE state = 'done' AND finished_at < rescheduled_to
UNION ALL
SELECT 'aborted unasked', count(*) FROM job WHERE aborted > coalesce(aborts, 0)
UNION ALL
SELECT 'redrives miscounted',
       (SELECT count(*) FROM job WHERE deaths - redrives NOT BETWEEN 0 AND (state = 'cancelled')::int)
       + abs((SELECT sum(redrives) FROM job) - sum(CASE call WHEN 'redrive' THEN outcome::int ELSE 1 END))
  FROM steering WHERE call = 'redrive' OR call = 'redrive_job' AND outcome = 'done';
