#!/usr/bin/perl
#
# The relay's benchmark; bench/relay/run starts it.  The test modules take over
# standard output, so the table goes to descriptor 3.

use strict;
use warnings;
use lib 'test/relay/lib';

use Getopt::Long qw(GetOptions);
use IO::Socket::INET;
use IPC::Run   ();
use List::Util qw(max min);
use POSIX      ();
use Relay::Kafka;
use Relay::Process;
use Relay::Test qw(start_server sql wait_until new_file);
use Time::HiRes qw(time);

my ($rounds, $bytes) = (3, 90);
GetOptions('rounds=i' => \$rounds, 'bytes=i' => \$bytes) or die "bad option\n";

my $payload = '{"text": "' . 'x' x ($bytes - 12) . '"}';

# The mock keeps 5 MB of a partition.
my $partitions = 32;
my $messages = min(300_000, int(60e6 / $bytes));
my $requests = 50_000;

my $server = start_server('fsync = on', 'shared_buffers = 512MB', 'max_wal_size = 4GB',
	'wal_level = replica');
my (@names, %rates, %megabytes);
my $serial = 0;

sub show
{
	my ($text) = @_;
	return POSIX::write(3, $text, length $text) // die "write: $!\n";
}

sub add_result
{
	my ($name, $count, $seconds, $relay) = @_;

	show(sprintf "%s: %d in %.2f s\n", $name, $count, $seconds);
	push @names, $name unless $rates{$name};
	push @{ $rates{$name} }, $count / $seconds;
	$megabytes{$name} = max($megabytes{$name} // 0, $relay->peak_megabytes) if $relay;
	return;
}

# Makes a queue with that many jobs, spread over that many ordering keys.
sub new_queue
{
	my ($jobs, $keys, $database) = @_;
	my $name = 'q' . ++$serial;
	my $key = $keys ? "(n % $keys)::text" : 'NULL';

	sql(
		"SELECT create_queue('$name');
		 SELECT count(enqueue('$name', '$payload', ordering_key => $key))
		   FROM generate_series(1, $jobs) n;
		 CHECKPOINT", $database);
	return $name;
}

# Runs a relay until the queue's counter reaches the count, and drops the queue.
sub time_relay
{
	my (%run) = @_;
	my $relay = Relay::Process->start($run{route});

	$relay->wait_for_log($run{from_line}) if $run{from_line};
	my $start = time;
	sql(
		"SET statement_timeout = '5min';
		 DO \$\$ BEGIN
		     WHILE (SELECT $run{counter} FROM queue_figures('$run{queue}')) < $run{count} LOOP
		         PERFORM pg_sleep(0.01);
		         COMMIT;
		     END LOOP;
		 END \$\$");
	add_result($run{name}, $run{count}, time - $start, $relay);
	$relay->stop == 0 or die "the relay failed\n";
	sql("SELECT drop_queue('$run{queue}', force => true); VACUUM");
	return;
}

sub time_sending
{
	my ($name, $count, $keys, $settings) = @_;
	my $queue = new_queue($count, $keys);

	return time_relay(
		name => $name,
		route => "[out]\nfrom_queue = $queue\n$settings",
		queue => $queue,
		counter => 'done_total',
		count => $count);
}

sub measure_kafka
{
	my ($suffix, $keys) = @_;
	my $kafka = Relay::Kafka->start(relay => $partitions, kcat => $partitions);
	my $servers = "kafka.bootstrap.servers = $kafka->{address}";

	time_sending("queue to Kafka$suffix", $messages, $keys, "to_kafka = relay\n$servers");

	# The clock starts after joining the group, for which the mock takes 3 s.
	my $queue = new_queue(0);
	time_relay(
		name => "Kafka to queue$suffix",
		route => "[in]\nfrom_kafka = relay\nto_queue = $queue\nrecord_key = ordering_key\n"
		  . "kafka.group.id = bench\n$servers",
		from_line => qr/assigned/,
		queue => $queue,
		counter => 'enqueued_total',
		count => $messages);
	return if $keys;

	my $file = new_file("$payload\n" x $messages);
	my $start = time;
	$kafka->kcat('', qw(-P -t kcat -Xenable.idempotence=true -Xsticky.partitioning.linger.ms=0 -l), $file);
	add_result('kcat, file to Kafka', $messages, time - $start);

	$start = time;
	my $lines = $kafka->kcat('', qw(-C -t relay -e -Xqueued.min.messages=1000000 -c), $messages) =~ tr/\n//;
	add_result('kcat, Kafka to a pipe', $messages, time - $start);
	$lines == $messages or die "Kafka has $lines records of $messages\n";
	return;
}

sub measure_webhook
{
	my $port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Proto => 'tcp')->sockport;
	my $url = "http://127.0.0.1:$port/";
	my $temporary = join ' ', map { "${_}_temp_path $ENV{TMPDIR};" } qw(client_body fastcgi proxy scgi uwsgi);
	my $pid_file = new_file();
	my $config = new_file(<<"END");
daemon off; master_process off; pid $pid_file; events {}
http {
	access_log off; keepalive_requests 1000000; $temporary
	server { listen 127.0.0.1:$port; return 200; }
}
END
	my $nginx = IPC::Run::start([ qw(nginx -e stderr -c), $config ]);
	my $measured = eval {
		wait_until('nginx listens', sub { -s $pid_file });
		time_sending('queue to webhook, signed', $requests, 0, "to_url = $url\nsecret = whsec_" . 'A' x 44);

		my $start = time;
		IPC::Run::run([ qw(ab -q -k -c 64 -T application/json -n), $requests, '-p', new_file($payload), $url ])
		  or die "ab failed\n";
		add_result('ab, the same POST unsigned', $requests, time - $start);
		1;
	};
	my $error = $@;
	$nginx->kill_kill;
	$measured or die "$error\n";
	return;
}

sub measure_database
{
	sql('DROP DATABASE IF EXISTS target; CREATE DATABASE target');
	sql('CREATE EXTENSION retry_queue', 'target');
	my $queue = new_queue(0, 0, 'target');

	return time_sending('queue to another database',
		$messages, 0, "to_queue = $queue\nto_database = " . $server->connstr('target'));
}

my %scenarios = (
	kafka => sub { measure_kafka('', 0) },
	ordered => sub { measure_kafka(', 10,000 ordering keys', 10_000) },
	webhook => \&measure_webhook,
	database => \&measure_database);

my @chosen = @ARGV ? @ARGV : qw(kafka ordered webhook database);
$scenarios{$_} or die "there is no scenario \"$_\"\n" for @chosen;
$scenarios{$_}->() for (@chosen) x $rounds;

sub rounded
{
	my ($rate) = @_;
	return sprintf('%.0f', sprintf '%.3g', $rate) =~ s/(?<=\d)(?=(?:\d{3})+$)/,/gr;
}

my $table = "| | messages/s | slowest to fastest round | peak memory |\n|---|---:|---:|---:|\n";
for my $name (@names)
{
	my @sorted = map { rounded($_) } sort { $a <=> $b } @{ $rates{$name} };

	$table .= "| $name | $sorted[$#sorted / 2] | $sorted[0] to $sorted[-1] | "
	  . ($megabytes{$name} ? sprintf('%.0f MB ', $megabytes{$name}) : '') . "|\n";
}
show("\n$table");
