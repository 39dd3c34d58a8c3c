#!/usr/bin/perl
#
# Queue to Kafka.

use strict;
use warnings;
use lib 'test/relay/lib';

use JSON::XS   qw(decode_json);
use List::Util qw(uniq);
use Relay::Kafka;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql enqueue_numbers numbers_by_key);
use Test::More;

# Kafka's error codes.
my ($NOT_LEADER, $NOT_ENOUGH_REPLICAS, $OUT_OF_SEQUENCE, $INVALID_RECORD) = (6, 19, 45, 87);

start_server();
my $kafka = Relay::Kafka->start(map { $_ => 10 } qw(plain wrapped hashed outage denied narrow leader));

sub route
{
	my ($name, @settings) = @_;

	sql("SELECT create_queue('$name', backoff => fixed_backoff('50ms'), or_replace => true)");
	return join "\n", $kafka->settings, "[$name]", "from_queue = $name", "to_kafka = $name", @settings;
}

{
	my $relay = Relay::Process->start(route('plain', 'kafka.message.max.bytes = 10000'));
	sql(
		q{SELECT enqueue('plain', to_jsonb(repeat('x', 20000)));
		  SELECT enqueue('plain', '{"n": 1}', ordering_key => 'k',
		                 headers => '{"a": "b c", "n": [1], "z": null, "rq-message-id": "forged"}');
		  SELECT enqueue('plain', '{"n": 2}')});
	wait_for_jobs('plain', 'done', 2);
	wait_for_jobs('plain', 'dead', 1);

	my %records = map { $_->{value} => $_ } $kafka->records('plain');
	is_deeply([ map { $records{$_}{key} } sort keys %records ], [ 'k', '' ],
		'the ordering key is the record key');
	like($records{'{"n": 1}'}{headers}, qr/^rq-message-id=job_\w+,a=b c,n=\[1\]$/,
		'headers and an id are carried');
	like(sql("SELECT attempts, sqlstate, last_error FROM dead_letters"),
		qr/^1\|KF010\|.*too large/, 'a job too large for the property passed through is dead at once');
	is($relay->stop, 0, 'a clean exit');
}

{
	my $relay = Relay::Process->start(route('wrapped', 'body = envelope'));
	sql(
		q{SELECT create_topic('orders'), subscribe('wrapped', 'orders');
		  SELECT publish('orders', '{"n": 1}', 'r1', message_id => 'm1')});
	wait_for_jobs('wrapped', 'done', 1);

	my ($record) = $kafka->records('wrapped');
	is($record->{headers}, 'rq-message-id=m1,rq-topic=orders,rq-resource=r1', 'a message keeps its id');
	is_deeply(
		decode_json($record->{value}),
		decode_json(sql("SELECT envelope(id) FROM jobs WHERE queue = 'wrapped'")),
		'the body can be the envelope');
}

note 'kafka-partition';
{
	# What the Java client's Utils.murmur2 returns.
	my %hashes = (
		'21' => -973_932_308,
		'abc' => 479_470_107,
		'foobar' => -790_332_482,
		'a-little-bit-long-string' => -985_981_536,
		'a-little-bit-longer-string' => -1_486_304_829);
	my @keys = sort keys %hashes;
	my $relay = Relay::Process->start(route('hashed', 'kafka.debug = eos'));

	$kafka->command("fail 3 $_") for ($NOT_ENOUGH_REPLICAS, $NOT_LEADER) x 2;
	sql(
		"SELECT count(enqueue('hashed', jsonb_build_object('n', n),
		                      ordering_key => (string_to_array('@keys', ' '))[n % 5 + 1]))
		   FROM generate_series(1, 200) n");
	wait_for_jobs('hashed', 'done', 200);

	is_deeply(
		[ sort(uniq(map { "$_->{key} $_->{partition}" } $kafka->records('hashed'))) ],
		[ sort map { "$_ " . unpack('L', pack 'L', $hashes{$_} & 0x7fff_ffff) % 10 } @keys ],
		"kafka-partition: keys go where Java's client sends them");
	my $numbers = numbers_by_key(200, 5);
	is_deeply(
		$kafka->first_arrivals('hashed'),
		{ map { $keys[$_] => $numbers->{$_} } 0 .. 4 },
		'kafka-partition: each key stays in order through retriable errors');
	like($relay->output, qr/Idempotent producer state change .* Assigned/, 'the producer is idempotent');
}

note 'kafka-ack';
{
	my $route = route('outage', 'lease = 3s');
	my $relay = Relay::Process->start($route);
	enqueue_numbers('outage', 1, 200, 20);
	wait_for_jobs('outage', 'done', 200);

	$kafka->command('down');
	enqueue_numbers('outage', 201, 1000, 20);
	wait_for_sql(
		"SELECT count(*) = 20 FROM jobs
		  WHERE queue = 'outage' AND state = 'running' AND now() > enqueued_at + '4s'");
	is(sql("SELECT count(*) FROM jobs WHERE queue = 'outage' AND state = 'done'"),
		200, 'kafka-ack: nothing is done while the broker is down for longer than the lease');

	$relay->stop('KILL');
	$relay = Relay::Process->start($route);
	$relay->wait_for_log(qr/warning: Kafka/);
	$kafka->command('up');
	wait_for_jobs('outage', 'done', 1000);
	is_deeply(
		$kafka->first_arrivals('outage'),
		numbers_by_key(1000, 20),
		'kafka-ack: all arrive, and first arrivals keep key order');
}

{
	my $relay = Relay::Process->start(route('denied', 'drain_timeout = 100ms'));
	$kafka->command("fail 1 $INVALID_RECORD");
	enqueue_numbers('denied', 1, 1);
	wait_for_jobs('denied', 'done', 1);
	is(sql("SELECT sqlstate FROM job_events WHERE queue = 'denied'"),
		'KF087', "a failed delivery is a failed attempt, with Kafka's code");

	$kafka->command("fail 1 $OUT_OF_SEQUENCE");
	enqueue_numbers('denied', 2, 2);
	wait_for_jobs('denied', 'done', 2);
	like($relay->output, qr/starting a new one/, 'a producer with a fatal error is replaced');

	$kafka->command('down');
	enqueue_numbers('denied', 3, 3);
	wait_for_jobs('denied', 'running', 1);
	is($relay->stop, 0, 'the relay stops while the broker is down');
	is(sql("SELECT state, attempts FROM jobs WHERE queue = 'denied' AND state <> 'done'"),
		'ready|0', 'and releases what it could not deliver');
	$kafka->command('up');
}

{
	my $relay = Relay::Process->start(route('narrow', 'kafka.queue.buffering.max.messages = 10'));
	enqueue_numbers('narrow', 1, 300);
	wait_for_jobs('narrow', 'done', 300);
	is(sql("SELECT max(attempts) FROM jobs WHERE queue = 'narrow'"),
		1, "waiting for room in librdkafka's buffer spends no attempt");
}

{
	my $relay = Relay::Process->start(route('leader', 'kafka.acks = 1'));
	enqueue_numbers('leader', 1, 100, 5);
	wait_for_jobs('leader', 'done', 100);
	is_deeply($kafka->first_arrivals('leader'), numbers_by_key(100, 5), 'acks = 1 works, in key order');
}

done_testing();
