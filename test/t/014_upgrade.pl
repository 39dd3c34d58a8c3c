#!/usr/bin/perl
#
# New versions of the extension and of the server.  OLD_INSTALL may name the
# installation (the parent of its bin) of an older server to run pg_upgrade from.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use RetryQueue::Move qw(fill_every_state same_contents carries_on);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');
my $current = $node->session->sql(
	q{SELECT default_version FROM pg_available_extensions WHERE name = 'retry_queue'});

# A made-up version 0, which stands for any other: its SQL differs in a table
# that the library reads by column number.  Its scripts last as long as this test.
my $prefix = $node->config_data('--sharedir') . '/extension/retry_queue';
my %scripts = (
	"$prefix--0.sql" => slurp_file("$prefix--$current.sql")
	  . 'ALTER TABLE job RENAME payload TO body; ALTER INDEX job_claim RENAME TO job_due;',
	"$prefix--0--$current.sql" =>
	  'ALTER TABLE job RENAME body TO payload; ALTER INDEX job_due RENAME TO job_claim;');

unlink keys %scripts;
append_to_file($_, $scripts{$_}) for keys %scripts;
END { unlink keys %scripts; }

sub description
{
	my ($db) = @_;
	return [ split /\n/, $db->source('describe_install.sql') ];
}

$node->scenario('version-skew: an updated install equals a fresh one' => sub {
	my ($db) = @_;
	my $fresh = description($db);

	for my $version (
		$db->column(
			qq{SELECT version FROM pg_available_extension_versions
			    WHERE name = 'retry_queue' AND version <> '$current'}))
	{
		$db->sql("DROP EXTENSION retry_queue CASCADE; CREATE EXTENSION retry_queue VERSION '$version'");
		ok(!eq_array(description($db), $fresh), "version $version is seen to differ");
		$db->sql('ALTER EXTENSION retry_queue UPDATE');
		is_deeply(description($db), $fresh, 'until it is updated');
	}
});

$node->scenario('version-skew' => sub {
	my ($db) = @_;

	# Jobs stored by version 0, met by a server that starts on the new library.
	$db->sql(q{SELECT create_queue('q', 'work'), create_queue('pulled')});
	$db->sql(q{SELECT fill('q', 50, '{"gated": true}')});
	$db->await(q{SELECT count(*) > 0 FROM workers WHERE state = 'running'});
	$db->configure('retry_queue.run_workers' => 'off');
	$db->restart('fast');
	$db->sql(
		q{SELECT open_gate();
		  ALTER TABLE job RENAME payload TO body; ALTER INDEX job_claim RENAME TO job_due;
		  UPDATE pg_extension SET extversion = '0' WHERE extname = 'retry_queue'});
	$db->configure('retry_queue.run_workers' => 'on');
	$db->restart('fast');

	for my $call (
		q{enqueue('q')}, q{receive('pulled')}, 'cancel(1)', 'dispatch()', '* FROM jobs',
		'* FROM queue_stats', q{create_queue('other')}, q{publish('t')})
	{
		$db->refuses("SELECT $call", '55000', "$call is refused");
		like($db->error, qr/ALTER EXTENSION retry_queue UPDATE/, 'with the cure');
	}
	ok(RetryQueue::Session::poll(sub { $node->logged(qr/(keeper|launcher|worker) .*ALTER EXTENSION/) }),
		'the log has it too');
	$db->returns('SELECT count(*) FROM effect', 0, 'nothing runs');

	$db->sql(
		q{CREATE TABLE sent (id bigint);
		  CREATE FUNCTION offer() RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      INSERT INTO sent VALUES (enqueue('q'));
		  EXCEPTION WHEN object_not_in_prerequisite_state THEN NULL;
		  END $$});

	my $load = $db->load('SELECT offer();', clients => 2, rate => 500);

	$db->await(q{SELECT count(*) FROM pg_stat_activity WHERE query = 'SELECT offer();'}, 2);
	$db->accepts('ALTER EXTENSION retry_queue UPDATE', 'the update goes through under load');
	$db->eventually('SELECT count(*) > 20 FROM sent', 't', 'open sessions can enqueue');
	is($load->stop, '', 'and met no other error');
	$db->eventually('SELECT total = jobs AND total = 50 + (SELECT count(*) FROM sent) FROM effects',
		't', 'old and new jobs run, with no restart');
});

$node->scenario('version-skew: the library is not preloaded' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work'), enqueue('q', delay => '1 day')});
	$db->sql('ALTER SYSTEM SET shared_preload_libraries = plpgsql');
	$db->restart('fast');
	for my $statement (q{SELECT enqueue('q')}, 'TABLE jobs', 'SELECT health()', 'TABLE workers')
	{
		$db->refuses($statement, '55000', "$statement is refused");
	}
	$node->session->refuses('CREATE EXTENSION retry_queue', '55000', 'so is a new installation');
	ok(scalar $node->logged(qr/shared_preload_libraries/), 'with the line to add');
	$node->command_fails_like([ 'pg_dump', '--file' => '/dev/null', '--no-sync', 'app' ],
		qr/shared_preload_libraries/, 'a dump fails loudly instead of leaving jobs out');
	$db->accepts('DROP EXTENSION retry_queue CASCADE', 'and the extension can be dropped');
});

$node->scenario('pg-upgrade' => sub {
	my @alike = (initdb => ['--data-checksums']);    # the default differs between versions
	my $old = RetryQueue::Node->launch('old', @alike, install_path => $ENV{OLD_INSTALL});
	my $new = RetryQueue::Node->create('new', @alike);
	my $db = $old->install('app');
	my $contents = fill_every_state($db);

	# From here on, the due jobs would run at once in any worker.
	$db->configure('retry_queue.run_workers' => 'off');
	$db->restart('fast');
	$db->sql($_) for 'SELECT open_gate()', 'ALTER SYSTEM RESET ALL';
	$old->stop;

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

	$new->append_conf('postgresql.conf', 'retry_queue.run_workers = off');
	$new->start;

	my $copy = $new->session(database => 'app');

	same_contents($copy, $contents);
	$copy->returns('SELECT count(*) FROM effect', 0, 'nothing ran meanwhile');
	$copy->configure('retry_queue.run_workers' => 'on');
	carries_on($copy);
	$new->log_is_clean;
	$new->stop;
});

done_testing();
