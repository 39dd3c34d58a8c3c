-- Each reason that explain_job and explain_queue give without workers.  A job
-- held by another transaction is in test/specs, busy workers in workers.sql, and
-- trouble with the server in test/suites/explain.

SELECT create_queue('q', 'work', backoff => fixed_backoff('1 hour')), create_queue('it''s pull');

-- Executes the call that an explanation suggests.
CREATE FUNCTION follow(explanation text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE substring(explanation FROM 'SELECT [^;]*;');
END
$$;

SELECT alike(explain_job(999999), '%999999 was not found%', 'an unknown job');
SELECT refuses('explain_job(NULL)', '22004', 'job_id');
SELECT refuses('explain_queue(NULL)', '22004', 'name');
SELECT refuses($$explain_queue('nowhere')$$, '42704', 'nowhere');

SELECT enqueue('q', '{"fail": "22012"}', run_at => '2100-01-01', expires_at => '2101-01-01', max_attempts => 2) AS id \gset
SELECT alike(explain_job(:id), '%is scheduled%due at 2100-01-01%expires at 2101-01-01%', 'not due yet');
SELECT follow(explain_job(:id));
SELECT alike(explain_job(:id), '%is ready%No worker runs%run_workers%', 'workers are off');
SELECT follow(explain_job(:id));
SELECT alike(explain_job(:id), '%is retrying%Attempt 1 of 2 failed (boom)%due at%', 'waiting for a retry');
SELECT follow(explain_job(:id));
SELECT dispatch('q');
SELECT alike(explain_job(:id), '%is dead%attempt 2 (boom)%', 'dead');
SELECT alike(explain_queue('q'), '%1 dead%redrive(''q'')%', 'a queue with dead jobs');
SELECT follow(explain_job(:id));
SELECT pause_job(:id);
SELECT alike(explain_job(:id), '%is paused%', 'paused');
SELECT follow(explain_job(:id));

SELECT pause_queue('q', '2100-01-01', 'deploy');
SELECT alike(explain_job(:id), '%queue is paused until 2100-01-01%(deploy)%', 'its queue is paused');
SELECT alike(explain_queue('q'), '%1 ready%queue is paused%', 'which explain_queue says too');
SELECT follow(explain_job(:id));

SELECT enqueue('q', '1', ordering_key => 'o') AS head, enqueue('q', '2', ordering_key => 'o') AS next \gset
SELECT pause_job(:head);
SELECT alike(explain_job(:next), format('%%waits for job %s,%%is paused%%', :head), 'behind its key''s head');
SELECT cancel(:id), dispatch('q');
SELECT alike(explain_job(:next), format('%%is blocked%%waits for job %s,%%', :head), 'also once blocked');
SELECT alike(explain_queue('q'), '%1 blocked%Blocked jobs wait%', 'a queue with blocked jobs');
SELECT alike(explain_job(:id), '%is cancelled%finished at%', 'cancelled');
SELECT cancel(:head), drain('q');
SELECT alike(explain_job(:next), '%is done%finished at%', 'done');
SELECT enqueue('q', expires_at => later('1 min')) AS id, dispatch('q', as_of => later('1 hour')) \gset
SELECT alike(explain_job(:id), '%is expired%', 'expired');

SELECT enqueue('it''s pull', unique_key => 'u') AS id \gset
SELECT alike(explain_job(:id), '%no handler%receive(''it''''s pull'')%', 'waiting for a consumer');
SELECT FROM receive('it''s pull');
SELECT alike(explain_job(:id), '%is running%leased it until%abort_job%', 'leased');
SELECT alike(explain_job(enqueue('it''s pull', unique_key => 'u', if_exists => 'replace')),
             format('%%waits for job %s,%%is running%%', :id), 'behind the running job of its unique key');
SELECT cancel(:id);
SELECT alike(explain_job(:id), '%request to cancel it%', 'asked to cancel');

SELECT create_queue('narrow', max_concurrency => 1), create_queue('metered', rate_limit => 1, rate_period => '1 hour');
SELECT enqueue('narrow'), enqueue('metered');
SELECT count(*) FROM unnest('{narrow,metered}'::text[]) queue, receive(queue, lease => '1 hour');
SELECT alike(explain_job(enqueue('narrow')), '%max_concurrency of 1%', 'at max_concurrency');
SELECT alike(explain_job(enqueue('metered')), '%rate_limit of 1 per 01:00:00%', 'at the rate_limit');

-- Trouble that health reports as well
SELECT gives('SELECT check_name FROM health() WHERE NOT ok', '', 'all is well so far');

CREATE FUNCTION doomed(jsonb) RETURNS int RETURN 1;
SELECT create_queue('orphan', 'doomed');
DROP FUNCTION doomed;
SELECT alike(explain_job(enqueue('orphan')), '%handler cannot be called%doomed%jobs wait%',
             'no handler');

CREATE ROLE leaver LOGIN;
SELECT create_queue('ownerless', 'work', owner => 'leaver');
DROP ROLE leaver;
SELECT alike(explain_job(enqueue('ownerless')), '%owner was dropped%', 'no owner');

-- A dump leaves this table out.
SELECT create_queue('restored'), enqueue('restored') AS id \gset
DELETE FROM activation WHERE queue_id = (SELECT id FROM queue WHERE name = 'restored');
SELECT alike(explain_job(:id), '%dump or replication%', 'inactive');
SELECT refuses($$* FROM receive('restored')$$, '55000', 'restored');

SELECT gives($$SELECT check_name, substring(detail FROM '"(\w+)"') FROM health() WHERE NOT ok$$,
             'handlers orphan | owners ownerless | restored_queues restored', 'health names each');
SELECT follow(explain_job(:id));
SELECT isnt_empty($$SELECT FROM receive('restored')$$, 'activate starts the queue');

-- activate has the queues' tables read again, as after a restore.
SELECT create_queue('neglected'), enqueue('neglected') AS id \gset
UPDATE retry_queue.job SET claim_at = claim_at - interval '1 hour' WHERE id = :id;
SELECT activate();
SELECT gives($$SELECT substring(detail FROM '"(\w+)"') FROM health()
                WHERE check_name = 'stalled_queues' AND NOT ok$$,
             'neglected', 'health names a queue that has left a job for long');
