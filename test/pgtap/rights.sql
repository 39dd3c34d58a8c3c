-- Who may do and see what.  alice owns a queue and a topic; bob gets one right at a time.

CREATE ROLE team;
CREATE ROLE watcher IN ROLE pg_monitor;

SET ROLE bob;
SELECT throws_ok($$SELECT create_queue('mine')$$, '42501', NULL, 'create_queue needs a grant');
SELECT throws_ok($$SELECT create_topic('mine')$$, '42501', NULL, 'so does create_topic');
SELECT throws_ok(format('SELECT FROM %s', oid::regclass), '42501', NULL, relname || ' is private')
  FROM pg_class WHERE relnamespace = 'retry_queue'::regnamespace AND relkind IN ('r', 'f');
SELECT throws_ok(format(call, oid::regclass), '42501', NULL, relname || ' can only be read')
  FROM pg_class, unnest(ARRAY['SELECT nextval(%L)', 'SELECT setval(%L, 1)']) call
 WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'S';

SET ROLE alice;
SELECT create_queue('q', dead_blocks_key => false), create_topic('t'), subscribe('q', 't');
SELECT enqueue('q', '"secret"', key => 'secret') AS dead \gset
SELECT nack(receipt, 'secret', give_up => true) FROM receive('q');
SELECT enqueue('q') AS leased \gset
SELECT receipt FROM receive('q', lease => '1 hour') \gset
SELECT enqueue('q', delay => '1 hour') AS waiting, enqueue('q') AS paused, enqueue('q') AS finished \gset
SELECT pause_job(:paused), cancel(:finished), alter_tenant('q', 'acme', weight => 2), schedule('nightly', '@daily', 'q');
SELECT gives('SELECT q.owner a, t.owner b FROM queues q, topics t', 'alice alice', 'the maker is the owner');
RESET ROLE;

-- Each call, and the privileges that allow it.  The owner may make them all.
CREATE TABLE call (call text, allowed_by text[]);
INSERT INTO call VALUES
    ($$enqueue('q')$$, '{enqueue}'),
    ($$enqueue_batch('q', '{1}')$$, '{enqueue}'),
    (format('cancel(%s)', :waiting), '{enqueue,manage}'),
    ($$* FROM cancel_by_key('q', 'k')$$, '{enqueue,manage}'),
    ($$* FROM receive('q')$$, '{consume}'),
    (format('ack(%L)', :'receipt'), '{consume}'),
    (format('ack_batch(ARRAY[%L], strict => false)', :'receipt'), '{consume}'),
    (format('nack(%L)', :'receipt'), '{consume}'),
    (format('release(%L)', :'receipt'), '{consume}'),
    (format('extend_lease(%L)', :'receipt'), '{consume}'),
    ($$pause_queue('q', until => later('1 min'))$$, '{consume,manage}'),
    ($$pause_queue('q')$$, '{manage}'),
    ($$resume_queue('q')$$, '{manage}'),
    (format('abort_job(%s)', :leased), '{manage}'),
    (format('pause_job(%s)', :waiting), '{manage}'),
    (format('resume_job(%s)', :paused), '{manage}'),
    (format('reschedule(%s, now())', :waiting), '{manage}'),
    (format('redrive_job(%s)', :dead), '{manage}'),
    (format('envelope(%s)', :leased), '{consume,manage,read}'),
    (format('envelope(%s)', :dead), '{manage,read}'),
    (format('explain_job(%s)', :dead), '{manage,read}'),
    (format('progress(%s)', :waiting), '{manage,read}'),
    (format('* FROM job_graph(%s)', :waiting), '{manage,read}'),
    (format('wait_job(%s, ''0'')', :dead), '{manage}'),
    ($$alter_tenant('q', 'acme', weight => 3)$$, '{manage}'),
    ($$pause_schedule('nightly')$$, '{manage}'),
    ($$run_schedule('nightly')$$, '{manage}'),
    ($$unschedule('nightly')$$, '{manage}'),
    ($$redrive('q')$$, '{manage}'),
    ($$retry_now('q')$$, '{manage}'),
    ($$* FROM find_jobs('q')$$, '{manage,read}'),
    (format('replay_job(%s)', :finished), '{manage}'),
    (format('replay_jobs(ARRAY[%s])', :finished), '{manage}'),
    (format('redrive_jobs(ARRAY[%s])', :dead), '{manage}'),
    (format('purge_jobs(ARRAY[%s], ''dead'')', :dead), '{manage}'),
    (format('retry_jobs(ARRAY[%s])', :waiting), '{manage}'),
    (format('cancel_jobs(ARRAY[%s])', :waiting), '{manage}'),
    (format('pause_jobs(ARRAY[%s])', :waiting), '{manage}'),
    (format('resume_jobs(ARRAY[%s])', :paused), '{manage}'),
    ($$replay('q')$$, '{manage}'),
    ($$purge('q', 'dead')$$, '{manage}'),
    ($$wait_idle('q', '0')$$, '{manage}'),
    ($$explain_queue('q')$$, '{manage,read}'),
    ($$alter_queue('q', max_attempts => 1)$$, '{}'),
    ($$alter_queue('q', owner => current_user)$$, '{}'),
    ($$drop_queue('q', force => true)$$, '{}'),
    ($$grant_queue('q', 'bob', 'manage')$$, '{}'),
    ($$revoke_queue('q', 'bob', 'manage')$$, '{}'),
    ($$subscribe('q')$$, '{}'),
    ($$unsubscribe('q', 't')$$, '{}'),
    ($$publish('t')$$, '{publish}'),
    ($$* FROM publish_batch('t', '{1}')$$, '{publish}'),
    ($$drop_topic('t')$$, '{}'),
    ($$grant_topic('t', 'bob', 'publish')$$, '{}'),
    ($$revoke_topic('t', 'bob', 'publish')$$, '{}');
GRANT SELECT ON call TO PUBLIC;

-- Makes a call and undoes it.
CREATE FUNCTION verdict(call text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || call;
    RAISE 'allowed';
EXCEPTION
    WHEN insufficient_privilege THEN RETURN 'denied';
    WHEN OTHERS THEN RETURN SQLERRM;
END
$$;

CREATE FUNCTION try_calls(privilege text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT is(verdict(call),
              CASE WHEN privilege = ANY (allowed_by || '{ownership}') THEN 'allowed' ELSE 'denied' END,
              format('with %s: %s', privilege, call))
      FROM call
$$;

CREATE FUNCTION has_rows(view_name text, OUT answer boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT EXISTS (TABLE %I)', view_name) INTO answer;
END
$$;

CREATE FUNCTION visible() RETURNS text LANGUAGE sql AS $$
    SELECT coalesce(string_agg(name, ' '), '')
      FROM unnest('{queues,queue_stats,topics,jobs,job_events,dead_letters,error_summary,subscriptions,'
                  'schedules,tenants,tenant_stats,changes,grants}'::text[]) name
     WHERE has_rows(name)
$$;

CREATE FUNCTION try_privilege(kind text, object text, privilege text, views text) RETURNS SETOF text
    LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT grant_%s($1, $2, $3)', kind) USING object, 'bob', privilege;
    SET ROLE bob;
    RETURN QUERY SELECT try_calls(privilege);
    RETURN NEXT is(visible(), views, 'the views with ' || privilege);
    RETURN NEXT gives(format('SELECT privileges::text FROM %ss', kind),
                      format('{%s}', replace(privilege, 'manage', 'manage,read')), 'which tell of it');
    RESET ROLE;
    EXECUTE format('SELECT revoke_%s($1, $2, $3)', kind) USING object, 'bob', privilege;
END
$$;
SELECT try_privilege('queue', 'q', 'enqueue', 'queues');
SELECT try_privilege('queue', 'q', 'consume', 'queues');
SELECT try_privilege('queue', 'q', privilege,
                     'queues queue_stats jobs job_events dead_letters error_summary subscriptions '
                     'schedules tenants tenant_stats changes')
  FROM unnest('{manage,read}'::text[]) privilege;
SELECT try_privilege('topic', 't', 'publish', 'topics');
SELECT try_privilege('topic', 't', 'subscribe', 'topics');

SET ROLE alice;
SELECT try_calls('ownership');
SELECT gives('SELECT q.privileges::text a, t.privileges::text b FROM queues q, topics t',
             '{enqueue,consume,manage,read,own} {publish,subscribe,own}', 'an owner has every privilege');
SELECT refuses('activate()', '42501');
SET ROLE bob;
SELECT try_calls('everything revoked');
SELECT is(visible(), '', 'the views with everything revoked');
SELECT is_empty(format('SELECT FROM jobs WHERE id = %s', :dead), 'also by id');
SELECT ok(metrics() NOT LIKE '%queue="q"%', 'and the metrics');
SELECT refuses($$enqueue('q')$$, '42501', 'q');

CREATE FUNCTION peek(text) RETURNS boolean LANGUAGE plpgsql COST 0.0001 AS
    $$ BEGIN RAISE 'saw %', $1; END $$;
SELECT lives_ok(format('SELECT FROM %I WHERE peek(%I)', view_name, column_name),
                view_name || ' shows a condition no hidden row')
  FROM (VALUES ('jobs', 'key'), ('job_events', 'message'), ('dead_letters', 'last_error'),
               ('queues', 'name'), ('topics', 'name'), ('subscriptions', 'topic')) v (view_name, column_name);

SET ROLE watcher;
SELECT is(visible(), 'queues queue_stats topics', 'pg_monitor sees configuration and figures');
SELECT ok(metrics() LIKE '%retry_queue_jobs{queue="q",state="dead"} 1%', 'and the metrics');
SELECT is(verdict(call), 'denied', 'pg_monitor: ' || call)
  FROM call WHERE call NOT LIKE 'explain_queue%';
SELECT unalike(explain_queue('q'), '%secret%', 'but may have a queue explained');
RESET ROLE;

-- Grants
SET ROLE alice;
SELECT grant_queue('q', 'team', ' Enqueue '), grant_queue('q', 'team', 'enqueue'), grant_topic('t', 'public', 'PUBLISH');
SELECT gives('SELECT * FROM grants ORDER BY 1', 'queue q team enqueue | topic t public publish',
             'granting is idempotent, and takes any case');
SELECT refuses($$grant_queue('q', 'nobody_here', 'enqueue')$$, '42704', 'nobody_here');
SELECT refuses($$grant_queue('q', 'bob', 'publish')$$, '22023', 'publish');
SELECT refuses($$grant_topic('t', 'bob', 'manage')$$, '22023', 'manage');
SELECT refuses($$grant_queue('t', 'bob', 'manage')$$, '42704', '"t"');
SELECT refuses($$revoke_queue('q', NULL, 'manage')$$, '22004', 'role');
SELECT refuses($$revoke_topic('t', 'bob', NULL)$$, '22004', 'privilege');
RESET ROLE;
GRANT team TO bob;
SET ROLE bob;
SELECT is(words((verdict($$enqueue('q')$$), verdict($$publish('t')$$))), 'allowed allowed',
          'membership and public count');
RESET ROLE;
DROP ROLE team;
CREATE ROLE team ROLE bob;
SET ROLE bob;
SELECT is(verdict($$enqueue('q')$$), 'denied', 'a new role does not inherit a dropped namesake''s rights');
RESET ROLE;

SELECT grant_queue('q', 'bob', 'consume'), pause_queue('q', until => '2100-01-01', reason => 'secret');
SET ROLE bob;
SELECT pause_queue('q', until => later('1 min'));
SELECT gives('SELECT paused_until::date, pause_reason FROM queues', '2100-01-01 -',
             'a consumer neither shortens a pause nor sees its reason');
RESET ROLE;

-- Owners, handlers and other queues
CREATE FUNCTION private(jsonb) RETURNS int RETURN 1;
REVOKE ALL ON FUNCTION private FROM PUBLIC;
SELECT create_queue('not_hers'), create_topic('closed');
SELECT refuses($$create_queue('x', 'private', owner => 'alice')$$, '42501', 'private');
SET ROLE alice;
SELECT refuses($$create_queue('x', 'private')$$, '42501', 'private');
SELECT refuses($$create_queue('x', owner => 'bob')$$, '42501', 'bob');
SELECT refuses($$alter_queue('q', owner => 'postgres')$$, '42501', 'postgres');
SELECT refuses($$create_queue('x', 'work', reserved_workers => 1)$$, '42501', 'superuser');
SELECT refuses($$create_queue('not_hers', or_replace => true)$$, '42501', 'not_hers');
SELECT refuses($$create_topic('closed', or_replace => true)$$, '42501', 'closed');
SELECT refuses($$alter_queue('q', on_dead => 'not_hers')$$, '42501', 'not_hers');
SELECT refuses($$replay('q', into_queue => 'not_hers')$$, '42501', 'not_hers');
SELECT refuses($$subscribe('q', 'closed')$$, '42501', 'closed');
SELECT throws_ok($$SET retry_queue.max_payload_size = '100MB'$$, '42501', NULL, 'the payload limit is a superuser''s');
SELECT subscribe('q', '*'), create_queue('hers', 'work');
SELECT enqueue('hers'), dispatch('hers');
SELECT is(who, 'alice', 'dispatch calls the handler as the caller') FROM ran;
RESET ROLE;

SELECT is(jobs, 0, 'a pattern does not match a topic closed to the queue''s owner') FROM publish('closed');
SELECT grant_topic('closed', 'alice', 'subscribe');
SELECT is(jobs, 1, 'until it is opened') FROM publish('closed');
SELECT revoke_topic('closed', 'alice', 'subscribe');
SELECT is(jobs, 0, 'and only so long') FROM publish('closed');

GRANT EXECUTE ON FUNCTION private TO alice;
SELECT alter_queue('hers', 'private');
REVOKE EXECUTE ON FUNCTION private FROM alice;
SET ROLE alice;
SELECT is(words((state, code_of(id))), 'ready -', 'revoking EXECUTE stops the handler')
  FROM fate_of('hers', '1');
RESET ROLE;

SELECT alter_queue('q', owner => 'bob');
SET ROLE alice;
SELECT is(verdict($$enqueue('q')$$), 'denied', 'a former owner keeps nothing');

-- Only "manage" destroys a dead letter.
RESET ROLE;
SELECT create_queue('letters', max_attempts => 1), grant_queue('letters', 'bob', 'enqueue');
SELECT enqueue('letters') AS first, enqueue('letters') AS second, enqueue('letters') AS third \gset
CREATE TABLE lent AS SELECT * FROM receive('letters', 3, '1 hour');
SELECT nack(receipt) FROM lent WHERE job_id = :first;
SET ROLE bob;
SELECT refuses(format('cancel(%s)', :first), '42501');
SELECT cancel(:second), cancel(:third);
RESET ROLE;
SELECT cancel(:third);
SELECT nack(receipt) FROM lent WHERE job_id <> :first;
SELECT FROM receive('letters');
SELECT is(states_in('letters'), 'dead dead cancelled', 'a cancel that is pending when its job dies needs it too');
SELECT is(cancel(:first), 'cancelled', 'which the owner has');
