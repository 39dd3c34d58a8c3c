#!/usr/bin/perl
#
# The command line and the configuration file.  No server is involved.

use strict;
use warnings;
use lib 'test/relay/lib';

use Encode qw(encode);
use IO::Select;
use IO::Socket::INET;
use IPC::Run ();
use Relay::Process;
use Relay::Test qw(new_file);
use Test::More;

sub relay
{
	my @arguments = @_;
	IPC::Run::run([ $Relay::Process::PROGRAM, @arguments ], '>&', \my $output);
	return ($? >> 8 || $?) . " $output";
}

sub check
{
	my ($content) = @_;
	my $path = new_file($content);
	return relay('--check', '--config', $path) =~ s/\Q$path\E/FILE/r;
}

like(relay('--version'), qr/^0 retry_queue_relay \d+\.\d+\.\d+$/, '--version');
like(relay('--help'), qr/^0 .*--config FILE.*--check/s, '--help');
like(relay(), qr/^64 .*--config FILE is required/, 'no arguments');
like(relay('--chek'), qr/^64 .*--help/s, 'an unknown option');
like(relay('-c', 'missing.ini'), qr/^78 .*missing.ini: No such file/, 'a missing file');
like(relay('-c', 'test'), qr/^78 .*test: Is a directory/, 'a directory');

my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "listen: $!\n";
my $port = $listener->sockport;
local $ENV{SECRET} = 'whsec_' . 'hush' x 8;
local $ENV{BROKEN} = "hush\r\nX-Other: 1";

my $file = <<"END";
; One route of each kind.
[defaults]
database = host=127.0.0.1 port=$port
kafka.bootstrap.servers = 127.0.0.1:$port

[out]
from_queue = a
to_kafka = events
lease = 1min

[in]
from_kafka = events
to_topic = b
kafka.group.id = g
record_key = ordering_key

[hook]
from_queue = c
to_url = http://127.0.0.1:$port/#top
secret = \${SECRET}

[copy]
from_queue = d
to_database = postgresql://127.0.0.1:$port/other
to_queue = e

[customers]
from_queue = f
to_endpoints = true
allow_networks = 127.0.0.0/8, ::1
allow_http = on
END
my $routes = <<'END';
0 [out] queue "a" -> Kafka topic "events"
[in] Kafka topic "events" -> topic "b"
[hook] queue "c" -> signed webhook
[copy] queue "d" -> queue "e"
[customers] queue "f" -> its tenants' endpoints
END

is(check($file), $routes, '--check lists the routes');
ok(!IO::Select->new($listener)->can_read(0), '--check connects to nothing');

my %saved_as = (
	'CRLF' => $file =~ s/\n/\r\n/gr,
	'CR' => $file =~ s/\n/\r/gr,
	'a byte-order mark' => "\xef\xbb\xbf" . $file =~ s/^;.*\n//r,
	'no last line break' => $file =~ s/\n$//r,
	'upper case' => $file =~ s/^([\w.]+ =|\[defaults\])|(ordering_key|min|true)$/\U$&/gmr,
	'indented lines' => $file =~ s/^/ \t/gmr,
	'stray spaces' => $file =~ s/$/  /gmr =~ s/\[(\w+)\]/[ $1 ]/gr =~ s/1min/1 min/r,
	'no-break spaces' => $file =~ s/ = /\xc2\xa0=\xc2\xa0/gr,
	'no spaces' => $file =~ s/ = /=/gr,
	'colons' => $file =~ s/ = /: /gr,
	'dashes' => $file =~ s/^(from|to)_/$1-/gmr,
	'quotes' => $file =~ s/ = (.*)/ = "$1"/gr,
	'; comments' => $file =~ s/(.)$/$1 ; note/gmr,
	'# comments' => $file =~ s/(.)$/$1  # note/gmr,
	'a long line' => $file =~ s/#top/'x' x 5000/er,
	'[defaults] last' => $file =~ s/(.*?\n\n)(.*)/$2$1/sr);
is(check($saved_as{$_}), $routes, "saved with $_") for sort keys %saved_as;
like(check($file =~ s/= a$/= a\$\${b}/mr), qr/queue "a\$\{b\}"/, '$${ is literal');

my $hook = "[r]\nfrom_queue = q\nto_url = http://127.0.0.1:$port/\n";
my $customers = "[r]\nfrom_queue = q\nto_endpoints = true\n";
my $kafka = "[r]\nfrom_queue = q\nto_kafka = t\n";
for (
	[ '', ': the file has no routes' ],
	[ encode('UTF-16', $file), ':1: the file holds NUL bytes' ],
	[ "from_queue = q\n", ':1: from_queue needs a heading' ],
	[ "[r\n", ':1: a heading must be' ],
	[ "[r]\n", ':1: [r] needs one of from_queue' ],
	[ "[r]\nfrom_queue = q\n", ':1: [r] needs one of to_kafka' ],
	[ "[r]\nfrom_queue = q\nto_queue = p\n", ':1: [r] needs to_database' ],
	[ "[r]\nfrom_kafka = q\nto_kafka = p\n", ':1: from_kafka needs to_queue' ],
	[ "[defaults]\nto_queue = q\n", ':2: to_queue belongs in a route' ],
	[ $hook =~ s/= q/= caf\xe9/r, ':2: from_queue is not UTF-8' ],
	[ $hook =~ s/http:/ftp:/r, ':3: to_url must start with https://' ],
	[ $hook =~ s{//}{//me:hush\@ }r, ':3: to_url is not a URL' ],
	[ "$hook\[R]\n", ':4: [R] is already on line 1' ],
	[ "${hook}to_queue = p", ':4: a route takes only one of' ],
	[ "${hook}FROM_QUEUE = p", ':4: FROM_QUEUE is already set on line 2' ],
	[ "${hook}tiemout = 1s", ':4: there is no setting named "tiemout"' ],
	[ "${hook}remember = 1s", ':4: remember does not apply' ],
	[ "${hook}hush", ':4: expected name = value' ],
	[ "${hook}whsec_hushhushhushhushhushhushhushhushhushhushhus=", ':4: expected name = value' ],
	[ "${hook}database postgresql://me:hush\@h/d", ':4: there is no setting named' ],
	[ "${hook}timeout =", ':4: timeout has no value' ],
	[ "${hook}timeout = 10", ':4: timeout must be a whole number with a unit' ],
	[ "${hook}timeout = 1.5s", ':4: timeout must be a whole number with a unit' ],
	[ "${hook}lease = 500ms", ':4: lease must be' ],
	[ "${hook}max_in_flight = 0", ':4: max_in_flight must be' ],
	[ "${hook}max_in_flight = 1,000", ':4: max_in_flight must be' ],
	[ "${hook}body = xml", ':4: body must be one of: payload, envelope' ],
	[ "${hook}retry_on = 404, 7xx", ':4: retry_on must be' ],
	[ "${hook}retry_on = except 410", ':4: retry_on must be' ],
	[ "${hook}retry_on = 4xx except", ':4: retry_on must be' ],
	[ "${hook}secret = hush", ':4: secret must be' ],
	[ "${hook}secret = \"hush ; hush\"", ':4: the value of secret opens a quote' ],
	[ "${hook}secret = \${NO_SUCH}", ':4: the environment variable NO_SUCH is unset' ],
	[ "${hook}secret = \${hush", ':4: "${" must be followed' ],
	[ "${hook}header.X = \${BROKEN}", ':4: the value of header.X holds a line break' ],
	[ "${hook}header.Content-Length = 1", ':4: the relay sets the header' ],
	[ "${hook}forward_headers = a, Host", ':4: the relay sets the header Host' ],
	[ "${hook}ca_file = missing.pem", ':4: ca_file cannot be read' ],
	[ "${hook}database = password='hush", ':4: database is neither' ],
	[ "${hook}database = postgresql://me:hush%zz\@h/d", ':4: database is neither' ],
	[ "${hook}proxy = " . 'x' x 20_000, ':4: the line is over' ],
	[ "${hook}to_endpoints = true", ':4: a route takes only one of' ],
	[ "${hook}allow_http = true", ':4: allow_http does not apply' ],
	[ $customers =~ s/true/false/r, ':3: to_endpoints can only be true' ],
	[ "${customers}secret = \${SECRET}", ':4: secret does not apply' ],
	[ "${customers}retry_after = queue", ':4: retry_after does not apply' ],
	[ "${customers}allow_http = maybe", ':4: allow_http must be one of: true, false' ],
	[ "${customers}allow_networks = ::1, localhost", ':4: allow_networks: "localhost" is not a network' ],
	[ "${customers}allow_networks = 127.0.0.1/8", ':4: allow_networks: "127.0.0.1/8" has bits set' ],
	[ $kafka, ':1: [r] needs kafka.bootstrap.servers' ],
	[ $file =~ s/kafka.group.id/;/r, ':11: [in] needs kafka.group.id' ],
	[ $kafka =~ s/= t/= a, b/r, ':3: to_kafka must be one Kafka topic' ],
	[ "${kafka}linger.ms = 1", ':4: there is no setting named "linger.ms"; librdkafka' ],
	[ "${kafka}kafka.sasl.pasword = hush", ':4: No such configuration property' ],
	[ "${kafka}kafka.message.timeout.ms = 5min", ':4: kafka.message.timeout.ms must be a plain number' ],
	[ "${kafka}kafka.linger.ms = 0,5", ':4: kafka.linger.ms must be a plain number' ],
	[ "${kafka}kafka.batch.size = 1.000.000", ':4: kafka.batch.size must be a plain number' ],
	[ "${kafka}kafka.retries = 1e3", ':4: kafka.retries must be a plain number' ],
	[ "${kafka}kafka.retries = 010", ':4: kafka.retries must be a plain number' ],
	[ "${kafka}kafka.request.required.acks = 0", ':4: kafka.request.required.acks cannot' ],
	[ "${kafka}kafka.delivery.report.only.error = 1", ':4: kafka.delivery.report.only.error can' ])
{
	my ($content, $message) = @$_;
	like(check($content), qr/^(?!.*hush)78 retry_queue_relay: FILE\Q$message\E/s,
		"refused, with no secret shown$message");
}

note 'Kafka properties together';
my $servers = "kafka.bootstrap.servers = 127.0.0.1:$port\n";
my $producer = $kafka . $servers;
my $consumer = "[r]\nfrom_kafka = t\nto_queue = q\nkafka.group.id = g\n$servers";

sub with_properties
{
	my ($route, $properties) = @_;
	return check($route . join '', map { "kafka.$_\n" } split ' ', $properties);
}

for (
	[ $producer, 'acks=1 enable.idempotence=true', 'acks' ],
	[ $producer, 'acks=1 enable.gapless.guarantee=true', 'gapless' ],
	[ $producer, 'linger.ms=100 message.timeout.ms=50', 'linger.ms' ],
	[ $producer, 'security.protocol=ssl ssl.ca.location=missing.pem', 'ssl.ca.location' ],
	[ $producer, 'security.protocol=sasl_plaintext sasl.mechanism=SCRAM sasl.password=hush', 'SASL' ],
	[ $consumer, 'message.max.bytes=5000000 fetch.max.bytes=2097152', 'fetch.max.bytes' ],
	[ $consumer, 'max.poll.interval.ms=1000', 'session.timeout.ms' ],
	[ $consumer, 'partition.assignment.strategy=range,cooperative-sticky', 'assignors' ])
{
	my ($route, $properties, $cause) = @$_;
	like(with_properties($route, $properties), qr/^(?!.*hush)78 .*FILE:1: librdkafka refuses.*\Q$cause\E/s,
		"--check refuses $properties");
}
like(with_properties($producer, $_), qr/^0 .*the producer is not idempotent/, "idempotence yields to $_")
  for qw(acks=1 request.required.acks=1 retries=0 max.in.flight=10);
like(with_properties($consumer, $_), qr/^0 \[r\]/, "the size of a fetch yields to $_")
  for qw(message.max.bytes=100000000 receive.message.max.bytes=1500000);
like(with_properties($producer, $_), qr/^0 \[r\]/, "$_ is taken as it is meant")
  for qw(linger.ms=0.50 message.timeout.ms=45000ms acks=-1 client.id=007x socket.keepalive.enable=1);

my $login = new_file();
like(with_properties($producer, "security.protocol=sasl_plaintext sasl.mechanism=OAUTHBEARER
	sasl.oauthbearer.method=oidc sasl.oauthbearer.client.id=a sasl.oauthbearer.client.secret=b
	sasl.oauthbearer.token.endpoint.url=http://127.0.0.1:$port/"),
	qr/^0 \[r\]|not supported in this build/, 'a route with a token endpoint is checked');
like(check("${producer}kafka.security.protocol = sasl_plaintext\nkafka.sasl.kerberos.kinit.cmd = rm $login"),
	qr/^0 \[r\]/, 'and one with Kerberos');
ok(-e $login && !IO::Select->new($listener)->can_read(0), 'without logging in or connecting');

local @ENV{qw(WEBHOOK_SECRET KAFKA_PASSWORD)} = ($ENV{SECRET}, 'hush');
my @examples = glob 'examples/*/*.ini';
cmp_ok(scalar @examples, '>=', 3, 'there are examples');
like(relay('--check', '--config', $_), qr/^0 \[/, "$_ is valid") for @examples;

done_testing();
