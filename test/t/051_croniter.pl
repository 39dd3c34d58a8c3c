#!/usr/bin/perl
#
# next_ticks agrees with an independent implementation, on random expressions.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario(croniter => sub {
	my ($db) = @_;
	my $cases;

	IPC::Run::run([ '/usr/bin/python3', 'test/lib/croniter_cases.py', $node->seed, 2000 ], '>' => \$cases)
	  or die 'croniter_cases.py failed';
	$db->sql('CREATE TABLE cases AS SELECT * FROM jsonb_to_recordset(' . $db->quote($cases)
		  . ') c (cron text, zone text, after timestamptz, ticks timestamptz[])');

	cmp_ok($db->sql('SELECT sum(cardinality(ticks)) FROM cases'), '>', 10_000, 'croniter has found ticks');
	$db->returns(
		q{SELECT c, ours FROM cases c, LATERAL (SELECT ARRAY(SELECT next_ticks(cron, zone, after, cardinality(ticks)))) o (ours)
		   WHERE ours <> ticks LIMIT 5},
		'', 'and we find the same');
});

done_testing();
