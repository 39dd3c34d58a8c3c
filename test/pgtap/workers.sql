-- What the views and explanations say about real workers.  How workers behave is in test/t.

ALTER DATABASE workers SET retry_queue.run_workers = on;
SET retry_queue.run_workers = on;

-- A worker is also busy while it looks for a job, which it does at moments of
-- its own choosing.  So these come first, while the pool is still empty.
SELECT create_queue('q', 'work', owner => 'alice', backoff => fixed_backoff('1 hour'));
SELECT eventually($$explain_queue('q') LIKE '%Nothing keeps its due jobs from running%'$$,
                  'a queue in good order, once the launcher has seen the setting');
BEGIN;
SELECT enqueue('q') AS id \gset
SELECT eventually(format($$explain_job(%s) LIKE '%%waits for the jobs ahead of it%%'$$, :id),
                  'a job with nothing in its way');
ROLLBACK;

SELECT enqueue('q', doing('SELECT pg_sleep(600)')) AS slow \gset
SELECT eventually(format($$state_of(%s) = 'running'$$, :slow), 'a worker starts the job');
SELECT gives($$SELECT database, role, w.state, queue, job_id, backend_type
                 FROM workers w JOIN pg_stat_activity USING (pid) WHERE job_id IS NOT NULL$$,
             format('workers alice running q %s retry_queue worker', :slow), 'the view workers shows it');
SELECT gives('SELECT ready, running FROM queue_stats', '0 1', 'so does queue_stats');
SELECT alike(explain_job(:slow), '%is running%A worker is running it%abort_job%', 'and explain_job');
SET ROLE bob;
SELECT is_empty('SELECT FROM workers WHERE queue IS NOT NULL OR job_id IS NOT NULL', 'but not to a stranger');
RESET ROLE;

SELECT enqueue('q', doing('SELECT pg_sleep(600)'))
  FROM generate_series(2, current_setting('retry_queue.max_workers')::int);
SELECT eventually($$count(job_id) = current_setting('retry_queue.max_workers')::int FROM workers$$,
                  'slow jobs fill the pool');
SELECT enqueue('q', '"next"') AS next \gset
SELECT alike(explain_job(:next), '%All workers are busy%', 'the next job waits for a worker');
SELECT is(wait_idle('q', '10ms'), false, 'the queue is not idle');
SELECT is(abort_job(:slow, 'stuck'), true, 'abort_job stops the handler');
SELECT abort_job(id) FROM jobs WHERE state = 'running' AND id NOT IN (:slow, :next);
SELECT is(wait_idle('q', '1 min'), true, 'the queue becomes idle');
SELECT is(words((state, attempts, code_of(id), events_of(id))), 'retrying 1 RQ003 abort_requested failed',
          'the aborted attempt has failed') FROM job(:slow);
SELECT gives('SELECT payload, who FROM ran', 'next alice', 'and the next job ran, as the owner');

CREATE ROLE locked_out LOGIN;
SELECT create_queue('locked', 'work', owner => 'locked_out');
REVOKE CONNECT ON DATABASE workers FROM PUBLIC;
SELECT enqueue('locked') AS id \gset
SELECT eventually(format($$explain_job(%s) LIKE '%%cannot run as role locked_out%%'$$, :id),
                  'an owner that cannot connect');
SELECT drop_queue('locked', force => true);

CREATE ROLE no_login;
SELECT CASE WHEN current_setting('server_version_num')::int < 170000
            THEN refuses($$create_queue('x', 'work', owner => 'no_login')$$, '55000', 'no_login')
            ELSE accepts($$create_queue('x', 'work', owner => 'no_login')$$) END;
SELECT accepts($$create_queue('needs no worker', owner => 'no_login')$$);

ALTER DATABASE workers RESET retry_queue.run_workers;
