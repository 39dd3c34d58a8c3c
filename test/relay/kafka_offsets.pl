#!/usr/bin/perl
#
# Kafka to a queue, when an offset and its partition do not fit each other.
# Each case is a topic, a queue and a route of one name.

use strict;
use warnings;
use lib 'test/relay/lib';

use Relay::Kafka;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_sql);
use Test::More;

my $OFFSET_OUT_OF_RANGE = 1;

start_server();
my $kafka;

sub new_cluster
{
	my (%topics) = @_;

	$kafka = Relay::Kafka->start(%topics);
	sql("SELECT create_queue('$_', or_replace => true)") for keys %topics;
	return;
}

# Takes each route's name and auto.offset.reset.
sub start_relay
{
	my (%routes) = @_;

	return Relay::Process->start(
		$kafka->settings . "kafka.fetch.error.backoff.ms = 20\n" . join '',
		map { "[$_]\nfrom_kafka = $_\nto_queue = $_\nkafka.group.id = $_\nkafka.auto.offset.reset = $routes{$_}\n" }
		  keys %routes);
}

sub produce
{
	my ($topic, $first, $last, $partition) = @_;
	return $kafka->produce($topic, [ map { "|$_" } $first .. $last ], '-p', $partition // 0);
}

# Waits for a number, and returns all that have arrived.
sub arrivals_with
{
	my ($queue, $number) = @_;

	wait_for_sql("SELECT count(*) > 0 FROM jobs WHERE queue = '$queue' AND payload = '$number'");
	return sql("SELECT string_agg(payload::text, ' ' ORDER BY id) FROM jobs WHERE queue = '$queue'");
}

sub numbers
{
	my @numbers = @_;
	return "@numbers";
}

sub wait_for_halt
{
	my ($queue) = @_;
	my $query = "SELECT partition, next_offset, reason FROM relay_halted_partitions WHERE target = '$queue'";

	wait_for_sql("SELECT EXISTS ($query)");
	return sql($query);
}

sub read_from_start
{
	my ($queue) = @_;
	return sql(sql("SELECT to_read_from_start FROM relay_halted_partitions WHERE target = '$queue'"));
}

note 'an error that passes';
for my $reset (qw(earliest latest))
{
	new_cluster($reset => 1);
	produce($reset, 1, 5);
	my $relay = start_relay($reset => $reset);
	wait_for_sql("SELECT next_offset = 5 FROM relay_offsets WHERE target = '$reset'");
	produce($reset, 6, 10);
	arrivals_with($reset, 10);

	# The next records come while the consumer cannot fetch.
	$relay->signal('STOP');
	$kafka->command("fail_fetch 3 $OFFSET_OUT_OF_RANGE");
	produce($reset, 11, 15);
	$relay->signal('CONT');
	$relay->wait_for_log(qr/offset reset/);
	produce($reset, 16, 16);
	is(arrivals_with($reset, 16), numbers(($reset eq 'latest' ? 6 : 1) .. 16),
		"$reset: OFFSET_OUT_OF_RANGE neither repeats nor skips a record");
	unlike($relay->output, qr/halted/, "$reset: and halts no partition");
}

note 'a topic that is made anew, and records that expire';
{
	my %routes = (
		(map { $_ => 'earliest' } qw(empty one_short shorter regrown)),
		expired => 'latest',
		strict => 'error');
	my %topics = ((map { $_ => 1 } keys %routes), shorter => 2);

	# With "error", a partition is not read until it is given an offset.
	new_cluster(%topics);
	my $relay = start_relay(%routes);
	like(wait_for_halt('strict'), qr/^0\|0\|it has no offset yet/, 'error: a new partition halts');
	read_from_start('strict');
	wait_for_sql("SELECT count(*) = 1 FROM relay_offsets WHERE target = 'expired'");
	produce($_, 1, 5) for keys %routes;
	is(arrivals_with($_, 5), '1 2 3 4 5', "$_: the first records") for sort keys %routes;
	$relay->stop;

	new_cluster(%topics);
	produce('one_short', 101, 104);
	produce('shorter', 101, 102);
	produce('regrown', 101, 108);

	# The mock keeps the last 5 MB of a partition.
	for my $topic (qw(expired strict))
	{
		produce($topic, 1, 7);
		$kafka->produce($topic, [ map { '|' . ' ' x 900_000 . $_ } 8 .. 15 ], '-Xbatch.num.messages=1');
	}

	$relay = start_relay(%routes);
	like(wait_for_halt('empty'), qr/^0\|5\|.*end at offset 0,/, 'a new topic that is empty halts');
	like(wait_for_halt('one_short'), qr/^0\|5\|.*end at offset 4,/, 'so does one that is a record short');
	like(wait_for_halt('shorter'), qr/^0\|5\|.*end at offset 2,/, 'or shorter');
	like(wait_for_halt('regrown'), qr/^0\|5\|the record at offset 4 is not/, 'or has outgrown the offset');
	$relay->wait_for_log(qr/\[regrown\] warning: partition 0 is halted.*set its next_offset/);
	like(sql("SELECT ok, detail FROM health() WHERE check_name = 'relay_partitions'"),
		qr/^f\|.*"regrown": partition 0/s, 'health() reports it');

	is(arrivals_with('expired', 15), numbers(1 .. 5, 11 .. 15), 'after expired records, the rest is read');
	like($relay->output, qr/\[expired\] warning: Kafka has deleted offsets 5 to 9 /, 'with a warning');
	like(wait_for_halt('strict'), qr/^0\|5\|Kafka has deleted the records before offset 10/,
		'error: they halt the partition');

	produce('shorter', 201, 201, 1);
	is(arrivals_with('shorter', 201), numbers(1 .. 5, 201), 'other partitions go on');

	# Without its checksum, only the stored halt tells this from the old topic.
	$relay->stop;
	produce('shorter', 103, 108);
	sql("UPDATE relay_offsets SET last_record = NULL WHERE target = 'shorter'");
	$relay = start_relay(%routes);
	$relay->wait_for_log(qr/\[$_\] assigned/) for keys %routes;
	produce('shorter', 202, 202, 1);
	is(arrivals_with('shorter', 202), numbers(1 .. 5, 201, 202), 'a halt outlasts a restart');

	read_from_start($_) for qw(shorter strict);
	sql("UPDATE relay_offsets SET next_offset = next_offset WHERE target = 'regrown'");
	is(arrivals_with('shorter', 108), numbers(1 .. 5, 201, 202, 101 .. 108), "the view's statement lifts it");
	is(arrivals_with('strict', 15), numbers(1 .. 5, 11 .. 15), 'also where the start has expired');
	is(arrivals_with('regrown', 108), numbers(1 .. 5, 106 .. 108), 'so does setting the same offset');
	is($relay->stop, 0, 'a clean exit with halted partitions');
}

note "the group's offset";
{
	new_cluster(inherited => 1);
	produce('inherited', 1, 5);
	my $relay = start_relay(inherited => 'earliest');
	arrivals_with('inherited', 5);
	$relay->stop;

	# The database forgets the partition, and the group does not.
	sql("SELECT drop_queue('inherited', true), create_queue('inherited')");
	produce('inherited', 6, 7);
	$kafka->command("fail_fetch 1 $OFFSET_OUT_OF_RANGE");
	$relay = start_relay(inherited => 'earliest');
	is(arrivals_with('inherited', 7), '6 7', 'it holds against an error before the first record');
}

done_testing();
