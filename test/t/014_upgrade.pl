#!/usr/bin/perl
#
# New versions of the extension and of the server.  OLD_INSTALL may name the
# installation (the parent of its bin) of an older server to run pg_upgrade from.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(append_to_file);
use RetryQueue::Move qw(fill_every_state run_pg_upgrade same_contents carries_on);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');
my $current = $node->session->sql(
	q{SELECT default_version FROM pg_available_extensions WHERE name = 'retry_queue'});

# A made-up version 0 stands for any of another format.  Its script lasts as long
# as this test.  test/ship/update.pl has the updates from real releases.
my $script = $node->config_data('--sharedir') . "/extension/retry_queue--0--$current.sql";
my $format = $node->install('fresh')->sql('SELECT stored_format()');

sub set_format
{
	my ($number) = @_;
	return "CREATE OR REPLACE FUNCTION retry_queue.stored_format() RETURNS int
	            LANGUAGE sql AS 'SELECT $number';";
}

unlink $script;
append_to_file($script, set_format($format));
END { unlink $script if $script; }

$node->scenario('version-skew: only the format matters' => sub {
	my ($db) = @_;

	$db->sql(q{UPDATE pg_extension SET extversion = '0' WHERE extname = 'retry_queue'});
	$db->session->accepts(q{SELECT create_queue('q', 'work'), enqueue('q')}, 'another version works');
	$db->eventually('SELECT * FROM effects', '1|1', 'in workers too');

	$db->sql(set_format($format + 1));
	$db = $db->session;
	$db->refuses(q{SELECT enqueue('q')}, '55000', 'a later format is refused');
	like($db->error, qr/newer library/, 'with the cure');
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
		set_format($format - 1) . q{SELECT open_gate();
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

	run_pg_upgrade($old, $new);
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
