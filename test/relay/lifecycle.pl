#!/usr/bin/perl
#
# What all routes from a queue share: leases, draining, reconnecting, copies.

use strict;
use warnings;
use lib 'test/relay/lib';

use List::Util qw(uniq);
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql enqueue_numbers);
use Test::More;

# Defaults that the relay must not rely on.
my $server = start_server(
	'synchronous_commit = off',
	'default_transaction_isolation = serializable',
	'wal_level = replica',
	'max_wal_senders = 1',
	'autovacuum = off',
	'bgwriter_delay = 10s');
my $endpoint;

# Makes a queue and an endpoint, and returns the route between them.
sub new_route
{
	my ($queue, @settings) = @_;

	$endpoint = Relay::Endpoint->start;
	sql("SET synchronous_commit = on; SELECT create_queue('$queue', backoff => fixed_backoff('0'))");
	return join "\n", "[$queue]", "from_queue = $queue", 'to_url = ' . $endpoint->url,
	  'timeout = 1h', @settings;
}

sub enqueue_hanging
{
	my ($queue) = @_;
	sql(qq{SELECT enqueue('$queue', '{"replies": ["hang"]}')});
	return $endpoint->wait_for_requests(1);
}

sub job
{
	my ($queue) = @_;
	return sql("SELECT state, attempts FROM jobs WHERE queue = '$queue'");
}

{
	my $relay = Relay::Process->start(new_route('long', 'lease = 4s'));
	enqueue_hanging('long');
	wait_for_sql("SELECT (job_status(id)).lease_until > enqueued_at + '9s' FROM jobs");
	is(job('long'), 'running|1', 'a lease is renewed during a slow send');

	$relay->signal('TERM');
	$relay->wait_for_log(qr/draining/);
	$endpoint->command('open');
	is($relay->wait_for_exit, 0, 'SIGTERM ends the relay');
	is(job('long'), 'done|1', 'after the request under way has finished');
}

{
	my $relay = Relay::Process->start(new_route('undrained', 'drain_timeout = 100ms'));
	enqueue_hanging('undrained');
	is($relay->stop('INT'), 0, 'a request that outlasts drain_timeout is given up');
	is(job('undrained'), 'ready|0', 'and its job released, with no attempt spent');
}

{
	my $route = new_route('killed');
	my $relay = Relay::Process->start("$route\nlease = 2s");
	enqueue_hanging('killed');
	$relay->signal('TERM');
	$relay->wait_for_log(qr/draining/);
	is($relay->stop, 1 << 8, 'a second signal ends the relay at once');

	$relay = Relay::Process->start($route);
	wait_for_jobs('killed', 'done', 1);
	is(job('killed'), 'done|2', 'and its job returns when the lease lapses');
}

{
	my $relay = Relay::Process->start(new_route('taken', 'lease = 3s'));
	enqueue_hanging('taken');
	sql("SELECT abort_job(id) FROM jobs WHERE queue = 'taken'");
	$relay->wait_for_log(qr/1 leases were lost/);
	wait_for_jobs('taken', 'done', 1);
	$endpoint->command('open');
	is($relay->stop, 0, 'a lost lease is reported, and does no harm');
}

{
	# The relay's own lock_timeout would turn a stalled backend into a warning.
	my $route = new_route('shared');
	my @relays = map { Relay::Process->start($route, 'env', 'PGOPTIONS=-c lock_timeout=20s') } 1 .. 3;
	enqueue_numbers('shared', 1, 2000);
	wait_for_jobs('shared', 'done', 2000);
	my @bodies = map { $_->{body} } $endpoint->requests;
	is(@bodies . ' ' . uniq(@bodies), '2000 2000', 'three copies send each job once');
	unlike($_->output, qr/warning/, 'without conflicts') for @relays;
}

{
	my $route = new_route('late') =~ s/= late/= later/r;
	$server->stop;
	my $relay = Relay::Process->start($route);
	$relay->wait_for_log(qr/no connection to the database/);
	$server->start;
	sql("SELECT create_queue('later')");
	sql(q{SELECT enqueue('later', '{"replies": ["hang"]}')});
	$endpoint->wait_for_requests(1);

	$server->stop;
	$endpoint->command('open');
	$server->start;
	wait_for_jobs('later', 'done', 1);
	is(job('later'), 'done|1', 'the relay waits for the server and its queue, and acks after a restart');
}

note 'phantom-send';
{
	my $relay = Relay::Process->start(new_route('phantom'));
	sql('SET synchronous_commit = on; CREATE TABLE orders (id int); CHECKPOINT');

	# With the WAL writer held, nothing but a synchronous commit writes WAL out.
	my $writer = sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'");
	wait_for_sql("SELECT wait_event = 'WalWriterMain' FROM pg_stat_activity WHERE pid = $writer");
	kill 'STOP', $writer;
	sql(
		q{BEGIN; INSERT INTO orders VALUES (42);
		  SELECT enqueue('phantom', '{"replies": ["hang"]}'); COMMIT});
	$endpoint->wait_for_requests(1);
	$relay->stop('KILL');
	kill $_, $writer for 'QUIT', 'CONT';
	$server->stop('immediate', fail_ok => 1);
	Relay::Test::wait_until('the server is gone', sub { !-e $server->data_dir . '/postmaster.pid' });
	$server->start;
	is(sql('SELECT id FROM orders'), 42, 'phantom-send: what was sent survives a crash');
}

{
	my $relay = Relay::Process->start(new_route('replicated'));
	sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
	$server->restart;
	sql("SELECT enqueue('replicated')");
	wait_for_sql(
		"SELECT count(*) = 1 FROM pg_stat_activity
		  WHERE wait_event = 'SyncRep' AND application_name = 'retry_queue_relay replicated'");
	is(scalar $endpoint->requests, 0, 'phantom-send: nothing is sent before the standby has it');
	sql('ALTER SYSTEM RESET synchronous_standby_names; SELECT pg_reload_conf()');
	wait_for_jobs('replicated', 'done', 1);
}

done_testing();
