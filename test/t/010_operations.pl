#!/usr/bin/perl
#
# What someone on call does and sees while workers run.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario('abort_job' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', backoff => fixed_backoff('1h'), retry_on => '{40}')});

	my ($job, $other) =
	  map { $db->sql(q{SELECT enqueue('q', '{"gated": true, "counted": true}')}) } 1, 2;
	my $worker = $db->await_running($job);

	$db->await_running($other);
	$db->sql("BEGIN; SELECT abort_job($job); ROLLBACK");
	$db->sql(q{SELECT enqueue('q')});
	$db->await('SELECT count(*) FROM effect', 1);
	is($db->await_running($job), $worker, 'an abort that rolls back does nothing');

	$db->returns("SELECT abort_job($job, 'stuck')", 't', 'one that commits');
	$db->eventually("SELECT fate($job)", 'retrying 1 RQ003', 'fails the attempt');
	$db->returns("SELECT abort_job($job)", 'f', 'and there is no other to stop');
	$db->returns("SELECT count(*) FROM workers WHERE pid = $worker", 1, 'the worker lives');
	$db->sql('SELECT open_gate()');
	$db->eventually("SELECT fate($other)", 'done 1', 'the other job was not disturbed');
});

$node->scenario('abort_job never hits the next job' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE TABLE target (id bigint);
		  SELECT create_queue('q', 'work', backoff => fixed_backoff('0'), max_attempts => 100),
		         fill('q', 2000, '{"sleep": 0.001}')});
	$db->load(
		q{INSERT INTO target
		  SELECT job_id FROM workers WHERE CASE WHEN job_id % 2 = 0 THEN abort_job(job_id) END;},
		rounds => 500, rate => 1000)->completes('aborts race with the ends of jobs');
	$db->drain;
	$db->returns('SELECT count(*) FROM failures WHERE job_id NOT IN (TABLE target)',
		0, 'only jobs that were aimed at failed');
	$db->returns('SELECT * FROM effects', '2000|2000', 'and all finished once');
});

$node->scenario('changes reach running workers' => sub {
	my ($db) = @_;
	my $other = $db->session;

	$db->sql(q{SELECT create_queue('q', 'work'), fill('q', 100000, '{"sleep": 0.001}')});
	$db->await('SELECT count(*) > 0 FROM effect');
	$other->sql(q{BEGIN; SELECT pause_queue('q')});

	my $count = $db->sql('SELECT count(*) FROM effect');

	$db->eventually("SELECT count(*) > $count + 20 FROM effect", 't', 'not before their commit');
	$other->sql('COMMIT');

	my $paused_at = $db->sql('SELECT now()');

	$db->eventually(q{SELECT bool_and(state = 'idle') IS NOT FALSE FROM workers}, 't', 'a pause stops them');
	$db->returns("SELECT count(*) FROM effect WHERE now > '$paused_at'", 0, 'at its commit');
});

$node->scenario('workers are named in pg_stat_activity' => sub {
	my ($db) = @_;
	my $job = $db->sql(
		q{SELECT create_queue('mail', 'work', owner => 'alice');
		  SELECT enqueue('mail', '{"gated": true}')});
	my $pid = $db->await_running($job);

	$db->returns("SELECT backend_type, usename, state FROM pg_stat_activity WHERE pid = $pid",
		'retry_queue worker|alice|active', 'a worker at work');
	$db->returns("SELECT database, role, state, queue FROM workers WHERE job_id = $job",
		'app|alice|running|mail', 'is in the view workers too');
	$db->sql('SELECT open_gate()');
	$db->eventually("SELECT state, backend_xmin, xact_start FROM pg_stat_activity WHERE pid = $pid",
		'idle||', 'an idle one holds no transaction');
});

$node->scenario('a dead job is logged, and a flood is held down' => sub {
	my ($db) = @_;
	my $job = $db->sql(
		q{SELECT create_queue('doomed', 'work', max_attempts => 2, backoff => fixed_backoff('0'));
		  SELECT enqueue('doomed', '{"fails": 2, "card": "4111-secret"}')});

	$db->drain;
	RetryQueue::Session::poll(sub { $node->logged(qr/doomed/) });

	my @lines = $node->logged(qr/(LOG|WARNING|ERROR): .*doomed/);

	is(scalar @lines, 1, 'one line for two failures and a death');
	like($lines[0], qr/job $job\b/, 'it names the job');
	ok(scalar $node->logged(qr/planned failure/), 'the error is there');
	is(scalar $node->logged(qr/4111-secret/), 0, 'the payload is not');

	$db->sql(q{SELECT fill('doomed', 5000, '{"fails": 2}')});
	$db->drain;
	cmp_ok(scalar $node->logged(qr/doomed|planned failure/), '<=', 200, '5,000 deaths take few lines');
});

$node->scenario('counts are right after a restart' => sub {
	my ($db) = @_;
	my $states = 'scheduled, ready, blocked, running, retrying, paused, dead';
	my $counts = "SELECT $states FROM queue_stats WHERE queue = 'q'";

	$db->sql(
		q{SELECT create_queue('q', backoff => fixed_backoff('1h')), fill('q', 7 + 5 + 4);
		  SELECT nack(receipt, give_up => true) FROM receive('q', 7);
		  SELECT nack(receipt) FROM receive('q', 5);
		  SELECT enqueue('q', ordering_key => 'k') FROM generate_series(1, 4);
		  SELECT receive('q', 100, '1h');
		  SELECT pause_job(enqueue('q')) FROM generate_series(1, 6);
		  SELECT enqueue('q', delay => '1 day'), fill('q', 2)});
	$db->returns($counts, '1|2|3|5|5|6|7', 'before');
	for my $mode (qw(fast immediate))
	{
		$db->restart($mode);
		$db->returns($counts, '1|2|3|5|5|6|7', "after a $mode stop");
	}
});

$node->scenario('counts are right when they are retaken under load' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q'), fill('q', 100000)});
	for (1 .. 3)
	{
		$db->restart('immediate');
		$db->load(
			q{SELECT fill('q', 3);
			  SELECT ack(receipt) FROM receive('q', 2);
			  SELECT ready FROM queue_stats;},
			clients => 6, rounds => 30)->completes('producers and consumers rush in after a crash');
		$db->eventually('SELECT ready - backlog(), running FROM queue_stats', '0|0', 'the count holds');
	}
});

$node->scenario('a big redrive is bounded and can be cancelled' => sub {
	my ($db) = @_;
	my $operator = $db->session;
	my $memory = q{SELECT sum(total_bytes) / 1024 FROM pg_backend_memory_contexts};

	$db->sql(q{SELECT create_queue('q'), fill('q', 100000)});
	$db->sql(q{SELECT count(nack(receipt, give_up => true)) FROM receive('q', 1000)}) for 1 .. 100;

	$operator->refuses(q{SET LOCAL statement_timeout = '20ms'; SELECT redrive('q')}, '57014', 'a cancel stops it');
	$db->returns('SELECT dead, ready, backlog() FROM queue_stats', '100000|0|0', 'and undoes it');

	my $before = $operator->sql($memory);

	$operator->returns(q{BEGIN; SELECT redrive('q')}, 100_000, 'left alone, it takes them all');
	$operator->at_most("SELECT ($memory) - $before", 2048, 'and keeps no memory for each');
	$operator->sql('COMMIT');
	$db->returns('SELECT dead, ready FROM queue_stats', '0|100000', 'the counts follow');
});

$node->scenario('a broken handler is explained while its jobs wait' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION task(n int) RETURNS void LANGUAGE sql AS '';
		  SELECT create_queue('q', 'task', owner => 'alice', max_attempts => 1)});
	for (
		[ renamed => 'ALTER FUNCTION task RENAME TO other', 'ALTER FUNCTION other RENAME TO task' ],
		[
			overloaded => q{CREATE FUNCTION task(n int, m int) RETURNS void LANGUAGE sql AS ''},
			'DROP FUNCTION task(int, int)'
		],
		[
			dropped => 'DROP FUNCTION task',
			q{CREATE FUNCTION task(n int) RETURNS void LANGUAGE sql AS ''}
		],
		[ revoked => 'REVOKE ALL ON FUNCTION task FROM PUBLIC', 'GRANT ALL ON FUNCTION task TO PUBLIC' ])
	{
		my ($how, $break, $mend) = @$_;

		$db->sql($break);

		my $job = $db->sql(q{SELECT enqueue('q', '{"n": 1}')});

		like($db->sql("SELECT $_"), qr/task.*its jobs wait/, "$how: $_")
		  for "explain_job($job)", q{explain_queue('q')}, q{detail FROM health() WHERE NOT ok};
		$db->sql($mend);
		$db->eventually("SELECT fate($job)", 'done 1', 'mended, the job goes on uncharged');
		$db->returns('SELECT count(*) FROM health() WHERE NOT ok', 0, 'and all is well');
	}
});

done_testing();
