#!/usr/bin/perl
#
# Queue to webhook: what is sent, and what each answer means.

use strict;
use warnings;
use lib 'test/relay/lib';

use Digest::SHA  qw(hmac_sha256);
use JSON::XS     qw(decode_json);
use MIME::Base64 qw(encode_base64);
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql);
use Test::More;

start_server();
my $endpoint = Relay::Endpoint->start;
my $url = $endpoint->url;

sub create_queues
{
	my @names = @_;
	sql("SELECT create_queue('$_', backoff => fixed_backoff('50ms'))") for @names;
	return;
}

# The state, attempts and error codes of each job, by its payload's "replies".
sub outcomes
{
	my ($queue) = @_;
	return {
		map { split /=/ } split /\n/, sql(
			"SELECT format('%s=%s %s %s', payload->'replies', state, attempts,
			        (SELECT string_agg(sqlstate, ',' ORDER BY at) FROM job_events WHERE job_id = id))
			   FROM jobs WHERE queue = '$queue'")
	};
}

sub enqueue_replies
{
	my ($queue, @lists) = @_;
	return sql(join '', map { "SELECT enqueue('$queue', '{\"replies\": $_}');" } @lists);
}

note 'signing';
{
	my @keys = ('a secret of thirty-two bytes, ok', 'the secret that came before');
	local $ENV{SECRETS} = join ' ', map { 'whsec_' . encode_base64($_, '') } @keys;
	create_queues('signed', 'wrapped');
	sql(
		qq{SELECT enqueue('signed', '{"replies": [500], "text": "\xc3\xa9"}',
		                  headers => '{"traceparent": "00-ab", "private": "x"}');
		   SELECT create_topic('orders'), subscribe('wrapped', 'orders');
		   SELECT publish('orders', '{"replies": [500]}', 'r1', message_id => 'a.b c')});
	my $relay = Relay::Process->start(<<"END");
secret = \${SECRETS}
[signed]
from_queue = signed
to_url = $url/signed
header.Authorization = Bearer token
[wrapped]
from_queue = wrapped
to_url = $url/wrapped
body = envelope
END
	wait_for_jobs($_, 'done', 1) for 'signed', 'wrapped';

	for my $request ($endpoint->requests)
	{
		my ($id, $time, $signature) =
		  @{ $request->{headers} }{qw(webhook-id webhook-timestamp webhook-signature)};
		my $content = "$id.$time.$request->{body}";
		is($signature, join(' ', map { 'v1,' . encode_base64(hmac_sha256($content, $_), '') } @keys),
			'a signature for each secret');
		cmp_ok(abs($time - $request->{time}), '<', 300, 'the timestamp is in seconds, and current');
	}

	my ($first, $retry) = $endpoint->requests(qr{/signed});
	is($first->{request}, 'POST /signed HTTP/1.1', 'a POST to the URL');
	is($first->{body}, qq{{"text": "\xc3\xa9", "replies": [500]}}, 'the body is the payload');
	is_deeply(
		[ @{ $first->{headers} }{qw(content-type authorization traceparent private)} ],
		[ 'application/json', 'Bearer token', '00-ab', undef ],
		"the route's headers are sent, and of the job's only those listed");
	like($first->{headers}{'webhook-id'}, qr/^job_\d+_[0-9a-f]{16}$/, 'a job gets an id');
	is($retry->{headers}{'webhook-id'}, $first->{headers}{'webhook-id'}, 'which its retry keeps');

	my ($wrapped) = $endpoint->requests(qr{/wrapped});
	is($wrapped->{headers}{'webhook-id'}, 'a%2Eb%20c', 'a message keeps its id, without dots');
	is_deeply(
		decode_json($wrapped->{body}),
		decode_json(sql("SELECT envelope(id) FROM jobs WHERE queue = 'wrapped'")),
		'the body can be the envelope');
	is($relay->stop, 0, 'a clean exit');
}

note 'statuses';
{
	create_queues('usual', 'custom', 'excepted', 'later', 'paused');
	sql(q{SELECT enqueue('paused', '{"replies": [[503, "Retry-After: 600"]]}', tenant => 't')});
	enqueue_replies('usual', map { "[$_]" } 200, 204, 301, 400, 401, 404, 408, 410, 429, 500, 503);
	enqueue_replies('custom', map { "[$_]" } 200, 404, 409, 500);
	enqueue_replies('excepted', map { "[$_]" } 410, 422, 501, 502);
	enqueue_replies('later', map { qq{[[429, "Retry-After: $_"]]} } 600,
		'Fri, 01 Jan 2100 00:00:00 GMT');
	my $relay = Relay::Process->start(<<"END");
[usual]
from_queue = usual
to_url = $url
[custom]
from_queue = custom
to_url = $url
done_on = 2xx, 409
retry_on = 404
[excepted]
from_queue = excepted
to_url = $url
retry_on = 4xx, 5xx except 422, 501
[later]
from_queue = later
to_url = $url
max_retry_after = 1h
[paused]
from_queue = paused
to_url = $url
retry_after = queue
END
	wait_for_sql(
		"SELECT bool_and(CASE WHEN queue IN ('later', 'paused') THEN state = 'retrying'
		                      ELSE state IN ('done', 'dead') END) FROM jobs");
	is_deeply(
		outcomes('usual'),
		{
			(map { ("[$_]" => 'done 1 ') } 200, 204),
			(map { ("[$_]" => "done 2 HT$_") } 301, 400, 401, 404, 408, 429, 500, 503),
			'[410]' => 'dead 1 HT410'
		},
		'2xx is done, 410 is dead, and the rest is retried');
	is_deeply(
		outcomes('excepted'),
		{ (map { ("[$_]" => "done 2 HT$_") } 410, 502), map { ("[$_]" => "dead 1 HT$_") } 422, 501 },
		'a list of statuses can have exceptions');
	is_deeply(
		outcomes('custom'),
		{
			'[200]' => 'done 1 ',
			'[409]' => 'done 1 ',
			'[404]' => 'done 2 HT404',
			'[500]' => 'dead 1 HT500'
		},
		'the route can change that');

	my ($seconds, $date) = split /\n/,
	  sql("SELECT extract(epoch FROM run_at - updated_at) FROM jobs WHERE queue = 'later' ORDER BY id");
	ok($seconds > 590 && $seconds < 670, "Retry-After in seconds is honoured ($seconds)");
	ok($date > 3590 && $date < 3970, "and as a date, up to max_retry_after ($date)");
	is(sql("SELECT string_agg(name, ',') FROM queues WHERE paused_until > now() + '5 min'"),
		'paused', 'retry_after = queue pauses the queue');

	sql(q{SELECT enqueue('later', '{"replies": [[503, "Retry-After: 600"]]}', tenant => 't')});
	wait_for_jobs('later', 'retrying', 3);
	is(sql("SELECT queue FROM tenants WHERE paused_until > now() + '5 min'"),
		'later', 'by default it holds the tenant of a job that has one');
	is( sql("SELECT result->'status', jsonb_typeof(result->'duration_ms') FROM jobs
		      WHERE queue = 'custom' AND payload->'replies' = '[409]'"),
		'409|number', "a job's result has the status and the time");
}

note 'TLS';
{
	my %pem;
	@pem{qw(certificate key)} = Relay::Endpoint::certificate('IP:127.0.0.1');
	@pem{qw(other_certificate other_key)} = Relay::Endpoint::certificate('DNS:other.invalid');
	my $secure = Relay::Endpoint->start(@pem{qw(certificate key)});
	my $other = Relay::Endpoint->start(@pem{qw(other_certificate other_key)});

	sql("SELECT create_queue('$_', max_attempts => 1); SELECT enqueue('$_')")
	  for qw(trusted untrusted misnamed);
	my $relay = Relay::Process->start(<<"END");
[trusted]
from_queue = trusted
to_url = ${\ $secure->url}
ca_file = $pem{certificate}
[untrusted]
from_queue = untrusted
to_url = ${\ $secure->url}
[misnamed]
from_queue = misnamed
to_url = ${\ $other->url}
ca_file = $pem{other_certificate}
END
	wait_for_jobs('trusted', 'done', 1);
	wait_for_jobs($_, 'dead', 1) for qw(untrusted misnamed);
	is(scalar $secure->requests, 1, 'only the route that trusts the certificate sends');
	is(scalar $other->requests, 0, 'and none to a certificate for another name');
	like(sql("SELECT last_error FROM jobs WHERE queue = '$_'"), qr/certificate/, "$_: the cause")
	  for qw(untrusted misnamed);
}

note 'outbound-url';
{
	my $intended = Relay::Endpoint->start;
	my $other = Relay::Endpoint->start;
	my $elsewhere = $other->url;
	my $host = $elsewhere =~ s{.*/}{}r;
	my $database = Relay::Test::server()->connstr('postgres');
	local @ENV{qw(http_proxy ALL_PROXY)} = ($elsewhere) x 2;
	local $ENV{SECRET} = 'whsec_' . 'hush' x 8;

	create_queues('guarded', 'proxied');
	sql(
		qq{SELECT enqueue('guarded', '{"url": "$elsewhere", "to_url": "$elsewhere"}',
		       headers => '{"Host": "$host", "to_url": "$elsewhere", "webhook-id": "forged",
		                    "traceparent": "a\\r\\nX-Split: 1", "tracestate\\r\\nX-Split": "1"}')});
	enqueue_replies('guarded', map { qq{[[$_, "Location: $elsewhere/"]]} } 302, 307);
	enqueue_replies('guarded', '["reset", [410, "X-Echo: hush"]]');
	my $relay = Relay::Process->start(<<"END");
[guarded]
database = $database password=hush
from_queue = guarded
to_url = ${\ ($intended->url =~ s{//}{//me:hush@}r)}/hush?token=hush
header.X-Token = hush
secret = \${SECRET}
END
	wait_for_jobs('guarded', 'dead', 1);
	wait_for_jobs('guarded', 'done', 3);
	$relay->stop;
	is(scalar $other->requests, 0, 'outbound-url: no payload, header, redirect or proxy variable diverts');

	my $headers = ($intended->requests(qr/to_url/))[0]{headers};
	is($headers->{traceparent}, 'a%0D%0AX-Split: 1', 'outbound-url: a line break is escaped');
	is_deeply([ grep { /split|to_url/i } keys %$headers ], [], 'outbound-url: no header is split');
	isnt($headers->{host}, $host, "outbound-url: Host is not the job's");
	isnt($headers->{'webhook-id'}, 'forged', 'outbound-url: nor is webhook-id');
	like($relay->output, qr/is dead \(HT/, 'failures are logged');
	unlike($relay->output . sql('SELECT message FROM job_events'),
		qr/hush/, 'outbound-url: no secret is logged or stored');

	sql("SELECT enqueue('proxied')");
	$relay = Relay::Process->start(
		"[proxied]\nfrom_queue = proxied\nto_url = $url/via\nproxy = $elsewhere");
	wait_for_jobs('proxied', 'done', 1);
	is(($other->requests)[0]{request}, "POST $url/via HTTP/1.1", 'a proxy in the file is used');
}

done_testing();
