#!/usr/bin/perl
#
# When each of the workers' attempts began, and which worker made it.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $QUEUE = q{SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('0'))};

$node->scenario('jobs that share a transaction' => sub {
	my ($db) = @_;

	$db->sql(qq{$QUEUE; SELECT fill('q', 300), fill('q', 5, '{"fails": 1}'), fill('q', 300)});
	$db->drain;
	$db->returns(
		q{SELECT count(*) FROM jobs j JOIN effect e ON e.job_id = j.id
		   WHERE j.started_at = e.now AND j.attempted_by = 'worker ' || e.pid},
		605, 'each began at the now() of its handler, in the worker that it names');
	$db->returns(
		q{SELECT count(*) FROM failures f JOIN jobs j ON j.id = f.job_id
		   WHERE f.started_at BETWEEN j.enqueued_at AND f.at AND f.at < j.started_at
		     AND f.attempted_by LIKE 'worker %'},
		5, 'a failure has its own start');
});

$node->scenario('a running job, and its worker\'s death' => sub {
	my ($db) = @_;
	my $job = $db->sql(qq{$QUEUE; SELECT enqueue('q', '{"gated": true}')});
	my @workers;

	$node->expect_log(qr/terminating background worker/);
	for my $deaths (1 .. 2)
	{
		my $pid = $db->await_running($job);

		$db->returns(
			qq{SELECT state, attempted_by, started_at BETWEEN updated_at AND clock_timestamp()
			     FROM jobs WHERE id = $job},
			"running|worker $pid|t", 'the attempt under way');
		$db->sql("SELECT pg_terminate_backend($pid)");
		$db->await("SELECT count(*) FROM job_events WHERE job_id = $job", $deaths);
		push @workers, $pid;
	}
	$db->returns(
		qq{SELECT event, attempted_by, started_at < at FROM job_events WHERE job_id = $job ORDER BY at},
		"interrupted|worker $workers[0]|t\nfailed|worker $workers[1]|t",
		'the events name the workers that died, and not those that found out');
	$db->sql('SELECT open_gate()');
});

done_testing();
