#!/usr/bin/perl
#
# A route to the endpoints of tenants: what is sent where, and what a sick
# endpoint can do to the others.

use strict;
use warnings;
use lib 'test/relay/lib';

use Digest::SHA  qw(hmac_sha256);
use IO::Socket::INET;
use List::Util   qw(max);
use MIME::Base64 qw(decode_base64 encode_base64);
use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql);
use Test::More;

my $server = start_server();
my $mock = Relay::Endpoint->start;
my $url = $mock->url;

# Makes a queue and returns its route, whose role may do nothing but consume.
sub new_route
{
	my ($queue, @settings) = @_;

	sql("SELECT create_queue('$queue', backoff => fixed_backoff('1h')), grant_queue('$queue', 'relay', 'consume')");
	return join "\n", "[$queue]", "from_queue = $queue", 'to_endpoints = true', 'allow_http = true',
	  'allow_networks = 127.0.0.0/8', 'database = ' . $server->connstr('postgres') . ' user=relay',
	  @settings, '';
}

sub send_to
{
	my ($queue, $tenant, $replies, $count) = @_;
	return sql(
		qq{SELECT enqueue('$queue', '{"replies": [${\ ($replies // '')}]}', tenant => '$tenant')
		     FROM generate_series(1, ${\ ($count // 1)})});
}

sub signatures_are
{
	my ($request, $secrets, $name) = @_;
	my $headers = $request->{headers};
	my $content = "$headers->{'webhook-id'}.$headers->{'webhook-timestamp'}.$request->{body}";

	return is($headers->{'webhook-signature'},
		join(' ', map { 'v1,' . encode_base64(hmac_sha256($content, decode_base64(s/^whsec_//r)), '') } @$secrets),
		$name);
}

sub job
{
	my ($id, $columns) = @_;
	return sql("SELECT $columns FROM jobs WHERE id = $id");
}

sub wait_for_job
{
	my ($id, $state) = @_;
	return wait_for_sql("SELECT state = '$state' FROM jobs WHERE id = $id");
}

sql('CREATE ROLE relay LOGIN');
my $relay = Relay::Process->start(
	join '',
	"header.X-Partner = token\nsecret = whsec_${\ ('A' x 44)}\nretry_after = queue\ntimeout = 1h\n",
	new_route('hooks', 'header.X-Route = route', 'header.X-Both = route'),
	new_route('sick'));

note 'before the first endpoint';
wait_for_sql("SELECT bool_and(to_endpoints) FROM queues");
my $early = send_to('hooks', 'a');
my $ownerless = sql("SELECT enqueue('hooks')");
like(sql("SELECT explain_job($early)"), qr/no endpoint/, 'the route alone makes the queue hold a tenant');

note 'what is sent';
my %secrets = (
	a => sql(qq{SELECT set_endpoint('hooks', 'a', '$url/a', headers => '{"X-Own": "a: 1", "x-both": "a"}')}),
	b => sql("SELECT set_endpoint('hooks', 'b', '$url/b')"));
wait_for_job($early, 'done');
wait_for_job(send_to('hooks', 'b', 204), 'done');
my %sent = map { $_ => $mock->requests(qr{POST /$_ }) } qw(a b);
signatures_are($sent{$_}, [ $secrets{$_} ], "$_ is signed with its own secret alone") for qw(a b);
is_deeply([ map { [ @{ $sent{$_}{headers} }{qw(x-own x-both x-route x-partner)} ] } qw(a b) ],
	[ [ 'a: 1', 'a', 'route', undef ], [ undef, 'route', 'route', undef ] ],
	"each gets its own headers and the route's, but none from [defaults]");
like(sql("SELECT string_agg(attempts || ' ' || result, ';' ORDER BY id) FROM jobs WHERE state = 'done'"),
	qr/^1 \{"status": 200, "duration_ms": \d+\};1 \{"status": 204, "duration_ms": \d+\}$/,
	'the result has the status and the time, and being held cost no attempt');
is(job($ownerless, 'state, attempts'), 'ready|0', 'a job with no tenant stays');

note 'changes';
{
	# The job commits with the change, which leaves a cache no time to catch up.
	my ($secret, $id) = split /[|]/, sql(
		"SELECT rotate_secret('hooks', 'a'), enqueue('hooks', tenant => 'a'),
		        set_endpoint('hooks', 'a', '$url/moved', headers => '{}')");
	wait_for_job($id, 'done');
	my ($moved) = $mock->requests(qr{/moved});
	signatures_are($moved, [ $secret, $secrets{a} ], 'the very next job has the new URL and both secrets');
	is($moved->{headers}{'x-own'}, undef, 'and the new headers');

	sql("SELECT drop_endpoint('hooks', 'a')");
	$id = send_to('hooks', 'a');
	wait_for_job(send_to('hooks', 'b'), 'done');
	is(job($id, 'state, attempts'), 'ready|0', 'the jobs of a dropped endpoint stay');

	sql("SELECT alter_queue('hooks', to_endpoints => false)");
	wait_for_sql("SELECT to_endpoints FROM queues WHERE name = 'hooks'");
	wait_for_sql("SELECT count(*) = 0 FROM jobs WHERE state = 'running'");
	is(job($id, 'attempts'), 0, 'a route turns the option on again, at no cost to the jobs');
}

note 'Retry-After and 410';
{
	sql("SELECT set_endpoint('hooks', t, '$url/' || t) FROM unnest('{busy,gone}'::text[]) t");
	wait_for_job(send_to('hooks', 'busy', '[429, "Retry-After: 600"]'), 'retrying');
	my $gone = send_to('hooks', 'gone', 410);
	wait_for_job($gone, 'retrying');
	my @later = map { send_to('hooks', $_) } qw(busy gone);
	wait_for_job(send_to('hooks', 'b'), 'done');
	is(job($_, 'state, attempts'), 'ready|0', "that tenant's next job is held, and others go on") for @later;
	is(sql("SELECT tenant FROM tenants WHERE paused_until BETWEEN now() + '9 min' AND now() + '11 min'"),
		'busy', 'for as long as Retry-After says');
	is(sql("SELECT state, last_failure_code FROM endpoints WHERE tenant = 'gone'"),
		'disabled|HT410', '410 disables the endpoint');

	sql("SELECT set_endpoint('hooks', 'gone', NULL), reschedule($gone, now())");
	wait_for_job($_, 'done') for $gone, $later[1];
}

note 'a response that quotes the request';
{
	my $token = 'Zq7Xw9Kp2Vb4Nm6Tr8Yh';
	my $login = $url =~ s{//}{//me:p%40ssW0rd@}r;

	sql(qq{SELECT set_endpoint('hooks', 'echo', '$url/', headers => '{"Authorization": "Bearer $token", "X-Pin": "k9z",
		           "X-Version": "1", "X-Part": "web", "Content-Type": "application/json"}'),
		   set_endpoint('hooks', 'login', '$login/')});
	my @ids = (send_to('hooks', 'echo', '"echo"'), send_to('hooks', 'echo', '"echo_cut"'),
		send_to('hooks', 'login', '"echo"'));
	wait_for_job($_, 'retrying') for @ids;
	my ($whole, $cut, $basic) = map { sql("SELECT message FROM job_events WHERE job_id = $_") } @ids;
	like($whole, qr/Authorization: \*{6} \*{20}\s/, "a header's value is blanked out of the error");
	like($whole, qr/X-Pin: \*{3}\s/, 'also a short one');
	like($whole, qr{HTTP/1\.1.*application/json.*webhook-id}s, 'but not the words around, or a media type');
	like($cut, qr/\*{6} \*{5}$/, 'or cut off');
	like($basic, qr/Authorization: Basic \*+\s/, "and so is the URL's password");
	unlike($relay->output, qr/$token|ssW0rd|whsec/, 'none is logged');
}

note 'slow and dead endpoints';
{
	my $slow = Relay::Endpoint->start;
	my $dead = Relay::Endpoint->down;

	sql("SELECT set_endpoint('sick', 'slow' || n, '${\ $slow->url}') FROM generate_series(1, 20) n;
		 SELECT set_endpoint('sick', 'dead', '${\ $dead->url}'), set_endpoint('sick', 'well', '$url/well')");
	sql(q{SELECT count(enqueue('sick', '{"replies": ["hang"]}', tenant => 'slow' || n % 20 + 1))
		    FROM generate_series(1, 3000) n});
	send_to('sick', 'dead', '', 200);
	$slow->wait_for_requests(160);
	send_to('sick', 'well', '', 200);
	wait_for_jobs('sick', 'done', 200);
	is(scalar $slow->requests, 160, 'each slow endpoint has 8 requests, and a healthy one is served meanwhile');
	cmp_ok(sql("SELECT count(*) FROM jobs WHERE tenant = 'dead' AND attempts > 0"),
		'<=', 16, "few of a dead endpoint's jobs spend an attempt");
	sql("SELECT purge('sick', 'ready')");
	$slow->command('open');
}

note 'endpoints that hang on large jobs';
{
	my $deaf = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 50) or die "listen: $!\n";

	sql("SELECT set_endpoint('sick', 'deaf' || n, 'http://127.0.0.1:${\ $deaf->sockport}') FROM generate_series(1, 3) n;
		 SELECT enqueue('sick', to_jsonb(repeat('x', 7000000)), tenant => 'deaf' || n % 3 + 1) FROM generate_series(1, 24) n");
	wait_for_sql("SELECT count(*) = 24 FROM jobs WHERE tenant LIKE 'deaf%' AND state = 'running'");
	my $id = send_to('sick', 'well');
	wait_for_job($id, 'done');
	is(job($id, 'attempts'), 1, "hold more than the route's usual bytes, and others still pass");

	sql("SELECT drop_queue('sick', force => true)");
}
is($relay->stop, 0, 'a clean exit, also when requests fail whose queue has been dropped');

note 'idle connections';
for my $limit (5, 1000)
{
	my $counter = Relay::Endpoint->start;
	my $queue = "idle_$limit";
	my $route = new_route($queue, 'max_in_flight = 2', "max_idle_connections = $limit");

	sql("SELECT set_endpoint('$queue', n::text, '${\ $counter->url}') FROM generate_series(1, 40) n;
		 SELECT enqueue('$queue', tenant => (n % 40 + 1)::text) FROM generate_series(1, 200) n");
	$relay = Relay::Process->start($route);
	wait_for_jobs($queue, 'done', 200);
	my $most = max(map { $_->{connections} } $counter->requests);
	ok($limit == 5 ? $most <= 12 : $most >= 30 && $most <= 80, "with a limit of $limit, $most stay open");
}

done_testing();
