-- Handlers that take jsonb[].

CREATE TABLE batch (payloads jsonb[], ids bigint[]);
CREATE FUNCTION in_bulk(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM nextval('starts');
    INSERT INTO batch VALUES (payloads, ARRAY(SELECT id FROM current_jobs()));
    INSERT INTO ran (payload) SELECT unnest(payloads);
    IF '"hopeless"' = ANY (payloads) THEN
        PERFORM give_up('hopeless');
    ELSIF '"bad"' = ANY (payloads) THEN
        RAISE 'a bad payload';
    END IF;
END
$$;
SELECT create_queue('q', 'in_bulk', backoff => fixed_backoff('1 hour'));

SELECT enqueue_batch('q', numbers(1, 50)) AS ids \gset
SELECT is(dispatch('q'), 50, 'dispatch counts jobs, not calls');
SELECT is(take_runs(), array_to_string(numbers(1, 50), ' '), 'the handler gets each payload, in order');
SELECT cmp_ok(count(*)::int, '<', 10, 'many at a time') FROM batch;
SELECT is(ARRAY(SELECT unnest(ids) FROM batch), :'ids', 'current_jobs gives their jobs');
SELECT purge('q', 'done');

ALTER SEQUENCE starts RESTART;
SELECT enqueue_batch('q', numbers(1, 20) || '"bad"'::jsonb || numbers(21, 100) || '"hopeless"'::jsonb),
       dispatch('q');
SELECT is(take_runs(), array_to_string(numbers(1, 100), ' '), 'beside faulty jobs, the good ones run once');
SELECT gives($$SELECT state, attempts, count(*), max(last_error) FROM jobs GROUP BY 1, 2 ORDER BY 1$$,
             'dead 1 1 hopeless | done 1 100 - | retrying 1 1 a bad payload',
             'only the faulty ones are charged');
SELECT is(count(*)::int, 2, 'and logged') FROM job_events WHERE job_id IS NOT NULL;
SELECT cmp_ok(currval('starts')::int, '<', 40, 'the batch is split, not run job by job');

SELECT enqueue_batch('q', numbers(1, 10));
SELECT is(dispatch('q', max_jobs => 3), 3, 'max_jobs bounds a batch');
SELECT drain('q');

SELECT enqueue_batch('q', '{1,"\"bad\"",3,4,5}', ordering_keys => '{a,a,a,b,b}');
SELECT is(drain('q'), '1 4 5', 'no job overtakes a failing one of its ordering key');

SELECT is(words((done, take_runs())), 'true 9', 'try_now makes a batch of one') FROM try_now('q', '9');

SELECT create_queue('limited', 'in_bulk', rate_limit => 4, rate_period => '1 hour');
SELECT enqueue_batch('limited', numbers(1, 10));
SELECT is(drain('limited'), '1 2 3 4', 'rate_limit counts jobs');

-- snooze for one payload.

CREATE FUNCTION snoozy(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ran (payload) SELECT unnest(payloads);
    IF '7' = ANY (payloads) THEN
        BEGIN
            PERFORM snooze('1 hour');
        EXCEPTION WHEN OTHERS THEN
            NULL;
        END;
    END IF;
END
$$;
SELECT create_queue('snoozy', 'snoozy'), enqueue_batch('snoozy', numbers(1, 20));
SELECT is(drain('snoozy'), array_to_string(numbers(1, 20), ' '), 'beside a snooze, each write is kept once');
SELECT gives($$SELECT state, attempts, count(*), max(payload::int) FROM jobs
                WHERE queue = 'snoozy' GROUP BY 1, 2 ORDER BY 1$$,
             'done 1 19 20 | scheduled 0 1 7', 'and only that job snoozes');

-- The declared type says whose a result is.

CREATE DOMAIN texts AS text[];
CREATE FUNCTION results(type text, expression text, njobs int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    name text := 'results_' || nextval('starts');
BEGIN
    EXECUTE format('CREATE FUNCTION %I(p jsonb[]) RETURNS %s RETURN %s', name, type, expression);
    PERFORM create_queue(name, name), enqueue_batch(name, numbers(1, njobs)), dispatch(name);
    RETURN (SELECT string_agg(coalesce(result::text, left(last_error, 41), '-'), ' ' ORDER BY id)
              FROM jobs WHERE queue = name);
END
$$;

SELECT is(results(type, expression, njobs), expected, description)
  FROM (VALUES
    ('jsonb[]', 'p', 3, '1 2 3', 'an SQL array has a result for each payload'),
    ('jsonb[]', 'p', 1, '1', 'also in a batch of one'),
    ('texts', 'p::text[]', 2, '"1" "2"', 'and under a domain'),
    ('jsonb[]', $$ARRAY[NULL, 'null', '[3]']::jsonb[]$$, 3, '- null [3]', 'a NULL element is no result'),
    ('int[]', $$'{{1,2},{3,4}}'::int[]$$, 2, '[1, 2] [3, 4]', 'the first dimension counts'),
    ('int[]', 'NULL::int[]', 2, '- -', 'NULL is no result for any'),
    ('jsonb[]', $$array_remove(p, '2')$$, 3, '1 the handler returned an array of length 0 3',
     'a wrong length fails the call, and in the end only the job that lacks one'),
    ('jsonb', 'to_jsonb(p)', 2, '[1, 2] [1, 2]', 'a JSON array is the whole call''s, whatever its length'),
    ('jsonb', 'to_jsonb(p)', 1, '[1]', 'also in a batch of one')
  ) cases (type, expression, njobs, expected, description);
