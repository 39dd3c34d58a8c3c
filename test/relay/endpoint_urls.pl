#!/usr/bin/perl
#
# Where an endpoint's URL can lead.  Every URL here is of loopback, which is not
# public; address.pl has the other ranges.

use strict;
use warnings;
use lib 'test/relay/lib';

use Cwd qw(abs_path);
use IO::Select;
use IO::Socket::INET;
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_sql wait_for_jobs);
use Test::More;

start_server();
my @loopback = ('allow_networks = 127.0.0.1');
my @open = (@loopback, 'allow_http = true');

sub new_route
{
	my ($queue, @settings) = @_;

	sql("SELECT create_queue('$queue', max_attempts => 1)");
	return join "\n", "[$queue]", "from_queue = $queue", 'to_endpoints = true', @settings, '';
}

# Gives a tenant that URL and a job, and returns how the job ends.
sub deliver
{
	my ($queue, $url, $replies) = @_;
	my $id = sql(
		qq{SELECT enqueue('$queue', '{"replies": [${\ ($replies // '')}]}', tenant => 't')
		     FROM set_endpoint('$queue', 't', '$url')});

	wait_for_sql("SELECT state IN ('done', 'dead') FROM jobs WHERE id = $id");
	return sql("SELECT coalesce(min(sqlstate || ' ' || message), 'done') FROM job_events WHERE job_id = $id");
}

my $refused = qr/^HT002 .* address (?:127\.0\.0\.\d|::1) is loopback.* allow_networks/;
my ($certificate, $key) = Relay::Endpoint::certificate('IP:127.0.0.1,DNS:localhost');
my $secure = Relay::Endpoint->start($certificate, $key);
my $plain = Relay::Endpoint->start;
my $proxy = Relay::Endpoint->start;

# No connection may ever reach this.
my $bait = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 50) or die "listen: $!\n";
my $port = $bait->sockport;
my @spellings = qw(127.0.0.1 localhost LOCALHOST a.localhost 127.1 2130706433 0x7f.1 0177.0.0.1
  [::1] [::ffff:127.0.0.1] [::ffff:7f00:1] me:pw@127.0.0.1);

local @ENV{qw(http_proxy https_proxy HTTPS_PROXY ALL_PROXY)} = ("http://127.0.0.1:$port") x 4;
my $relay = Relay::Process->start(
	join '',
	"ca_file = $certificate\nproxy = http://127.0.0.1:$port\n",
	new_route('strict'),
	new_route('http_only', 'allow_http = true'),
	new_route('loopback', @loopback),
	new_route('other_network', 'allow_networks = 127.0.0.2/31, ::1'),
	new_route('open', @open),
	new_route('proxied', 'allow_http = true', 'proxy = ' . $proxy->url),
	new_route('open_proxied', @open, 'proxy = ' . $proxy->url));

note 'by default';
like(deliver('strict', "https://$_:$port/"), $refused, "$_ is refused") for @spellings;
like(deliver('loopback', "$_://127.0.0.1:$port/"), qr/^HT002 .*not https.*allow_http/, "so is $_")
  for qw(http HTTP);
like(deliver('http_only', "http://127.0.0.1:$port/"), $refused, 'allow_http allows no address');
like(deliver('other_network', "https://127.0.0.1:$port/"), $refused, 'nor does another network');

note 'allowed';
is(deliver('loopback', $secure->url), 'done', 'an allowed address gets https');
is(deliver('loopback', $secure->url =~ s/127.0.0.1/localhost/r),
	'done', 'also by a name that has a refused address too');
like(deliver('loopback', Relay::Endpoint->down->url =~ s/http:..127.0.0.1/https:\/\/localhost/r),
	qr/^HT001/, 'if that one is down, the refusal of the other is not blamed');
is(deliver('open', $plain->url), 'done', 'and http, if that is allowed');
like(deliver('strict', $secure->url), $refused, "another route's open connection is of no use");

note 'redirects';
like(deliver('open', $plain->url, qq{[$_, "Location: http://127.0.0.1:$port/"]}), qr/^HT$_/, "$_ is not followed")
  for 301, 307;
is(deliver('open', $plain->url, qq{[200, "Alt-Svc: h1=\\":$port\\"\\r\\nSet-Cookie: a=b"]}), 'done', 'Alt-Svc');
is(deliver('open', $plain->url), 'done', 'does not move the next request');
is(($plain->requests)[-1]{headers}{cookie}, undef, 'and a cookie does not come back');

note 'other schemes, which set_endpoint would not store';
for my $scheme (qw(ftp gopher dict))
{
	sql("UPDATE endpoint SET url = '$scheme://127.0.0.1:$port/'; SELECT enqueue('open', '\"$scheme\"', tenant => 't')");
	wait_for_sql("SELECT state = 'dead' FROM jobs WHERE payload = '\"$scheme\"'");
	like(sql("SELECT last_error FROM jobs WHERE payload = '\"$scheme\"'"), qr/Protocol "$scheme"/, "$scheme is refused");
}

note 'through a proxy';
like(deliver('proxied', "http://$_:$port/"), $refused, "$_ is refused") for @spellings;
is(scalar $proxy->requests, 0, 'without asking the proxy');
is(deliver('open_proxied', "http://127.0.0.1:$port/"), 'done', 'an allowed address');
is(($proxy->requests)[0]{request}, "POST http://127.0.0.1:$port/ HTTP/1.1", 'goes through it');

ok(!IO::Select->new($bait)->can_read(0),
	'nothing has connected to a refused URL, or to a proxy from the environment or [defaults]');
is($relay->stop, 0, 'a clean exit');

note 'a name that is never resolved';
$relay = Relay::Process->start(new_route('lookup', @open, 'timeout = 2s'),
	'env', 'LD_PRELOAD=' . abs_path('build/relay/slow_lookup.so'));
$relay->wait_for_log(qr/slow_lookup is loaded/);
my $outcome = deliver('lookup', $plain->url =~ s/127.0.0.1/localhost./r);
SKIP:
{
	skip 'this libcurl knows "localhost." without asking', 1 if $relay->output !~ /slow_lookup hangs/;
	like($outcome, qr/^HT001 .*Resolving timed out/, 'fails its request at the timeout');
}

# A stall may cost one request its 2 seconds.  The lookup, which never ends, would cost them all.
for (1 .. 3)
{
	$outcome = deliver('lookup', $plain->url);
	last if $outcome !~ /timed out|timeout/i;
}
is($outcome, 'done', 'and holds up no other');
is($relay->stop, 0, 'nor the exit');

done_testing();
