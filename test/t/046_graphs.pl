#!/usr/bin/perl
#
# Random graphs of jobs and signals, with no fault and no sweep to hide a lost
# wake-up.  The campaign runs the same workload through its faults.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $JOBS = $ENV{CAMPAIGN_JOBS} // 4000;

my $node = RetryQueue::Node->launch('main');

$node->scenario('random graphs' => sub {
	my ($db) = @_;
	my $violations = 'SELECT kind, cases FROM flow_violations WHERE cases > 0 ORDER BY kind';

	$db->source("../soak/$_.sql") for qw(pacing workflows);

	my ($producers, $consumers) = map {
		$db->load("\\set seed random(0, 999999999) / 1e9\nCALL $_(:seed);", clients => 2, seed => $node->seed)
	} qw(flow_produce flow_consume);

	$db->await("SELECT count(*) >= $JOBS FROM flow_node");
	is($producers->stop, '', 'the producers met no error');
	$db->await(q{SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'CALL flow_produce%'}, 0);
	$db->eventually('SELECT flow_release()', 0, 'no job is left stuck');
	is($consumers->stop, '', 'nor did the consumers');
	$db->eventually($violations, '', 'each step ran once, after its predecessors, and knew their results');
	$db->returns('SELECT DISTINCT woken_by FROM flow_step WHERE step = 1 ORDER BY 1',
		"jobs\nsignal\ntimeout", 'jobs were woken in every way');
	$db->returns(
		q{SELECT count(*) FROM job_outcome o WHERE NOT EXISTS (SELECT FROM jobs WHERE id = o.job_id)},
		0, 'no outcome is left behind');

	# The checker is checked, with a job of its own for each forgery.
	$db->sql(
		q{INSERT INTO flow_node (n, job_id, kind, after, if_failed)
		  VALUES (-1, -1, 'plain', NULL, NULL), (-2, -2, 'plain', '{-1}', 'wait'), (-3, -3, 'signalled', NULL, NULL);
		  INSERT INTO flow_step VALUES (-2, 0, NULL, NULL, 1, 0), (-2, 0, NULL, NULL, 0, 1), (-3, 1, 'timeout', NULL, 0, 0);
		  INSERT INTO job_edge VALUES (-1, -2, 0, 0, 0)});
	$db->returns('SELECT count(*) FILTER (WHERE cases = 1), count(*) FROM flow_violations', '7|7',
		'the checker finds each kind of violation');
});

done_testing();
