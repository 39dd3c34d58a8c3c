#!/usr/bin/perl
#
# Consumers that wait in receive: one whose client has gone leases nothing, and
# idle ones cost others neither locks nor CPU.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use List::Util qw(sum);
use PostgreSQL::Test::Utils qw(slurp_file);
use RetryQueue::Node;
use RetryQueue::Pooler;
use Test::More;

my $node = RetryQueue::Node->launch('main', conf => q{listen_addresses = '127.0.0.1'});

my $QUEUE = q{SELECT create_queue('q', max_attempts => 1)};
my $RECEIVE = q{receive('q', 50, '1h', wait => '30s')};
my $VICTIM = q{FROM pg_stat_activity WHERE application_name = 'victim' AND state = 'active'};

# Has psql send a statement, and kills it once its backend waits on that event.
sub abandon
{
	my ($db, $statement, $event, %to) = @_;
	my $client = IPC::Run::start(
		[
			'psql', '--no-psqlrc', '--command', $statement,
			sprintf 'dbname=app application_name=victim host=%s port=%d',
			$to{host} // $node->host, $to{port} // $node->port
		],
		'>&', \my $output);

	$db->await("SELECT wait_event $VICTIM", $event);
	$client->signal('KILL');
	$client->finish;
	return;
}

# Waits until the abandoned statement has ended, and takes the 50 jobs it left.
sub nothing_was_leased
{
	my ($db, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->await("SELECT count(*) $VICTIM", 0);
	return $db->returns(q{SELECT count(*) FROM receive('q', 50, '1h') WHERE attempt = 1}, 50, $name);
}

$node->scenario('client gone: during the wait' => sub {
	my ($db) = @_;

	$db->sql($QUEUE);
	for (
		[ 'a Unix socket', "SELECT * FROM $RECEIVE" ],
		[ 'TCP', "SELECT * FROM $RECEIVE", host => '127.0.0.1' ],
		[
			'a block that catches errors and commits',
			"DO \$\$ BEGIN
			     BEGIN PERFORM $RECEIVE; EXCEPTION WHEN OTHERS OR query_canceled THEN NULL; END;
			     COMMIT;
			 END \$\$"
		])
	{
		my ($name, $statement, %to) = @$_;

		abandon($db, $statement, 'Extension', %to);
		$db->sql(q{SELECT fill('q', 50)});
		nothing_was_leased($db, $name);
	}

	abandon($db, "SELECT * FROM $RECEIVE", 'Extension');

	my $heir = $db->session->start("SELECT count(*) FROM $RECEIVE");

	$db->await_blocked($heir, 'Extension');
	$db->sql(q{SELECT fill('q', 50)});
	is($heir->finish, 50, 'the next waiter gets the jobs');
});

$node->scenario('client gone: before the jobs are taken' => sub {
	my ($db) = @_;

	$db->sql($QUEUE);
	for my $call ($RECEIVE, q{receive('q', 50, '1h')})
	{
		$db->sql(q{SELECT fill('q', 50); ALTER SEQUENCE gate RESTART});
		abandon($db, "DO \$\$ BEGIN PERFORM pass_gate(); PERFORM $call; END \$\$", 'PgSleep');
		$db->sql('SELECT open_gate()');
		nothing_was_leased($db, "gone before $call");
	}

	my $locker = $db->session;

	$db->sql(q{SELECT fill('q', 50)});
	$locker->sql('BEGIN; LOCK job');
	abandon($db, "SELECT * FROM $RECEIVE", 'relation');
	$locker->sql('COMMIT');
	nothing_was_leased($db, 'gone while it waited for a lock');
});

$node->scenario('client gone: behind PgBouncer' => sub {
	my ($db) = @_;
	my $pooler = RetryQueue::Pooler->new($db);

	$db->sql($QUEUE);
	abandon($db, "SELECT * FROM $RECEIVE", 'Extension', port => $pooler->port);
	RetryQueue::Session::poll(sub { $pooler->logged =~ /S-\S+ .*closing because/ })
	  or die 'PgBouncer kept the connection';
	$db->sql(q{SELECT fill('q', 50)});
	nothing_was_leased($db, 'PgBouncer passes the end of the connection on');
});

# Starts so many waiters, in order, and returns their sessions.
sub waiters
{
	my ($db, $count, $wait) = @_;

	return map {
		my $waiter = $db->session->start(qq{SELECT payload FROM receive('q', 1, '1h', '$wait')});

		$db->await_blocked($waiter, 'Extension');
		$waiter;
	} 1 .. $count;
}

$node->scenario('waiters hold no locks' => sub {
	my ($db) = @_;

	# A finished and a delayed job give each look tables to read.
	$db->sql("$QUEUE, enqueue('q'); SELECT ack(receipt) FROM receive('q')");
	for my $workers (qw(on off))
	{
		$db->sql("ALTER DATABASE app SET retry_queue.run_workers = $workers");
		$db->sql(q{SELECT enqueue('q', delay => '1h')});

		my @waiters = waiters($db, 2, '30s');
		my $pids = join ',', map { $_->pid } @waiters;

		$db->eventually(
			"SELECT count(*) FROM pg_locks WHERE pid IN ($pids) AND locktype <> 'virtualxid'
			 UNION ALL
			 SELECT count(*) FROM pg_stat_activity WHERE pid IN ($pids) AND state = 'active'",
			"0\n2", "workers $workers: they sleep without any");
		$db->sql("VACUUM FULL $_") for qw(job history queue);
		$db->sql(q{SELECT enqueue('q', to_jsonb(n)) FROM generate_series(1, 2) n});
		is(join(',', sort map { $_->finish } @waiters), '1,2', 'and outlast a VACUUM FULL');
	}

	my @waiters = waiters($db, 3, '30s');

	$db->sql(q{SET statement_timeout = '25s'});
	$db->sql(q{SELECT drop_queue('q', force => true)});
	$db->sql(q{SELECT create_queue('heir'), fill('heir', 3)});
	is(join('', map { $_->finish } @waiters), '', 'when the queue is dropped they return nothing');
});

sub times_woken
{
	my (@sessions) = @_;
	return sum map { slurp_file('/proc/' . $_->pid . '/status') =~ /^voluntary_ctxt\D+(\d+)/m }
	  @sessions;
}

$node->scenario('a job wakes one waiter' => sub {
	my ($db) = @_;

	$db->sql($QUEUE);

	my @waiters = waiters($db, 50, '30s');
	my @last = @waiters[ 21 .. 49 ];
	my $before = times_woken(@last);

	for my $round (1 .. 20)
	{
		$db->sql(sprintf q{SELECT enqueue('q', delay => '%d ms')}, $round % 2 * 20);
		$db->await('SELECT running FROM queue_stats', $round);
	}

	# The server may wake each now and then, to catch up with catalog changes.
	cmp_ok(times_woken(@last) - $before, '<=', 3 * @last, '20 jobs left the last 29 asleep');

	$db->sql(q{SELECT fill('q', 30)});
	is(scalar(grep { $_->finish ne '' } @waiters), 50, 'and a burst reaches them all');
});

$node->scenario('a waiter that leaves hands on its watch' => sub {
	my ($db) = @_;

	$db->sql("$QUEUE; ALTER DATABASE app SET statement_timeout = '25s'");
	for my $way (qw(pg_cancel_backend pg_terminate_backend))
	{
		my ($first, $second) = waiters($db, 2, '30s');

		$db->sql("SELECT enqueue('q', '1', delay => '300ms'), $way(" . $first->pid . ')');
		$db->sql(q{SELECT enqueue('q', '1')}) if $first->outcome eq '00000';
		is($second->finish, 1, "after $way");
	}

	my $first = $db->session->start(q{SELECT receive('q', wait => '300ms')});
	my ($second) = waiters($db, 1, '30s');

	$db->sql(q{SELECT enqueue('q', '2', delay => '600ms')});
	$db->sql(q{SELECT enqueue('q', '2')}) if $first->finish ne '';
	is($second->finish, 2, 'after its time is up');
});

done_testing();
