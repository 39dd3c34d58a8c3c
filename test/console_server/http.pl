#!/usr/bin/perl
#
# The guards of the HTTP server, TLS, and the command line.

use strict;
use warnings FATAL => 'all';

use Console;
use File::Temp qw(tempdir);
use IPC::Run ();
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = Console::launch_node();

$node->scenario(
	'pages' => sub {
		my ($db) = @_;
		my $console = Console->start($db);

		like($console->request(GET => '/?x=1')->body, qr/<title>test/, 'the root is index.html');
		is($console->request(GET => '/parts/part.css')->header('Content-Type'), 'text/css; charset=utf-8', 'a file has its type');
		is($console->request(GET => '/linked.json')->json->{outside}, 'pages', 'a link is followed');
		is($console->request(HEAD => '/')->body, '', 'HEAD has no body');
		is($console->request(GET => $_)->status, 404, "$_ is not served")
		  for qw(/../outside.json /parts/../../outside.json /%2e%2e/outside.json /parts%2f..%2f..%2foutside.json
		  /../statements/test.sql /notes.txt /parts /parts/ /missing.js /api/echo);
		is($console->request($_ => '/')->status, 404, "nor is $_") for qw(POST PUT OPTIONS TRACE);

		for my $path ('/', '/missing', '/session', '/healthz')
		{
			my $reply = $console->request(GET => $path);

			like($reply->header('Content-Security-Policy'), qr/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
				"$path has the policy");
			is_deeply([ map { $reply->header($_) } qw(X-Content-Type-Options Cache-Control Referrer-Policy) ],
				[qw(nosniff no-store same-origin)], 'and the other guards');
		}
	});

$node->scenario(
	'requests from other sites' => sub {
		my ($db) = @_;
		my $console = Console->start($db, arguments => [ '--allow-host', 'queues.example' ]);
		my ($session, $port) = ($console->sign_in('alice'), $console->port);

		is($console->request(GET => '/', Host => $_)->status, 200, "Host $_ is ours")
		  for "localhost:$port", 'LOCALHOST:9000', '[::1]:80', '127.0.0.9', 'Queues.Example';
		is($console->request(GET => '/', Host => $_)->outcome, '421 unknown_host', "Host \"$_\" is not")
		  for "other.example:$port", '127.0.0.1.other.example', 'localhost.other.example', 'queues.example.other',
		  'localhost@other.example', 'localhost:80:80', '[::1', '', 'x' x 300;
		is($console->raw("GET / HTTP/1.0\r\n\r\n")->status, 421, 'nor is none');
		is($console->attempt(alice => 'alice-secret', Host => 'other.example', Origin => 'http://other.example')->status,
			421, 'so a rebound name cannot sign in');

		is($console->call($session, echo => {}, Origin => "http://127.0.0.1:$port", 'Sec-Fetch-Site' => 'same-origin')->status,
			200, 'our own page may call');
		for ((map { [ Origin => $_ ] } 'http://other.example', 'null', 'http://127.0.0.1:1', "https://127.0.0.1:$port", 'http://queues.example:1'),
			map { [ 'Sec-Fetch-Site' => $_ ] } 'cross-site', 'same-site')
		{
			is_deeply(
				[
					map { $_->outcome } $console->call($session, note => { note => 'forged' }, @$_),
					$console->attempt(alice => 'alice-secret', @$_), $console->request(GET => '/metrics', @$_)
				],
				[ ('403 foreign_origin') x 3 ],
				"@$_ may not");
		}
		is($console->call($session, note => { note => 'forged' }, 'Content-Type' => $_)->status, 415, 'nor may a form')
		  for 'text/plain', 'text/plain; application/json', 'application/jsonx', 'application/x-www-form-urlencoded', undef;
		$db->returns('SELECT count(*) FROM notes', 0, 'nothing was written');
		is($console->call($session, echo => {}, 'Content-Type' => 'Application/JSON; charset=utf-8')->status, 200, 'a charset is fine');
		is($console->request(GET => '/', 'Sec-Fetch-Site' => 'cross-site')->status, 200, 'and so is a link to the console');

		$console = Console->start($db, arguments => [qw(--behind-tls-proxy --allow-host queues.example)]);
		is_deeply(
			[
				map { $console->attempt(alice => 'alice-secret', Origin => $_)->status } 'https://queues.example',
				'http://queues.example', 'https://other.example'
			],
			[ 200, 403, 403 ],
			'behind a proxy that rewrites Host, the origin must be a given name, over HTTPS');
	});

$node->scenario(
	'clients that misbehave' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $session = $console->sign_in('alice');

		isnt($console->request(GET => '/', Padding => 'x' x 40_000)->status, 200, 'headers are limited');

		my $request = "POST /api/echo HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer $session\r\n"
		  . "Content-Type: application/json\r\nContent-Length: 8\r\n\r\n{\"a\": 1}";
		for (1 .. 300)
		{
			my $bytes = $request;

			substr $bytes, rand length $bytes, rand 4, chr rand 256 for 0 .. rand 3;
			$console->raw($bytes)->hang_up;
		}
		is($console->call($session, 'echo')->status, 200, 'mangled requests do no harm');

		$db->sql('SELECT pg_advisory_lock(1)');
		my @slow = map { $console->raw($_) } '', "GET / HTTP/1.1\r\nHo", substr $request, 0, -3;
		my $patient = $console->call($session, wait_and_note => { note => 'x' });
		$db->await(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'}, 1);
		$console->advance(40);
		$_->add('x') for @slow;
		$console->advance(21);
		is_deeply([ map { $_->status } @slow ], [ 0, 0, 0 ], 'a request has a minute to come, however it trickles');
		$db->sql('SELECT pg_advisory_unlock(1)');
		is($patient->status, 200, 'but may wait longer for its answer');
	});

$node->scenario(
	'TLS' => sub {
		my ($db) = @_;
		my ($certificate, $key) = Console::certificate('localhost');
		my $console = Console->start($db, arguments => [ '--tls-cert', $certificate, '--tls-key', $key ]);
		my $health = "GET /healthz HTTP/1.0\r\nHost: localhost\r\n\r\n";
		my $session = $console->sign_in('alice');
		my $waiting = q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'advisory'};

		is($console->call($session, echo => {}, Origin => 'https://127.0.0.1:' . $console->port)->status, 200, 'statements run');
		is($console->raw($health, SSL_verify_mode => 1, SSL_ca_file => $certificate, SSL_verifycn_name => 'localhost')->status,
			200, 'the certificate is the one given');
		ok($console->raw($health, SSL_version => 'TLSv1_2'), 'TLS 1.2 is spoken');
		ok(!$console->raw($health, SSL_version => 'TLSv1_1', SSL_cipher_list => 'ALL:@SECLEVEL=0'), 'and nothing older');
		is(Exchange->new(IO::Socket::INET->new('127.0.0.1:' . $console->port), $health)->status, 0, 'nor plain HTTP');

		$db->sql('SELECT pg_advisory_lock(1)');
		my $exchange = $console->call($session, 'wait');
		$db->await($waiting, 1);
		$exchange->hang_up;
		$db->eventually($waiting, 0, 'a closed page cancels its read');
	});

$node->scenario(
	'the command line' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my ($certificate) = Console::certificate('localhost');
		my (undef, $other_key) = Console::certificate('localhost');
		my $twice = tempdir(CLEANUP => 1);

		mkdir "$twice/statements";
		append_to_file("$twice/statements/$_.sql", "-- read: same\r\nSELECT 1;\r\n") for 'a', 'b';
		for (
			[ 0, qr/^retry_queue_console \d/, '--version' ],
			[ 0, qr/--behind-tls-proxy/, '--help' ],
			[ 64, qr/unrecognized option/, '--nonsense' ],
			[ 64, qr/must follow --database/, 'shop' ],
			(map { [ 64, qr/takes HOST:PORT/, '--listen', $_ ] } '8480', ':8480', '::1:8480', 'localhost:65536', 'localhost:x'),
			[ 64, qr/beyond loopback/, '--listen', '0.0.0.0:0' ],
			[ 64, qr/no scheme or port/, '--allow-host', 'https://queues.example' ],
			[ 64, qr/go together/, '--tls-cert', $certificate ],
			[ 64, qr/invalid connection option "nonsense"/, '--database', 'nonsense=1' ],
			[ 64, qr/service/, '--database', 'service=missing' ],
			[ 78, qr/could not read "missing.key"/, '--tls-cert', $certificate, '--tls-key', 'missing.key' ],
			[ 78, qr/belong together/, '--tls-cert', $certificate, '--tls-key', $other_key ],
			[ 78, qr/--share names/, '--share', "$twice/missing" ],
			[ 78, qr/b.sql: there is already a statement "same"/, '--share', $twice ],
			[ 1, qr/already in use/, '--listen', '127.0.0.1:' . $console->port ])
		{
			my ($status, $message, @arguments) = @$_;
			local $ENV{ASAN_OPTIONS} = 'detect_leaks=0';

			IPC::Run::run(
				[ $Console::PROGRAM, '--database', $node->connstr('app'), '--listen', '127.0.0.1:0', '--share', $Console::SHARE, @arguments ],
				'>&', \my $output, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
			is($? >> 8, $status, "@arguments exits with $status");
			like($output, $message, 'and says why');
		}
	});

done_testing();
