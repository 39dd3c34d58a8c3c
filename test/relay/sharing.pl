#!/usr/bin/perl
#
# Routes on one database share its connections, and not their troubles.

use strict;
use warnings;
use lib 'test/relay/lib';

use List::Util qw(uniq);
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql enqueue_numbers);
use Test::More;

my $server = start_server();
my $mock = Relay::Endpoint->start;

sub route
{
	my ($name, $queue, @settings) = @_;
	return join "\n", "[$name]", "from_queue = $queue", 'to_url = ' . $mock->url . "/$name", @settings, '';
}

sub wait_for_done
{
	my ($pattern, $count) = @_;
	return wait_for_sql("SELECT count(*) = $count FROM jobs WHERE queue LIKE '$pattern' AND state = 'done'");
}

note 'many routes';
{
	my ($host, $port) = ($server->host, $server->port);
	my @spellings = (
		"host=$host port=$port dbname=postgres user=relay",
		"user = 'relay'  dbname=postgres port=$port host=$host",
		"postgresql://relay@/postgres?host=$host&port=$port");

	# The server itself counts: it would refuse a seventh connection.
	# The relay's own lock_timeout would turn a stalled backend into a warning.
	sql("CREATE ROLE relay LOGIN CONNECTION LIMIT 6; ALTER ROLE relay SET lock_timeout = '20s';
		 SELECT create_queue('many_' || n), grant_queue('many_' || n, 'relay', 'consume'),
		        enqueue_batch('many_' || n, array_fill(to_jsonb(n), '{20}'))
		   FROM generate_series(1, 50) n;
		 SELECT create_queue('copies'), grant_queue('copies', 'relay', 'enqueue')");
	my $relay = Relay::Process->start(
		join '',
		(map { route($_, "many_$_", "database = $spellings[$_ % 3]", 'max_in_flight = 4') } 1 .. 40),
		map { "[$_]\nfrom_queue = many_$_\nto_queue = copies\ndatabase = $spellings[0]\nto_database = $spellings[1]\n" }
		  41 .. 50);

	wait_for_done('many%', 1000);
	is(scalar(grep { $_->{request} =~ m{ /$_->{body} } } $mock->requests), 800, 'each job takes its own route');
	is(sql("SELECT count(*), min(payload::int) FROM jobs WHERE queue = 'copies'"), '200|41', 'of either kind');
	is($relay->stop, 0, 'a clean exit');
	unlike($relay->output, qr/warning/, '50 routes do with 6 connections, however the database is spelled');
}

note 'settings stay with their routes';
{
	sql(q{SELECT create_queue(q), enqueue(q, '{"replies": ["hang"]}') FROM unnest('{brief,long}'::text[]) q});
	my $relay = Relay::Process->start("timeout = 1h\ndrain_timeout = 1ms\n"
		  . route('brief', 'brief', 'lease = 1h')
		  . route('long', 'long', 'lease = 5h', 'body = envelope'));

	wait_for_jobs($_, 'running', 1) for qw(brief long);
	is( sql("SELECT round(extract(epoch FROM (job_status(id)).lease_until - now()) / 3600)
		       FROM jobs WHERE state = 'running' ORDER BY queue"),
		"1\n5", 'each has its own lease');
	$mock->wait_for_requests(802);
	is(join(' ', map { $_->{request} =~ m{/(\w+)} } $mock->requests(qr/content\\"/)), 'long', 'and body');
	$relay->stop;
}

note 'a route that fills up beside one that is idle';
{
	sql("SELECT create_queue('idle'), create_queue('narrow')");
	enqueue_numbers('narrow', 1, 1000);
	my $relay = Relay::Process->start(route('idle', 'idle') . route('narrow', 'narrow', 'max_in_flight = 1'));

	# If each job had to wait until the call for the idle route returns, this would take 1,000 seconds.
	wait_for_done('narrow', 1000);
	is(scalar $mock->requests(qr{/narrow}), 1000, 'is served while the other waits');
}

note 'two routes from one queue';
{
	sql("SELECT create_queue('twice')");
	enqueue_numbers('twice', 1, 200);
	my $relay = Relay::Process->start(join '', map { route("twice_$_", 'twice', 'max_in_flight = 2') } 1, 2);

	wait_for_done('twice', 200);
	my @requests = $mock->requests(qr{/twice});
	is(@requests . ' ' . uniq(map { $_->{request} } @requests), '200 2', 'share its jobs');
}

note 'broken routes';
{
	# This encoding has a byte that UTF-8 lacks, and a job with it fails any call that leases it.
	sql("CREATE DATABASE broken ENCODING 'WIN1252' TEMPLATE template0");
	sql(q{CREATE EXTENSION retry_queue;
		  SELECT create_queue(q) FROM unnest('{well,poisoned}'::text[]) q;
		  SELECT enqueue('poisoned', to_jsonb(chr(129)));
		  SELECT create_queue('locked_' || n), create_queue('source_' || n), enqueue('source_' || n)
		    FROM generate_series(1, 7) n}, 'broken');
	my $locker = $server->background_psql('broken');
	$locker->query_safe('BEGIN; LOCK retry_queue.relay_fingerprint');

	my $database = $server->connstr('broken');
	my $relay = Relay::Process->start(
		join '',
		(map { route($_, $_, "database = $database") } qw(poisoned missing well)),
		map { "[$_]\nfrom_queue = source_$_\nto_queue = locked_$_\ndatabase = $database\nto_database = $database\n" }
		  1 .. 7);

	$relay->wait_for_log(qr/lock timeout/);
	sql("SELECT enqueue('well') FROM generate_series(1, 100)", 'broken');
	wait_for_jobs('well', 'done', 100, 'broken');
	$relay->wait_for_log($_) for qr/"missing"/, qr/has no equivalent/;
	like($relay->output, qr/"missing"/, 'a missing queue is logged');
	like($relay->output, qr/has no equivalent/, 'as is one that cannot be read, and neither they nor locks stop a route');

	$locker->quit;
	sql("SELECT create_queue('missing'), enqueue('missing'), purge('poisoned', 'ready'), enqueue('poisoned')", 'broken');
	wait_for_jobs($_, 'done', 1, 'broken') for qw(missing poisoned source_7);
	is($relay->stop, 0, 'they go on once they are mended');
}

done_testing();
