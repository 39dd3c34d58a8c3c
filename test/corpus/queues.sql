-- Handlers that look at queues, their own included, or change them.

--- current_job()
-- sharing: all
-- job: key => 'k' || n, headers => jsonb_build_object('trace', n), priority => 3
CREATE FUNCTION handler(n int) RETURNS jsonb LANGUAGE sql AS
    $$ SELECT to_jsonb(current_job()) - '{id,run_at,enqueued_at}'::text[] $$;

--- the view jobs, for its own queue
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(state || ' ' || jobs, ', ' ORDER BY state)
      FROM (SELECT state, count(*) AS jobs FROM jobs WHERE queue = 'q' GROUP BY state) s
$$;

--- the view jobs, for its neighbours by id
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg((SELECT (state, attempts, finished_at < now())::text FROM jobs WHERE id = (current_job()).id + step), ' ')
      FROM generate_series(-1, 1) step
$$;

--- queue_stats, for its own queue
-- sharing: rare either
-- holds: (SELECT value = '(0,420,1,0,0,620,199)' FROM seen WHERE n = 200)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT (scheduled, ready, running, retrying, dead, enqueued_total, done_total)::text FROM queue_stats WHERE queue = 'q' $$;

--- metrics()
-- sharing: rare either
-- holds: (SELECT count(value) = 4 FROM seen)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(line, ' ') FROM string_to_table(metrics(), E'\n') line WHERE line ~ 'queue="q".*(ready|running|done)'
$$;

--- explain_job and explain_queue
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT regexp_replace(concat_ws(' ', explain_job(id - 1), explain_job(id), explain_job(id + 1), explain_queue('q')),
                          '[0-9.]+', '0', 'g')
      FROM current_job()
$$;

--- the view workers
-- sharing: rare either
-- holds: (SELECT bool_and(value = '(running,q,t)') FROM seen)
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT (state, queue, job_id = (current_job()).id)::text FROM workers WHERE pid = pg_backend_pid() $$;

--- job_events and dead_letters show the job that has just died
-- sharing: rare either
-- ends: dead 1, done 1
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF n % 200 = 199 THEN
        PERFORM give_up('no such customer');
    ELSIF n = 200 THEN
        RETURN count(*) FROM job_events;
    ELSIF rare THEN
        RETURN count(*) FROM dead_letters;
    END IF;
    RETURN NULL;
END $$;

--- queue_stats, for a queue that earlier jobs fed
-- sharing: rare either
SELECT create_queue('next');
CREATE FUNCTION handler(n int, rare boolean) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        RETURN (ready, enqueued_total)::text FROM queue_stats WHERE queue = 'next';
    END IF;
    RETURN enqueue('next', to_jsonb(n)) > 0;
END $$;

--- enqueue to another queue
-- sharing: all
-- holds: (SELECT count(DISTINCT enqueued_at) = 620 FROM jobs WHERE queue = 'next')
SELECT create_queue('next');
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ SELECT enqueue('next', to_jsonb(n), delay => '1h') $$;

--- enqueue to a queue that fills up
-- sharing: rare either
-- queue: give_up_on => '{53400}'
-- ends: dead 1, done 1
SELECT create_queue('next', max_backlog => 590);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$ SELECT enqueue('next', to_jsonb(n)) $$;

--- enqueue with a unique key that the previous job used
-- sharing: rare either
-- job: ordering_key => (n / 4)::text
SELECT create_queue('next');
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE sql AS $$
    SELECT enqueue('next', to_jsonb(n), unique_key => (n / 4)::text, if_exists => ('{keep,replace,coalesce}'::text[])[1 + n % 3])
$$;

--- enqueue to its own queue
-- sharing: all
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n > 0 AND n % 5 = 0 THEN
        PERFORM enqueue('q', jsonb_build_object('n', -n));
    END IF;
    INSERT INTO seen VALUES (n);
END $$;

--- enqueue under the unique keys of its neighbours, and its own
-- sharing: rare either
-- job: unique_key => n::text
CREATE FUNCTION handler(n int, rare boolean DEFAULT false) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        PERFORM enqueue('q', jsonb_build_object('n', -key), unique_key => key::text, if_exists => mode)
           FROM (VALUES (n - 2, 'keep'), (n, 'keep'), (n + 2, 'keep'), (n + 4, 'replace')) v (key, mode);
    END IF;
    INSERT INTO seen VALUES (n);
END $$;

--- publish
-- sharing: all
SELECT create_topic('news'), create_queue('all'), create_queue('even'),
       subscribe('all', 'news'), subscribe('even', 'news', filter => '$ % 2 == 0');
CREATE FUNCTION handler(n int) RETURNS int LANGUAGE sql AS $$ SELECT jobs FROM publish('news', to_jsonb(n)) $$;

--- snooze, with the writes kept
-- sharing: all
CREATE TABLE step (n int PRIMARY KEY, steps int);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    done int;
BEGIN
    INSERT INTO step VALUES (n, 1) ON CONFLICT ON CONSTRAINT step_pkey DO UPDATE SET steps = step.steps + 1
        RETURNING steps INTO done;
    IF n % 10 = 0 AND done < 3 THEN
        PERFORM snooze('0');
    END IF;
END $$;

--- retry_in and give_up
-- sharing: rare either
-- ends: dead 1, dead 2, done 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF n = 400 THEN PERFORM give_up('gone'); END IF;
    PERFORM retry_in('0', 'busy');
END $$;

--- cancel of its neighbours
-- sharing: rare either
-- ends: cancelled 0, done 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT (cancel(id - 1), cancel(id + 2))::text FROM current_job() $$;

--- cancel_by_key of its neighbours
-- sharing: rare either
-- job: key => n::text
-- ends: cancelled 0, done 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT string_agg(outcome, ' ') FROM unnest(ARRAY[n - 1, n + 2]) k, cancel_by_key('q', k::text) $$;

--- pause_job of a later job
-- sharing: rare either
-- ends: done 1, paused 0
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT n FROM current_job(), pause_job(id + 2) $$;

--- purge of the rest of its queue
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT purge('q', 'ready') WHERE n = 600 $$;

--- alter_queue of its own queue reaches the next job
-- sharing: rare either
CREATE FUNCTION other(n int) RETURNS void LANGUAGE sql AS $$ INSERT INTO seen VALUES (n, 'other') $$;
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT n FROM alter_queue('q', handler => 'other') $$;

--- receive and ack of what earlier jobs enqueued
-- sharing: rare either
SELECT create_queue('next');
CREATE FUNCTION handler(n int, rare boolean) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN
        RETURN ack_batch(ARRAY(SELECT receipt FROM receive('next', 1000)));
    END IF;
    PERFORM enqueue('next', to_jsonb(n));
    RETURN NULL;
END $$;

--- try_now of a handler that reads the transaction id
-- sharing: rare alone
CREATE TABLE audit (tx bigint);
CREATE FUNCTION inner_handler(jsonb) RETURNS void LANGUAGE sql AS $$ INSERT INTO audit VALUES (txid_current()) $$;
SELECT create_queue('inner', 'inner_handler');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT (done, error)::text FROM try_now('inner') $$;

--- try_now keeps the caller's now()
-- sharing: rare either
-- holds: (SELECT bool_and(value::boolean) FROM seen)
CREATE FUNCTION inner_handler(jsonb) RETURNS timestamptz LANGUAGE sql RETURN now();
SELECT create_queue('inner', 'inner_handler');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT result = to_jsonb(now()) FROM try_now('inner') $$;

--- a rate limit is not spent on jobs that were undone or put back
-- sharing: rare alone
-- queue: rate_limit => 620, rate_period => '1 hour'
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql RETURN txid_current() > 0;

--- max_concurrency, seen from a job
-- sharing: rare either
-- queue: max_concurrency => 1
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT running FROM queue_stats $$;

--- enqueue to its own queue at max_backlog
-- sharing: rare either
-- queue: max_backlog => 620
CREATE FUNCTION handler(n int, rare boolean DEFAULT false) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    accepted int := 0;
BEGIN
    WHILE n = 200 LOOP
        BEGIN
            PERFORM enqueue('q', jsonb_build_object('n', -accepted));
        EXCEPTION WHEN configuration_limit_exceeded THEN
            EXIT;
        END;
        accepted := accepted + 1;
    END LOOP;
    RETURN accepted;
END $$;

--- enqueue under the key of a job that is done, within unique_for
-- sharing: rare either
-- queue: unique_for => '1 hour'
-- job: unique_key => n::text
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$
    SELECT array_agg(enqueue('q', '{"n": 0, "rare": false}', unique_key => (n - back)::text) - (current_job()).id)::text
      FROM unnest('{1,20,90}'::int[]) back
$$;

--- enqueue of a next step under its own ordering key
-- sharing: all
-- job: ordering_key => (n / 4)::text
CREATE TABLE trail (key text PRIMARY KEY, steps int[]);
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    own_key text := (current_job()).ordering_key;
BEGIN
    INSERT INTO trail VALUES (own_key, ARRAY[n]) ON CONFLICT (key) DO UPDATE SET steps = trail.steps || n;
    IF n > 0 AND n % 7 = 0 THEN
        PERFORM enqueue('q', jsonb_build_object('n', -n), ordering_key => own_key);
    END IF;
END $$;

--- publish to its own queue, under the unique keys of its neighbours
-- sharing: rare either
SELECT create_topic('news');
CREATE FUNCTION handler(n int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF n = 1 THEN
        PERFORM subscribe('q', 'news');
    ELSIF n BETWEEN 300 AND 400 THEN
        PERFORM publish('news', jsonb_build_object('n', -n), unique_key => n::text);
    ELSIF n = -350 THEN
        PERFORM publish('news', jsonb_build_object('n', -1000 - key), unique_key => key::text)
           FROM unnest('{352,349}'::int[]) key;
    END IF;
END $$;

--- cancel of what the previous job enqueued
-- sharing: rare either
SELECT create_queue('timeouts');
CREATE FUNCTION handler(n int) RETURNS text LANGUAGE sql AS $$
    SELECT enqueue('timeouts', to_jsonb(n), key => n::text, delay => '1 hour');
    SELECT string_agg(outcome, ' ') FROM unnest(ARRAY[n - 1, n - 2]) k, cancel_by_key('timeouts', k::text);
$$;

--- cancel of a job that has just failed
-- sharing: rare either
-- job: backoff => fixed_backoff('1 hour')
-- ends: cancelled 1, done 1
CREATE FUNCTION handler(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT 1 / ((n + 1) % 200); SELECT cancel(id - 1) FROM current_job() WHERE n % 200 = 0 $$;

--- cancel of itself
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS $$ SELECT cancel(id) FROM current_job() $$;

--- envelope of itself and its neighbours
-- sharing: rare either
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql AS
    $$ SELECT jsonb_agg(envelope(id + step) -> 'data') FROM current_job(), generate_series(-1, 1) step $$;

--- a snooze in a call that is then undone
-- sharing: rare alone
CREATE TABLE step (n int);
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF n NOT IN (TABLE step) THEN
        PERFORM snooze('0');
    END IF;
    INSERT INTO step VALUES (n);
    RETURN txid_current() > 0;
END $$;

--- on_dead reports each death once
-- sharing: rare either
-- queue: on_dead => 'deaths'
-- ends: dead 2, done 1
-- holds: (SELECT count(*) = 4 FROM death)
CREATE TABLE death (payload jsonb, attempts int, error text, died_at timestamptz);
CREATE FUNCTION bury(payload jsonb, attempts int, error text, died_at timestamptz) RETURNS void LANGUAGE sql AS
    $$ INSERT INTO death VALUES (payload, attempts, error, died_at) $$;
SELECT create_queue('deaths', 'bury', keep_history => '0');
CREATE FUNCTION rarely(n int) RETURNS text LANGUAGE sql RETURN n / (n - n);

--- jobs of several priorities start in order, though some step aside
-- sharing: rare alone
-- job: priority => n % 3
CREATE TABLE turn AS SELECT 0 AS number;
CREATE FUNCTION handler(n int, rare boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN PERFORM txid_current(); END IF;
    WITH next AS (UPDATE turn SET number = number + 1 RETURNING number) INSERT INTO seen SELECT n, number FROM next;
END $$;

--- an urgent job that a handler enqueues goes next
-- sharing: rare either
CREATE TABLE turn AS SELECT 0 AS number;
CREATE FUNCTION handler(n int, rare boolean DEFAULT false) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF rare THEN PERFORM enqueue('q', jsonb_build_object('n', -n), priority => 9); END IF;
    WITH next AS (UPDATE turn SET number = number + 1 RETURNING number) INSERT INTO seen SELECT n, number FROM next WHERE n < 0;
END $$;
