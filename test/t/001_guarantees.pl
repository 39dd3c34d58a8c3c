#!/usr/bin/perl
#
# The five guarantees, with jobs run by workers.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario('a job exists exactly when its transaction committed' => sub {
	my ($db) = @_;
	my $late = $db->session;

	$db->sql(q{SELECT create_queue('q', 'work')});
	$late->sql(q{BEGIN; SELECT enqueue('q', '{"n": 1}')});
	$db->sql(q{BEGIN; SELECT enqueue('q', '{"n": -1}'); ROLLBACK});
	$db->sql(
		q{BEGIN;
		  SAVEPOINT undone; SELECT enqueue('q', '{"n": -2}'); ROLLBACK TO undone;
		  SAVEPOINT kept; SELECT enqueue('q', '{"n": 2}'); RELEASE kept;
		  COMMIT});
	$db->refuses(q{SELECT enqueue('q', '{"n": -3}'); SELECT 1 / 0}, '22012', 'a producer fails');
	$db->session->sql(q{BEGIN; SELECT enqueue('q', '{"n": -4}')});
	$db->drain;
	$db->returns('SELECT n FROM effect', 2, 'only the committed job ran');

	$late->sql('COMMIT');
	$db->eventually('SELECT array_agg(n ORDER BY seq) FROM effect', '{2,1}',
		'the first job ran once it committed, last');
	$db->returns('SELECT count(*) FROM jobs', 2, 'no other job exists');
});

$node->scenario('late-commit' => sub {
	my ($db) = @_;
	my $late = $db->session;

	$db->sql(
		q{SELECT create_topic('t'), create_queue('a', 'work'), create_queue('b', 'work'),
		         create_queue('pulled');
		  SELECT subscribe(name, 't') FROM queues});
	$late->sql(q{BEGIN; SELECT publish('t', '{"n": 1}')});
	$db->sql(q{SELECT publish('t', '{"n": 2}')});
	$db->sql(q{SELECT ack(receipt) FROM receive('pulled', 10)});
	$db->drain;
	$db->returns(q{SELECT count(*) FROM receive('pulled')}, 0, 'every reader is past the gap');

	$late->sql('COMMIT');
	$db->eventually('SELECT array_agg(queue ORDER BY queue) FROM effect WHERE n = 1',
		'{a,b}', 'both handlers got the late message');
	$db->returns(q{SELECT payload FROM receive('pulled')}, '{"n": 1}', 'so did the consumer');
});

$node->scenario('writes, new jobs and completion commit together' => sub {
	my ($db) = @_;
	my $seen = q{SELECT (SELECT count(*) FROM effect WHERE queue = 'q'),
	                    (SELECT count(*) FROM jobs WHERE queue = 'next')};

	$db->sql(q{SELECT create_queue('q', 'work', backoff => fixed_backoff('0')), create_queue('next')});

	my $job = $db->sql(
		q{SELECT enqueue('q', running($$SELECT enqueue('next')$$) || '{"gated": true, "fails": 2}')});
	my $worker = $db->await_running($job);

	$db->returns($seen, '0|0', 'nothing shows while the handler runs');
	$db->sql("SELECT pg_terminate_backend($worker, 60000)");
	$db->await_running($job);
	$db->restart('immediate');
	$db->returns($seen, '0|0', 'nor after a terminated worker and a crash');

	$db->sql('SELECT open_gate()');
	$db->await("SELECT state FROM jobs WHERE id = $job", 'done');
	$db->returns($seen, '1|1', 'of all the starts, one left a write and a job');
});

$node->scenario('no job starts early' => sub {
	my ($db) = @_;

	# Jobs that fall due while a shared transaction is open are the likeliest to.
	$db->sql(
		q{SELECT create_queue('q', 'work', backoff => fixed_backoff('20ms', jitter => 1));
		  SELECT enqueue('q', jsonb_build_object('fails', n % 2), delay => n * interval '100us')
		    FROM generate_series(1, 10000) n});
	$db->drain;
	$db->returns('SELECT count(*), count(*) FILTER (WHERE now < run_at) FROM effect',
		'10000|0', 'now() is never before run_at');
});

$node->scenario('nothing unfinished is dropped' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.sweep_interval' => '1s');
	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1, keep_history => '1ms'),
		         create_queue('unread', keep_history => '1ms');
		  SELECT enqueue('q', '{"fails": 1}'), enqueue('q', delay => '1 day'), enqueue('unread'),
		         pause_job(enqueue('q')), enqueue('q')});
	$db->await('SELECT count(*) FROM effect', 1);
	$db->await('SELECT count(*) FROM dead_letters', 1);
	$db->await('SELECT count(*) FROM history', 0);
	$db->restart('immediate');
	$db->returns('SELECT array_agg(state ORDER BY state) FROM jobs',
		'{dead,paused,ready,scheduled}', 'pruning and a crash took the done job alone');
	$db->returns('SELECT sqlstate FROM dead_letters', 'P0001', 'the dead job kept its error');
});

$node->scenario('stale-now' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work'), create_queue('pulled'), enqueue('q')});
	$db->drain;
	$db->sql('SELECT pg_sleep(0.5)');

	my $before = $db->sql(q{SELECT now() FROM enqueue('q', asking('SELECT statement_timestamp()'))});

	$db->eventually(
		"SELECT now > '$before', answer::timestamptz > '$before' FROM effect WHERE seq = 2",
		't|t', 'the clock of a worker that sat idle is current');

	$db->sql(q{SELECT enqueue('pulled')});
	$db->sql('BEGIN; SELECT pg_sleep(0.5)');

	my $receipt = $db->sql(
		q{SELECT receipt FROM receive('pulled', lease => '1 min')
		   WHERE lease_until >= statement_timestamp() + '1 min'});

	isnt($receipt, '', 'a lease counts from the call');
	$db->returns("SELECT extend_lease('$receipt', '2 min') >= statement_timestamp() + '2 min'",
		't', 'and so does its extension');
});

done_testing();
