-- What every scenario's database starts with.

-- A row for each run of work() that committed.  Reading the transaction id here
-- would keep every job from sharing.
CREATE TABLE effect (
    seq     bigint GENERATED ALWAYS AS IDENTITY,
    n       int,
    job_id  bigint,
    queue   text,
    attempt int,
    run_at  timestamptz,
    began   timestamptz,
    ended   timestamptz DEFAULT clock_timestamp(),
    now     timestamptz DEFAULT now(),
    pid     int DEFAULT pg_backend_pid(),
    answer  text
);

-- Sequences ignore rollbacks, so they reach into and out of a running handler.
CREATE SEQUENCE start_count;
CREATE SEQUENCE gate;

CREATE FUNCTION starts() RETURNS bigint LANGUAGE sql AS
    $$ SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM public.start_count $$;

CREATE FUNCTION open_gate() RETURNS bigint LANGUAGE sql AS
    $$ SELECT nextval('public.gate') $$;

CREATE FUNCTION pass_gate() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WHILE NOT (SELECT is_called FROM public.gate) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END
$$;

-- The handler of most scenarios.  The payload says what it does, in this order:
--   counted  count this start in starts()
--   run      execute these statements
--   gated    wait for open_gate()
--   sleep    sleep this many seconds
--   ask      put the answer to this query, and n, in effect
--   fails    raise an error on this many attempts
CREATE FUNCTION work(
    n int DEFAULT 0, counted boolean DEFAULT false, run text DEFAULT NULL,
    gated boolean DEFAULT false, sleep float8 DEFAULT 0, ask text DEFAULT NULL,
    fails int DEFAULT 0)
    RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job retry_queue.running_job := retry_queue.current_job();
    began timestamptz := clock_timestamp();
    answer text;
BEGIN
    IF counted THEN PERFORM nextval('public.start_count'); END IF;
    IF run IS NOT NULL THEN EXECUTE run; END IF;
    IF gated THEN PERFORM public.pass_gate(); END IF;
    IF sleep > 0 THEN PERFORM pg_sleep(sleep); END IF;
    IF ask IS NOT NULL THEN EXECUTE ask INTO answer; END IF;

    INSERT INTO public.effect (n, job_id, queue, attempt, run_at, began, answer)
    VALUES (n, job.id, job.queue, job.attempt, job.run_at, began, answer);

    IF job.attempt <= fails THEN
        RAISE 'planned failure';
    END IF;
END
$$;

CREATE FUNCTION nothing(jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN END $$;

-- Payloads numbered 1 to total, each with the given keys.
CREATE FUNCTION payloads(total int, keys jsonb DEFAULT '{}') RETURNS jsonb[] LANGUAGE sql AS
    $$ SELECT array_agg(jsonb_build_object('n', n) || keys ORDER BY n)
         FROM generate_series(1, total) n $$;

-- Enqueues such payloads, and returns their number.
CREATE FUNCTION fill(queue text, total int, keys jsonb DEFAULT '{}') RETURNS int LANGUAGE sql AS
    $$ SELECT cardinality(retry_queue.enqueue_batch(queue, public.payloads(total, keys))) $$;

-- Payloads for work() that execute a statement, or record the answer to a query.
CREATE FUNCTION running(statement text) RETURNS jsonb LANGUAGE sql AS
    $$ SELECT jsonb_build_object('run', statement) $$;
CREATE FUNCTION asking(query text) RETURNS jsonb LANGUAGE sql AS
    $$ SELECT jsonb_build_object('ask', query) $$;

-- Jobs that are neither finished nor dead, counted in the table itself.
CREATE FUNCTION backlog() RETURNS bigint LANGUAGE sql AS
    $$ SELECT count(*) FROM retry_queue.jobs
        WHERE state IN ('scheduled', 'ready', 'blocked', 'suspended', 'running', 'retrying', 'paused') $$;

-- A job's state, its attempts, and the SQLSTATE of each failure: "dead 2 P0001 P0001".
CREATE FUNCTION fate(job bigint) RETURNS text LANGUAGE sql AS
    $$ SELECT concat_ws(' ', state, attempts,
                        (SELECT string_agg(sqlstate, ' ' ORDER BY at) FROM retry_queue.job_events
                          WHERE job_id = job AND event IN ('failed', 'dead')))
         FROM retry_queue.jobs WHERE id = job $$;

-- All effects and the jobs they came from: equal numbers mean that none is doubled.
CREATE VIEW effects AS SELECT count(*) AS total, count(DISTINCT job_id) AS jobs FROM effect;

-- Tells transactions apart, where track_commit_timestamp is on, given a row's xmin.
CREATE FUNCTION commit_of(xid) RETURNS timestamptz RETURN pg_xact_commit_timestamp($1);

CREATE VIEW failures AS SELECT * FROM retry_queue.job_events WHERE event IN ('failed', 'dead');

CREATE VIEW processes AS
SELECT pid, substr(backend_type, length('retry_queue ') + 1) AS kind, datname, usename
  FROM pg_stat_activity
 WHERE backend_type LIKE 'retry\_queue %';

GRANT ALL ON SCHEMA public TO PUBLIC;
GRANT ALL ON effect, effects, start_count, gate TO PUBLIC;
