-- How a handler is found and called, and the calls it can make.

CREATE TABLE got (what text);
CREATE FUNCTION take_got() RETURNS text LANGUAGE sql AS $$
    WITH taken AS (DELETE FROM got RETURNING what) SELECT string_agg(what, ' | ') FROM taken
$$;

-- Registration
CREATE SCHEMA "My App";
CREATE FUNCTION "My App"."Do It"(jsonb) RETURNS text RETURN 'mine';
CREATE FUNCTION twice(a int) RETURNS int RETURN 1;
CREATE FUNCTION twice(a text) RETURNS int RETURN 2;
CREATE FUNCTION unnamed(int) RETURNS int RETURN 1;
CREATE FUNCTION polymorphic(a anyelement) RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION a_trigger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE PROCEDURE a_procedure(payload jsonb) LANGUAGE sql AS '';
CREATE FUNCTION pg_temp.passing(jsonb) RETURNS int RETURN 1;

SELECT refuses(format('create_queue(%L, %L)', 'bad', handler), code, naming) FROM (VALUES
    ('missing', '42883', 'missing'),
    ('twice', '42725', 'twice'),
    ('unnamed', '42P13', 'unnamed'),
    ('polymorphic', '42P13', 'polymorphic'),
    ('a_trigger', '42P13', 'a_trigger'),
    ('pg_temp.passing', '42P13', 'passing'),
    ('a_procedure', '42809', 'a_procedure'),
    ('jsonb_agg', '42809', 'jsonb_agg')) v (handler, code, naming);
SELECT throws_ok($$SELECT create_queue('bad', 'work(); DROP TABLE got')$$, NULL, NULL,
                 'a handler is a name, not a statement');

SET search_path = "My App", public, retry_queue;
SELECT create_queue('mine', '"Do It"');
RESET search_path;
SELECT alike(handler, '"My App"."Do It"%', 'the name is stored with its schema') FROM queues;
SELECT enqueue('mine') AS id, dispatch('mine') \gset
SELECT is((job(:id)).result, '"mine"', 'so it is found under any search_path');

CREATE OR REPLACE FUNCTION "My App"."Do It"(jsonb) RETURNS text RETURN 'replaced';
SELECT enqueue('mine') AS id, dispatch('mine') \gset
SELECT is((job(:id)).result, '"replaced"', 'replaced code takes effect');
DROP FUNCTION "My App"."Do It";
SELECT enqueue('mine') AS id, dispatch('mine') \gset
SELECT is(words((state, attempts)), 'ready 0', 'while its handler is dropped, a job waits') FROM job(:id);
SELECT is(words((done, (job(job_id)).attempts, error LIKE '%does not exist')), 'false 0 true',
          'and try_now enqueues it untried, saying why')
  FROM try_now('mine');
CREATE FUNCTION "My App"."Do It"(jsonb) RETURNS text RETURN 'back';
SELECT dispatch('mine');
SELECT is((job(:id)).result, '"back"', 'and the job runs once it is back');

SELECT create_queue('chosen', 'twice(text)');
SELECT enqueue('chosen', '{"a": "x"}') AS id, dispatch('chosen') \gset
SELECT is((job(:id)).result, '2', 'argument types choose among overloads');

-- Named arguments
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE place AS (x int, y int);
CREATE FUNCTION named(n positive, "Odd Name" text, day date DEFAULT '2000-01-01',
                      tags text[] DEFAULT NULL, place place DEFAULT NULL, doc jsonb DEFAULT NULL)
    RETURNS void LANGUAGE sql
    AS 'INSERT INTO got VALUES (words((n, "Odd Name", day, tags::text, place::text, doc)))';
SELECT create_queue('named', 'named');

SELECT enqueue('named', '{"n": "5", "Odd Name": "it''s", "day": "2030-02-03", "tags": ["a", "b"],
                          "place": {"x": 1}, "doc": {"a": [1]}, "ignored": true}'),
       enqueue('named', '{"n": 6, "Odd Name": null}'),
       enqueue('named', '{"n": 7, "Odd Name": 8, "day": null}'), dispatch('named');
SELECT is(take_got(), '5 it''s 2030-02-03 {a,b} (1,) {"a": [1]} | 6 - 2000-01-01 - - - | 7 8 - - - -',
          'keys become arguments, as in jsonb_to_record, and defaults apply');

SELECT alike(words((state, attempts, last_error)), 'dead 1 %' || naming || '%',
             v.payload || ' is dead at once, naming ' || naming)
  FROM (VALUES ('{"n": 1}', '"Odd Name"'),
               ('{"n": "one", "Odd Name": ""}', '"n"'),
               ('{"n": 0, "Odd Name": ""}', '"n"'),
               ('{"n": null, "Odd Name": ""}', '"n"'),
               ('{"n": 1, "Odd Name": "", "day": "never"}', '"day"'),
               ('{"n": 1, "Odd Name": "", "tags": 5}', '"tags"'),
               ('[1]', '')) v (payload, naming),
       fate_of('named', v.payload::jsonb);

-- Results
CREATE FUNCTION returns_void() RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
CREATE FUNCTION returns_null() RETURNS int RETURN NULL::int;
CREATE FUNCTION returns_number() RETURNS numeric RETURN 1.5;
CREATE FUNCTION returns_array() RETURNS int[] RETURN '{1,2}'::int[];
CREATE FUNCTION returns_row(n int, OUT a int, OUT b text) LANGUAGE sql AS $$SELECT n, 'x'$$;
CREATE FUNCTION returns_large() RETURNS text RETURN repeat('x', 100000);
SELECT create_queue(handler, handler) FROM unnest(
    '{returns_void,returns_null,returns_number,returns_array,returns_row,returns_large}'::text[]) handler;
SELECT ok(state = 'done' AND result IS NOT DISTINCT FROM expected, 'the result of ' || handler)
  FROM (VALUES ('returns_void', NULL::jsonb), ('returns_null', NULL), ('returns_number', '1.5'),
               ('returns_array', '[1, 2]'), ('returns_row', '{"a": 3, "b": "x"}'),
               ('returns_large', to_jsonb(repeat('x', 100000)))) v (handler, expected),
       fate_of(handler, '{"n": 3}');

CREATE FUNCTION add_one(n int) RETURNS int STRICT RETURN n + 1;
SELECT create_queue('strict', 'add_one');
SELECT ok(result IS NULL, 'a strict function is not called with a NULL')
  FROM fate_of('strict', '{"n": null}');

-- current_job
SELECT create_queue('q', 'work', backoff => fixed_backoff('1 min'));
SELECT enqueue('q', '{"fail": "22012", "times": 1}', priority => 3, key => 'k', unique_key => 'u',
               ordering_key => 'o', headers => '{"h": 1}', max_attempts => 5) AS id \gset
SELECT dispatch('q'), dispatch('q', as_of => later('1 hour'));
SELECT gives($$SELECT id, queue, attempt, max_attempts, priority, key, unique_key, ordering_key,
                      headers, last_error FROM (SELECT (job).* FROM ran) j$$,
             :id || ' q 2 5 3 k u o {"h": 1} boom', 'current_job describes the attempt');
SELECT take_runs();
SELECT refuses(call, '55000') FROM unnest(ARRAY['current_job()', '* FROM current_jobs()',
    'give_up()', $$retry_in('1s')$$, $$snooze('1s')$$]) call;

-- give_up, retry_in and snooze, each also under an EXCEPTION block that swallows it.
CREATE FUNCTION try_call(call text, expected text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    t timestamptz := later('1 day');
    statement text;
    id bigint;
BEGIN
    FOREACH statement IN ARRAY ARRAY['SELECT ' || call,
        format('DO $x$ BEGIN PERFORM %s; EXCEPTION WHEN OTHERS OR query_canceled THEN END $x$', call)]
    LOOP
        id := enqueue('q', doing(statement));
        PERFORM dispatch('q', as_of => t);
        RETURN NEXT is(words((j.state, j.attempts, CASE WHEN j.state <> 'dead' THEN j.run_at - t END,
                              j.last_error, code_of(j.id),
                              CASE take_runs() WHEN '' THEN 'undone' ELSE 'kept' END)),
                       expected, statement) FROM job(id) j;
        PERFORM cancel(id);
    END LOOP;
END
$$;
SELECT try_call($$give_up('hopeless')$$, 'dead 1 - hopeless RQ001 undone');
SELECT try_call($$retry_in('7 min', 'busy')$$, 'retrying 1 00:07:00 busy RQ002 undone');
SELECT try_call($$snooze('9 min')$$, 'scheduled 0 00:09:00 - - kept');

SELECT is(words((state, code_of(id))), 'retrying ' || code, call || ' fails the attempt')
  FROM (VALUES ($$snooze('-1s')$$, '22023'), ($$snooze(NULL)$$, '22004'),
               ($$retry_in('-1s')$$, '22023'), ($$retry_in(NULL)$$, '22004')) v (call, code),
       fate_of('q', doing('SELECT ' || call));
SELECT purge('q', 'retrying');

SELECT is(words((state, attempts)), 'retrying 1', 'an error after snooze is a failure')
  FROM fate_of('q', doing($$SELECT snooze('1 day')$$) || '{"fail": "22012"}');
SELECT purge('q', 'retrying');

SELECT enqueue('q', doing($$SELECT retry_in('1s')$$), max_attempts => 1) AS id, dispatch('q') \gset
SELECT is(state_of(:id), 'dead', 'retry_in on the last attempt is a death');

SELECT enqueue('q', doing($$SELECT retry_in('10 min', '429', pause_queue => true)$$)) AS id,
       enqueue('q', '"next"') \gset
SELECT is(drain('q'), '', 'retry_in with pause_queue holds the rest of the queue');
SELECT cancel(:id);
SELECT is(drain('q', later('11 min')), 'next', 'for that long');
SELECT resume_queue('q');

-- Jobs that a handler enqueues share its fate.
SELECT create_queue('follow_up');
SELECT enqueue('q', doing($$SELECT enqueue('follow_up', '"kept"')$$)),
       enqueue('q', doing($$SELECT enqueue('follow_up', '"undone"')$$) || '{"fail": "22012"}'),
       dispatch('q');
SELECT gives($$SELECT payload FROM jobs WHERE queue = 'follow_up'$$, 'kept',
             'only a handler that succeeds leaves its jobs');

-- Keys that differ from their arguments in case.

CREATE TYPE cart_line AS (skuCode text, "unitPrice" int);
CREATE TYPE cart AS (lineItems cart_line[], gift boolean);
CREATE DOMAIN full_cart AS cart CHECK ((VALUE).lineItems IS NOT NULL);
CREATE FUNCTION cased(dryRun boolean DEFAULT false, "userId" int DEFAULT 0, userid int DEFAULT 0,
                      cart full_cart DEFAULT ROW('{}', NULL)::cart, notes jsonb DEFAULT NULL)
    RETURNS text RETURN concat_ws(' ', dryRun, "userId", userid, (cart).lineItems, notes);
SELECT create_queue('cased', 'cased');

SELECT is((fate_of('cased', payload::jsonb)).result #>> '{}', result, description)
  FROM (VALUES
    ('{"dryRun": true}', 't 0 0 {}', 'a key may differ from its argument in case'),
    ('{"DRYRUN": true, "dryrun": false}', 'f 0 0 {}', 'an exact key wins'),
    ('{"DRYRUN": true, "DryRun": true, "dryrun": false}', 'f 0 0 {}', 'over any number of others'),
    ('{"userId": 7}', 'f 7 0 {}', 'and is not also taken for another argument'),
    ('{"Cart": {"LineItems": [{"skuCode": "a", "unitprice": 3}, null]}}', 'f 0 0 {"(a,3)",NULL}',
     'the fields of composite arguments match in the same way'),
    ('{"Notes": {"KeptAs": ["Given"]}}', 'f 0 0 {} {"KeptAs": ["Given"]}', 'a jsonb value stays as it is')
  ) cases (payload, result, description);

SELECT matches(state || ' ' || last_error, '^dead .*"DRYRUN" and "dryRun" both differ from "dryrun"',
               'several keys that differ only in case make the job dead, saying why')
  FROM fate_of('cased', '{"dryRun": true, "DRYRUN": false}');
SELECT matches(state || ' ' || last_error, '^dead .*both differ from "gift"', 'so do such fields')
  FROM fate_of('cased', '{"cart": {"lineitems": [], "Gift": true, "GIFT": false}}');
