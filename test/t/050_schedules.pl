#!/usr/bin/perl
#
# Schedules on the real clock: the keeper, other sessions, restarts and pg_cron.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Keeper qw(await_sweeps);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# Whether the jobs with that key are one for each second, from the first to the last.
sub unbroken
{
	my ($key) = @_;

	return qq{SELECT array_agg(run_at ORDER BY id) = ARRAY(SELECT generate_series(min(run_at), max(run_at), '1s'))
	            FROM jobs WHERE key = '$key'};
}

sub await_tick
{
	my ($db, $name) = @_;
	my $now = $db->sql('SELECT clock_timestamp()');

	$db->await("SELECT last_at > '$now' FROM schedules WHERE name = '$name'");
	return;
}

$node->scenario('ticks in two databases, with a keeper that comes and goes' => sub {
	my ($db) = @_;
	my $other = $node->install('other');

	$db->configure('retry_queue.idle_timeout' => '10ms');
	$_->sql(q{SELECT create_queue('q', 'work'), schedule('s', '1s', 'q', key => 's', catch_up => 'all')})
	  for $db, $other;
	for ($db, $other)
	{
		$_->eventually('SELECT count(*) >= 2 FROM effect', 't', 'the jobs run');
		$_->returns(unbroken('s'), 't', 'one for each tick');
	}
});

$node->scenario('downtime' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q'), schedule('boot', '@reboot', 'q', key => 'boot');
		  SELECT schedule(c, '1s', 'q', key => c, catch_up => c) FROM unnest('{all,last,none}'::text[]) c});
	await_tick($db, 'none');
	$node->stop('immediate');

	my $stopped = time;

	RetryQueue::Session::poll(sub { time > $stopped + 2 });
	$node->start;
	await_tick($db->reconnect, 'none');

	my $missed = "SELECT count(*) FROM jobs WHERE run_at > to_timestamp($stopped)
	                 AND run_at < pg_postmaster_start_time() AND key = ";

	$db->returns(unbroken('all'), 't', "'all' loses and doubles no tick");
	cmp_ok($db->sql("$missed 'all'"), '>=', 2, 'though some were missed');
	$db->at_most("$missed 'last'", 1, "'last' makes one job for them and any that has come since");
	$db->returns("$missed 'none'", 0, "and 'none' none");
	$db->returns(q{SELECT count(DISTINCT substring(message FROM '"(.*)"')) FROM job_events WHERE event = 'tick_skipped'},
		2, 'those two log it');
	$db->eventually(q{SELECT array_agg(run_at) = ARRAY[pg_postmaster_start_time()] FROM jobs WHERE key = 'boot'},
		't', '@reboot ticks at the start, and not before');
});

$node->scenario('two deployments at once' => sub {
	my ($db) = @_;
	my $rival = $db->session;

	$db->sql(q{SELECT create_queue('q')});
	for my $payloads ([ 1, 1 ], [ 2, 3 ])
	{
		$db->sql("BEGIN; SELECT schedule('s', '\@yearly', 'q', '$payloads->[0]')");
		$rival->start("SELECT schedule('s', '\@yearly', 'q', '$payloads->[1]')");
		$db->session->await_blocked($rival, 'Lock');
		$db->sql('COMMIT');
		is($rival->outcome, '00000', 'both succeed');
		$db->returns(q{SELECT substring(command FROM '\d') FROM schedules}, $payloads->[1], 'and the later wins');
	}
});

$node->scenario('a call that waits keeps the settings that it then finds' => sub {
	my ($db) = @_;
	my $deployment = $db->session;
	my $make = q{SELECT schedule('s', '@yearly', 'q')};

	$db->sql(qq{SELECT create_queue('q', carry_settings => '{app.who}'); SET app.who = 'ann'; $make});
	for ([ "SET app.who = 'bo'; $make", '@monthly', 'bo' ], [ q{SELECT unschedule('s')}, '@weekly', 'nobody' ])
	{
		my ($change, $cron, $who) = @$_;

		$db->sql("BEGIN; $change");
		$deployment->start("SELECT schedule('s', '$cron', 'q')");
		$db->session->await_blocked($deployment, 'Lock');
		$db->sql('COMMIT');
		$deployment->finish;
		$db->returns(q{SELECT coalesce(settings ->> 'app.who', 'nobody') FROM schedules}, $who, "those of $who");
	}
});

$node->scenario('open transactions' => sub {
	my ($db) = @_;
	my $open = $db->session;

	$db->sql(
		q{SELECT create_queue('q');
		  SELECT schedule(n, '1s', 'q', key => n, catch_up => 'all') FROM unnest('{same,changed}'::text[]) n});
	await_tick($db, 'changed');
	$open->sql(
		q{BEGIN;
		  SELECT schedule('same', '1s', 'q', key => 'same', catch_up => 'all'), pause_schedule('changed'),
		         enqueue('q', unique_key => 'u')});
	$db->sql(q{SELECT schedule('unique', '1s', 'q', unique_key => 'u')});
	$db->eventually(q{SELECT detail ~ '"unique": an open transaction' FROM health() WHERE check_name = 'schedules'},
		't', 'a tick does not wait for a unique key');
	await_tick($db, 'same');
	pass('and a repeated definition holds up nothing');

	$open->sql('ROLLBACK');
	await_tick($db, 'changed');
	$db->returns(unbroken('changed'), 't', 'a schedule that was held goes on where it was');
	$db->eventually(q{SELECT count(*) FROM jobs WHERE unique_key = 'u'}, 1, 'and the unique job is made');
});

$node->scenario('the keeper races with dispatch and with changes' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q');
		  SELECT schedule(n::text, '1s', 'q', key => n::text, catch_up => 'all') FROM generate_series(1, 4) n});

	my @rivals = map { $db->session } 1 .. 3;
	my $round = 0;

	RetryQueue::Session::poll(sub {
		$rivals[0]->start('SELECT dispatch()');
		$_->start(sprintf q{SELECT schedule('%1$d', '1s', 'q', '%2$d', key => '%1$d', catch_up => 'all')},
			1 + int rand 4, $round++)
		  for @rivals[ 1, 2 ];
		$_->finish for @rivals;
		return $db->sql('SELECT count(*) >= 12 FROM jobs') eq 't';
	});
	$db->returns(unbroken($_), 't', "schedule $_ makes one job for each tick") for 1 .. 4;
});

$node->scenario('a committed as_of' => sub {
	my ($db) = @_;
	my $ok = q{SELECT ok FROM health() WHERE check_name = 'schedules'};

	$db->sql(q{SELECT create_queue('q'), schedule('s', '@yearly', 'q')});
	$db->returns("BEGIN; SELECT dispatch(as_of => now() + '3 years'); $ok", 't', 'is no trouble to its own transaction');
	$db->sql('COMMIT');
	$db->returns($ok, 'f', 'but health() shows that it has silenced the schedule');
});

$node->scenario('idle schedules write nothing' => sub {
	my ($db) = @_;
	my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';

	$db->configure(autovacuum => 'off', 'retry_queue.sweep_interval' => '100ms');
	$db->sql(
		q{SELECT create_queue('q'), schedule('boot', '@reboot', 'q'), schedule('held', '1s', 'q'), pause_schedule('held');
		  SELECT schedule(n::text, '36500 days', 'q') FROM generate_series(1, 100) n});
	await_sweeps($db);

	my $before = $db->sql($next_xid);

	await_sweeps($db);
	$db->returns($next_xid, $before, 'no transaction writes');
});

$node->scenario('a dump and a failover' => sub {
	my ($db) = @_;
	my $dump = $node->basedir . '/dump';

	$db->sql(q{SELECT create_queue('q'), schedule('s', '1s', 'q', key => 's', catch_up => 'all')});

	my $standby = $node->standby('standby');
	my $heir = $standby->session(database => 'app');

	await_tick($heir, 's');
	$heir->returns(q{SELECT ok, (SELECT count(*) FROM next_ticks('@daily')) FROM health() WHERE check_name = 'schedules'},
		't|5', 'a standby shows schedules');
	$node->command_ok([ 'pg_dump', '--no-sync', '--file' => $dump, 'app' ], 'pg_dump');
	$db->sql('CREATE DATABASE copy');
	$node->command_ok([ 'psql', '-Xq', '--set=ON_ERROR_STOP=1', '--file' => $dump, 'copy' ], 'restore');

	my $copy = $node->session(database => 'copy');
	my $restored = $copy->sql('SELECT count(*) FROM jobs');

	$standby->promote;
	await_tick($heir, 's');
	$heir->returns(unbroken('s'), 't', 'no tick is lost or doubled by a promotion');
	$standby->stop;

	$copy->returns('SELECT dispatch(); SELECT count(*) FROM jobs', $restored, 'a restored schedule waits');
	$copy->sql('SELECT activate()');
	await_tick($copy, 's');
	$copy->returns(unbroken('s'), 't', 'and goes on after activate()');
});

subtest 'driven by pg_cron from another database' => sub {
	plan skip_all => 'pg_cron is not installed'
	  if $node->session->sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'}) == 0;

	my $cron = RetryQueue::Node->launch(
		'cron',
		conf => qq{shared_preload_libraries = 'retry_queue, pg_cron'
		           cron.use_background_workers = on});
	my ($db, $manual) = map { $cron->install($_) } qw(app manual);

	# Entries for the server's start spare us the wait for a whole minute.
	$cron->session->sql(
		q{CREATE EXTENSION pg_cron;
		  ALTER DATABASE manual SET retry_queue.run_workers = off;
		  SELECT cron.schedule_in_database('enqueue', '@reboot', 'SELECT retry_queue.enqueue(''q'')', 'app'),
		         cron.schedule_in_database('dispatch', '@reboot', 'SELECT retry_queue.dispatch()', 'manual')});
	$_->sql(q{SELECT create_queue('q', 'work')}) for $db, $manual;
	$manual->sql(q{SELECT schedule('s', '1s', 'q')});
	$manual->await('SELECT next_at < now() FROM schedules');
	$db->restart('fast');
	$db->eventually('SELECT count(*) FROM effect', 1, 'an entry that calls enqueue makes a job');
	$manual->reconnect->eventually('SELECT count(*) FROM effect', 1, 'one that calls dispatch fires and runs a tick');
	$cron->log_is_clean;
	$cron->stop;
};

done_testing();
