#!/usr/bin/perl
#
# Queue to webhook, with endpoints that are slow, down or broken.

use strict;
use warnings;
use lib 'test/relay/lib';

use List::Util qw(max uniq);
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql new_file enqueue_numbers);
use Test::More;

my $server = start_server();

sub route
{
	my ($queue, $endpoint, @settings) = @_;
	return join "\n", "[$queue]", "from_queue = $queue", 'to_url = ' . $endpoint->url, @settings, '';
}

note 'slow-endpoint';
{
	my ($slow, $fast) = map { Relay::Endpoint->start } 1, 2;
	sql(
		q{SELECT create_queue(q) FROM unnest('{slow,fast,mixed}'::text[]) q;
		  SELECT count(enqueue('slow', '{"replies": ["hang"]}')) FROM generate_series(1, 100);
		  SELECT enqueue('mixed', '{"replies": ["hang"]}')});
	enqueue_numbers($_, 1, 100) for 'fast', 'mixed';
	my $relay = Relay::Process->start("timeout = 1h\n"
		  . route('slow', $slow, 'max_in_flight = 50')
		  . route('fast', $fast)
		  . route('mixed', $fast));

	wait_for_jobs($_, 'done', 100) for 'fast', 'mixed';
	$slow->wait_for_requests(50);
	is( sql("SELECT queue, count(*) FROM jobs WHERE state = 'running' GROUP BY 1 ORDER BY 1"),
		"mixed|1\nslow|50",
		'slow-endpoint: quick requests finish while others hang, on any route, up to its cap');

	# The horizon passes a new transaction only if no one holds an old snapshot.
	my $xid = sql('SELECT pg_current_xact_id()::xid');
	wait_for_sql(
		"SELECT bool_and(coalesce(greatest(age(backend_xmin), age(backend_xid)), -1) < age('$xid'::xid))
		   FROM pg_stat_activity WHERE application_name LIKE 'retry_queue_relay%'");
	is(sql("SELECT count(*) FROM jobs WHERE state = 'running'"),
		51, 'slow-endpoint: no snapshot or transaction lasts as long as they hang');
	$slow->command('open');
	wait_for_jobs('slow', 'done', 100);
}

note 'error-bytes';
for my $encoding ('UTF8', 'LATIN1')
{
	my $endpoint = Relay::Endpoint->start;
	my ($database, $copy) = map { lc "${encoding}_$_" } qw(original copy);
	my $query = 'SELECT state, last_error FROM jobs';

	sql("CREATE DATABASE $_ ENCODING '$encoding' TEMPLATE template0") for $database, $copy;
	sql(
		q{CREATE EXTENSION retry_queue; SELECT create_queue('q', backoff => fixed_backoff('1h'));
		  SELECT enqueue('q', '{"replies": ["bad_bytes"]}')}, $database);
	my $relay = Relay::Process->start(route('q', $endpoint, 'database = ' . $server->connstr($database)));
	wait_for_jobs('q', 'retrying', 1, $database);

	my $euro = $encoding eq 'UTF8' ? "\xe2\x82\xac" : '\xe2\x82\xac';
	my $start = 'retrying|HTTP 500: nul\x00 bad\xff\xed\xa0\x80 euro' . $euro;
	like(sql($query, $database), qr/^\Q$start\E x{900}/, "error-bytes: stored in $encoding");
	like(sql('SELECT message FROM job_events', $database), qr/xxx\\xe2$/, 'with the cut character');

	my $dump = new_file();
	$server->command_ok([ 'pg_dump', '-f', $dump, $database ], 'pg_dump');
	$server->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $dump, $copy ], 'restore');
	is(sql($query, $copy), sql($query, $database), "error-bytes: survives a dump of $encoding");
}

note 'bad-response';
{
	my $endpoint = Relay::Endpoint->start;
	my %expected = (
		garbage => qr/^2 HT001/,
		broken_headers => qr/^2 HT001/,
		status_999 => qr/^2 HT001 .*no valid status/,
		reset => qr/^2 HT001/,
		drip => qr/^2 HT001 .*timed out/,
		endless_headers => qr/^2 HT001 .*longer than max_response/,
		endless_500 => qr/^2 HT500 HTTP 500: (?:more ){200}$/,
		endless_200 => qr/^1$/);

	sql(qq{SELECT create_queue('$_', backoff => fixed_backoff('0')); SELECT enqueue('$_', '{"replies": ["$_"]}')})
	  for keys %expected;
	my $relay = Relay::Process->start(join '',
		map { route($_, $endpoint, $_ eq 'drip' ? 'timeout = 3s' : 'timeout = 1h') } keys %expected);
	for my $fault (sort keys %expected)
	{
		wait_for_jobs($fault, 'done', 1);
		like(
			sql("SELECT concat_ws(' ', attempts, sqlstate, message)
			       FROM jobs j LEFT JOIN job_events ON job_id = id WHERE j.queue = '$fault'"),
			$expected{$fault}, "bad-response: $fault");
		is(scalar uniq(map { $_->{headers}{'webhook-id'} } $endpoint->requests(qr/$fault/)),
			1, 'under one id');
	}
	cmp_ok($relay->peak_megabytes, '<', 100, 'bad-response: memory is bounded');
	is($relay->stop, 0, 'bad-response: the same process has served them all');
}

note 'retry-flood';
{
	my $endpoint = Relay::Endpoint->down;
	sql("SELECT create_queue('flood', backoff => fixed_backoff('1h', jitter => 0.1))");
	enqueue_numbers('flood', 1, 10_000);
	my $relay = Relay::Process->start(route('flood', $endpoint, 'max_in_flight = 1000'),
		qw(prlimit --nofile=256));
	my ($cap) = $relay->output =~ /max_in_flight lowered to (\d+)/;

	wait_for_jobs('flood', 'retrying', 10_000);
	cmp_ok(sql("SELECT count(DISTINCT date_trunc('minute', run_at)) FROM jobs WHERE queue = 'flood'"),
		'>=', 12, "retry-flood: retries are spread by the queue's jitter");

	$endpoint->command('up');
	sql("SELECT count(reschedule(id, now())) FROM jobs WHERE queue = 'flood'");
	wait_for_jobs('flood', 'done', 10_000);
	my @requests = $endpoint->requests;
	is(scalar @requests, 10_000, 'retry-flood: each arrives once');
	cmp_ok(max(map { $_->{connections} } @requests), '<=', $cap, 'retry-flood: connections are capped');
	is( sql("SELECT count(*), count(*) FILTER (WHERE message ~ 'connect to server')
		       FROM job_events WHERE queue = 'flood' AND event = 'failed'"),
		'10000|10000',
		'retry-flood: none fails for want of a descriptor, or by waiting for its turn');
	cmp_ok($relay->output =~ tr/\n//, '<', 50, 'retry-flood: the log is not flooded');
}

note 'a stalled database';
{
	my $endpoint = Relay::Endpoint->start;
	sql("SELECT create_queue('stalled')");
	my $relay = Relay::Process->start(route('stalled', $endpoint, 'timeout = 3s'));

	sql(q{SELECT enqueue('stalled', '{"replies": ["hang"]}')});
	$endpoint->wait_for_requests(1);
	my @backends = split /\n/,
	  sql("SELECT pid FROM pg_stat_activity WHERE application_name = 'retry_queue_relay stalled'");
	kill 'STOP', @backends;
	$endpoint->command('open');
	sleep 4;
	kill 'CONT', @backends;
	wait_for_jobs('stalled', 'done', 1);
	is(sql("SELECT attempts FROM jobs WHERE queue = 'stalled'"),
		1, 'retry-flood: waiting for the database is not counted as a timeout');
}

done_testing();
