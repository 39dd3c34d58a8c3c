#!/usr/bin/perl
#
# Standbys, read-only primaries and full disks: servers that cannot write.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(system_log);
use RetryQueue::Move qw(fill_every_state same_contents carries_on);
use RetryQueue::Node;
use Test::More;

# Small WAL segments let a limit on file size stop the tables alone.
my $node = RetryQueue::Node->launch('main', initdb => ['--wal-segsize=1']);

$node->scenario('standby-promote' => sub {
	my ($db) = @_;
	my $standby = $node->standby('standby');
	my $contents = fill_every_state($db);

	$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));

	my $copy = $standby->session(database => 'app');

	same_contents($copy, $contents);
	$copy->accepts("SELECT * FROM $_", "$_ can be read")
	  for qw[dead_letters error_summary queue_stats workers health() metrics() envelope(1)];
	like($copy->sql(q{SELECT explain_queue('due')}), qr/standby/, 'explain_queue knows where it is');
	$copy->refuses("SELECT $_", '25006', "$_ is refused")
	  for q{enqueue('due')}, q{receive('pulled')}, q{cancel(1)},
	  'ack(receipt) FROM lease', 'dispatch()';
	$copy->returns('SELECT count(*) FROM processes', 0, 'no process of the extension runs');

	# What the standby has read so far must not go stale.
	$db->sql(q{SELECT enqueue('morgue'), alter_queue('morgue', max_attempts => 7)});
	$copy->eventually(
		q{SELECT ready, max_attempts FROM queue_stats JOIN queues ON name = queue
		   WHERE name = 'morgue'},
		'2|7', 'its figures follow the primary');
	$db->sql(q{SELECT enqueue('morgue')});
	$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));

	$db->await(q{SELECT count(*) >= 3 FROM workers WHERE queue = 'due'});
	$node->stop('immediate');
	$standby->promote;
	$copy->returns(q{SELECT ready FROM queue_stats WHERE queue = 'morgue'}, 3, 'and survive promotion');
	carries_on($copy);
	$standby->log_is_clean;
	$standby->stop;
	$node->start;
});

$node->scenario('standby-promote: a primary that is read-only by default' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', max_attempts => 1), enqueue('q')});
	$db->drain;
	$db->configure(default_transaction_read_only => 'on');
	$db->sql('SET default_transaction_read_only = off');
	$db->load(
		qq{SET default_transaction_read_only = off;\nSELECT enqueue('q');},
		rounds => 150, rate => 100)->completes('a client may still choose to write');
	$db->returns('SELECT backlog(), (SELECT count(*) FROM failures)', '150|0', 'its jobs wait');
	cmp_ok(scalar $node->logged(qr/read.only|exited with exit code/), '<=', 10,
		'and the log stays quiet');

	$db->configure(default_transaction_read_only => 'off');
	$db->eventually('SELECT count(*) FROM effect', 151, 'they run when it can write again');
});

# The server takes a write past the limit for a full disk, but the errno has no
# SQLSTATE of its own.
sub limit_file_size
{
	my ($bytes) = @_;

	$node->expect_log(qr/File too large/);
	system_log('prlimit', '--pid' => $_, "--fsize=$bytes:")
	  for $node->postmaster, $node->children(qr/./);
	return;
}

sub nothing_lost
{
	my ($db) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->drain;
	$db->returns('SELECT total = jobs AND total = (SELECT sum(jobs) FROM sent) FROM effects',
		't', 'with room again, every committed job runs once');
	$db->eventually('SELECT ready, running, retrying, dead FROM queue_stats', '0|0|0|0',
		'the counts agree');
	return;
}

my $LEDGER = q{
	CREATE TABLE sent (jobs int);
	SELECT create_queue('q', 'work', backoff => fixed_backoff('100ms'), max_attempts => 1000)};

$node->scenario('a full disk under the tables' => sub {
	my ($db) = @_;
	my $send = q{
		INSERT INTO sent
		SELECT count(enqueue('q', jsonb_build_object('filler', filler)))
		  FROM (SELECT string_agg(md5(random()::text), '') AS filler
		          FROM generate_series(0, 7999) n GROUP BY n % 500) t};

	$db->sql("$LEDGER, pause_queue('q')");
	$db->sql($send) for 1 .. 20;
	limit_file_size(2 * 1024 * 1024);
	isnt($db->sqlstate($send), '00000', 'enqueue fails');
	like($db->error, qr/could not extend file/, 'and says why');

	# History fills up before the handler's table does.
	$db->sql(q{SELECT resume_queue('q')});
	ok(RetryQueue::Session::poll(sub { $node->logged(qr/worker .*could not extend/) }),
		'workers fail too');
	$db->sql('SELECT pg_sleep(1)');
	cmp_ok(scalar $node->logged(qr/could not extend/), '<=', 100, 'without flooding the log');
	$db->returns('SELECT count(*) FROM failures', 0, 'or charging a job for it');

	limit_file_size('unlimited');
	nothing_lost($db);
});

$node->scenario('a full disk under the WAL' => sub {
	my ($db) = @_;

	$db->sql($LEDGER);
	$node->expect_log(qr/PANIC: .*could not write|terminated by signal 6/);

	my $load = $db->load(q{INSERT INTO sent SELECT fill('q', 20);}, rate => 100);

	$db->await('SELECT count(*) > 100 FROM effect');
	limit_file_size(1024 * 1024 - 8192);
	$db->sqlstate('SELECT pg_switch_wal()');
	ok(RetryQueue::Session::poll(sub { $node->logged(qr/PANIC/) }), 'the server panics');
	$load->stop;
	$node->stop('immediate', fail_ok => 1);
	$node->start;
	nothing_lost($db->reconnect);
});

done_testing();
