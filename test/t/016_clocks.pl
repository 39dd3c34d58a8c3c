#!/usr/bin/perl
#
# Clocks: recurring jobs across restarts, and delays across a change of time.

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

$node->scenario('cron-clock: a restart over a tick' => sub {
	my ($db) = @_;

	if ($db->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'}) == 0)
	{
		Test::More->builder->skip('pg_cron is not installed');
		return;
	}

	my $cron = RetryQueue::Node->launch(
		'cron',
		conf => qq{shared_preload_libraries = 'retry_queue, pg_cron'
		           cron.database_name = app
		           cron.use_background_workers = on});

	$db = $cron->install('app');
	$db->restart('fast');
	$db->sql(
		q{CREATE EXTENSION pg_cron;
		  SELECT create_queue('q', 'work'), schedule('tick', '* * * * *', 'q'),
		         schedule('boot', '@reboot', 'q', '{"n": 1}')});
	for my $round (1, 2)
	{
		$db->restart('fast');
		$db->eventually('SELECT count(*) FROM effect WHERE n = 1', $round,
			"start $round makes one job");
	}
	$db->returns(
		q{SELECT count(*) = count(DISTINCT date_trunc('minute', run_at)) FROM effect WHERE n = 0},
		't', 'and no minute makes two');
	$cron->log_is_clean;
	$cron->stop;
});

done_testing();
