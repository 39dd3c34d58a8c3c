#!/usr/bin/perl
#
# Choosing a server, and waiting for its synchronous standby.

use strict;
use warnings;
use lib 'test/relay/lib';

use IO::Socket::INET;
use PostgreSQL::Test::Cluster;
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql wait_until new_file);
use Test::More;

# The relay must hear of a cancelled wait although warnings are turned off.
my $server = start_server(
	'wal_level = replica', 'max_wal_senders = 2',
	'synchronous_commit = local', 'client_min_messages = error');
my $endpoint = Relay::Endpoint->start;

# Makes a queue with one job, and returns its route to the endpoint.
sub new_route
{
	my ($queue, @settings) = @_;

	sql("SELECT create_queue('$queue', max_attempts => 1), enqueue('$queue')");
	return join "\n", "[$queue]", "from_queue = $queue", 'to_url = ' . $endpoint->url . "/$queue",
	  @settings, '';
}

sub job
{
	my ($queue, $database) = @_;
	return sql("SELECT state, attempts FROM jobs WHERE queue = '$queue'", $database);
}

note 'connection options';
{
	my $standby = PostgreSQL::Test::Cluster->new('standby');
	$server->backup('base');
	$standby->init_from_backup($server, 'base', has_streaming => 1);
	$standby->start;

	my ($host, $port) = ($server->host, $server->port);
	my $ports = $standby->port . ",$port";
	my $silent = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 50) or die "listen: $!\n";
	local $ENV{PGSERVICEFILE} = new_file(<<"END");
[both]
host=$host,$host
port=$ports
dbname=postgres
[named]
host=$host
port=$port
dbname=postgres
fallback_application_name=from_service
[chosen]
host=$host
port=$port
target_session_attrs=standby
[untimed]
host=127.0.0.1
port=${\ $silent->sockport}
connect_timeout=soon
END
	my $relay = Relay::Process->start(
		    new_route('listed', "database = host=$host,$host port=$ports dbname=postgres")
		  . new_route('served', 'database = service=both')
		  . new_route('named', 'database = postgresql://?service=named')
		  . new_route('chosen', 'database = service=chosen')
		  . new_route('untimed', 'database = service=untimed'));

	$relay->wait_for_log(qr/\[untimed\] warning/);
	like($relay->output, qr/\[untimed\] .*"soon".*connect_timeout/, "a service's connect_timeout is used");
	wait_for_jobs('named', 'done', 1);
	is(sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name = 'from_service'"),
		't', 'so is its name for the application');
	$relay->wait_for_log(qr/\[chosen\] .*not in hot standby mode/);
	is(job('chosen'), 'ready|0', 'and its target_session_attrs');

	wait_for_jobs($_, 'done', 1) for qw(listed served);
	unlike($relay->output, qr/\[(listed|served)\] warning/, 'a standby that is listed first is passed over');
	$relay->stop;

	$relay = Relay::Process->start(new_route('inherited'), qw(env PGTARGETSESSIONATTRS=standby));
	$relay->wait_for_log(qr/not in hot standby mode/);
	is(job('inherited'), 'ready|0', 'the environment wins over our defaults too');
	$standby->stop;
}

sub require_standby
{
	sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
	return $server->restart;
}

sub require_no_standby
{
	return sql('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
}

# Waits until a commit of the relay in that database waits for the standby, and
# is not the transaction $other.  Returns its process and its transaction.
sub waiting_commit
{
	my ($database, $other) = @_;
	my $row;

	wait_until(
		'a commit waits for the standby',
		sub {
			$row = sql(
				"SELECT pid, backend_xid FROM pg_stat_activity
				  WHERE wait_event = 'SyncRep' AND datname = '$database'
				    AND application_name LIKE 'retry_queue_relay%' AND backend_xid::text <> '$other'");
		});
	return split /[|\n]/, $row;
}

note 'a cancelled wait before sending';
{
	my $route = new_route('cancelled');
	require_standby();
	my $relay = Relay::Process->start($route);
	my ($pid, $xid) = waiting_commit('postgres', 0);

	# In turn these are the commits of a lease, of its release, and so on.
	for (1 .. 3)
	{
		sql("SELECT pg_cancel_backend($pid)");
		($pid, $xid) = waiting_commit('postgres', $xid);
		last if $endpoint->requests(qr{/cancelled});
	}
	is(scalar $endpoint->requests(qr{/cancelled}), 0, 'a job that the standby lacks is not sent');
	require_no_standby();
	wait_for_jobs('cancelled', 'done', 1);
	is(job('cancelled') . ' ' . $endpoint->requests(qr{/cancelled}), 'done|1 1',
		'it goes later, once, with no attempt lost');
}

note "an interrupted wait at the target";
{
	my $source = PostgreSQL::Test::Cluster->new('source');
	$source->init;
	$source->append_conf('postgresql.conf', 'shared_preload_libraries = retry_queue');
	$source->start;
	$source->safe_psql('postgres', 'CREATE EXTENSION retry_queue');
	my $at_source = sub { $source->safe_psql('postgres', "SET search_path = retry_queue; $_[0]") };

	for my $signal (qw(cancel terminate))
	{
		sql("SELECT create_queue('$signal')");
		$at_source->("SELECT create_queue('$signal'), enqueue('$signal')");
		my $state = sub { $at_source->("SELECT state FROM jobs WHERE queue = '$signal'") };
		require_standby();
		my $relay = Relay::Process->start(<<"END");
[r]
database = ${\ $source->connstr('postgres')}
from_queue = $signal
to_database = ${\ $server->connstr('postgres')}
to_queue = $signal
END
		my ($pid, $xid) = waiting_commit('postgres', 0);
		sql("SELECT pg_${signal}_backend($pid)");

		# The second try finds nothing to add, and must wait all the same.
		wait_until('the relay tries again or is done', sub {
			$state->() eq 'done' || sql("SELECT count(*) FROM pg_stat_activity
			    WHERE wait_event = 'SyncRep' AND application_name = 'retry_queue_relay r'
			      AND backend_xid::text <> '$xid'");
		});
		is($state->(), 'running', "$signal: the source keeps a job that the target's standby lacks");
		require_no_standby();
		wait_until('the job is done', sub { $state->() eq 'done' });
		is(job($signal), 'ready|0', "$signal: it arrives once");
	}
}

done_testing();
