-- Fills the database of which each test file gets a copy.  Workers are off, so
-- a job runs only when a test calls dispatch or receive.

CREATE EXTENSION retry_queue;

CREATE ROLE alice LOGIN;
CREATE ROLE bob LOGIN;
GRANT CREATE ON SCHEMA public TO PUBLIC;
GRANT EXECUTE ON FUNCTION retry_queue.create_queue, retry_queue.create_topic TO alice;

-- The runs of the handler "work" whose writes were kept.
CREATE TABLE ran (
    n       serial,
    job     retry_queue.running_job,
    payload jsonb,
    who     text DEFAULT current_user
);
GRANT ALL ON ran, ran_n_seq TO PUBLIC;

-- Counts the starts of "work", undone or not.
CREATE SEQUENCE starts;
GRANT ALL ON starts TO PUBLIC;

-- The handler of most tests.  Its payload can hold:
--   do       a statement to execute
--   fail     a SQLSTATE to raise, with "say" as the message
--   times    fail only on that many first attempts
--   return   its result
CREATE FUNCTION work(payload jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('public.starts');
    INSERT INTO public.ran (job, payload) VALUES (retry_queue.current_job(), payload);
    IF payload ? 'do' THEN
        EXECUTE payload ->> 'do';
    END IF;
    IF payload ? 'fail'
       AND (retry_queue.current_job()).attempt <= coalesce((payload ->> 'times')::int, 1000) THEN
        RAISE USING ERRCODE = payload ->> 'fail', MESSAGE = coalesce(payload ->> 'say', 'boom'),
                    DETAIL = 'some detail';
    END IF;
    RETURN payload -> 'return';
END
$$;

CREATE FUNCTION doing(statement text) RETURNS jsonb
    RETURN jsonb_build_object('do', statement);

-- The numbers first to last, as payloads.
CREATE FUNCTION numbers(first int, last int) RETURNS jsonb[]
    RETURN ARRAY(SELECT to_jsonb(n) FROM generate_series(first, last) n);

-- The payloads run since the last call, in order.
CREATE FUNCTION take_runs() RETURNS text LANGUAGE sql AS $$
    WITH taken AS (DELETE FROM ran RETURNING n, payload)
    SELECT coalesce(string_agg(payload #>> '{}', ' ' ORDER BY n), '') FROM taken
$$;

-- Dispatches until nothing is due, and returns the payloads run.
CREATE FUNCTION drain(queue text, as_of timestamptz DEFAULT NULL) RETURNS text
    LANGUAGE plpgsql AS $$
BEGIN
    FOR pass IN 1..1000 LOOP
        EXIT WHEN retry_queue.dispatch(queue, as_of => as_of) = 0;
    END LOOP;
    RETURN take_runs();
END
$$;

CREATE FUNCTION job(bigint) RETURNS retry_queue.jobs LANGUAGE sql
    AS 'SELECT * FROM retry_queue.jobs WHERE id = $1';

CREATE FUNCTION state_of(bigint) RETURNS text LANGUAGE sql
    AS 'SELECT state FROM retry_queue.jobs WHERE id = $1';

CREATE FUNCTION states_in(text) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(state, ' ' ORDER BY id), '') FROM retry_queue.jobs WHERE queue = $1
$$;

CREATE FUNCTION events_of(bigint) RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(event, ' ' ORDER BY at), '')
      FROM retry_queue.job_events WHERE job_id = $1
$$;

-- The SQLSTATE of a job's last failure.
CREATE FUNCTION code_of(bigint) RETURNS text LANGUAGE sql AS $$
    SELECT sqlstate FROM retry_queue.job_events
     WHERE job_id = $1 AND event IN ('failed', 'dead') ORDER BY at DESC LIMIT 1
$$;

-- Enqueues a job, gives it one attempt, and returns it.
CREATE FUNCTION fate_of(queue text, payload jsonb) RETURNS jobs LANGUAGE plpgsql AS $$
DECLARE
    id bigint := enqueue(queue, payload);
BEGIN
    PERFORM dispatch(queue);
    RETURN job(id);
END
$$;

-- A row as the text a person would write: its fields between spaces, NULL as -.
CREATE FUNCTION words(record anyelement) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(coalesce(value, '-'), ' ') FROM json_each_text(to_json(record))
$$;

-- Passes if the query's rows, as words, are the expected lines.
CREATE FUNCTION gives(query text, expected text, description text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    got text;
BEGIN
    EXECUTE format('SELECT string_agg(words(r), %L) FROM (%s) r', ' | ', query) INTO got;
    RETURN is(coalesce(got, ''), expected, description);
END
$$;

-- Passes if SELECT call raises that SQLSTATE, with a hint, and with "naming" in
-- its message or detail.
CREATE FUNCTION refuses(call text, code text, naming text DEFAULT '') RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    description text := format('%s from %s', code, left(regexp_replace(call, '\s+', ' ', 'g'), 150));
    detail text;
    hint text;
BEGIN
    EXECUTE 'SELECT ' || call;
    RAISE USING ERRCODE = 'ZZ000', MESSAGE = 'it was accepted';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    IF SQLSTATE = code AND hint <> '' AND strpos(SQLERRM || detail, naming) > 0 THEN
        RETURN pass(description);
    END IF;
    RETURN fail(description) || E'\n' ||
           diag(format('got %s: %s; hint: %s; expected to name: %s', SQLSTATE, SQLERRM, hint, naming));
END
$$;

CREATE FUNCTION accepts(call text) RETURNS text LANGUAGE sql AS $$
    SELECT lives_ok('SELECT ' || call,
                    format('%s may %s', current_user, left(regexp_replace(call, '\s+', ' ', 'g'), 150)))
$$;

-- Waits for a condition, such as the end of a lease, for a minute at most.
CREATE FUNCTION eventually(condition text, description text) RETURNS text
    LANGUAGE plpgsql AS $$
DECLARE
    holds boolean;
BEGIN
    FOR try IN 1..6000 LOOP
        EXECUTE 'SELECT ' || condition INTO holds;
        EXIT WHEN holds;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN ok(holds, description);
END
$$;

-- A time ahead, for as_of and run_at.
CREATE FUNCTION later(interval) RETURNS timestamptz
    RETURN date_trunc('second', now()) + $1;
