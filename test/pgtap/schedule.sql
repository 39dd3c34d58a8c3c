-- Schedules, fired by dispatch.  Most tick each day of a month that is far off.

SET timezone = 'UTC';
SELECT date_trunc('month', now() + '3 months') AS first,
       format('0 0 * %s *', extract(month FROM now() + '3 months')) AS daily \gset

CREATE TABLE month AS SELECT :'first'::timestamptz AS first;
GRANT SELECT ON month TO PUBLIC;
CREATE FUNCTION day(n int, plus interval DEFAULT '0') RETURNS timestamptz
    RETURN (SELECT first + (n - 1) * interval '1 day' + plus FROM month);

-- Fires what is due then, and returns the days of all the jobs in "q", which has no handler.
CREATE FUNCTION days_by(as_of timestamptz) RETURNS text LANGUAGE sql AS $$
    SELECT dispatch(as_of => as_of);
    SELECT coalesce(string_agg(to_char(run_at, 'FMDD'), ' ' ORDER BY id), '') FROM jobs WHERE queue = 'q'
$$;

CREATE VIEW trouble AS SELECT detail FROM health() WHERE check_name = 'schedules' AND NOT ok;
CREATE VIEW ticks_log AS
SELECT event, regexp_replace(message, '\d{4}-\d\d-(\d\d) 00:00:00\+00', '\1', 'g') FROM job_events
 WHERE event LIKE 'tick%' ORDER BY at;

CREATE FUNCTION start_over() RETURNS void LANGUAGE sql AS $$
    SELECT drop_queue('q', force => true, missing_ok => true);
    SELECT create_queue('q')
$$;

-- A tick
SELECT create_queue('run', 'work');
SELECT schedule('it''s nightly', :'daily', 'run', '{"text": "it''s \\ $$ %s"}', '1 hour', NULL, 4, 'k''', 'u',
                'replace', 'o', '{"h": 1}', NULL, 2, fixed_backoff('1s'));
SELECT gives('SELECT name, queue, run_as, time_zone, catch_up, paused, next_at = day(1), last_at, last_job_id FROM schedules',
             'it''s nightly run postgres UTC last false true - -', 'the view shows a schedule');
SELECT dispatch(as_of => day(1, '-1 microsecond'));
SELECT is_empty('TABLE jobs', 'there is no job before the tick');
SELECT is(dispatch(as_of => day(1, '5s')), 0, 'its job waits out the delay');
SELECT gives($$SELECT run_at = day(1, '1h'), payload ->> 'text', priority, key, unique_key, ordering_key, headers, max_attempts FROM jobs$$,
             'true it''s \ $$ %s 4 k'' u o {"h": 1} 2', 'and has every option, given by position');
SELECT gives('SELECT next_at = day(2), last_at = day(1), last_job_id = (SELECT id FROM jobs) FROM schedules',
             'true true true', 'the view shows the tick');
SELECT alike(drain('run', day(1, '1h')), '{"text"%', 'then it runs');
SELECT schedule('it''s nightly', :'daily', 'run', '2');
SELECT is(dispatch('run', as_of => day(2)), 1, 'one dispatch both fires a tick and runs its job');
SELECT is(take_runs(), '2', 'scheduling again has replaced the job');
BEGIN;
SELECT unschedule('it''s nightly'), schedule('other', '* * * * *', 'run');
ROLLBACK;
SELECT is(unschedule('it''s nightly'), true, 'unschedule is true if there was one');
SELECT is(unschedule('it''s nightly'), false, 'and then false');
SELECT is(drain('run', day(3)), '', 'and nothing ticks any more');

SELECT start_over(), schedule('s', :'daily', 'q', time_zone => 'asia/tokyo');
SELECT gives($$SELECT time_zone, next_at = day(1, '-9h') FROM schedules$$, 'Asia/Tokyo true', 'a schedule has a zone');

SET intervalstyle = sql_standard;
SELECT start_over(), schedule('s', :'daily', 'q', delay => '-1 day +49 hours');
RESET intervalstyle;
SELECT is(days_by(day(1)), '2', 'an option does not depend on its maker''s settings');

SELECT start_over(), alter_queue('q', tenant_backlog => 1),
       schedule('a', :'daily', 'q', key => 'a', tenant => 'acme', timeout => '7s'), schedule('b', :'daily', 'q', key => 'b');
SELECT alter_queue('q', carry_settings => '{app.user}');
SET app."user" = 'firer';
SELECT enqueue('run', doing(format('SELECT dispatch(as_of => %L)', day(1))), tenant => 'other'), dispatch('run'), take_runs();
SELECT gives($$SELECT key, tenant, timeout, settings FROM job WHERE key IN ('a', 'b') ORDER BY key$$, 'a acme 7000000 - | b - - -',
             'a job has its schedule''s tenant and timeout, and nothing of whoever fires it');
SELECT is(days_by(day(2)), '1 1 2', 'a full tenant holds up only its own schedule');
SELECT refuses($$schedule('a', '@daily', 'q', tenant => 'globex')$$, '42710', 'another tenant');
SELECT refuses($$schedule('a', '@daily', 'q')$$, '42710', 'another tenant');
SELECT lives_ok($$SELECT schedule('a', '@hourly', 'q', tenant => 'acme')$$, 'only its own tenant replaces a schedule');

-- Which tick a job is for
SELECT start_over(), schedule('s', :'daily', 'q', delay => '1h', key => 'late'),
       schedule('r', :'daily', 'q', unique_key => 'replaced', if_exists => 'replace'),
       schedule('c', :'daily', 'q', unique_key => 'coalesced', if_exists => 'coalesce');
SELECT dispatch(as_of => day(1, '5h'));
SELECT reschedule(id, run_at => now()) FROM jobs WHERE key = 'late';
SELECT nack(receipt) FROM receive('q');
SELECT gives($$SELECT attempts, enqueued_at = day(1) FROM jobs WHERE key = 'late'$$, '1 true',
             'enqueued_at is the tick, though that was fired late and its job has been moved and has failed');
SELECT cancel(id) FROM jobs WHERE key = 'late';
SELECT replay_job(id) AS again FROM jobs WHERE key = 'late' \gset
SELECT gives('SELECT enqueued_at = day(1), state FROM jobs WHERE id = ' || :again, 'true ready', 'a replay is for the same tick');
SELECT unschedule('s'), dispatch(as_of => day(2));
SELECT gives($$SELECT key, to_char(enqueued_at, 'FMDD') FROM jobs WHERE key LIKE '%ced' ORDER BY key$$,
             'coalesced 1 | replaced 2', 'a job that is replaced is for the later tick, and one that is coalesced for the first');
SELECT cancel(enqueue('q', unique_key => 'coalesced', if_exists => 'coalesce'));
SELECT replay_job(id) AS again FROM jobs WHERE key = 'coalesced' \gset
SELECT is((job(:again)).enqueued_at, day(1), 'also if that is done by hand, and the job is replayed');

-- catch_up
SELECT start_over(), schedule('s', :'daily', 'q');
SELECT is(days_by(day(4, '1h')), '4', '''last'' makes one job for the missed ticks');
SELECT gives('TABLE ticks_log', $$tick_skipped schedule "s" skipped its ticks from 01 to 03: missed, and catch_up is 'last'$$,
             'and logs the rest');
SELECT is(days_by(day(4, '2h')) || ', ' || days_by(day(2)), '4, 4', 'no tick fires again, though the clock goes back');

SELECT start_over(), schedule('s', :'daily', 'q', catch_up => 'all');
SELECT is(days_by(day(4, '1h')), '1 2 3 4', '''all'' makes one for each');
SELECT is_empty('TABLE ticks_log', 'and skips none');

SELECT start_over(), schedule('s', :'daily', 'q', catch_up => 'none');
SELECT is(days_by(day(1, '1 min')), '1', '''none'' fires a tick that is a minute late');
SELECT is(days_by(day(2, '61s')), '1', 'but no later one');
SELECT is(days_by(day(5)), '1 5', 'nor any before one that is on time');
SELECT is(count(*)::int, 2, 'and logs them') FROM ticks_log;

SELECT start_over(), schedule('s', '* * * * *', 'q', catch_up => 'all'), schedule('t', '1 second', 'q', catch_up => 'all');
SELECT dispatch(as_of => day(1, '900 years'));
SELECT gives($$SELECT count(*), min(run_at) = day(1, '900 years -999 min'), count(DISTINCT run_at) FROM jobs WHERE queue = 'q'$$,
             '2000 true 1983', '''all'' makes up for the last 1000, however long the gap');
SELECT is(count(*)::int, 2, 'and logs the others') FROM ticks_log;

-- Scheduling again
SELECT start_over(), schedule('s', :'daily', 'q', catch_up => 'all');
SELECT days_by(day(1));
SELECT schedule('s', :'daily', 'q', catch_up => 'all'), pg_current_xact_id_if_assigned() IS NULL AS idle \gset
SELECT ok(:'idle', 'the same definition writes nothing');
SELECT schedule('s', :'daily', 'q', '1', catch_up => 'all');
SELECT is(days_by(day(2)), '1 2', 'another payload loses and doubles no tick');
SELECT schedule('s', replace(:'daily', '0 0', '0 0,12'), 'q', catch_up => 'all');
SELECT is(days_by(day(3)), '1 2 2 3', 'nor does another expression');

SELECT start_over(), schedule('s', '1 second', 'q', '1', catch_up => 'all');
SELECT next_at AS overdue FROM schedules \gset
SELECT eventually(format('clock_timestamp() > %L', :'overdue'), 'a tick passes');
SELECT schedule('s', '1s', 'q', '2', catch_up => 'all');
SELECT gives($$SELECT r.payload, (job(job_id)).run_at FROM receive('q', 1) r$$, words((2, :'overdue'::timestamptz)),
             'a change keeps an overdue tick, which receive fires where workers are off');
SELECT schedule('s', '1s', 'run', '3', catch_up => 'all');
SELECT eventually('(SELECT next_at < clock_timestamp() FROM schedules)', 'another passes');
SELECT cmp_ok(dispatch('run'), '>', 0, 'and the dispatch that fires it on the real clock runs its job');
SELECT unschedule('s'), take_runs();

CREATE FUNCTION overdue_since_2000() RETURNS void LANGUAGE sql AS $$
    SELECT start_over(), schedule('s', '@yearly', 'q', catch_up => 'all');
    UPDATE schedule_state SET next_at = '2000-01-01', done_through = '1999-01-01'
$$;
SELECT overdue_since_2000(), schedule('s', '@daily', 'q', catch_up => 'all');
SELECT is(days_by(now()), '', 'another expression does not apply to the past');
SELECT gives('TABLE ticks_log', 'tick_skipped schedule "s" skipped its ticks from 01 to 01: overdue when it was changed',
             'and the old one''s ticks are logged');
SELECT overdue_since_2000(), pause_schedule('s');
SELECT alike(words(l), '%overdue when it was paused', 'as are those that a pause drops') FROM ticks_log l;

-- Pausing, and running by hand
SELECT start_over(), schedule('s', :'daily', 'q', '1', catch_up => 'all'), pause_schedule('s', 'why'), pause_schedule('s');
SELECT schedule('s', :'daily', 'q', '2', catch_up => 'all');
SELECT gives('SELECT paused, next_at FROM schedules', 'true -', 'a pause outlasts a new definition');
SELECT is(days_by(day(3)), '', 'and holds the ticks');
SELECT run_schedule('s') AS id \gset
SELECT gives(format('SELECT state, payload, paused, last_job_id = id FROM job(%s), schedules', :id),
             'ready 2 true true', 'run_schedule enqueues now, even so');
SELECT cancel(:id), resume_schedule('s'), resume_schedule('s');
SELECT gives('SELECT paused, next_at = day(1) FROM schedules', 'false true', 'resume_schedule lets it go on');
SELECT gives($$SELECT event, message, detail, actor FROM job_events WHERE event LIKE 'schedule%' ORDER BY at$$,
             'schedule_paused why schedule "s" postgres | schedule_run - schedule "s" postgres | '
             'schedule_resumed - schedule "s" postgres', 'each of those is logged');
SELECT refuses(call || '(''nobody'')', '42704', 'nobody') FROM unnest('{pause_schedule,resume_schedule,run_schedule}'::text[]) call;

-- Unique keys
SELECT start_over(), schedule('s', :'daily', 'q', unique_key => 'u', if_exists => 'error');
SELECT is(days_by(day(1)) || ', ' || days_by(day(2)), '1, 1', 'a unique key skips a tick');
SELECT gives('TABLE ticks_log', format('tick_skipped schedule "s" skipped its tick at 02: job %s holds its unique_key', id),
             'which is logged')
  FROM jobs WHERE queue = 'q';
SELECT is_empty('TABLE trouble', 'and is no trouble');

-- A full queue
SELECT start_over(), alter_queue('q', max_backlog => 2), schedule('s', :'daily', 'q', catch_up => 'all');
SELECT is(days_by(day(4)) || ', ' || days_by(day(4, '1h')), '1 2, 1 2', 'ticks keep to max_backlog');
SELECT gives('TABLE trouble', 'schedule "s": queue "q" is at its max_backlog of 2 unfinished jobs', 'health() says so');
SELECT gives('SELECT event FROM ticks_log', 'tick_failed', 'and the log, once');
SELECT refuses($$run_schedule('s')$$, '53400', 'max_backlog');
SELECT alter_queue('q', max_backlog => 10);
SELECT is(days_by(day(4, '2h')), '1 2 3 4', 'they are made when there is room');
SELECT is_empty('TABLE trouble', 'and all is well');

SELECT start_over(), alter_queue('q', max_backlog => 1), enqueue('q'), schedule('s', :'daily', 'q', catch_up => 'none');
SELECT dispatch(as_of => day(1)), purge('q', 'ready'), dispatch(as_of => day(1, '1h'));
SELECT isnt_empty('TABLE trouble', 'a tick that was lost so is still shown');
SELECT run_schedule('s');
SELECT is_empty('TABLE trouble', 'until someone runs the schedule');

SELECT start_over(), schedule('big', :'daily', 'q', to_jsonb(repeat('x', 3000)), key => 'big');
SELECT count(schedule('s' || n, :'daily', 'q')) FROM generate_series(1, 2500) n;
SET retry_queue.max_payload_size = '1kB';
SELECT dispatch(as_of => day(1));
RESET retry_queue.max_payload_size;
SELECT gives($$SELECT count(*), count(key) FROM jobs WHERE queue = 'q'$$, '2500 0', 'one that fails holds up no other');
SELECT is(count(DISTINCT last_job_id)::int, 2500, 'and each knows its job') FROM schedules JOIN jobs ON id = last_job_id;

SELECT start_over();
SET client_min_messages = error;
SELECT schedule('s', '0 0 30 2 *', 'q');
RESET client_min_messages;
SELECT gives('TABLE trouble', 'schedule "s": no date matches its cron expression', 'health() shows one that never ticks');
SELECT pause_schedule('s');
SELECT is_empty('TABLE trouble', 'unless it is paused');

SELECT schedule('s', :'daily', 'q'), resume_schedule('s');
UPDATE schedule_state SET next_at = '2000-01-01', due_at = '2000-01-01';
SELECT alike(detail, '%2000-01-01 00:00:00+00 is overdue%', 'and one that nobody fires') FROM trouble;

-- Bad input
SELECT start_over();
SELECT refuses($$schedule('bad', '0 */5 * * * *', 'q')$$, '22023', 'cron');
SELECT refuses($$schedule('bad', NULL, 'q')$$, '22004', 'cron');
SELECT refuses($$schedule(NULL, '* * * * *', 'q')$$, '22004', 'name');
SELECT refuses($$schedule('bad', '* * * * *', 'nowhere')$$, '42704', 'nowhere');
SELECT refuses(format($$schedule('bad', '* * * * *', 'q', %s => %L)$$, option, value), '22023', option)
  FROM (VALUES ('priority', '10'), ('run_at', '2100-01-01'), ('expires_at', '2100-01-01'), ('after', '{}'),
               ('if_failed', 'run'), ('time_zone', 'Mars'), ('catch_up', 'some')) v (option, value);
SELECT refuses($$schedule(repeat('n', 129), '* * * * *', 'q')$$, '54000', '128');
SELECT refuses($$unschedule(NULL)$$, '22004', 'name');
SELECT is_empty('TABLE schedules', 'none of those made a schedule');

-- Rights
SELECT schedule('not his', '@yearly', 'run');
SET ROLE bob;
SELECT refuses($$schedule('his', '@yearly', 'q')$$, '42501', 'q');
SELECT refuses(call || '(''not his'')', '42501', 'not his')
  FROM unnest('{unschedule,pause_schedule,resume_schedule,run_schedule}'::text[]) call;
SELECT is_empty('TABLE schedules', 'a stranger sees no schedule');
SET ROLE alice;
SELECT create_queue('hers');
SELECT refuses($$schedule('not his', '@yearly', 'hers')$$, '42501');
RESET ROLE;
SELECT unschedule('not his');

CREATE ROLE scheduler;
SELECT grant_queue('q', 'scheduler', 'manage'), grant_queue('q', 'scheduler', 'enqueue');
SET ROLE scheduler;
SELECT schedule('s', :'daily', 'q');
RESET ROLE;
ALTER ROLE scheduler RENAME TO renamed;
SELECT is(days_by(day(1)), '1', 'a schedule outlasts its role''s name');
SELECT revoke_queue('q', 'renamed', 'enqueue');
SELECT gives('TABLE trouble', 'schedule "s": its role is gone, or may not enqueue to its queue',
             'health() shows a lost right before the tick');
SET ROLE bob;
SELECT is_empty('SELECT schedule_problems()', 'but not to a stranger');
RESET ROLE;
SELECT is(days_by(day(2)), '1', 'which then makes no job');
SELECT refuses($$run_schedule('s')$$, '55000', 'may not enqueue');
SELECT grant_queue('q', 'public', 'enqueue');
SELECT is_empty('TABLE trouble', 'a grant mends that');
SELECT is(days_by(day(2, '1h')), '1 2', 'and the tick is made up for');
DROP ROLE renamed;
SELECT is(days_by(day(3)), '1 2', 'a dropped role does not even have the rights of public');
SELECT schedule('s', :'daily', 'q');
SELECT is(days_by(day(3, '1s')), '1 2 3', 'whoever makes the schedule again takes it over');

SELECT nextval('starts') AS mine \gset
SET ROLE alice;
SELECT schedule('hers', :'daily', 'hers', '{"a": "\\"}', priority => 2, time_zone => 'Asia/Tokyo', catch_up => 'all');
SELECT is(lastval(), :mine::bigint, 'schedule leaves lastval() alone');
SELECT s::text AS original, string_agg(d, ' ') AS script FROM schedules s, definitions() d GROUP BY 1 \gset
SELECT unschedule('hers');
:script
SELECT is(s::text, :'original', 'definitions() makes it again') FROM schedules s;
RESET ROLE;
REASSIGN OWNED BY alice TO bob;
SELECT is(run_as, 'bob', 'REASSIGN OWNED moves a schedule') FROM schedules WHERE name = 'hers';

SELECT schedule('hers', :'daily', 'run', '"moved"'), drop_queue('hers');
SELECT is(drain('run', day(1)), 'moved', 'a schedule can move to another queue');
SELECT drop_queue('run');
SELECT gives('SELECT name FROM schedule FULL JOIN schedule_state USING (name)', 's', 'and goes with its queue');
