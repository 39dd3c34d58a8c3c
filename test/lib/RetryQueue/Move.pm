# The two ends of any test that carries a database to another server.
package RetryQueue::Move;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(fill_every_state run_pg_upgrade same_contents carries_on);

# Stores jobs in every state, and returns the contents for same_contents.
sub fill_every_state
{
	my ($db) = @_;

	$db->source('every_state.sql');
	$db->await('SELECT count(DISTINCT state) FROM jobs', 10);
	return [ $db->column('SELECT contents()') ];
}

# Upgrades a stopped server into a new one.  pg_upgrade writes to the current directory.
sub run_pg_upgrade
{
	my ($old, $new) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	chdir $new->basedir or die "chdir: $!";
	$new->command_ok(
		[
			'pg_upgrade', '--no-sync',
			'--old-bindir' => $old->config_data('--bindir'),
			'--old-datadir' => $old->data_dir,
			'--old-port' => $old->port,
			'--new-bindir' => $new->config_data('--bindir'),
			'--new-datadir' => $new->data_dir,
			'--new-port' => $new->port,
			'--socketdir' => $new->host,
		],
		'pg_upgrade from ' . $old->pg_version . ' to ' . $new->pg_version);
	return;
}

sub same_contents
{
	my ($copy, $contents) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply([ $copy->column('SELECT contents()') ], $contents, 'the copy has the same rows');
}

# Asserts that a copy, now in use, goes on where the original stopped.
sub carries_on
{
	my ($copy) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$copy->sql('SELECT open_gate()');
	$copy->eventually('SELECT count(*), count(DISTINCT job_id), max(attempt) FROM effect',
		'20|20|1', 'the due jobs run, once and uncharged');
	$copy->returns(
		q{SELECT scheduled, ready, blocked, running, retrying, paused, dead
		    FROM queue_stats WHERE queue = 'pulled'},
		'1|1|1|1|1|1|1', 'the counts are right');

	my $last = $copy->sql('SELECT max(id) FROM jobs');

	cmp_ok($copy->session(user => 'bob')->sql(q{SELECT enqueue('pulled')}),
		'>', $last, 'a grant holds, and the next id is fresh');
	$copy->returns(
		qq{SELECT bool_and(enqueue('pulled', unique_key => k) <= $last)
		     FROM unnest('{done,scheduled}'::text[]) k},
		't', 'unique keys are still taken');
	$copy->sql('SELECT ack(receipt) FROM lease');
	$copy->returns(q{SELECT count(*), max(key) FROM receive('pulled', 10)},
		'3|blocked', 'an old lease can be settled, which frees its key');
	$copy->returns(q{SELECT create_queue('fresh'); SELECT count(*) FROM jobs WHERE queue = 'fresh'},
		0, 'a new queue is empty');
	return;
}

1;
