#!/usr/bin/perl
#
# find_jobs and the log of changes beside workers, other sessions, a standby and a dump.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario('running jobs are found behind any backlog' => sub {
	my ($db) = @_;
	my $other = $db->session;
	my $running = q{SELECT id, attempted_by FROM find_jobs(states => '{running}', timeout => '0')};

	$db->sql(q{SELECT create_queue('q', 'work', max_concurrency => 1)});

	my $job = $db->sql(q{SELECT enqueue('q', '{"gated": true}')});
	my $pid = $db->await_running($job);

	$db->sql(q{SELECT fill('q', 20000), pause_queue('q')});
	$db->returns($running, "$job|worker $pid", 'one call finds the job that a worker has');
	$db->returns(q{SELECT id FROM find_jobs(states => '{ready}', oldest_first => true, max_jobs => 1)},
		$job + 1, 'which is not ready');
	$db->returns("SELECT cancel_jobs(ARRAY[$job])", 1, 'cancel_jobs does not wait for it');
	$db->sql('SELECT open_gate()');

	$db->configure('retry_queue.run_workers' => 'off');
	$db->await(q{SELECT count(*) FROM processes WHERE kind = 'worker'}, 0);
	$job = $db->sql(q{SELECT create_queue('inline', 'work'); SELECT enqueue('inline')});
	$other->sql(q{BEGIN; SELECT fill('inline', 1)});
	$db->returns(q{SELECT id FROM find_jobs('inline')}, $job, 'an uncommitted job is not found');
	$other->sql('ROLLBACK');
});

$node->scenario('a search of one snapshot meets each job once, while workers drain' => sub {
	my ($db) = @_;
	my $other = $db->session;
	my (%met, $cursor);

	$db->sql(q{SELECT create_queue('q', 'nothing', rate_limit => 5000), fill('q', 20000)});
	$db->await(q{SELECT done_total > 0 FROM queue_stats});
	$db->sql('BEGIN ISOLATION LEVEL REPEATABLE READ');
	while (
		my @rows = $db->column(
			'SELECT id, cursor FROM find_jobs(max_jobs => 700, timeout => \'0\', cursor => ' . $db->quote($cursor) . ')'))
	{
		for (@rows)
		{
			(my $id, $cursor) = split /\|/;
			$met{$id}++ if $id ne '';
		}
		$other->sql('VACUUM retry_queue.job');
	}
	$db->sql('COMMIT');
	is(scalar(grep { $_ == 1 } values %met), 20_000, 'none is missed or repeated');
});

$node->scenario('the log of changes' => sub {
	my ($db) = @_;
	my ($first, $second) = ($db->session, $db->session);
	my $log = 'SELECT * FROM changes';
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	$db->source('every_state.sql');
	$first->sql(q{BEGIN; SELECT alter_queue('morgue', rate_limit => 1)});
	$second->start(q{SELECT alter_queue('morgue', rate_limit => 2)});
	$db->await_blocked($second, 'Lock');
	$first->sql('COMMIT');
	$second->finish;
	$db->returns('SELECT old_value, new_value FROM changes ORDER BY at DESC LIMIT 1',
		'{"rate_limit": 1}|{"rate_limit": 2}', 'a change that had to wait has the old value that it replaced');

	my $standby = $node->standby('standby');
	my $reader = $standby->session(database => $db->database);

	$reader->eventually($log, $db->sql($log), 'a standby shows the log');
	$reader->returns(q{SELECT key FROM find_jobs(states => '{dead}')}, 'dead', 'and can search');
	$reader->disconnect;
	$standby->stop;

	$db->sql('CREATE DATABASE copy');
	command_ok([ 'pg_dump', '--file', $dump, $node->connstr($db->database) ], 'dump');
	command_ok([ 'psql', '-Xq', '--set=ON_ERROR_STOP=1', '--file', $dump, $node->connstr('copy') ], 'restore');

	my $copy = $db->session(database => 'copy');

	$copy->sql('SELECT open_gate(), activate()');
	$copy->returns($log, $db->sql($log), 'a restore brings the log, and adds nothing to it');

	$db->sql(
		q{UPDATE change SET at = at - CASE queue WHEN 'morgue' THEN interval '367 days' ELSE '360 days' END;
		  SELECT open_gate()});
	$db->configure('retry_queue.sweep_interval' => '1s');
	$db->restart('fast');
	$db->eventually(q{SELECT count(*) FILTER (WHERE queue = 'morgue'), count(*) > 5 FROM changes},
		'0|t', 'changes are kept for a year');
});

done_testing();
