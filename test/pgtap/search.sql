-- find_jobs, against the view "jobs" as a model.  test/t/061_search.pl has what needs workers.

SELECT setseed(0.18);
SELECT later('1 day') AS tomorrow \gset

-- Gives a queue jobs in every state, with ties in time, priorities, tenants and keys.
CREATE FUNCTION populate(name text, tomorrow timestamptz) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lent record;
BEGIN
    PERFORM create_queue(name, backoff => fixed_backoff('1 hour'));
    PERFORM enqueue(name, jsonb_build_object('n', n % 7, 'big', CASE WHEN n % 50 = 0 THEN repeat(md5(n::text), 100) END),
                    priority => n % 3, tenant => (ARRAY['a', 'b'])[n % 4], key => (ARRAY['k', 'l'])[n % 9],
                    ordering_key => CASE WHEN n % 40 = 0 THEN 'o' END)
       FROM generate_series(1, 400) n;
    PERFORM ack_batch(array_agg(receipt)) FROM receive(name, 100);
    FOR lent IN SELECT * FROM receive(name, 200, '1 hour') LOOP
        CASE floor(random() * 6)
            WHEN 0 THEN PERFORM ack(lent.receipt, '"fine"');
            WHEN 1 THEN PERFORM nack(lent.receipt, 'timeout after ' || lent.job_id || ' ms', code => '08006');
            WHEN 2 THEN PERFORM nack(lent.receipt, 'no account ' || lent.job_id, give_up => true);
            WHEN 3 THEN PERFORM nack(lent.receipt, 'timeout after 1 ms', retry_in => '0');
            WHEN 4 THEN PERFORM suspend(receipt => lent.receipt, signal => 'go', timeout => '1 day');
            ELSE NULL;
        END CASE;
    END LOOP;
    PERFORM enqueue_batch(name, numbers(1, 30), run_at => tomorrow), enqueue(name, delay => '1 hour');
    PERFORM reschedule(id, tomorrow) FROM jobs WHERE queue = name AND state = 'retrying' AND id % 2 = 0;
    PERFORM enqueue(name, after => ARRAY[id]) FROM jobs WHERE queue = name AND state = 'scheduled' LIMIT 5;
    PERFORM CASE id % 11 WHEN 0 THEN cancel(id) WHEN 1 THEN pause_job(id)::text END
       FROM jobs WHERE queue = name AND state IN ('ready', 'scheduled');
    PERFORM enqueue(name, expires_at => clock_timestamp() + '1 ms', priority => 9), pg_sleep(0.002);
    PERFORM FROM receive(name, lease => '1 hour');
END
$$;
SELECT populate(name, :'tomorrow') FROM unnest('{p,q,r}'::text[]) name;
SELECT is(count(DISTINCT state), 11::bigint, 'there are jobs in every state') FROM jobs;

-- Follows the cursor to the end, and returns all the rows.
CREATE FUNCTION pages(arguments text, size int, oldest_first boolean DEFAULT false)
    RETURNS TABLE (call int, id bigint, at timestamptz, cursor text) LANGUAGE plpgsql AS $$
DECLARE
    last text;
BEGIN
    FOR n IN 1..10000 LOOP
        call := n;
        FOR id, at, cursor IN EXECUTE
            format('SELECT id, at, cursor FROM find_jobs(%s max_jobs => $1, cursor => $2, oldest_first => $3, timeout => ''0'')',
                   arguments) USING size, last, oldest_first
        LOOP
            RETURN NEXT;
            last := cursor;
        END LOOP;
        IF NOT FOUND THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE 'the search does not end';
END
$$;

CREATE FUNCTION ids(arguments text, size int, oldest_first boolean DEFAULT false) RETURNS bigint[]
    RETURN ARRAY(SELECT id FROM pages(arguments, size, oldest_first) WHERE id IS NOT NULL);

CREATE VIEW model AS
SELECT j.*, coalesce(u.claim_at, j.finished_at) AS at FROM jobs j LEFT JOIN retry_queue.job u USING (id);

SELECT results_eq($$SELECT to_jsonb(f) - 'cursor' FROM find_jobs(max_jobs => 10000, timeout => '1 hour') f$$,
                  $$SELECT to_jsonb(m) FROM model m ORDER BY at DESC, id DESC$$,
                  'it has the rows and columns of the view, newest first');

CREATE TABLE condition (name text, argument text, test text);
INSERT INTO condition VALUES
    ('queue', $$'q'$$, $$queue = 'q'$$),
    ('tenant', $$'a'$$, $$tenant = 'a'$$),
    ('key', $$'k'$$, $$key = 'k'$$),
    ('error_like', $$'%account%'$$, $$last_error LIKE '%account%'$$),
    ('error_pattern', $$'timeout after ? ms'$$, $$last_error LIKE 'timeout%'$$),
    ('sqlstate', $$'08006'$$, $$code_of(id) = '08006'$$),
    ('payload_contains', $$'{"n": 1}'$$, $$payload @> '{"n": 1}'$$);
INSERT INTO condition
SELECT name, quote_literal(t), format('coalesce(finished_at, updated_at) %s %L', operator, t)
  FROM (VALUES ('since', '>=', 0.2), ('until', '<', 0.8)) b (name, operator, share),
       LATERAL (SELECT percentile_disc(share) WITHIN GROUP (ORDER BY finished_at) FROM jobs) p (t);

CREATE FUNCTION agrees(arguments text, test text, size int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    newest bigint[];
    oldest bigint[];
BEGIN
    EXECUTE format('SELECT coalesce(array_agg(id ORDER BY at DESC, id DESC), ''{}''),
                           coalesce(array_agg(id ORDER BY at, id), ''{}'') FROM model WHERE %s', test)
       INTO newest, oldest;
    RETURN NEXT is(ids(arguments, size) || ids(arguments, size, true), newest || oldest,
                   format('%s jobs, %s at a time, both ways: %s', cardinality(newest), size, arguments));
END
$$;

SELECT agrees(format('%s => %s,', name, argument), test, 50) FROM condition;
SELECT agrees(format('states => ''{%s}'',', state), format('state = %L', state), 7)
  FROM (SELECT DISTINCT state FROM jobs) s;
SELECT agrees(format('states => %L, %s', states, arguments), concat_ws(' AND ', format('state = ANY (%L)', states), test),
              1 + floor(random() * 60)::int)
  FROM generate_series(1, 40) n,
       LATERAL (SELECT ARRAY(SELECT state FROM (SELECT DISTINCT state FROM jobs ORDER BY 1) s WHERE random() < 0.4 + 0 * n)) s (states),
       LATERAL (SELECT string_agg(format('%s => %s,', name, argument), ' '), string_agg(test, ' AND ')
                  FROM condition WHERE random() < 0.15 + 0 * n) c (arguments, test);

SELECT results_eq($$SELECT id FROM find_jobs(oldest_first => true, max_jobs => 4,
                                             cursor => (SELECT cursor FROM find_jobs() OFFSET 4 LIMIT 1))$$,
                  $$SELECT id FROM (SELECT * FROM find_jobs(max_jobs => 4)) f ORDER BY at, id$$,
                  'a cursor leads back too');
SELECT is(count(*), 100::bigint, 'a page is 100 jobs') FROM find_jobs();
SELECT is(count(payload) + count(result), 0::bigint, 'payloads can be left out')
  FROM find_jobs(states => '{done}', payloads => false);
SELECT is_empty($$SELECT FROM find_jobs(states => '{}')$$, 'no states are no jobs');
SELECT is(ids($$states => '{" Dead "}', sqlstate => ' rq001 ',$$, 500), ids($$states => '{dead}', sqlstate => 'RQ001',$$, 500),
          'case and space do not matter');

-- Bounded work.  With a timeout of 0, a call does the least that it ever does.
SELECT create_queue('big');
SELECT enqueue('big', '"needle"', key => 'rare') AS needle \gset
SELECT nack(receipt, 'oops', give_up => true) FROM receive('big');
SELECT enqueue_batch('big', numbers(1, 12000), keys => array_fill('common'::text, '{12000}'));
SELECT count(*) FROM (SELECT ack_batch((SELECT array_agg(receipt) FROM receive('big', 1000 + 0 * n))) FROM generate_series(1, 6) n) a \gset

CREATE TABLE hunt AS SELECT * FROM pages($$'big', payload_contains => '"needle"',$$, 10);
SELECT ok(id IS NULL AND at IS NOT NULL, 'a call that has not looked everywhere says so') FROM hunt WHERE call = 1;
SELECT is(array_agg(id) FILTER (WHERE id IS NOT NULL), ARRAY[:needle::bigint], 'and later ones go on') FROM hunt;
SELECT ok(bool_and(at <= previous) AND min(at) < max(at), 'each further than the last')
  FROM (SELECT at, lag(at) OVER (ORDER BY call) AS previous FROM hunt) h;
SELECT is(array_agg(id), ARRAY[:needle::bigint], 'one call finds it by ' || arguments)
  FROM unnest(ARRAY[$$'big', states => '{dead}',$$, $$key => 'rare',$$]) arguments, pages(arguments, 10)
 GROUP BY arguments;
SELECT is(cardinality(ids($$key => 'common',$$, 5000)), 12000, 'a key may have any number of jobs');
SELECT purge('big', 'ready'), purge('big', 'done');
SELECT is(ids($$'big',$$, 10), ARRAY[:needle::bigint], 'a search gets past dead rows');

SELECT create_queue('heavy'), enqueue_batch('heavy', array_fill(to_jsonb(repeat('x', 900000)), '{60}'));
SELECT ok(count(*) > 0, 'large payloads count for more')
  FROM pages($$'heavy', payload_contains => '1',$$, 10) WHERE id IS NULL;

SELECT alter_queue('r', keep_history => '0', unique_for => '1 day');
SELECT is_empty($$SELECT FROM find_jobs('r', '{done}') UNION ALL SELECT FROM find_jobs('r', '{done}', key => 'k')$$,
                'keep_history holds');

-- Rights and bad arguments
SELECT grant_queue('p', 'bob', 'read'), grant_queue('q', 'bob', 'consume');
SET ROLE bob;
SELECT gives($$SELECT DISTINCT queue FROM find_jobs(max_jobs => 10000, timeout => '1 hour')$$, 'p',
             'only readable queues are searched');
SELECT refuses($$* FROM find_jobs('q')$$, '42501', 'q');
RESET ROLE;
SELECT refuses($$* FROM find_jobs('nowhere')$$, '42704', 'nowhere');
SELECT refuses($$* FROM find_jobs(states => '{failed}')$$, '22023', 'failed');
SELECT refuses($$* FROM find_jobs(max_jobs => 0)$$, '22023', 'max_jobs');
SELECT refuses($$* FROM find_jobs(sqlstate => 'timeout')$$, '22023', 'sqlstate');
SELECT refuses($$* FROM find_jobs(since => now(), until => 'yesterday')$$, '22023', 'until');
SELECT refuses(format('* FROM find_jobs(cursor => %L)', cursor), '22023', 'cursor')
  FROM unnest('{"",12,1_,1_2x,1_-2,99999999999999999999_1,9223372036854775806_1}'::text[]) cursor;
