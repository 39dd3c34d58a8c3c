#!/usr/bin/perl
#
# A database is dumped and restored into another cluster.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Move qw(fill_every_state same_contents carries_on);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('source');
my $target = RetryQueue::Node->create('target');

# Here the roles have each other's OIDs.
$target->start;
$target->session->sql('CREATE ROLE bob LOGIN; CREATE ROLE alice LOGIN');

my $dumps = 0;

sub dump_app
{
	my (@options) = @_;
	my $path = $node->basedir . '/dump' . ++$dumps;

	$node->command_checks_all([ 'pg_dump', '--no-sync', '--file' => $path, @options, 'app' ],
		0, [], [qr/^$/], "pg_dump @options");
	return $path;
}

sub empty_copy
{
	my $admin = $target->session;

	$admin->sql($_) for 'DROP DATABASE IF EXISTS copy WITH (FORCE)', 'CREATE DATABASE copy';
	return $target->session(database => 'copy');
}

sub restore
{
	my (@command) = @_;
	return $target->command_checks_all([ @command, '--dbname' => 'copy' ], 0, [], [qr/^$/],
		$command[0]);
}

my @PSQL = qw(psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 --file);

for (
	[ plain => [], \@PSQL ],
	[ parallel => [qw(--format directory --jobs 4)], [qw(pg_restore --jobs 4)] ],
	[ 'one transaction' => [qw(--format custom --inserts)], [qw(pg_restore --single-transaction)] ])
{
	my ($name, $dump_options, $restore_command) = @$_;

	$node->scenario("dump-loss: $name" => sub {
		my ($db) = @_;
		my $contents = fill_every_state($db);
		my $copy = empty_copy();

		restore(@$restore_command, dump_app(@$dump_options));
		same_contents($copy, $contents);
		$copy->returns('SELECT activate()', 4, 'four queues are activated');
		carries_on($copy);
		$target->log_is_clean;
	});
}

$node->scenario('restore-live' => sub {
	my ($db) = @_;
	my $copy = empty_copy();

	$db->sql('ALTER DATABASE app SET retry_queue.run_workers = off');
	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1), fill('q', 100, '{"counted": true}'),
		         create_queue('pulled'), enqueue('pulled', expires_at => now() + '1h')});

	my $dump = dump_app('--format' => 'custom');

	restore('pg_restore', '--section' => $_, $dump) for qw(pre-data data);

	# A queue made here is active, and shows that workers have had their chance.
	my $nothing_runs = sub {
		my $job = $copy->sql(
			q{SELECT create_queue('local', 'nothing', or_replace => true); SELECT enqueue('local')});

		$copy->await("SELECT fate($job)", 'done 1');
		$copy->returns('SELECT starts()', 0, "no restored job starts @_");
	};

	$nothing_runs->('before the indexes are there');
	restore('pg_restore', '--section' => 'post-data', $dump);
	$copy->restart('fast');
	$nothing_runs->('after a restart');
	$copy->refuses(q{SELECT receive('pulled')}, '55000', 'none is received');
	$copy->returns(q{SELECT ok FROM health() WHERE check_name = 'restored_queues'}, 'f',
		'health() says why');
	like($copy->sql('SELECT explain_job(1)'), qr/activate\(\)/, 'so does explain_job');
	ok(RetryQueue::Session::poll(sub { $target->logged(qr/activate\(\)/) }), 'and the server log');

	$copy->returns('SELECT activate()', 2, 'activate()');
	$copy->eventually('SELECT * FROM effects', '100|100', 'starts them');
	$copy->returns(q{SELECT count(*) FROM receive('pulled')}, 1, 'and opens the other queue');
	$target->log_is_clean;
});

$node->scenario('dump-loss: a dropped role\'s rights pass to nobody' => sub {
	my ($db) = @_;
	my $copy = empty_copy();

	$db->sql(q{CREATE ROLE carol LOGIN; SELECT create_queue('q'), grant_queue('q', 'carol', 'manage')});
	$db->sql('DROP OWNED BY carol; DROP ROLE carol');
	$copy->sql('CREATE ROLE carol LOGIN');
	restore(@PSQL, dump_app());
	$copy->returns('SELECT count(*) FROM grants', 0, 'the grant is gone');
	$copy->session(user => 'carol')->returns('SELECT count(*) FROM queues', 0, 'even for a namesake');
});

done_testing();
