-- unique_key: keep, error, replace, coalesce and unique_for.  The races are in test/specs.

SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('1 min')),
       create_queue('other');

SELECT enqueue('q', '"first"', unique_key => 'u') AS id \gset
SELECT is((job(:id)).key, 'u', 'key defaults to unique_key');
SELECT is(enqueue('q', '"second"', unique_key => 'u'), :id::bigint, 'keep returns the holder');
SELECT is(enqueue('q', unique_key => 'u', if_exists => ' KEEP '), :id::bigint, 'in any case');
SELECT refuses($$enqueue('q', unique_key => 'u', if_exists => 'error')$$, '23505', '"u"');
SELECT isnt(enqueue('other', unique_key => 'u'), :id::bigint, 'keys belong to their queue');
SELECT isnt(enqueue('q', '"upper"', unique_key => 'U'), :id::bigint, 'and are exact');
SELECT pause_job(:id);
SELECT is(enqueue('q', unique_key => 'u'), :id::bigint, 'a paused job holds its key');
SELECT resume_job(:id);
SELECT is(drain('q'), 'upper first', 'the first payload is kept');
SELECT enqueue('q', unique_key => 'u', if_exists => 'error') AS again \gset
SELECT isnt(:again, :id, 'a done job frees its key');
SELECT cancel(:again);
SELECT isnt(enqueue('q', unique_key => 'u'), :again::bigint, 'so does a cancelled one');
SELECT drain('q');

BEGIN;
SELECT is(enqueue('q', '1', unique_key => 'u'), enqueue('q', '2', unique_key => 'u'),
          'a transaction sees its own keys');
COMMIT;
SELECT ok(ids[1] = ids[3] AND ids[2] <> ids[1] AND ids[4] <> ids[5], 'so does a batch')
  FROM enqueue_batch('q', numbers(3, 7), unique_keys => '{a,b,a,NULL,NULL}') ids;
SELECT is(drain('q'), '1 3 4 6 7', 'each key runs once');
SELECT refuses($$enqueue_batch('q', '{1,2}', unique_keys => '{a,a}', if_exists => 'error')$$, '23505');
SELECT enqueue_batch('q', '{1,2}', unique_keys => '{a,a}', if_exists => 'replace');
SELECT is(drain('q'), '2', 'in a batch the last replacement wins');
SELECT is(cardinality(enqueue_batch('other', numbers(1, 20000),
                                    unique_keys => numbers(1, 20000)::text[])), 20000,
          'many keys in one transaction do not fill the lock table');

-- replace and coalesce
SELECT enqueue('q', '{"fail": "22012"}', unique_key => 'r', headers => '{"old": 1}') AS id,
       dispatch('q') \gset
SELECT is(enqueue('q', unique_key => 'r'), :id::bigint, 'a retrying job holds its key');
SELECT is(enqueue('q', '"new"', unique_key => 'r', if_exists => 'replace', run_at => '2100-01-01',
                  priority => 5, key => 'k', max_attempts => 9), :id::bigint, 'replace keeps the id');
\set shown 'SELECT state, payload, run_at::date, priority, key, headers, attempts, max_attempts FROM jobs WHERE id = ' :id
SELECT gives(:'shown', 'scheduled new 2100-01-01 5 k - 0 9', 'and gives new options and fresh attempts');
SELECT enqueue('q', '"newer"', unique_key => 'r', if_exists => 'coalesce', run_at => '2101-01-01');
SELECT gives(:'shown', 'scheduled newer 2100-01-01 1 r - 0 2', 'coalesce keeps an earlier run_at');
SELECT enqueue('q', '"newest"', unique_key => 'r', if_exists => 'coalesce', run_at => '2099-01-01');
SELECT gives(:'shown', 'scheduled newest 2099-01-01 1 r - 0 2', 'or takes one');
SELECT enqueue('q', to_jsonb(repeat(c, 5000)), unique_key => 'r', if_exists => 'replace')
  FROM unnest('{a,b}'::text[]) c;
SELECT is((job(:id)).payload, to_jsonb(repeat('b', 5000)), 'a large payload can be replaced');
SELECT enqueue('q', '"small"', unique_key => 'r', if_exists => 'replace');
SELECT is(drain('q'), 'small', 'only the last payload runs');

-- Against a leased job
SELECT create_queue('pull', backoff => fixed_backoff('0'));
SELECT enqueue('pull', '"old"', unique_key => 'u') AS old \gset
SELECT receipt FROM receive('pull') \gset
SELECT is(enqueue('pull', unique_key => 'u'), :old::bigint, 'a running job holds its key');
SELECT enqueue('pull', '"new"', unique_key => 'u', if_exists => 'replace') AS new \gset
SELECT isnt(:new, :old, 'replace queues one more behind it');
SELECT is(enqueue('pull', '"newer"', unique_key => 'u', if_exists => 'coalesce'), :new::bigint, 'only one');
SELECT is_empty($$SELECT * FROM receive('pull')$$, 'which does not overlap the first');
SELECT ack(:'receipt');
SELECT payload, receipt FROM receive('pull', wait => '30s') \gset
SELECT is(:'payload'::jsonb, '"newer"', 'and runs after it');

SELECT enqueue('pull', '"last"', unique_key => 'u', if_exists => 'replace'), nack(:'receipt', 'failed');
SELECT gives($$SELECT payload FROM receive('pull', 10)$$, 'last', 'if the running job fails, the new one runs');
SELECT is(words((state_of(:new), events_of(:new))), 'cancelled failed superseded', 'in its place');

-- Dead jobs
SELECT enqueue('q', '{"fail": "22012"}', unique_key => 'd', max_attempts => 1) AS dead, dispatch('q') \gset
SELECT isnt(enqueue('q', '"fresh"', unique_key => 'd'), :dead::bigint, 'a dead job frees its key');
SELECT refuses(format($$redrive_job(%s, '"mended"')$$, :dead), '23505', '"d"');
SELECT is(drain('q'), 'fresh', 'redrive_job refuses while another job holds it');
SELECT redrive_job(:dead, '"mended"');
SELECT is(drain('q'), 'mended', 'but not once that is done');

CREATE FUNCTION dead_job(queue text, key text, payload jsonb DEFAULT NULL, if_exists text DEFAULT NULL)
    RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    id bigint := enqueue(queue, payload, unique_key => key, if_exists => if_exists);
BEGIN
    PERFORM nack(receipt, give_up => true) FROM receive(queue);
    ASSERT state_of(id) = 'dead';
    RETURN id;
END
$$;
SELECT create_queue('again', unique_for => '1 hour');
SELECT dead_job('again', k) FROM unnest('{done,leased,waiting,paused,cancelled,free}'::text[]) k;
SELECT enqueue('again', unique_key => 'done');
SELECT ack(receipt) FROM receive('again');
SELECT enqueue('again', unique_key => 'leased');
SELECT FROM receive('again', lease => '1 hour');
SELECT enqueue('again', unique_key => 'waiting'), pause_job(enqueue('again', unique_key => 'paused')),
       cancel(enqueue('again', unique_key => 'cancelled'));
CREATE TABLE were_dead AS SELECT id, key FROM dead_letters WHERE queue = 'again';
SELECT refuses(format('redrive_job(%s)', id), '23505', key) FROM were_dead WHERE key NOT IN ('cancelled', 'free');
SELECT is(redrive('again'), 2::bigint, 'redrive counts the jobs that will run');
SELECT gives($$SELECT key, state_of(id), events_of(id) FROM were_dead ORDER BY id$$,
             'done cancelled dead superseded | leased cancelled dead superseded | '
             'waiting cancelled dead superseded | paused cancelled dead superseded | '
             'cancelled ready dead redriven | free ready dead redriven',
             'and supersedes those whose key is held, or done within unique_for');

SELECT create_queue('twice', unique_for => '1 hour');
SELECT enqueue('twice', '1', unique_key => 'u');
SELECT ack(receipt) FROM receive('twice');
SELECT dead_job('twice', 'u', '2', 'replace'), dead_job('twice', 'u', '3', 'replace');
SELECT redrive('twice');
SELECT is(states_in('twice'), 'done cancelled ready',
          'of several dead jobs the newest runs, whatever was done before it died');

SELECT create_queue('paged'), dead_job('paged', 'u', '1', 'replace'), dead_job('paged', 'u', '2', 'replace');
SELECT redrive('paged', max_jobs => 1) FROM generate_series(1, 2);
SELECT is(states_in('paged'), 'ready ready', 'and an older one that was redriven first does not cancel it');

SELECT create_queue('newer'), dead_job('newer', 'u', '1', 'replace'), dead_job('newer', 'u', '2', 'replace');
SELECT redrive('newer', max_jobs => 1), enqueue('newer', '3', unique_key => 'u', if_exists => 'replace');
SELECT is(words((redrive('newer'), states_in('newer'))), '0 cancelled cancelled ready',
          'but what has replaced the older one since is the newest');

SELECT create_queue('stale'), enqueue('stale', '1', unique_key => 'u');
SELECT receipt FROM receive('stale') \gset
SELECT enqueue('stale', '2', unique_key => 'u', if_exists => 'replace');
SELECT nack(:'receipt', give_up => true);
SELECT ack(receipt) FROM receive('stale', wait => '30s');
SELECT is(words((redrive('stale'), states_in('stale'))), '0 dead done',
          'a job that died with its replacement waiting is not run after that');

-- unique_for
SELECT create_queue('once', 'work', unique_for => '1 hour', keep_history => '0');
SELECT enqueue('once', '1', unique_key => 'u') AS id, dispatch('once') \gset
SELECT is(enqueue('once', '2', unique_key => 'u'), :id::bigint,
          'unique_for holds the key of a done job, even with no history');
SELECT refuses($$enqueue('once', unique_key => 'u', if_exists => 'error')$$, '23505');
SELECT enqueue('once', '3', unique_key => 'u', if_exists => 'replace');
SELECT cancel(enqueue('once', '4', unique_key => 'c')), enqueue('once', '5', unique_key => 'c');
SELECT is(drain('once'), '1 3 5', 'but not against replace, nor for a cancelled job');
SELECT alter_queue('once', unique_for => '1ms'), pg_sleep(0.002);
SELECT enqueue('once', '6', unique_key => 'u');
SELECT is(drain('once'), '6', 'and only for that long');

-- A job that is to be cancelled cannot stand in for a new one.
SELECT enqueue('pull', '"doomed"', unique_key => 'c') AS doomed \gset
SELECT receipt FROM receive('pull', lease => '1 hour') \gset
SELECT cancel(:doomed);
SELECT enqueue('pull', '"wanted"', unique_key => 'c');
SELECT nack(:'receipt');
SELECT gives($$SELECT payload FROM receive('pull')$$, 'wanted', 'cancel and then enqueue leaves a job to run');

SELECT enqueue('q', '"stale"', unique_key => 'e', expires_at => now()) AS stale \gset
SELECT enqueue('q', '"wanted"', unique_key => 'e');
SELECT is(words((drain('q'), state_of(:stale))), 'wanted expired', 'nor can one that is past its expires_at');

SELECT create_queue('late');
SELECT clock_timestamp() + '300ms' AS expiry \gset
SELECT enqueue('late', unique_key => 'e', expires_at => :'expiry') AS late \gset
SELECT FROM receive('late', lease => '1 hour');
SELECT pg_sleep_until(:'expiry');
SELECT isnt(enqueue('late', unique_key => 'e'), :late::bigint, 'even if it is leased, since it gets no retry');

-- A handler enqueues its next step under its own key.
CREATE FUNCTION page(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    job running_job := current_job();
    next jsonb := to_jsonb(payload::int + 1);
BEGIN
    INSERT INTO ran (payload) VALUES (payload);
    IF payload::int % 10 = 3 THEN
        RETURN;
    ELSIF job.topic IS NOT NULL THEN
        PERFORM publish(job.topic, next, unique_key => job.unique_key);
    ELSE
        ASSERT enqueue(job.queue, next, unique_key => job.unique_key, if_exists => 'error')
             = enqueue(job.queue, '"twice"', unique_key => job.unique_key);
    END IF;
END
$$;
CREATE FUNCTION pages(payloads jsonb[]) RETURNS void LANGUAGE sql AS $$
    INSERT INTO ran (payload) SELECT unnest(payloads);
    SELECT enqueue('batch', to_jsonb(p::int + 1), unique_key => (p::int / 10)::text)
      FROM unnest(payloads) p WHERE p::int % 10 < 3;
$$;
SELECT create_queue('chain', 'page', unique_for => '1 hour'), create_queue('batch', 'pages'),
       create_topic('t'), subscribe('chain', 't');
SELECT enqueue('chain', '1', unique_key => 'a');
SELECT is(drain('chain'), '1 2 3', 'a handler does not hold its key against itself, nor does unique_for');
SELECT enqueue('chain', '1', unique_key => 'a');
SELECT is(drain('chain'), '', 'which still holds for others');
SELECT try_now('chain', '1', unique_key => 'b');
SELECT is(drain('chain'), '1 2 3', 'the same under try_now');
SELECT publish('t', '1', unique_key => 'c');
SELECT is(drain('chain'), '1 2 3', 'and for a message');
SELECT enqueue_batch('batch', '{1,11}', unique_keys => '{0,1}');
SELECT is(drain('batch'), '1 11 2 12 3 13', 'and for each job of a batch');

SELECT create_queue('steps'), enqueue('steps', '1', unique_key => 'u');
BEGIN;
SELECT receipt FROM receive('steps') \gset
SELECT enqueue('steps', '2', unique_key => 'u'), ack(:'receipt');
COMMIT;
SELECT gives($$SELECT payload FROM receive('steps')$$, '2', 'and for the transaction that leased the job');

-- A message's key belongs to its topic.
SELECT create_queue('audit', unique_for => '1 hour'), create_topic('paid'), create_topic('sent'),
       subscribe('audit', 'paid'), subscribe('audit', 'sent');
SELECT enqueue('audit', '"own"', unique_key => '42'), publish('paid', '"paid"', unique_key => '42'),
       publish('sent', '"sent"', unique_key => '42', if_exists => 'error'),
       publish('paid', '"again"', unique_key => '42'),
       publish('sent', '"resent"', unique_key => '42', if_exists => 'replace');
SELECT gives($$SELECT payload, unique_key FROM jobs WHERE queue = 'audit' ORDER BY id$$,
             'own 42 | paid 42 | resent 42', 'it meets only that topic''s jobs');
CREATE TABLE audited AS SELECT * FROM receive('audit', 10, '1 hour');
SELECT is(count(*)::int, 3, 'which run beside the others') FROM audited;
SELECT nack(receipt, retry_in => '1 hour') FROM audited WHERE topic IS NULL;
SELECT ack(receipt) FROM audited WHERE topic = 'paid';
SELECT is(blocked_by, NULL, 'and do not block them') FROM audited, job_status(job_id) WHERE topic IS NULL;
SELECT publish('sent', '"follower"', unique_key => '42', if_exists => 'replace');
SELECT nack(receipt, retry_in => '1 hour') FROM audited WHERE topic = 'sent';
SELECT nack(receipt, give_up => true) FROM receive('audit', wait => '30s');
SELECT is(states_in('audit'), 'retrying done cancelled dead', 'a follower supersedes only its topic''s job');
SELECT is(redrive('audit'), 1::bigint, 'and only such a job stands in the way of a redrive');
SELECT is(count(*)::int, 2, 'cancel_by_key takes every topic''s') FROM cancel_by_key('audit', '42');
SELECT enqueue('audit', '"own"', unique_key => '42'), publish('paid', '"paid"', unique_key => '42'),
       publish('sent', '"sent"', unique_key => '42');
SELECT gives($$SELECT payload FROM receive('audit', 10)$$, 'own | sent', 'unique_for holds for each topic apart');
