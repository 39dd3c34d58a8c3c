-- ordering_key and dead_blocks_key.  The races are in test/specs.

SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('1 min'));

SELECT enqueue('q', to_jsonb(n), ordering_key => 'a', priority => n) FROM generate_series(1, 5) n;
SELECT is(drain('q'), '1 2 3 4 5', 'a key runs in call order, whatever the priorities');
SELECT enqueue('q', '1', ordering_key => 'a', delay => '1 hour'), enqueue('q', '2', ordering_key => 'a');
SELECT is(drain('q'), '', 'or the delays');
SELECT is(drain('q', later('2 hours')), '1 2', 'until the head is due');
SELECT enqueue_batch('q', numbers(1, 300), ordering_keys => array_fill('a'::text, '{300}'));
SELECT is(drain('q'), array_to_string(numbers(1, 300), ' '), 'a batch keeps its order');
SELECT purge('q', 'done');

SELECT enqueue('q', '{"fail": "22012", "times": 1}', ordering_key => 'a'),
       enqueue('q', '"a2"', ordering_key => 'a'), enqueue('q', '"b1"', ordering_key => 'b'),
       enqueue('q', '"none"');
SELECT is(drain('q'), 'b1 none', 'a failing head holds up its own key only');
SELECT is(states_in('q'), 'retrying blocked done done', 'whose jobs are blocked');
SELECT is(drain('q', later('1 hour')), '{"fail": "22012", "times": 1} a2', 'until its retry succeeds');

-- Each way for a head to go lets the next job run.
CREATE FUNCTION unblocks(head jsonb, remedy text, expected text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    id bigint := enqueue('q', head, ordering_key => 'a', key => 'head', expires_at => later('1 day'));
BEGIN
    PERFORM enqueue('q', '"next"', ordering_key => 'a');
    RETURN NEXT is(drain('q'), '', format('a head that is %s blocks its key', state_of(id)));
    EXECUTE 'SELECT ' || remedy USING id;
    RETURN NEXT is(drain('q'), expected, 'until ' || remedy);
END
$$;
SELECT unblocks(doing('SELECT give_up()'), remedy, expected) FROM (VALUES
    ($$redrive_job($1, '"head"')$$, 'head next'), ('cancel($1)', 'next'),
    ($$purge('q', 'dead')$$, 'next'),
    ($$alter_queue('q', dead_blocks_key => false)$$, 'next')) v (remedy, expected);
SELECT purge('q', 'dead'), alter_queue('q', reset => '{dead_blocks_key}');
SELECT unblocks('{"fail": "22012"}', remedy, 'next') FROM (VALUES
    ($$cancel_by_key('q', 'head')$$), ($$purge('q', 'retrying')$$),
    ($$dispatch('q', as_of => later('2 days'))$$)) v (remedy);

SELECT enqueue('q', '1', ordering_key => 'p') AS head, enqueue('q', '2', ordering_key => 'p') AS middle,
       enqueue('q', '3', ordering_key => 'p') AS third, enqueue('q', '4', ordering_key => 'p') \gset
SELECT pause_job(:head);
SELECT is(drain('q'), '', 'a paused head blocks its key');
SELECT cancel(:middle), reschedule(:third, now(), 9);
SELECT is(drain('q'), '', 'steering the jobs behind it frees none');
SELECT resume_job(:head);
SELECT is(drain('q'), '1 3 4', 'resuming it does');

SELECT enqueue('q', '1', ordering_key => 'x', unique_key => 'u', delay => '1 day'),
       enqueue('q', '2', ordering_key => 'x'), dispatch('q');
SELECT enqueue('q', '3', ordering_key => 'y', unique_key => 'u', if_exists => 'replace', delay => '1 day');
SELECT is(drain('q'), '2', 'a head replaced into another key frees the old one');

SELECT create_queue('lenient', 'work', max_attempts => 1, dead_blocks_key => false);
SELECT enqueue('lenient', '{"fail": "22012"}', ordering_key => 'a') AS dead,
       enqueue('lenient', '"next"', ordering_key => 'a') \gset
SELECT is(drain('lenient'), 'next', 'without dead_blocks_key the key moves on');

-- Pull consumers
SELECT create_queue('pull', backoff => fixed_backoff('0'), dead_blocks_key => false);
SELECT enqueue_batch('pull', numbers(1, 5), ordering_keys => '{a,a,b,a,b}');
CREATE TABLE held AS SELECT * FROM receive('pull', 10, '1 hour');
SELECT gives('SELECT payload FROM held', '1 | 3', 'receive leases one job of each key');
SELECT is_empty($$SELECT * FROM receive('pull', 10)$$, 'and no more while those are out');
SELECT nack(receipt) FROM held WHERE payload = '1';
SELECT ack(receipt) FROM held WHERE payload = '3';
INSERT INTO held SELECT * FROM receive('pull', 10, '1 hour');
SELECT gives('SELECT payload, attempt FROM held ORDER BY 1, 2', '1 1 | 1 2 | 3 1 | 5 1',
             'a failed job comes again before the next of its key');

SELECT nack(receipt, give_up => true), job_id AS dead FROM held WHERE attempt = 2 \gset
SELECT receipt FROM receive('pull', 10, '1 hour') \gset
SELECT redrive_job(:dead);
SELECT is_empty($$SELECT * FROM receive('pull', 10)$$, 'a leased job stays head when an older one is redriven');
SELECT ack(:'receipt');
SELECT gives($$SELECT payload FROM receive('pull', 10)$$, '1', 'which comes next');

-- A replacement goes to the end of its key.
CREATE FUNCTION put(queue text, payload jsonb, mode text DEFAULT 'replace', delay interval DEFAULT NULL)
    RETURNS bigint
    RETURN enqueue(queue, payload, unique_key => 'put', ordering_key => 'doc', if_exists => mode, delay => delay);
SELECT put('q', '"put1"') AS first \gset
SELECT is(put('q', '"put2"'), :first::bigint, 'the last job of a key is replaced where it is');
SELECT enqueue('q', '"delete"', ordering_key => 'doc');
SELECT put('q', '"put3"', 'coalesce', '1 day');
SELECT is(drain('q'), 'delete put3', 'any other goes to the end, and coalesce keeps the earlier time');
SELECT is(words((state_of(:first), events_of(:first))), 'cancelled superseded', 'under a new id');
SELECT enqueue_batch('q', '{1,2,3}', unique_keys => '{put,NULL,put}', ordering_keys => '{doc,doc,doc}',
                     if_exists => 'replace');
SELECT is(drain('q'), '2 3', 'within a batch too');
SELECT enqueue('q', '1', unique_key => 'put'), enqueue('q', '2', ordering_key => 'doc'), put('q', '3');
SELECT is(drain('q'), '2 3', 'and when it is new to the key');
SELECT pause_job(put('q', '1')), enqueue('q', '2', ordering_key => 'doc');
SELECT put('q', '3') AS moved \gset
SELECT is(words((drain('q'), state_of(:moved))), '2 paused', 'it keeps its pause');
SELECT cancel(:moved);

-- It supersedes a predecessor that fails, whether before or after it is enqueued.
SELECT create_queue('docs', backoff => fixed_backoff('1 hour')), grant_queue('docs', 'bob', 'enqueue');
CREATE FUNCTION after_failure(dies boolean, fails_first boolean, producer name) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    old bigint := put('docs', '"old"');
    held text := (SELECT receipt FROM receive('docs'));
    got text;
    next record;
BEGIN
    PERFORM enqueue('docs', '"between"', ordering_key => 'doc');
    PERFORM nack(held, give_up => dies) WHERE fails_first;
    PERFORM set_config('role', producer, true), put('docs', '"new"'), set_config('role', 'none', true);
    PERFORM FROM receive('docs') WHERE NOT fails_first;
    PERFORM nack(held, give_up => dies) WHERE NOT fails_first;
    LOOP
        SELECT * INTO next FROM receive('docs');
        EXIT WHEN NOT FOUND;
        got := concat_ws(' ', got, next.payload #>> '{}');
        PERFORM ack(next.receipt);
    END LOOP;
    RETURN words((got, state_of(old), events_of(old)));
END
$$;
SELECT is(after_failure(dies, fails_first, producer), 'between new ' || expected,
          format('a job that %s %s %s replaces it', CASE WHEN dies THEN 'dies' ELSE 'fails' END,
                 CASE WHEN fails_first THEN 'before' ELSE 'after' END, producer))
  FROM (VALUES (false, 'bob', 'cancelled failed superseded'), (true, current_user, 'cancelled dead superseded'),
               (true, 'bob', 'dead dead superseded')) v (dies, producer, expected),
       unnest('{t,f}'::boolean[]) fails_first;
SELECT alter_queue('docs', dead_blocks_key => blocks) FROM unnest('{f,t}'::boolean[]) blocks;
SELECT enqueue('docs', '"later"', ordering_key => 'doc');
SELECT gives($$SELECT payload FROM receive('docs')$$, 'later',
             'a dead letter that its replacer may not cancel never blocks the key again');
SELECT is(redrive('docs'), 0::bigint, 'nor does a redrive undo the newer job''s work');
SELECT min(id) AS replaced FROM dead_letters WHERE queue = 'docs' \gset
SELECT redrive_job(:replaced);
SELECT isnt(state_of(:replaced), 'dead', 'but a manager can still run it by its id');

-- The dead predecessor comes to the head of its key only after it is replaced.
CREATE FUNCTION behind_redriven(queue text, delay interval) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    older bigint;
BEGIN
    PERFORM create_queue(queue, 'work', max_attempts => 1, dead_blocks_key => false);
    older := enqueue(queue, '{"fail": "22012"}', ordering_key => 'doc');
    PERFORM put(queue, '{"fail": "22012"}');
    PERFORM drain(queue), alter_queue(queue, dead_blocks_key => true);
    PERFORM redrive_job(older, '"older"'), pause_job(older), put(queue, '"new"', delay => delay);
    PERFORM drain(queue), resume_job(older);
    RETURN concat_ws(' ', drain(queue), nullif(drain(queue, later('1 day')), ''), nullif(drain(queue, later('1 day')), ''));
END
$$;
SELECT is(behind_redriven('parked', '0'), 'older new', 'it is superseded then, if its follower is parked');
SELECT is(behind_redriven('delayed', '1 hour'), 'older new', 'or when its follower comes due');
