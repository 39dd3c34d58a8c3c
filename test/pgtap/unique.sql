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
SELECT redrive_job(:dead, '"mended"');
SELECT is(drain('q'), 'fresh mended', 'redriven, it runs as well');

SELECT enqueue('pull', '"dead"', unique_key => 'r') AS dead \gset
SELECT nack(receipt, give_up => true) FROM receive('pull');
SELECT enqueue('pull', unique_key => 'r');
SELECT receipt FROM receive('pull', lease => '1 hour') \gset
SELECT enqueue('pull', '"follower"', unique_key => 'r', if_exists => 'replace'), ack(:'receipt');
SELECT redrive_job(:dead);
SELECT ack(receipt) FROM receive('pull');
SELECT is(state_of(:dead), 'ready', 'and the follower of another job does not supersede it');
SELECT receipt FROM receive('pull', lease => '1 hour') \gset
SELECT enqueue('pull', unique_key => 'r', if_exists => 'replace'), nack(:'receipt', retry_in => '1 hour');
SELECT ack(receipt) FROM receive('pull');
SELECT is(state_of(:dead), 'cancelled', 'though its own does');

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
