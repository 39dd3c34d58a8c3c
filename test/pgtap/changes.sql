-- The log of who changed what.

-- The changes since the last call, oldest first, without their NULL columns.
CREATE TABLE seen AS SELECT '-infinity'::timestamptz AS until;
GRANT ALL ON seen TO PUBLIC;
CREATE FUNCTION logged() RETURNS text LANGUAGE sql AS $$
    WITH mark AS (UPDATE seen SET until = clock_timestamp())
    SELECT coalesce(string_agg(concat_ws(' ', actor, event, queue, topic, resource, tenant, schedule,
                                         old_value || '{}', '> ' || new_value::text, reason), E'\n' ORDER BY at), '')
      FROM changes WHERE at > (TABLE seen)
$$;

CREATE FUNCTION logs(call text, VARIADIC lines text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
    RETURN is(logged(), array_to_string(lines, E'\n'), call);
END
$$;

SET ROLE alice;
SET intervalstyle = iso_8601;

-- Queues
SELECT create_queue('q', max_attempts => 3, keep_history => '0');
SELECT gives($$SELECT actor, event, queue, old_value, new_value -> 'max_attempts' a, new_value ->> 'timeout' b,
                      new_value ? 'rate_limit' c FROM changes$$,
             'alice queue_created q - 3 00:05:00 false', 'a new queue is one change, with the options that are set');
SELECT logged() \gset
SELECT logs($$create_queue('q', max_attempts => 3, keep_history => '0', or_replace => true)$$, '');
SELECT logs($$alter_queue('q', rate_limit => 10, max_attempts => 3)$$,
            'alice queue_altered q {"rate_limit": null} > {"rate_limit": 10}');
SELECT logs($$create_queue('q', max_attempts => 3, keep_history => '0', or_replace => true)$$,
            'alice queue_altered q {"rate_limit": 10} > {"rate_limit": null}');
SELECT refuses($$alter_queue('q', max_attempts => 9, reserved_workers => 1)$$, '42501');
SELECT is(logged(), '', 'a change that fails is none');
SELECT create_queue('morgue'), logged() \gset
SELECT logs($$alter_queue('q', on_dead => 'morgue', retry_on => '{40}')$$,
            'alice queue_altered q {"on_dead": null, "retry_on": null} > {"on_dead": "morgue", "retry_on": ["40"]}');
SELECT drop_queue('morgue', force => true);
SELECT matches(logged(), '^alice queue_altered q {"on_dead": "morgue"} > {"on_dead": null}\nalice queue_dropped morgue {"owner": "alice", [^>]*$',
               'a drop is logged with what follows from it');

-- Tenants, pauses and grants
SELECT logs($$alter_tenant('q', 'acme', weight => 2)$$, 'alice tenant_altered q acme {"weight": null} > {"weight": 2}');
SELECT logs($$alter_tenant('q', 'acme', weight => 2)$$, '');
SELECT logs($$alter_tenant('q', 'acme', reset => '{weight}')$$, 'alice tenant_altered q acme {"weight": 2} > {"weight": null}');
SELECT logs($$pause_queue('q', reason => 'fire')$$,
            'alice queue_paused q {"paused_until": null} > {"paused_until": "infinity"} fire');
SELECT logs($$resume_queue('q', 'out'), resume_queue('q')$$,
            'alice queue_resumed q {"paused_until": "infinity"} > {"paused_until": null} out');
SELECT logs($$pause_queue('q', '2100-01-01 00:00+00', tenant => 'acme')$$,
            'alice tenant_paused q acme {"paused_until": null} > {"paused_until": "2100-01-01T00:00:00+00:00"}');
SELECT logs($$grant_queue('q', 'bob', 'consume'), grant_queue('q', 'bob', 'consume')$$,
            'alice grant_created q > {"role": "bob", "privilege": "consume"}');
SET ROLE bob;
SELECT pause_queue('q', until => later('1 min'));
SET ROLE alice;
SELECT is(logged(), '', 'a consumer''s pause is none');
SELECT logs($$revoke_queue('q', 'bob', 'consume'), revoke_queue('q', 'bob', 'consume')$$,
            'alice grant_dropped q {"role": "bob", "privilege": "consume"}');

-- Topics
SELECT logs($$create_topic('t'), create_topic('t', or_replace => true), grant_topic('t', 'public', 'publish')$$,
            'alice topic_created t > {"owner": "alice"}', 'alice grant_created t > {"role": "public", "privilege": "publish"}');
SELECT logs($$subscribe('q', 't', 'eu/*'), subscribe('q', 't', 'eu/*')$$, 'alice subscription_created q t eu/* > {}');
SELECT logs($$subscribe('q', 't', 'eu/*', '$.a')$$, 'alice subscription_altered q t eu/* {"filter": null} > {"filter": "$.\"a\""}');
SELECT logs($$subscribe('q', 'x*'), unsubscribe('q', 'x*')$$,
            'alice subscription_created q x* * > {}', 'alice subscription_dropped q x* * {}');
SELECT drop_topic('t');
SELECT bag_eq($$SELECT regexp_split_to_table(logged(), E'\n')$$,
              ARRAY['alice subscription_dropped q t eu/* {"filter": "$.\"a\""}',
                    'alice grant_dropped t {"role": "public", "privilege": "publish"}',
                    'alice topic_dropped t {"owner": "alice"}'], 'a topic takes its grants and subscriptions along');

-- Schedules
SELECT logs($$schedule('s', '@daily', 'q', '{"a": null}')$$,
            'alice schedule_created q s > {"cron": "@daily", "run_as": "alice", "options": {}, "payload": {"a": null}, "catch_up": "last", "time_zone": "UTC"}');
SELECT logs($$schedule('s', '@daily', 'q', '{"a": null}')$$, '');
SELECT logs($$schedule('s', '@hourly', 'q', '1.0')$$,
            'alice schedule_altered q s {"cron": "@daily", "payload": {"a": null}} > {"cron": "@hourly", "payload": 1.0}');
SELECT logs($$schedule('s', '@hourly', 'q', '1.00')$$, 'alice schedule_altered q s {"payload": 1.0} > {"payload": 1.00}');
SELECT logs($$pause_schedule('s', 'why'), resume_schedule('s'), run_schedule('s')$$,
            'alice schedule_paused q s why', 'alice schedule_resumed q s', 'alice schedule_run q s');
SELECT create_queue('other'), logged() \gset
SELECT schedule('s', '@hourly', 'other'), unschedule('s');
SELECT matches(logged(), '^alice schedule_dropped q s .*\nalice schedule_created other s .*\nalice schedule_dropped other s ',
               'a schedule that moves leaves one queue and comes to the other');

-- Who sees what
SELECT grant_queue('q', 'bob', 'manage');
SET ROLE bob;
SELECT gives($$SELECT DISTINCT queue FROM changes$$, 'q', 'a reader sees the changes of its queues');
SELECT is_empty($$SELECT FROM changes WHERE event LIKE 'grant%'$$, 'but only the owner sees grants');
SELECT logged() \gset
SELECT logs($$purge('q', 'ready', reason => 'junk'), purge('q', 'ready')$$, 'bob jobs_purged q > {"jobs": 1, "state": "ready"} junk');
SET ROLE alice;
SELECT drop_queue('q', force => true);
SELECT ok(count(*) > 20, 'the log outlives a queue, for its last owner') FROM changes WHERE queue = 'q';
RESET ROLE;
SELECT setval('object_id', 1), drop_queue('other');
SELECT create_queue('q', owner => 'bob');
SET ROLE bob;
SELECT gives('SELECT event FROM changes', 'queue_created', 'and is not for a namesake''s, even if the ids are set back');
SET ROLE alice;
SELECT is_empty($$SELECT FROM changes WHERE new_value ->> 'owner' = 'bob'$$, 'nor the other way round');
RESET ROLE;

SELECT logged() \gset
CREATE ROLE heir;
REASSIGN OWNED BY bob TO heir;
SELECT is(logged(), 'postgres queue_altered q {"owner": "bob"} > {"owner": "heir"}', 'REASSIGN OWNED is a change');
UPDATE queue SET max_attempts = 5;
SELECT is(logged(), '', 'rows that are written as a restore writes them are none');
SELECT refuses($$add_change('forged', 1, NULL, 'q', NULL, NULL, NULL, NULL, NULL, NULL)$$, '39P01');
