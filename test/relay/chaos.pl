#!/usr/bin/perl
#
# All routes at once in two relays, while relays are killed, the brokers go down
# and the server restarts at random.  CHAOS_SEED repeats a choice of faults, and
# CHAOS_ROUNDS makes a longer run.

use strict;
use warnings;
use lib 'test/relay/lib';

use List::Util qw(shuffle uniq);
use Relay::Endpoint;
use Relay::Kafka;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql enqueue_numbers numbers_by_key);
use Test::More;
use Time::HiRes qw(sleep);

my $seed = $ENV{CHAOS_SEED} // int rand 1e9;
my $rounds = $ENV{CHAOS_ROUNDS} // 2;
my ($keys, $step) = (50, 1000);
note "CHAOS_SEED=$seed";
srand $seed;

my $server = start_server();
my $kafka = Relay::Kafka->start(events => 8);
my $endpoint = Relay::Endpoint->start;
my @sources = qw(to_kafka to_url to_queue);

sql("SELECT create_queue('$_', max_attempts => 1000, backoff => fixed_backoff('50ms'))")
  for @sources, 'from_kafka';
sql('CREATE DATABASE target');
sql("CREATE EXTENSION retry_queue; SELECT create_queue('inbox')", 'target');

my $routes = <<"END";
${\ $kafka->settings}
lease = 2s
[to_kafka]
from_queue = to_kafka
to_kafka = events
[from_kafka]
from_kafka = events
to_queue = from_kafka
record_key = ordering_key
kafka.group.id = chaos
[to_url]
from_queue = to_url
to_url = ${\ $endpoint->url}
[to_queue]
from_queue = to_queue
to_database = ${\ $server->connstr('target')}
to_queue = inbox
END
my @relays = map { Relay::Process->start($routes) } 1, 2;

sub replace_relay
{
	my ($signal) = @_;
	my $i = int rand @relays;

	$relays[$i]->stop($signal);
	$relays[$i] = Relay::Process->start($routes);
	return;
}

my %faults = (
	'kill a relay' => sub { replace_relay('KILL') },
	'stop a relay' => sub { replace_relay('TERM') },
	'down the brokers' => sub { $kafka->command('down'); sleep rand 1; $kafka->command('up') },
	'restart the server' => sub { $server->restart },
	'crash the server' => sub { $server->stop('immediate'); $server->start });

# Slow answers keep records in flight, and the faults then find some.
$kafka->command('delay 10');
my $total = 0;
for my $fault (map { shuffle sort keys %faults } 1 .. $rounds)
{
	my $consumed = sql('SELECT coalesce(sum(next_offset), 0) FROM relay_offsets');

	enqueue_numbers($_, $total + 1, $total + $step, $keys) for @sources;
	$total += $step;
	wait_for_sql("SELECT sum(next_offset) > $consumed FROM relay_offsets");
	sleep rand 0.05;
	note $fault, ', with ', sql("SELECT count(*) FROM jobs WHERE state = 'running'"), ' jobs leased';
	$faults{$fault}->();
}
$kafka->command('delay 0');
wait_for_jobs($_, 'done', $total) for @sources;

# Each key's numbers in a queue, in the order of their jobs.
sub numbers_in
{
	my ($queue, $database) = @_;
	my %numbers;

	for (split /\n/,
		sql("SELECT ordering_key, payload->'n' FROM jobs WHERE queue = '$queue' ORDER BY id", $database))
	{
		my ($key, $n) = split /[|]/;
		push @{ $numbers{$key} }, $n;
	}
	return \%numbers;
}

# A late duplicate may still be on its way, so compare only once the relays are gone.
my @records;
do
{
	@relays = Relay::Process->start($routes) unless @relays;
	@records = $kafka->records('events');
	wait_for_sql('SELECT sum(next_offset) >= ' . @records . ' FROM relay_offsets');
	$_->stop('KILL') for splice @relays;
} until @records == $kafka->records('events');
note @records - $total, " of the records are duplicates of the $total jobs";

my $expected = numbers_by_key($total, $keys);
is_deeply($kafka->first_arrivals('events'), $expected, 'to Kafka: nothing is lost, and keys keep order');

my (%in_kafka, %posted);
push @{ $in_kafka{ $_->{key} } }, $_->{value} =~ /(\d+)/ for @records;
is_deeply(numbers_in('from_kafka'), \%in_kafka, 'from Kafka: each record is enqueued once, in order');

push @{ $posted{ $_ % $keys } }, $_ for uniq map { $_->{body} =~ /(\d+)/ } $endpoint->requests;
is_deeply(\%posted, $expected, 'to a webhook: nothing is lost, and keys keep order');
is_deeply(numbers_in('inbox', 'target'), $expected, 'to another database: each job once, in order');

done_testing();
