#!/usr/bin/perl
#
# Clocks: delays across a change of time.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario('cron-clock: a day is not 24 hours' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q')});
	for my $zone ('Europe/Berlin', 'America/New_York', 'Australia/Lord_Howe')
	{
		# The fewest days from now that span a change of the zone's offset.
		my $days = $db->sql(
			qq{SET timezone = '$zone';
			   SELECT min(d) + 1 FROM generate_series(1, 366) d
			    WHERE now() + d * interval '1 day' <> now() + d * interval '24 hours'});

		for my $delay ("$days days", 24 * $days . ' hours')
		{
			my $job = $db->sql("SELECT enqueue('q', delay => '$delay')");

			$db->returns(
				qq{SELECT abs(extract(epoch FROM run_at - (enqueued_at + '$delay'))) < 600
				     FROM jobs WHERE id = $job},
				't', "$delay in $zone");
		}
	}
});

done_testing();
