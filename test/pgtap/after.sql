-- Jobs that wait for other jobs: after, if_failed, outcomes, progress, job_graph and cascade.

SELECT create_queue('q', 'work', max_attempts => 1),
       create_queue('bare', 'work', max_attempts => 1, keep_history => '0'),
       create_queue('pull', max_attempts => 1);

CREATE TABLE seen (job_id bigint, key text, state text, result jsonb, error text);
GRANT ALL ON seen TO PUBLIC;
CREATE FUNCTION looking() RETURNS jsonb RETURN doing('INSERT INTO public.seen SELECT * FROM retry_queue.outcomes()');
CREATE FUNCTION take_seen() RETURNS text LANGUAGE sql AS $$
    WITH taken AS (DELETE FROM seen RETURNING *)
    SELECT string_agg(concat_ws(' ', key, state, result, error), ' | ' ORDER BY job_id) FROM taken
$$;
CREATE FUNCTION leftovers() RETURNS bigint LANGUAGE sql AS $$
    SELECT (SELECT count(*) FROM job_edge) + (SELECT count(*) FROM request)
$$;

-- Order

SELECT enqueue('q', '"a"', delay => '1h') AS a, enqueue('bare', '"b"') AS b \gset
SELECT enqueue('q', '"c"', after => ARRAY[:a, :b, :a], priority => 9) AS c \gset
SELECT is(state_of(:c), 'blocked', 'a job is blocked by its predecessors');
SELECT gives($$SELECT blocked, ready FROM queue_stats WHERE queue = 'q'$$, '1 0', 'and counted so');
SELECT gives($$SELECT id FROM jobs WHERE queue = 'q' AND state = 'blocked'$$, :'c', 'and listed so');
SELECT is(drain(NULL), 'b', 'it waits for all of them');
SELECT is(words(progress(:c)), '2 1 0 1', 'progress counts each once');
BEGIN;
SELECT drain(NULL, later('2h')) AS ran \gset
ROLLBACK;
SELECT is(:'ran'::text, 'a c', 'the last one releases it, under as_of too');
SELECT is(state_of(:c) || ' ' || words(progress(:c)), 'blocked 2 1 0 1', 'which a rollback undoes');
SELECT reschedule(:a, now());
SELECT is(dispatch(), 2, 'one dispatch runs a chain');
SELECT gives('SELECT (job).woken_by FROM ran ORDER BY n', '- | jobs', 'woken_by tells of the wait');
SELECT is(take_runs() || ' ' || words(progress(:c)), 'a c 2 2 0 0', 'progress outlasts the job');

SELECT is(state_of(enqueue('q', '"empty"', after => '{}')), 'ready', 'an empty array is satisfied');
SELECT is(state_of(enqueue('q', '"late"', after => ARRAY[:a])), 'ready', 'and so is a job that is done');
SELECT is(state_of(enqueue('q', '"delayed"', after => ARRAY[:a], delay => '1h')), 'scheduled', 'a delay still holds');
SELECT is(drain('q', later('2h')), 'empty late delayed', 'they run');
SELECT refuses($$enqueue('q', after => '{999999}')$$, '42704', 'job 999999');
SELECT refuses(format($$enqueue('q', after => '{%s}')$$, :b), '42704', 'job ' || :b);
SELECT refuses($$enqueue('q', after => '{NULL}')$$, '22004', 'after');
SELECT refuses($$enqueue('q', after => '{{1}}')$$, '22023', 'after');
SELECT refuses($$enqueue('q', after => '{}', if_failed => 'skip')$$, '22023', 'if_failed');

SELECT enqueue('q', '"root"') AS root \gset
SELECT enqueue('q', '"join"', after => enqueue_batch('q', numbers(1, 3), after => ARRAY[:root]), priority => 9);
SELECT is(drain('q'), 'root 1 2 3 join', 'a batch fans out, and its ids fan in');

SELECT enqueue('q', doing($$SELECT enqueue('q', '"next"', after => ARRAY[(current_job()).id])$$));
SELECT alike(drain('q'), '%} next', 'a handler may enqueue after its own job');
SELECT done FROM try_now('q', doing($$SELECT enqueue('q', '"next"', after => ARRAY[(current_job()).id])$$));
SELECT alike(drain('q'), '%} next', 'under try_now too, which leaves no history');
SELECT enqueue('q', '"first"') AS first \gset
SELECT is((try_now('q', '"second"', after => ARRAY[:first])).done, false, 'try_now does not run a blocked job');
SELECT is(drain('q'), 'first second', 'but enqueues it');
SELECT is((try_now('q', '"third"', after => ARRAY[:first])).done, true, 'and runs one that is free');
SELECT take_runs();

-- Outcomes

SELECT enqueue('bare', '{"return": {"n": 1}}', key => 'ok') AS ok,
       enqueue('bare', '{"fail": "22012", "say": "no good"}', key => 'dies') AS dies,
       enqueue('bare', key => 'cancelled') AS cancelled,
       enqueue('bare', key => 'expires', expires_at => now()) AS expires,
       enqueue('bare', key => 'purged', delay => '1h') AS purged \gset
SELECT enqueue('q', looking(), after => ARRAY[:ok, :dies, :cancelled, :expires, :purged], if_failed => 'run') AS all \gset
SELECT cancel(:cancelled), purge('bare', 'scheduled'), drain(NULL);
SELECT is(take_seen(), 'ok done {"n": 1} | dies dead no good | cancelled cancelled | expires expired | purged purged',
          'if_failed run waits for every kind of end, and outcomes has them without history');
SELECT is(words(progress(:all)), '5 1 4 0', 'progress counts them as failed');
SELECT purge('bare', 'dead');
SELECT refuses('outcomes()', '55000', 'outcomes');

SELECT enqueue('bare', jsonb_build_object('return', string_agg(md5(n::text), ''))) AS big FROM generate_series(1, 3000) n \gset
SELECT enqueue('q', looking(), after => ARRAY[:big]), drain(NULL);
SELECT is(length(take_seen()), length('done ""') + 96000, 'a large result arrives whole');

-- Failure

SELECT enqueue('q', '{"fail": "22012"}') AS dies \gset
SELECT enqueue('q', '"waits"', after => ARRAY[:dies]) AS waits,
       enqueue('q', '"cancels"', after => ARRAY[:dies], if_failed => 'cancel') AS cancels \gset
SELECT enqueue('q', '"further"', after => ARRAY[:waits]) AS further,
       enqueue('q', '"follows"', after => ARRAY[:cancels]) AS follows \gset
SELECT drain('q');
SELECT is(concat_ws(' ', state_of(:waits), state_of(:cancels), state_of(:follows)), 'blocked cancelled cancelled',
          'a dead job holds those that wait, and cancels those that cancel, and their waiters');
SELECT is((job(:cancels)).last_error, format('it waited for job %s, which is dead', :dies), 'which say why');
SELECT matches(explain_job(:cancels), format('root cause is job %1$s\. .*is dead.*redrive_job\(%1$s\)', :dies),
               'explain_job names the job that a waiter was cancelled for');
SELECT matches(explain_job(:follows), format('waited for job %s,.*root cause is job %s\.', :cancels, :dies),
               'through other cancelled waiters');
SELECT is(words(progress(:waits)), '1 0 1 0', 'a dead job counts as failed');
SELECT matches(explain_job(:further), format('0 of 1 done.*root cause is job %1$s\. .*is dead.*redrive_job\(%1$s\)', :dies),
               'explain_job names the root cause');
SELECT gives($$SELECT ok, detail FROM health() WHERE check_name = 'held_jobs'$$,
             format('false queue "q": other jobs wait for 1 of its dead jobs; see retry_queue.explain_job(%s)', :dies),
             'and so does health');
SELECT is(state_of(enqueue('q', after => ARRAY[:dies], if_failed => 'cancel')), 'cancelled', 'a job may be cancelled as it is enqueued');
SELECT is(state_of(enqueue('q', after => ARRAY[:cancels])), 'cancelled', 'as behind one that cannot come back');
SELECT redrive_job(:dies, '"mended"');
SELECT is(drain('q'), 'mended waits further', 'a redrive lets them go on');
SELECT gives($$SELECT ok FROM health() WHERE check_name = 'held_jobs'$$, 'true', 'and health is well');

SELECT enqueue('q', '{"fail": "22012"}', key => 'twice') AS dies, enqueue('q', '"slow"', key => 'slow', delay => '1h') AS slow \gset
SELECT enqueue('q', looking(), after => ARRAY[:dies, :slow], if_failed => 'run') AS all, drain('q') \gset
SELECT redrive_job(:dies, '"mended"'), pause_job(:dies), reschedule(:slow, now());
SELECT is(drain('q') || ' ' || words(progress(:all)), 'slow 2 1 0 1', 'a job that is redriven is waited for again');
SELECT matches(explain_job(:all), 'root cause.*is paused', 'a paused job is a root cause');
SELECT resume_job(:dies), drain('q');
SELECT is(take_seen(), 'twice done | slow done', 'and counts once');

SELECT enqueue('q', '{"fail": "22012"}', key => 'child') AS dies \gset
SELECT enqueue('pull', after => ARRAY[:dies], if_failed => 'run', max_attempts => 3, backoff => fixed_backoff('0')) AS retried,
       enqueue('q', after => ARRAY[:dies], if_failed => 'run') AS finished, drain('q') \gset
SELECT nack(receipt) FROM receive('pull');
SELECT redrive_job(:dies, '{"return": 42}');
SELECT is(words(progress(:retried)), '1 0 1 0', 'to a waiter that has gone on, a redriven job stays dead');
SELECT drain('q');
SELECT receipt FROM receive('pull') \gset
SELECT gives(format('SELECT key, state, result, error FROM outcomes(%L)', :'receipt'), 'child done 42 -', 'until it is done');
SELECT is(words(progress(:finished)), '1 0 1 0', 'a waiter that is finished keeps what it saw');
SELECT ack(:'receipt'), drain(NULL), purge('pull', 'done');

SELECT enqueue('q', '{"fail": "22012"}', ordering_key => 'k') AS dies, enqueue('q', ordering_key => 'k') AS behind \gset
SELECT enqueue('q', after => ARRAY[:behind]) AS waits, drain('q') \gset
SELECT matches(explain_job(:waits), format('root cause is job %s\.', :dies), 'the root cause may lie beyond an ordering key');
SELECT matches(explain_job(:behind), format('root cause is job %1$s\. .*redrive_job\(%1$s\)', :dies), 'or be the head of one''s own');
SELECT gives($$SELECT ok FROM health() WHERE check_name = 'held_jobs'$$, 'false', 'for health too');
SELECT enqueue('q', after => ARRAY[:dies]) AS orphan, purge('q', 'dead') \gset
SELECT is(state_of(:orphan), 'cancelled', 'purging a dead job cancels its waiters');
SELECT matches(explain_job(:orphan), format('waited for job %s, which [a-z ]*\.[^\n]*$', :dies), 'a job that is gone is not explained');
SELECT drain('q');

SELECT create_queue('doomed');
SELECT enqueue('doomed') AS gone \gset
SELECT enqueue('q', after => ARRAY[:gone]) AS waits, enqueue('q', looking(), after => ARRAY[:gone], if_failed => 'run') AS runs,
       enqueue('doomed', after => ARRAY[:gone]) \gset
SELECT drop_queue('doomed', force => true), drain('q');
SELECT is(state_of(:waits) || ' ' || take_seen(), 'cancelled purged', 'dropping a queue purges its jobs');

CREATE FUNCTION chain(first bigint, length int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..length LOOP
        first := enqueue('q', after => ARRAY[first]);
    END LOOP;
    RETURN first;
END
$$;
SELECT enqueue('q') AS first \gset
SELECT chain(:first, 10000) AS last, cancel(:first) \gset
SELECT is(state_of(:last), 'cancelled', 'a long chain is cancelled to its end');
SELECT matches(explain_job(:last), format('root cause is job %s\. .*is cancelled', :first), 'and explained from its start');

-- Steering

SELECT enqueue('q', '"a"', delay => '1h') AS a \gset
SELECT enqueue('q', '"b"', after => ARRAY[:a]) AS b, enqueue('q', after => ARRAY[:a], expires_at => now()) AS expires \gset
SELECT pause_job(:b), resume_job(:b), reschedule(:b, now(), 5), drain('q');
SELECT is(state_of(:b) || ' ' || state_of(:expires), 'blocked expired', 'a blocked job stays so when it is steered, and may expire');
SELECT pause_job(:b), reschedule(:a, now());
SELECT is(drain('q') || ' ' || state_of(:b), 'a paused', 'a pause outlasts the wait');
SELECT resume_job(:b);
SELECT is(drain('q'), 'b', 'until it is resumed');

SELECT enqueue('pull') AS a, enqueue('pull') AS shared \gset
SELECT enqueue('q', after => ARRAY[:a]) AS b, enqueue('q', after => ARRAY[:a, :shared]) AS c,
       enqueue('q', after => ARRAY[:shared]) AS other \gset
SELECT enqueue('q', after => ARRAY[:b, :c], key => 'top') AS top \gset
SELECT gives(format('SELECT job_id - %1$s, state, waits_for - %1$s, waits_for_state FROM job_graph(%1$s) ORDER BY 1, 3', :a),
             '2 blocked 0 ready | 3 blocked 0 ready | 3 blocked 1 ready | 4 blocked 1 ready | 5 blocked 2 blocked | 5 blocked 3 blocked',
             'job_graph lists each edge once');
SELECT gives(format('SELECT waits_for FROM job_graph(%s, max_edges => 2)', :top), :b || ' | ' || :c, 'the nearest first');
SELECT refuses(format('job_graph(%s, 0)', :top), '22023', 'max_edges');
BEGIN;
SELECT cancel(:top);
SELECT state_of(:b) AS spared \gset
ROLLBACK;
SELECT is(:'spared'::text, 'blocked', 'cancel leaves the predecessors alone');
SELECT is(cancel(:top, cascade => true), 'cancelled', 'unless it cascades');
SELECT is(concat_ws(' ', state_of(:a), state_of(:b), state_of(:c), state_of(:shared), state_of(:other)),
          'cancelled cancelled cancelled ready blocked', 'to all that nothing else waits for');
SELECT enqueue('q', after => ARRAY[:other], key => 'top');
SELECT count(*) FROM cancel_by_key('q', 'top', cascade => true);
SELECT is(state_of(:shared), 'cancelled', 'as does cancel_by_key');

-- Keys

SELECT enqueue('pull') AS gate \gset
SELECT enqueue('q', '"first"', after => ARRAY[:gate], ordering_key => 'o'), enqueue('q', '"second"', ordering_key => 'o');
SELECT enqueue('q', '"once"', after => ARRAY[:gate], unique_key => 'u') AS once \gset
SELECT is(enqueue('q', '"twice"', unique_key => 'u'), :once::bigint, 'a blocked job holds its unique key');
SELECT is(drain('q'), '', 'and its ordering key');
SELECT enqueue('q', '"after"', after => ARRAY[:once]) AS after \gset
SELECT refuses(format($$enqueue('q', unique_key => 'u', if_exists => 'replace', after => '{%s}')$$, :once), '22023', 'for itself');
SELECT refuses(format($$enqueue('q', unique_key => 'u', if_exists => 'replace', after => '{%s}')$$, :after), '22023', 'which waits for it');
SELECT enqueue('q', '"new"', unique_key => 'u', if_exists => 'replace');
SELECT is(drain('q'), 'new after', 'a replacement has its own predecessors, and the old job''s waiters');
SELECT ack(receipt) FROM receive('pull');
SELECT is(drain('q'), 'first second', 'an ack releases a job too');

SELECT enqueue('q', '{"fail": "22012"}', unique_key => 'chunk') AS dies \gset
SELECT enqueue('q', looking(), after => ARRAY[:dies]), drain('q');
SELECT enqueue('q', '{"return": "afresh"}', unique_key => 'chunk'), redrive('q'), drain('q');
SELECT is(take_seen(), 'chunk done "afresh"', 'the job that takes a dead one''s work over gets its waiters');
SELECT create_queue('remembers', 'work', max_attempts => 1, unique_for => '1h');
SELECT enqueue('remembers', '{"fail": "22012"}', unique_key => 'chunk') AS dies \gset
SELECT enqueue('q', looking(), after => ARRAY[:dies]), drain(NULL);
SELECT enqueue('remembers', '{"return": "already"}', unique_key => 'chunk'), drain(NULL), redrive('remembers'), drain('q');
SELECT is(take_seen(), 'chunk done "already"', 'even if it is done by then');

SELECT enqueue('q', doing($$SELECT enqueue('q', '{"return": "follower"}', unique_key => 'f', if_exists => 'replace'),
                                   suspend(timeout => '1h')$$), unique_key => 'f') AS first \gset
SELECT enqueue('q', looking(), after => ARRAY[:first]), drain('q');
SELECT is(take_seen(), 'f done "follower"', 'and so does a follower');

SELECT enqueue('q', unique_key => 'm', ordering_key => 'm') AS first \gset
SELECT enqueue('q', after => ARRAY[:first], ordering_key => 'm') AS ahead, enqueue('q', '"free"', after => ARRAY[:first]) \gset
SELECT enqueue('q', '"moved"', unique_key => 'm', ordering_key => 'm', if_exists => 'replace');
SELECT is(drain('q') || ' ' || state_of(:ahead), 'moved free cancelled', 'but not a waiter that it is behind');
SELECT matches(explain_job(:ahead), 'it waited for job ' || :first, 'explain_job says why a waiter was cancelled');

SELECT enqueue('q', '{"fail": "22012"}') AS dies \gset
SELECT enqueue('q', after => ARRAY[:dies], ordering_key => 'e'), enqueue('q', ordering_key => 'e') AS behind, drain('q') \gset
SELECT matches(explain_job(:behind), format('root cause is job %s\.', :dies), 'and what holds the head of an ordering key');
SELECT purge('q', 'dead'), drain('q');

SELECT enqueue('q', '{"fail": "22012"}') AS dies, enqueue('q', ordering_key => 'e', delay => '1h') AS head \gset
SELECT enqueue('q', ordering_key => 'e') AS second \gset
SELECT enqueue('q', after => ARRAY[:second], ordering_key => 'e') AS third \gset
SELECT is(substring(explain_job(:third), 'root cause is job (\d+)'), :'head', 'or a predecessor in the waiter''s own key');
SELECT enqueue('q', after => ARRAY[:dies], ordering_key => 'e'), enqueue('q', ordering_key => 'e') AS behind, drain('q') \gset
SELECT matches(explain_job(:behind), format('root cause is job %s\.', :dies), 'or a job in the middle of the key');
SELECT purge('q', 'dead'), reschedule(:head, now()), drain('q');

-- Rights

SELECT grant_queue('q', 'bob', 'enqueue'), grant_queue('q', 'alice', 'enqueue');
SELECT enqueue('q') AS owners \gset
SET ROLE alice;
SELECT enqueue('q', '{"return": 7}') AS hers, (enqueue_batch('q', numbers(1, 1)))[1] AS batched \gset
SELECT accepts(format($$enqueue('q', after => '{%s, %s}')$$, :hers, :batched));
SELECT refuses(format($$enqueue('q', after => '{%s}')$$, :owners), '42501', 'job ' || :owners);
SET ROLE bob;
SELECT refuses(format(call, :hers), '42501', 'job ' || :hers)
  FROM unnest('{"enqueue(''q'', after => ''{%s}'')", "wait_job(%s, ''0'')", progress(%s), job_graph(%s)}'::text[]) call;
RESET ROLE;
SELECT drain('q');
SET ROLE alice;
SELECT is(words(wait_job(:hers)), 'done 7 -', 'a role sees the result of a job that it enqueued');
SET ROLE bob;
SELECT refuses(format('wait_job(%s)', :hers), '42501', 'job ' || :hers);
SET ROLE alice;
SELECT enqueue('q', unique_key => 'shared') AS shared \gset
SELECT enqueue('q', looking(), after => ARRAY[:shared]);
SET ROLE bob;
SELECT enqueue('q', '{"return": "secret"}', unique_key => 'shared', if_exists => 'replace');
RESET ROLE;
SELECT drain('q');
SELECT is(take_seen(), 'done', 'but not that of another role''s replacement');
SELECT grant_queue('q', 'bob', 'manage');
SET ROLE bob;
SELECT is(words(wait_job(:hers)), 'done 7 -', 'and of a queue that it manages');
RESET ROLE;

-- wait_job

SELECT enqueue('q', '{"fail": "22012"}') AS dies \gset
SELECT is(words(wait_job(:dies, '10ms')), 'ready - -', 'wait_job tells how a job stands after the timeout');
SELECT drain('q');
SELECT is(words(wait_job(:dies)), 'dead - boom', 'a death is an end');
SELECT refuses('wait_job(999999)', '42704', 'job 999999');
SELECT refuses($$wait_job(enqueue('q'))$$, '55000', 'cannot end');

-- Nothing is left behind

SELECT is(leftovers(), 0::bigint, 'no edge outlives its wait');
SELECT purge('q', state) FROM unnest('{done,cancelled,expired}'::text[]) state;
SELECT is(count(*), 0::bigint, 'and no outcome its waiter') FROM job_outcome;

SELECT create_queue('graveyard', 'work', max_attempts => 1);
SELECT enqueue('graveyard', '{"fail": "22012"}', ordering_key => 'k') AS head, enqueue('graveyard', ordering_key => 'k') AS behind,
       enqueue_batch('graveyard', array_fill('{"fail": "22012"}'::jsonb, '{300}')) AS ids \gset
SELECT enqueue('graveyard', after => (:'ids'::bigint[])[1:2] || ARRAY[:head, :behind]::bigint[]),
       enqueue('graveyard', after => ARRAY[:behind]), drain('graveyard');
BEGIN;
SELECT pg_stat_get_xact_tuples_fetched('job_claim'::regclass) AS fetched \gset
SELECT gives($$SELECT jobs FROM dead_holders() WHERE queue = 'graveyard'$$, '3', 'a few holders are found among many dead jobs');
SELECT cmp_ok(pg_stat_get_xact_tuples_fetched('job_claim'::regclass) - :fetched, '<', 100::bigint, 'which are not all read');
COMMIT;
