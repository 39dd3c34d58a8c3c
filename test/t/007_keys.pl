#!/usr/bin/perl
#
# Ordering keys and unique keys, under concurrent producers and workers.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# A handler that takes its key's next turn without locking first.  Two runs
# that overlap, even only until their commits, take the same turn.
my $TAKE_TURN = q{
	CREATE TABLE turn (queue text, key text, turn int, n bigint, producer int, job_id bigint);
	CREATE INDEX ON turn (queue, key, turn);
	CREATE FUNCTION take_turn(n bigint, producer int DEFAULT 0, fails int DEFAULT 0)
	    RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
	    job running_job := current_job();
	    own_key text := coalesce(job.ordering_key, job.unique_key);
	BEGIN
	    INSERT INTO turn
	    SELECT job.queue, own_key, coalesce(max(turn), 0) + 1, take_turn.n,
	           take_turn.producer, job.id
	      FROM turn WHERE queue = job.queue AND key = own_key;
	    IF job.attempt <= fails THEN RAISE 'planned failure'; END IF;
	END $$;
	CREATE VIEW overlaps_seen AS SELECT FROM turn GROUP BY queue, key, turn HAVING count(*) > 1;
	CREATE VIEW overtakes AS
	SELECT FROM (SELECT n < lag(n) OVER (PARTITION BY queue, key, producer ORDER BY turn) AS late
	               FROM turn) t
	 WHERE late;
};

sub keys_kept_order
{
	my ($db) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->returns('SELECT count(*) FROM overlaps_seen', 0, 'no two jobs of a key overlapped');
	$db->returns('SELECT count(*) FROM overtakes', 0, 'none overtook another');
	return;
}

$node->scenario('key-overtake' => sub {
	my ($db) = @_;

	$db->sql(
		$TAKE_TURN . q{
		  SELECT create_queue('q', 'take_turn', backoff => fixed_backoff('2ms', jitter => 1)),
		         setseed(1.0 / } . (1 + $node->seed) . q{);
		  SELECT enqueue('q', jsonb_build_object('n', n, 'fails', (random() < 0.1)::int),
		                 ordering_key => (n % 20)::text, priority => floor(random() * 10)::int)
		    FROM generate_series(1, 4000) n});
	$db->drain;
	$db->returns('SELECT count(*) FROM turn', 4000, 'every job ran');
	keys_kept_order($db);
});

$node->scenario('key-overtake: producers commit in reverse' => sub {
	my ($db) = @_;
	my $early = $db->session;

	$db->sql(q{SELECT create_queue('q', 'work')});

	my $lower = $early->sql(q{BEGIN; SELECT enqueue('q', '{"counted": true}', ordering_key => 'k')});
	my $higher = $db->sql(q{SELECT enqueue('q', '{"gated": true}', ordering_key => 'k')});

	$db->await_running($higher);
	$early->sql('COMMIT');

	my $unrelated = $db->sql(q{SELECT enqueue('q')});

	$db->await("SELECT fate($unrelated)", 'done 1');
	$db->returns('SELECT starts()', 0, 'the lower id does not start beside the running job');
	$db->sql('SELECT open_gate()');
	$db->eventually('SELECT array_agg(job_id ORDER BY seq) FROM effect',
		"{$unrelated,$higher,$lower}", 'it follows');
});

$node->scenario('key-overtake: beside a prepared transaction' => sub {
	my ($db) = @_;
	my $early = $db->session;

	$db->configure('retry_queue.run_workers' => 'off');
	$db->sql(q{SELECT create_queue('q', 'work')});
	$early->sql(q{BEGIN; SELECT enqueue('q', ordering_key => 'k')});
	$db->sql(q{SELECT enqueue('q', ordering_key => 'k')});
	$db->sql(q{BEGIN; SELECT dispatch('q'); PREPARE TRANSACTION 'higher'});
	$early->sql('COMMIT');
	$db->returns(q{SELECT dispatch('q')}, 0, 'the lower id waits for it');
	$db->sql(q{COMMIT PREPARED 'higher'});
	$db->returns(q{SELECT dispatch('q')}, 1, 'until it ends');
});

$node->scenario('key-starve' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('1h'))});

	my $head = $db->sql(q{SELECT enqueue('q', '{"fails": 2}', ordering_key => 'a')});

	$db->sql(
		q{SELECT enqueue_batch('q', payloads(20000), ordering_keys => array_fill('a'::text, '{20000}'));
		  SELECT enqueue('q', '{"n": -1}', ordering_key => 'b')});
	$db->eventually('SELECT array_agg(n) FROM effect', '{-1}', 'the other key runs');

	$db->await("SELECT fate($head)", 'retrying 1 P0001');
	$db->sql("SELECT reschedule($head, now())");
	$db->await("SELECT state FROM jobs WHERE id = $head", 'dead');
	$db->sql(q{SELECT enqueue('q', '{"n": -2}', ordering_key => 'b')});
	$db->eventually('SELECT array_agg(n ORDER BY seq) FROM effect',
		'{-1,-2}', 'a dead head holds its key back');
	$db->eventually('SELECT blocked FROM queue_stats', 20_000, 'and those jobs count as blocked');

	$db->sql(q{SELECT alter_queue('q', dead_blocks_key => false)});
	$db->eventually('SELECT count(*) FROM effect', 20_002, 'unless the queue says otherwise');
	$db->returns('SELECT array_agg(n ORDER BY seq) = array_agg(n ORDER BY n) FROM effect WHERE n > 0',
		't', 'and they run in order');
});

$node->scenario('each group handles each committed message once, in key order' => sub {
	my ($db) = @_;

	$db->sql(
		$TAKE_TURN . q{
		  CREATE TABLE sent (n bigint GENERATED ALWAYS AS IDENTITY);
		  CREATE FUNCTION send(producer int, key int, fails boolean) RETURNS void LANGUAGE sql AS $$
		      WITH s AS (INSERT INTO sent DEFAULT VALUES RETURNING n)
		      SELECT publish('t', jsonb_build_object('n', n, 'producer', producer, 'fails', fails::int),
		                     ordering_key => key::text, priority => (n % 3)::int)
		        FROM s
		  $$;
		  SELECT create_topic('t'), create_queue('a', 'take_turn', backoff => fixed_backoff('1ms')),
		         create_queue('b', 'take_turn', backoff => fixed_backoff('0')),
		         create_queue('c', 'take_turn', backoff => fixed_backoff('0'), own_transaction => true);
		  SELECT subscribe(name, 't') FROM queues});
	$db->load(
		q{\set key random(1, 12)
		  \set fate random(1, 10)
		  \set fails random(1, 10)
		  \set pause random(0, 20)
		  BEGIN;
		  SELECT send(:client_id, :key, :fails = 1);
		  SAVEPOINT s;
		  SELECT send(:client_id, :key + :pause % 2, :fails = 2);
		  \if :fate = 1
		    ROLLBACK TO s;
		  \elif :fate <= 3
		    \sleep :pause ms
		  \endif
		  \if :fate = 10
		    ROLLBACK;
		  \else
		    COMMIT;
		  \endif
		 },
		clients => 6, rounds => 400)->completes('producers commit late and roll back');
	$db->drain;
	$db->returns(
		q{SELECT count(*)
		    FROM (SELECT name AS queue, n FROM sent, queues) owed
		    FULL JOIN (SELECT queue, n, count(*) AS times FROM turn GROUP BY 1, 2) t USING (queue, n)
		   WHERE owed IS NULL OR times IS DISTINCT FROM 1},
		0, 'none is lost, doubled or made up');
	$db->returns('SELECT count(*) > 1000 FROM failures', 't', 'a tenth failed at first');
	keys_kept_order($db);
});

$node->scenario('dedupe-rollback' => sub {
	my ($db) = @_;
	my ($first, $second) = ($db->session, $db->session);

	$db->sql(q{SELECT create_queue('q', 'work')});
	for my $end (qw(ROLLBACK COMMIT))
	{
		my $enqueue = qq{SELECT enqueue('q', '{"gated": true}', unique_key => '$end')};

		$first->sql("BEGIN; $enqueue");
		$db->await_blocked($second->start($enqueue), 'Lock');
		$first->sql($end);

		my $job = $second->finish;

		$db->returns("SELECT id FROM jobs WHERE unique_key = '$end'",
			$job, "after $end the second producer has the id of the only job");
	}
});

$node->scenario('dedupe-running' => sub {
	my ($db) = @_;

	# The row lock puts the producers of a key in an order that the test knows.
	$db->sql(
		$TAKE_TURN . q{
		  CREATE TABLE latest AS SELECT key::text, 0 AS n FROM generate_series(1, 10) key;
		  SELECT create_queue(name, 'take_turn') FROM unnest('{keep,replace,coalesce}'::text[]) name;
		  CREATE TABLE returned (id bigint NOT NULL)});
	$db->load(
		q{\set key random(1, 10)
		  WITH l AS (UPDATE latest SET n = n + 1 WHERE key = ':key' RETURNING *)
		  INSERT INTO returned
		  SELECT enqueue(mode, jsonb_build_object('n', n), unique_key => key, if_exists => mode)
		    FROM l, unnest('{keep,replace,coalesce}'::text[]) mode;},
		clients => 4, rounds => 600)->completes('no call fails or returns NULL');
	$db->load(
		q{\set key random(1, 3)
		  INSERT INTO returned
		  SELECT enqueue('replace', '{"n": 0}', unique_key => 'free :key', if_exists => 'replace');},
		clients => 4, rounds => 600)->completes('nor when nothing else orders the producers');
	$db->drain;
	keys_kept_order($db);
	$db->returns('SELECT count(*) FROM returned LEFT JOIN jobs USING (id) WHERE state IS NULL',
		0, 'every id is that of a job');
	$db->returns(
		q{SELECT count(*) FROM latest JOIN turn USING (key, n) WHERE queue <> 'keep'},
		20, 'the last payload of each key ran');
});

$node->scenario('replace, while another transaction holds the follower' => sub {
	my ($db) = @_;
	my $other = $db->session;
	my $replace = q{SELECT enqueue('q', '%d', unique_key => 'u', if_exists => 'replace')};

	$db->sql(q{SELECT create_queue('q'), enqueue('q', '1', unique_key => 'u')});

	my $receipt = $db->sql(q{SELECT receipt FROM receive('q', lease => '1h')});
	my $follower = $db->sql(sprintf $replace, 2);

	$db->sql("SELECT nack('$receipt', retry_in => '1h')");
	$other->sql("BEGIN; SELECT cancel($follower)");
	$db->sql(sprintf $replace, 3);
	$other->sql('ROLLBACK');
	$db->eventually(q{SELECT payload FROM receive('q'), ack(receipt)}, 3, 'the last payload is delivered');
});

$node->scenario('dedupe-retry' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('1h'))});

	my $first = $db->sql(q{SELECT enqueue('q', '{"gated": true, "fails": 1}', unique_key => 'k')});

	$db->await_running($first);

	my $second = $db->sql(q{SELECT enqueue('q', unique_key => 'k', if_exists => 'replace')});

	$db->sql(q{SELECT fill('q', 100), open_gate()});
	$db->eventually("SELECT fate($first), fate($second)",
		'cancelled 1 P0001|done 1', 'the new job supersedes the one that failed');

	my $dead = $db->sql(q{SELECT enqueue('q', '{"fails": 2}', unique_key => 'd', max_attempts => 1)});

	$db->await("SELECT state FROM jobs WHERE id = $dead", 'dead');
	$db->sql('ALTER SEQUENCE gate RESTART');

	my $live = $db->sql(q{SELECT enqueue('q', '{"gated": true}', unique_key => 'd')});

	$db->await_running($live);
	$db->refuses("SELECT redrive_job($dead)", '23505', 'a dead job is not redriven beside the job that took its key');
	$db->sql('SELECT open_gate()');
});

$node->scenario('a handler enqueues its next step under its own unique key' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE TABLE page (queue text, key text, n int);
		  CREATE FUNCTION step(payload jsonb) RETURNS void LANGUAGE sql AS $$
		      INSERT INTO page VALUES (payload ->> 'queue', payload ->> 'key', (payload -> 'n')::int);
		      SELECT enqueue(payload ->> 'queue', payload || jsonb_build_object('n', (payload -> 'n')::int + 1),
		                     unique_key => payload ->> 'key')
		       WHERE (payload -> 'n')::int < 5;
		  $$;
		  CREATE FUNCTION steps(payloads jsonb[]) RETURNS void LANGUAGE sql AS
		      $$ SELECT step(p) FROM unnest(payloads) p $$;
		  SELECT create_queue('shared', 'step', unique_for => '1h'), create_queue('batch', 'steps'),
		         create_queue('alone', 'step', own_transaction => true);
		  SELECT enqueue(name, jsonb_build_object('queue', name, 'key', key, 'n', 1), unique_key => key::text)
		    FROM queues, generate_series(1, 100) key});
	$db->drain;
	$db->returns('SELECT queue, count(*), count(DISTINCT (key, n)) FROM page GROUP BY 1 ORDER BY 1',
		"alone|500|500\nbatch|500|500\nshared|500|500", 'every step runs once');
});

$node->scenario('a replacement commits around the death of the job that it replaces' => sub {
	my ($db) = @_;
	my $producer = $db->session;
	my $replace = q{SELECT enqueue('q', '%s', unique_key => 'u', ordering_key => 'k', if_exists => 'replace')};

	$db->sql(q{SELECT create_queue('q', 'work', max_attempts => 1)});
	for my $end (qw(COMMIT ROLLBACK))
	{
		$db->sql('ALTER SEQUENCE gate RESTART');

		my $old = $db->sql(sprintf $replace, '{"gated": true, "fails": 1}');

		$db->await_running($old);

		my $new = $producer->sql('BEGIN; ' . sprintf $replace, '{}');

		$db->sql('SELECT open_gate()');
		$db->await("SELECT fate($old)", 'dead 1 P0001');
		$producer->sql($end);
		$db->await(q{SELECT wait_idle('q')});
		$db->returns("SELECT fate($old), fate($new)",
			$end eq 'COMMIT' ? 'cancelled 1 P0001|done 1' : 'dead 1 P0001|', "after $end");
	}
});

$node->scenario('a producer does not wait for the handler of a job that superseded another' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', backoff => fixed_backoff('1h'))});
	$db->await_running($db->sql(q{SELECT enqueue('q', '{"gated": true, "fails": 1}', unique_key => 'u')}));

	my $follower = $db->sql(
		q{SELECT enqueue('q', '{"gated": true}', unique_key => 'u', if_exists => 'replace', delay => '1h')});

	$db->sql('SELECT open_gate()');
	$db->await('SELECT count(*) FROM failures', 1);
	$db->sql("ALTER SEQUENCE gate RESTART; SELECT reschedule($follower, now())");
	$db->await_running($follower);
	$db->returns(q{SELECT enqueue('q', unique_key => 'u')}, $follower, 'the running job stands in');
	$db->sql('SELECT open_gate()');
});

$node->scenario('batches with the same unique keys in opposite orders' => sub {
	my ($db) = @_;
	my ($holder, $older, $younger) = map { $db->session } 1 .. 3;
	my %calls = (
		enqueue => q{SELECT enqueue_batch('q', '{1,2,3}', unique_keys => '{%s}', if_exists => '%s')},
		publish => q{SELECT count(*) FROM publish_batch('t', '{1,2,3}', unique_keys => '{%s}', if_exists => '%s')});

	$db->sql(q{SELECT create_queue('q'), create_topic('t'), subscribe('q', 't')});
	for my $call (sort keys %calls)
	{
		for my $mode (qw(keep replace))
		{
			# Each batch writes its first key, and then stops at the one in the middle.
			$_->sql('BEGIN; SELECT pg_current_xact_id()') for $older, $younger, $holder;
			$younger->sql('SAVEPOINT s; INSERT INTO effect DEFAULT VALUES; RELEASE s;' x 40) if $mode eq 'keep';
			$holder->sql(sprintf $calls{$call}, 'm,m,m', $mode);
			$db->await_blocked($older->start(sprintf $calls{$call}, 'a,m,z', $mode), 'Lock');
			$db->await_blocked($younger->start(sprintf $calls{$call}, 'z,m,a', $mode), 'Lock');
			$holder->sql('ROLLBACK');

			my $first = $older->finish;

			$older->sql('COMMIT');
			is($younger->finish, $call eq 'publish' ? 3 : '{' . join(',', reverse $first =~ /\d+/g) . '}',
				"${call}_batch with $mode does not deadlock");
			$younger->sql('COMMIT');
			$db->returns('SELECT array_agg(unique_key || payload ORDER BY id) FROM jobs',
				$mode eq 'keep' ? '{a1,m2,z3}' : '{a3,m2,z1}', 'and ids follow the payloads');
			$db->sql(q{SELECT purge('q', 'ready')});
		}
	}

	$db->sql(q{SELECT create_queue('busy', 'nothing')});
	$db->load(
		q{SELECT enqueue_batch('busy', payloads(30), if_exists => (ARRAY['keep', 'replace'])[1 + :client_id % 2],
		                       unique_keys => ARRAY(SELECT n::text FROM generate_series(1, 30) n ORDER BY random()));},
		clients => 4, rounds => 40)->completes('nor do batches in random orders');
	$db->returns('SELECT count(*) FROM pg_stat_database WHERE deadlocks > 0', 0, 'the server found no deadlock');
});

$node->scenario('replacements race with failures, leases and cancels' => sub {
	my ($db) = @_;

	# Half the unique keys share ordering keys.  The row lock orders a key's producers.
	$db->sql(
		q{CREATE TABLE latest AS SELECT key, 0 AS n FROM generate_series(1, 8) key;
		  CREATE TABLE applied (queue text, key int, n int, seq serial);
		  CREATE FUNCTION apply(key int, n int, doomed boolean, queue text DEFAULT 'run')
		      RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      IF doomed THEN RAISE 'planned failure'; END IF;
		      INSERT INTO applied VALUES (queue, key, n);
		  END $$;
		  CREATE FUNCTION put(k int, doomed boolean) RETURNS bigint LANGUAGE sql AS $$
		      WITH l AS (UPDATE latest SET n = n + 1 WHERE key = k RETURNING *)
		      SELECT max(enqueue(queue, to_jsonb(l) || jsonb_build_object('doomed', doomed), unique_key => k::text,
		                         ordering_key => CASE WHEN k <= 4 THEN (k % 2)::text END,
		                         if_exists => 'replace', max_attempts => 1 + n % 2))
		        FROM l, unnest('{pull,run}'::text[]) queue
		  $$;
		  CREATE FUNCTION finish_lease(receipt text, p jsonb) RETURNS void LANGUAGE sql AS $$
		      SELECT nack(receipt) WHERE (p -> 'doomed')::boolean;
		      SELECT ack(receipt), apply((p -> 'key')::int, (p -> 'n')::int, false, 'pull')
		       WHERE NOT (p -> 'doomed')::boolean;
		  $$;
		  SELECT create_queue('run', 'apply', backoff => fixed_backoff('1h')),
		         create_queue('pull', backoff => fixed_backoff('1h'))});
	$db->load(
		q{\set key random(1, 8)
		  \set fate random(1, 12)
		  \if :client_id < 3
		    BEGIN;
		    SELECT put(:key, :fate <= 4) AS id \gset
		    \if :fate % 4 = 0
		      \sleep 1 ms
		    \endif
		    \if :fate = 12
		      ROLLBACK;
		    \else
		      COMMIT;
		    \endif
		    \if :fate = 11
		      SELECT cancel(:id), cancel(:id - 1);
		    \endif
		  \else
		    SELECT quote_nullable(max(receipt)) AS receipt, quote_nullable(max(payload::text)) AS payload
		      FROM receive('pull', lease => '1h', wait => '2ms') \gset
		    SELECT finish_lease(:receipt, :payload);
		  \endif
		 },
		clients => 6, rounds => 500)->completes('no call fails');

	$db->sql("SELECT put($_, false)") for 1 .. 8;
	$db->eventually(
		q{SELECT count(finish_lease(receipt, payload)) FROM receive('pull', 8); SELECT backlog()},
		0, 'no key stays blocked');
	$db->returns('SELECT count(*) FROM latest JOIN applied USING (key, n)', 16, 'the last payload of each key ran');
	$db->returns(
		q{SELECT count(*) FROM (SELECT n <= lag(n) OVER (PARTITION BY queue, key ORDER BY seq) AS late FROM applied) a
		   WHERE late},
		0, 'and none after a later one');
});

done_testing();
