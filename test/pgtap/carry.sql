-- carry_settings: what a handler sees of its producer's settings.

CREATE TABLE seen (n serial, what text);
CREATE FUNCTION look(payload jsonb) RETURNS void LANGUAGE sql AS $$
    INSERT INTO seen (what) VALUES (concat(current_setting('app.user', true), '/', current_setting('app.trace', true)));
    SELECT enqueue('q') WHERE payload = '"again"';
$$;
CREATE FUNCTION look_many(payloads jsonb[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO seen (what)
    VALUES (concat(cardinality(payloads), current_setting('app.user'), (current_job()).tenant))
$$;
CREATE FUNCTION sights(queue text) RETURNS text LANGUAGE sql AS $$
    SELECT drain(queue);
    WITH taken AS (DELETE FROM seen RETURNING *) SELECT string_agg(what, ' ' ORDER BY n) FROM taken
$$;

SELECT create_queue('q', 'look', carry_settings => '{App.User, app.trace}');
SELECT enqueue('q');
SET app."user" = 'ann';
SET app.trace = 'é "1"';
SELECT enqueue('q', '"again"');
RESET app.trace;
SET app."user" = 'bo';
SELECT enqueue_batch('q', '{1}');
SET app."user" = 'caller';
SELECT is(sights('q'), '/ ann/é "1" bo/ ann/é "1"', 'each job has its producer''s settings, and hands them on');
SELECT is(current_setting('app.user'), 'caller', 'the caller of dispatch keeps its own');
SELECT replay('q', max_jobs => 2);
SELECT is(sights('q'), '/ ann/é "1" ann/é "1"', 'a replay has the original''s');

SELECT create_topic('news'), subscribe('q', 'news'), publish('news');
SELECT is(sights('q'), 'caller/', 'publish carries them');

SELECT enqueue('q'), alter_queue('q', carry_settings => '{app.trace}');
SET app."user" = 'later';
SELECT is(sights('q'), 'later/', 'only what the queue lists at the time is set');

SELECT create_queue('many', 'look_many', carry_settings => '{app.user}');
SELECT set_config('app.user', who, false), enqueue_batch('many', '{1, 2}') FROM unnest('{a,a,b,a}'::text[]) who;
SELECT is(sights('many'), '4a 2b 2a', 'a batch has one set of settings');
SELECT enqueue_batch('many', numbers(1, 5), tenants => '{x,y,x,y,x}');
SELECT is(sights('many'), '3ax 2ay', 'and one tenant');

-- Schedules
SELECT alter_queue('q', carry_settings => '{app.user, app.trace}');
SET app."user" = 'maker';
SELECT schedule('s', '@daily', 'q');
SET app."user" = 'firer';
SET app.trace = 'firer';
SELECT dispatch('q', as_of => now() + '1 day'), run_schedule('s');
SELECT is(sights('q'), 'maker/ maker/', 'a schedule''s jobs have its maker''s settings');
CREATE TABLE saved AS SELECT call FROM definitions() call WHERE call ~ 'schedule';
SELECT schedule('s', '@daily', 'q'), run_schedule('s');
SELECT is(sights('q'), 'firer/firer', 'making it again takes new ones');
SELECT unschedule('s');
DO $$ BEGIN
    EXECUTE (TABLE saved);
    PERFORM look('{}');
END $$;
SELECT is(sights('q'), 'firer/firer', 'replaying definitions() leaves the session''s settings');
SELECT is(settings, '{"app.user": "maker"}', 'definitions() makes it with its own') FROM schedules;
RESET app."user";
RESET app.trace;
SELECT schedule('s', '@hourly', 'q');
SELECT is(settings, '{"app.user": "maker"}', 'a call from a session that has none keeps them') FROM schedules;
SELECT create_queue('moved', carry_settings => '{app.user}'), schedule('s', '@hourly', 'moved');
SELECT is(settings, '{"app.user": "maker"}', 'also on another queue') FROM schedules;
SELECT create_queue('unlisted'), schedule('s', '@hourly', 'unlisted');
SELECT is(settings, NULL, 'unless that does not carry them, and so cannot tell whose the call is') FROM schedules;
SET app."user" = 'maker';
SET app.trace = 'maker';
SELECT schedule('s', '@hourly', 'q');
RESET app."user";
RESET app.trace;
SELECT alter_queue('moved', carry_settings => '{app.user, App.User}'), schedule('s', '@hourly', 'moved');
SELECT is(settings, '{"app.user": "maker"}', 'a queue that carries only some keeps those') FROM schedules;
SET app.trace = 'other';
SELECT schedule('s', '@hourly', 'q');
SELECT is(settings, '{"app.trace": "other"}', 'two sessions'' settings are never mixed') FROM schedules;
RESET app.trace;
SELECT schedule('s', '@hourly', 'q', tenant => 'globex');
SELECT is(settings, NULL, 'nor do they pass to a tenant') FROM schedules;
SELECT unschedule('s');

-- A failure is explained with the settings that the job lacks.
SELECT create_queue('lacking', carry_settings => '{app.a, app.b, App.A, app.c, app.b}');
SET app.b = 'secret';
SELECT enqueue('lacking') AS lacking \gset
SELECT doesnt_match(explain_job(:lacking), 'app[.]', 'but not before it has failed');
SELECT nack(receipt, 'no rows', give_up => true) FROM receive('lacking');
SELECT matches(explain_job(:lacking), 'enqueued without app.a, app.c, which', 'a dead job lacks two settings');

-- Pull consumers
SELECT create_queue('pulled', carry_settings => '{app.user, app.trace}'), create_queue('bare');
SET app."user" = 'ann';
RESET app.trace;
SELECT enqueue_batch('pulled', '{1, 2, 3}'), enqueue('bare');
SET app."user" = 'consumer';
SET app.trace = 'stale';
SELECT is(settings, '{"app.user": "ann", "app.trace": ""}', 'receive names each setting that is carried')
  FROM receive('pulled');
SELECT is(settings, NULL, 'and gives NULL for a queue that carries none') FROM receive('bare');
CREATE TABLE former AS SELECT apply_settings(settings) FROM receive_any('{pulled}');
SELECT is(apply_settings, '{"app.user": "consumer", "app.trace": "stale", "retry_queue.tenant": ""}', 'apply_settings returns the former values')
  FROM former;
SELECT alter_queue('pulled', carry_settings => '{app.trace}');
SELECT is(settings, '{"app.trace": ""}', 'a consumer gets only what the queue lists at the time') FROM receive('pulled');
SELECT apply_settings('{"app.user": "é", "app.trace": ""}'), look('{}');
SELECT is(sights('q'), 'é/', 'apply_settings sets each');
SELECT is(apply_settings(NULL), '{"retry_queue.tenant": ""}', 'it takes the NULL of a queue that carries none');
SELECT refuses(format('apply_settings(%L)', bad), '22023', 'settings')
  FROM unnest(ARRAY['1', '[]', '{"role": "x"}', '{"app.user": 1}', '{"app.user": null}', '{"app.user": {}}', '{"retry_queue.run_workers": "on"}']) bad;

SELECT refuses(format('alter_queue(''q'', carry_settings => ARRAY[%L])', name), '22023', 'carry_settings')
  FROM unnest(ARRAY['role', 'search_path', 'retry_queue.run_workers', 'retry_queue.new', 'plpgsql.variable_conflict',
                    'auto_explain.log_level', 'app.', '.app', 'app..x', 'app.1', 'a b.c', '../x.y', '',
                    'app.' || repeat('x', 125)]) name;
SELECT refuses($$alter_queue('q', carry_settings => ARRAY(SELECT 'a.b' || generate_series(1, 17)))$$, '54000');
SELECT set_config('app.trace', repeat('x', 2049), false) IS NULL;
SELECT refuses($$enqueue('q')$$, '54000', '2048');

-- A row with every column at its longest does not fit a page as it is.
CREATE FUNCTION noise(bytes int) RETURNS text
    RETURN left((SELECT string_agg(md5(random()::text), '') FROM generate_series(0, bytes / 32)), bytes);
SELECT create_queue('wide', 'work', carry_settings => '{app.trace}', backoff => fixed_backoff('0'));
SELECT set_config('app.trace', noise(2048), false) IS NULL;
SELECT enqueue('wide', jsonb_build_object('fail', '40001', 'times', 1, 'say', noise(1700)), key => noise(1024),
               unique_key => noise(1024), ordering_key => noise(1024), tenant => noise(1024));
SELECT gives($$SELECT waiting, length(tenant) FROM dispatch('wide'), tenant_stats WHERE queue = 'wide'$$,
             '1 1024', 'the widest job is counted');
SELECT drain('wide') IS NULL;
SELECT is(states_in('wide'), 'done', 'and runs');
