#!/usr/bin/perl
#
# Kafka to a queue or topic.

use strict;
use warnings;
use lib 'test/relay/lib';

use Relay::Kafka;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_sql);
use Test::More;

my $server = start_server("retry_queue.max_payload_size = '100kB'");
my $kafka = Relay::Kafka->start((map { $_ => 1 } qw(plain events bad narrow huge)), small => 3, shared => 4);

sub route
{
	my ($name, $topic, @settings) = @_;
	return join "\n", "[$name]", "from_kafka = $topic", "kafka.group.id = $name", @settings, '';
}

sub numbers
{
	my ($first, $last) = @_;
	return [ map { $_ % 10 . qq{|{"n": $_}} } $first .. $last ];
}

sub jobs
{
	my ($queue, $columns) = @_;
	return sql("SELECT $columns FROM jobs WHERE queue = '$queue' ORDER BY id");
}

sub wait_for_offsets
{
	my ($group, $sum, $database) = @_;
	return wait_for_sql(
		"SELECT sum(next_offset) = $sum FROM relay_offsets WHERE consumer_group = '$group'",
		$database);
}

my $envelope = '{"data": {"content": {"n": 3}, "resource": "r1"}, "header": '
  . '{"id": "m1", "to": "orders", "body": "event", "trace": "t", "timestamp": 1}}';

sql(
	q{SELECT create_queue(q) FROM unnest('{plain,raw,listener,bad,shared,huge}'::text[]) q;
	  CREATE TABLE seen (place serial, n int);
	  CREATE FUNCTION see(n int) RETURNS void LANGUAGE sql AS 'INSERT INTO public.seen (n) VALUES (n)';
	  SELECT create_queue('small', handler => 'see', max_backlog => 25);
	  SELECT create_queue('narrow', max_backlog => 1), enqueue('narrow');
	  SELECT create_topic('events'), subscribe('listener', 'events');
	  CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0});
sql("CREATE EXTENSION retry_queue; SELECT create_queue('latin')", 'latin');

$kafka->produce('plain', ['k|{"n": 1}'], '-H', 'a=b "c"\\', '-H', "binary=\xff\x01", '-H', 'none');
$kafka->produce('plain', [ "\xff\0|2", "|$envelope", '|null' ]);
$kafka->produce('events', [ "k|$envelope", '|{"header": 1}' ]);
$kafka->produce('events', ['|5'], '-H', 'rq-message-id=m2', '-H', 'rq-resource=r2');
my @bad = ('not json', "\"\xff\"", '"\u0000"', '"' . 'x' x 200_000 . '"', '[' x 90_000);
$kafka->produce('bad', [ '|1', (map { "k|$_" } @bad), 'k|', 'k' x 2000 . '|0', '|2' ], '-Z');
$kafka->produce('bad', [qq{|"\xe2\x82\xac"}]);
$kafka->produce('narrow', ['|1']);
$kafka->produce('small', [ @{ numbers(1, 450) }, '0|not json', @{ numbers(451, 900) } ]);
$kafka->produce('huge', [ '|' . ' ' x 3_000_000 . '1' ], '-Xmessage.max.bytes=4000000');

my $relay = Relay::Process->start(
	    $kafka->settings
	  . route('plain', 'plain', 'to_queue = plain')
	  . route('raw', 'plain', 'to_queue = raw', 'body = payload', 'record_key = ordering_key')
	  . route('events', 'events', 'to_topic = events', 'record_key = none')
	  . route('bad', 'bad', 'to_queue = bad')
	  . route('latin', 'bad', 'to_queue = latin', 'database = ' . $server->connstr('latin'))
	  . route('narrow', 'narrow', 'to_queue = narrow')
	  . route('small', 'small', 'to_queue = small', 'record_key = ordering_key')
	  . route('huge', 'huge', 'to_queue = huge', 'kafka.message.max.bytes = 4000000'));

wait_for_offsets($_, 4) for 'plain', 'raw';
is(jobs('plain', 'key, ordering_key, payload, headers') . "\n", <<'END', 'keys, headers and envelopes');
k||{"n": 1}|{"a": "b \"c\"\\", "none": null, "binary": "\\xff\u0001"}
\xff\x00||2|
||{"n": 3}|{"trace": "t", "rq-topic": "orders", "rq-resource": "r1", "rq-message-id": "m1"}
||null|
END
is( jobs('raw', 'key, ordering_key, payload'),
	qq{|k|{"n": 1}\n|\\xff\\x00|2\n||$envelope\n||null},
	'the key can be the ordering key, and an envelope stay packed');

wait_for_offsets('events', 3);
like(
	jobs('listener', 'key, topic, message_id, resource, payload, headers'),
	qr/^\Q|events|m1|r1|{"n": 3}|{"trace": "t"}\E\n\|events\|[^|]+\Q||{"header": 1}|\E\n\Q|events|m2|r2|5|\E$/,
	'records are published with their ids and resources');

wait_for_offsets('bad', 10);
is(jobs('bad', 'payload'), qq{1\n2\n"\xe2\x82\xac"}, 'bad records do not stall the partition');
is( sql("SELECT string_agg(record_offset || ':' || sqlstate, ' ' ORDER BY record_offset)
	       FROM relay_rejects WHERE target = 'bad'"),
	'1:22P02 2:22021 3:22P05 4:54000 5:54001 6:22P02 7:54000',
	'each is kept');
is( sql("SELECT body FROM relay_rejects WHERE target = 'bad' AND record_offset <= 5 ORDER BY record_offset"),
	join("\n", map { '\x' . unpack 'H*', $_ } @bad),
	'byte for byte');
like(sql("SELECT error FROM relay_rejects WHERE target = 'bad' AND record_offset IN (1, 6) ORDER BY record_offset"),
	qr/Token "not" is invalid.*the record has no value/s, 'with its cause');
$relay->wait_for_log(qr/kept in retry_queue.relay_rejects/);
wait_for_offsets('latin', 10, 'latin');
is(sql('SELECT sqlstate FROM relay_rejects WHERE record_offset = 9', 'latin'),
	'22P05', "so is one that the database's encoding cannot hold");

$relay->wait_for_log(qr/\[narrow\] warning: .*max_backlog/);
sql("SELECT purge('narrow', 'ready')");
wait_for_offsets('narrow', 1);
is(jobs('narrow', 'payload'), 1, 'a full queue makes the partition wait');

wait_for_offsets('small', 901);
wait_for_sql('SELECT count(*) >= 900 FROM seen');
is( sql('SELECT count(*), count(DISTINCT n), count(*) FILTER (WHERE n < before)
	       FROM (SELECT n, lag(n) OVER (PARTITION BY n % 10 ORDER BY place) AS before FROM seen) s'),
	'900|900|0',
	'a max_backlog below the batch size lets each record in once, in order');
is(sql("SELECT count(*) FROM relay_rejects WHERE target = 'small'"), 1, 'and a bad one is kept once');

wait_for_offsets('huge', 1);
is(jobs('huge', 'payload'), 1, 'message.max.bytes can exceed the usual size of a fetch');
is($relay->stop, 0, 'a clean exit');

is($kafka->kcat('', qw(-G plain -e -Xsession.timeout.ms=2000 -Xheartbeat.interval.ms=200
	-Xauto.offset.reset=earliest plain)), '', "the group's offsets in Kafka follow");

note 'restarts and rebalances';
{
	# Kafka never hears of an offset here, so the database alone must know.
	my $route = $kafka->settings
	  . route('shared', 'shared', 'to_queue = shared', 'kafka.enable.auto.commit = false',
		'kafka.partition.assignment.strategy = cooperative-sticky');
	my $counts = "SELECT count(*), count(DISTINCT payload) FROM jobs WHERE queue = 'shared'";

	my $first = Relay::Process->start($route);
	$kafka->produce('shared', numbers(1, 1000));
	wait_for_offsets('shared', 1000);

	my $second = Relay::Process->start($route);
	$second->wait_for_log(qr/assigned 2 partitions/);
	$kafka->produce('shared', numbers(1001, 2000));
	wait_for_offsets('shared', 2000);
	is(sql($counts), '2000|2000', 'a second copy takes partitions over where the first left them');

	# The first stalls with a batch in hand, and commits it after losing its partitions.
	sql("SELECT alter_queue('shared', max_backlog => 1)");
	$kafka->produce('shared', numbers(2001, 3000));
	$first->wait_for_log(qr/database error/);
	$first->signal('STOP');
	sql("SELECT alter_queue('shared', reset => '{max_backlog}')");
	wait_for_offsets('shared', 3000);
	$first->signal('CONT');
	$first->wait_for_log(qr/starting again/);
	is(sql($counts), '3000|3000', 'a copy that was taken for dead adds nothing twice');
	$first->stop;

	# As after a failover to a standby that lagged.
	sql("SELECT purge('shared', 'ready'); UPDATE relay_offsets SET next_offset = 0 WHERE target = 'shared'");
	$kafka->produce('shared', numbers(3001, 3100));
	wait_for_offsets('shared', 3100);
	is(sql($counts), '3100|3100', 'offsets that go back are read again');
}

done_testing();
