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
