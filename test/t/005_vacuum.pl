#!/usr/bin/perl
#
# Dead rows, history and maintenance never slow or stop the queue.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main',
	conf => "autovacuum_naptime = 1s\nretry_queue.max_workers = 2");

# Blocks of the job table and its indexes read by all processes, autovacuum
# included.  A process reports its counts when it exits, at the latest.
sub blocks_read
{
	my ($db) = @_;

	$db->sql(
		q{SELECT pg_terminate_backend(pid, 60000) FROM workers WHERE state = 'idle';
		  SELECT pg_stat_force_next_flush()});
	return $db->sql(
		q{SELECT heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read
		    FROM pg_statio_all_tables WHERE relid = 'job'::regclass});
}

# Lets the backlog drain but for the jobs that are to stay, then counts the
# blocks that one more job costs from its enqueue to its end.  A walk over the
# dead entries would take several hundred.
sub costs_little
{
	my ($db, $name, $statement, $staying) = @_;
	my $rounds = 100;
	my $backlog = 'SELECT sum(ready + blocked + running) FROM queue_stats';

	$db->await($backlog, $staying //= 0);

	my $start = blocks_read($db);

	for (1 .. $rounds)
	{
		$db->sql($statement);
		$db->await($backlog, $staying);
	}

	my $each = (blocks_read($db) - $start) / $rounds;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($each > 1 && $each <= 100, "$name reads at most 100 blocks ($each)");
}

$node->scenario('xmin-bloat' => sub {
	my ($db) = @_;
	my $holder = $db->session;

	$db->configure(autovacuum => 'off');
	$db->sql(q{SELECT create_queue('q', 'nothing')});
	$holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$db->sql(q{SELECT fill('q', 100000)});
	costs_little($db, 'a job', q{SELECT enqueue('q')});

	my $pid = $holder->pid;

	like($db->sql(q{SELECT detail FROM health() WHERE check_name = 'vacuum'}),
		qr/session $pid\b/, 'health() names the holder');

	$db->sql(q{SELECT enqueue('q', ordering_key => 'hot') FROM generate_series(1, 20000)});
	costs_little($db, 'a job of a hot ordering key', q{SELECT enqueue('q', ordering_key => 'hot')});

	my $replace = q{SELECT enqueue('q', unique_key => 'hot', if_exists => 'replace');};

	$db->load($replace, rounds => 10_000)->completes('a unique key churns');
	costs_little($db, 'a job of that key', $replace);

	$db->sql(q{SELECT create_queue('pulled'), fill('pulled', 50000)});
	$db->sql(q{SELECT ack_batch(array_agg(receipt)) FROM receive('pulled', 1000)}) for 1 .. 50;
	costs_little($db, 'a leased job',
		q{SELECT enqueue('pulled'); SELECT ack(receipt) FROM receive('pulled')});
});

$node->scenario('xmin-bloat: a sleeping handler is the holder' => sub {
	my ($db) = @_;

	$db->configure(autovacuum => 'off');
	$db->sql(q{SELECT create_queue('q', 'work', timeout => '1h')});
	$db->await_running($db->sql(q{SELECT enqueue('q', '{"gated": true}')}));
	$db->sql(q{SELECT alter_queue('q', 'nothing'), fill('q', 100000)});
	costs_little($db, 'a job behind it', q{SELECT enqueue('q')}, 1);
});

$node->scenario('xmin-bloat: requests in a busy queue' => sub {
	my ($db) = @_;
	my $holder = $db->session;
	my $cancel = q{SELECT count(cancel(job_id)), count(release(receipt)) FROM receive('q', %d);};

	$db->configure(autovacuum => 'off');
	$db->sql(q{SELECT create_queue('q'), fill('q', 21000)});
	$holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

	# Each claim asks whether there are requests, and must not undo the keeper's walk over them.
	my $claims = $db->load(q{SELECT release(receipt) FROM receive('q')});

	$db->sql(sprintf($cancel, 1000) x 20);
	$db->load(sprintf($cancel, 1), rounds => 50, rate => 100)->completes('more jobs are cancelled');
	is($claims->stop, '', 'while others are claimed');

	$db->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM processes WHERE kind = 'keeper'});
	$db->at_most(q{SELECT pg_stat_get_tuples_returned('request_age'::regclass) / 20000},
		5, 'the dead requests are walked over only a few times');
});

$node->scenario('xmin-bloat: disk use levels off' => sub {
	my ($db) = @_;
	my $holder = $db->session;
	my $size = q{SELECT sum(pg_total_relation_size(oid)) FROM pg_class
	              WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'r'};
	my $pass = sub {
		$db->sql(q{SELECT fill('q', 30000)});
		$db->sql(q{SELECT wait_idle('q')});
	};

	$db->configure('retry_queue.sweep_interval' => '1s');
	$db->sql(q{SELECT create_queue('q', 'nothing', keep_history => '1ms')});
	$holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$pass->() for 1 .. 3;
	$holder->sql('COMMIT');

	my $peak = $db->sql($size);

	for (1 .. 4)
	{
		$db->await(
			q{SELECT sum(n_dead_tup) < 1000 FROM pg_stat_all_tables
			   WHERE relid IN ('job'::regclass, 'history'::regclass)});
		my $vacuums = $db->sql(q{SELECT pg_stat_get_autovacuum_count('job'::regclass)});

		$pass->();
		$db->await("SELECT pg_stat_get_autovacuum_count('job'::regclass) > $vacuums");
	}
	$db->at_most($size, int($peak * 1.1), "more jobs fit in the $peak bytes that the holder left");
});

$node->scenario('worker-stats' => sub {
	my ($db) = @_;
	my $producer = $db->session;
	my $stats = q{FROM pg_stat_all_tables WHERE relid =};

	$producer->sql(q{SELECT create_queue('q', 'work'), fill('q', 20000)});
	$producer->disconnect;
	$db->eventually("SELECT n_tup_del + n_tup_upd >= 20000 $stats 'job'::regclass",
		't', 'the workers report their own writes');
	$db->eventually("SELECT n_tup_ins >= 20000 $stats 'effect'::regclass", 't', 'and the handler\'s');
	$db->eventually("SELECT autovacuum_count > 0 AND n_dead_tup < 100 $stats 'job'::regclass",
		't', 'autovacuum comes unprompted');
	$db->returns('SELECT count(*) > 0 FROM workers', 't', 'while they are still there');
});

$node->scenario('history-growth' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'nothing'), create_queue('mixed', 'work', max_attempts => 1),
		         create_queue('live', 'work');
		  SELECT enqueue_batch('q', payloads(50000), keys => array_fill('k'::text, '{50000}')),
		         fill('q', 100000);
		  SELECT enqueue('mixed', '{"fails": 1}'), enqueue('mixed', delay => '1 day'),
		         enqueue('mixed', jsonb_build_object('filler', string_agg(md5(n::text), '')))
		    FROM generate_series(1, 1000) n});
	$db->sql(q{SELECT wait_idle('q'), wait_idle('mixed')});

	my $observer = $db->session;
	my $load = $db->load(q{SELECT enqueue('live');}, rate => 100);

	# In an old snapshot, each deleted row shows the transaction that deleted it.
	$observer->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$db->sql(q{SELECT alter_queue(name, keep_history => '1ms') FROM queues WHERE name <> 'live'});
	$db->configure('retry_queue.sweep_interval' => '1s');
	$db->eventually(q{SELECT count(*) FROM history WHERE last_id <= 150003}, 0, 'history is pruned');
	$observer->at_most('SELECT max(n) FROM (SELECT count(*) AS n FROM history GROUP BY xmax::text) t',
		20_000, 'in short transactions');
	is($load->stop, '', 'while traffic flows');
	$db->eventually(q{SELECT array_agg(state ORDER BY state) FROM jobs WHERE queue = 'mixed'},
		'{dead,scheduled}', 'waiting and dead jobs stay');
	$db->returns('SELECT count(*) FROM body', 0, 'a large payload went with its job');
});

$node->scenario('maint-lock' => sub {
	my ($db) = @_;
	my $dump = $db->session;
	my $tables = $db->sql(
		q{SELECT string_agg(oid::regclass::text, ', ') FROM pg_class
		   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'r'});

	$db->configure('retry_queue.sweep_interval' => '1s');
	$db->sql(q{SELECT create_queue('q', 'work', keep_history => '1ms'), fill('q', 1000)});
	$db->sql(q{CREATE TABLE sent AS SELECT id FROM jobs});
	$dump->sql("BEGIN; LOCK $tables IN ACCESS SHARE MODE");

	my $produce = q{INSERT INTO sent SELECT enqueue('q');};
	my $load = $db->load("SET log_lock_waits = on;\n$produce", rate => 200);

	$db->eventually('SELECT count(*) FROM history WHERE last_id <= 1000', 0, 'pruning goes on under a dump');
	is($load->stop, '', 'producers meet no error');

	# Whoever extends a table may lose the CPU while it holds the lock for that.
	is_deeply([ $node->logged(qr/still waiting for \w+ on (?!extension)/) ], [], 'and none waits for a lock');
	$dump->sql('COMMIT');

	$load = $db->load($produce, rate => 500, clients => 2);
	for (1 .. 3)
	{
		$db->accepts($_, "$_ completes under load")
		  for "VACUUM FULL $tables", 'REINDEX SCHEMA CONCURRENTLY retry_queue', 'REINDEX TABLE job';
	}
	is($load->stop, '', 'producers only waited');
	$db->eventually('SELECT total = jobs AND total = (SELECT count(*) FROM sent) FROM effects',
		't', 'each job ran once');
	$db->returns('SELECT max(attempt) FROM effect', 1, 'uncharged');
});

$node->scenario('dropped roles and old events of a queue are tidied away' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.sweep_interval' => '100ms');
	$db->sql(q{SELECT create_queue('q', keep_history => '1ms'), pause_queue('q')});
	$db->eventually('SELECT count(*) FROM event', 0, 'an event goes after keep_history');

	$db->sql(q{CREATE ROLE leaver; SELECT grant_queue('q', 'leaver', 'manage')});
	$db->returns('SELECT count(*) FROM privilege', 1, 'a grant is stored');
	$db->sql('DROP ROLE leaver');
	$db->eventually('SELECT count(*) FROM privilege', 0, 'and goes with its role');
});

done_testing();
