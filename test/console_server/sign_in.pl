#!/usr/bin/perl
#
# Who gets a session, and how long it lasts.

use strict;
use warnings FATAL => 'all';

use Console;
use File::Temp qw(tempdir);
use MIME::Base64 qw(encode_base64);
use PostgreSQL::Test::Utils qw(append_to_file);
use Test::More;

my $node = Console::launch_node();
my $superuser = $node->session->sql('SELECT current_user');
my $backends = q{FROM pg_stat_activity WHERE application_name = 'retry_queue_console'};

sub basic { my ($credentials) = @_; return (Authorization => 'Basic ' . encode_base64($credentials, '')); }

$node->scenario(
	'a password signs in as its role' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $session = $console->sign_in('alice');

		is($console->call($session, 'whoami')->json->{role}, 'alice', 'statements run as the role');
		is_deeply(
			$console->request(GET => '/session', session => $session)->json,
			{ user => 'alice', database => 'app' },
			'the session says whose it is');
		is($console->call($console->sign_in('bob'), 'whoami')->json->{role}, 'bob', 'and another is another');
		is($console->attempt(alice => 'alice-secret')->header('Set-Cookie'), undef, 'there is no cookie');
		is($console->call($_, 'whoami')->outcome, '401 signed_out', 'nothing runs without a session')
		  for undef, '', 'f' x 64, substr($session, 0, 63), "${session}0", $console->token;
		is($console->call(undef, 'whoami', {}, Cookie => "session=$session")->status, 401, 'a cookie is not one');

		my @refusals = map { $console->attempt(@$_) } [ alice => 'wrong' ], [ nobody_such => 'x' ], [ $superuser, 'x' ];
		is($_->outcome . $_->body, '401 refused' . $refusals[0]->body, 'refusals tell nothing apart') for @refusals;
		like($console->logged, qr/did not ask for the password.*\n.*refused a sign-in from 127.0.0.1/, 'the log does');
		unlike($console->logged, qr/alice-secret|wrong|$session/, 'but holds no secret');

		is($console->request(DELETE => '/session', session => $session)->status, 204, 'signing out');
		is($console->call($session, 'whoami')->status, 401, 'ends the session');

		$db->sql(qq{CREATE ROLE "zo\xc3\xab = 'x' \\" LOGIN PASSWORD 'p\xc3\xa4ss '' \\ w' IN ROLE people});
		is($console->attempt("zo\x{eb} = 'x' \\", "p\x{e4}ss ' \\ w")->status, 200, 'any text can be a name or password');
	});

$node->scenario(
	'nothing stands in for the password' => sub {
		my ($db) = @_;
		my $files = tempdir(CLEANUP => 1);

		append_to_file("$files/pgpass", "*:*:*:alice:alice-secret\n");
		chmod 0600, "$files/pgpass";
		append_to_file("$files/services", "[shop]\nuser=alice\npassword=alice-secret\n");
		my %ways = (
			'the connection string' => { conninfo => 'user=alice password=alice-secret' },
			'.pgpass' => { env => { PGUSER => 'alice', PGPASSFILE => "$files/pgpass" } },
			PGPASSWORD => { env => { PGUSER => 'alice', PGPASSWORD => 'alice-secret' } },
			'a service' => { conninfo => 'service=shop', env => { PGSERVICEFILE => "$files/services" } });

		for my $way (sort keys %ways)
		{
			my $console = Console->start($db, %{ $ways{$way} });

			is($console->call($console->sign_in, 'whoami')->json->{role}, 'alice', "$way serves the token");
			is_deeply(
				[
					map { $console->attempt(@$_)->status } [ alice => 'wrong' ], [ alice => '' ], [ alice => ' ' ],
					[ '' => 'alice-secret' ], [ 'dbname=app user=alice' => 'x' ], [ 'postgres://alice@/app' => 'x' ],
					[ alice => "\0" ], [ alice => undef ], [ "alice\0" => 'alice-secret' ]
				],
				[ (401) x 6, (400) x 3 ],
				'and nobody else');
			is($console->request(POST => '/session', body => { user => 'alice' })->status, 401, 'nor with no password');
			is($console->request(GET => '/metrics', basic('alice:'))->status, 401, 'nor for metrics');
			is($console->call($console->sign_in('bob'), 'whoami')->json->{role}, 'bob', 'and hinders nobody');
		}
	});

$node->scenario(
	'only a server that asks counts' => sub {
		my ($db) = @_;
		my ($certificate, $key) = Console::certificate('alice');
		my $console = Console->start($db);

		for ([ trust => 401 ], [ reject => 401 ], [ password => 200 ], [ md5 => 200 ])
		{
			Console::authenticate($db, "local all alice $_->[0]");
			is($console->attempt(alice => 'alice-secret')->status, $_->[1], "the right password under $_->[0]");
		}
		Console::authenticate($db, "local all $superuser peer");
		is($console->attempt($superuser => 'x')->status, 401, 'peer');
		is($console->request(GET => '/metrics', basic("$superuser:x"))->status, 401, 'also for metrics');

		Console::authenticate($db);
		my ($reader, $writer) = map { $console->sign_in('alice') } 1, 2;
		Console::authenticate($db, 'local all alice trust');
		is($console->call($writer, note => { note => 'x' })->outcome, '401 refused', 'a later connection must ask too');
		$console->advance(31);
		is($console->call($reader, 'whoami')->outcome, '401 refused', 'for a read as well');

		$db->configure(listen_addresses => '127.0.0.1', ssl => 'on', ssl_key_file => $key,
			map { $_ => $certificate } qw(ssl_cert_file ssl_ca_file));
		Console::authenticate($db, 'hostssl all alice 127.0.0.1/32 cert');
		$db->restart('fast');
		$console = Console->start($db, conninfo => "host=127.0.0.1 user=alice sslcert=$certificate sslkey=$key");
		ok($console->sign_in, 'a certificate serves the token');
		is($console->attempt(alice => 'x')->status, 401, 'and nobody else');

		Console::authenticate($db, 'hostssl all alice 127.0.0.1/32 scram-sha-256', 'hostnossl all alice 127.0.0.1/32 trust');
		is($console->attempt(alice => 'wrong')->status, 401, 'a refusal over TLS is not undone by trust without it');
		is($console->attempt(alice => 'alice-secret')->status, 200, 'where the right password works');
		Console::authenticate($db);
	});

$node->scenario(
	'the token' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $token = $console->token;
		my $spend = sub { $_[0]->request(POST => '/session', body => { token => $_[1] }) };

		like($console->printed, qr{^open http://127\.0\.0\.1:\d+/#token=[0-9a-f]{64}\n\z}, 'is in the fragment');
		is($spend->($console, $_)->status, 401, 'a wrong one is refused') for '', 'f' x 64, substr $token, 1;

		my @replies = map { $spend->($console, $token) } 1 .. 8;
		is_deeply([ map { $_->json->{user} // () } @replies ], [$superuser], 'it signs in once, as the connection given');
		isnt($console->token, $token, 'and then another is printed');
		ok($console->sign_in, 'which works');
		unlike($console->logged, qr/[0-9a-f]{64}/, 'none is in the log');

		for my $option ('--no-token', '--behind-tls-proxy')
		{
			$console = Console->start($db, arguments => [$option]);
			like($console->printed, qr{/\n\z}, "$option prints none");
			is($spend->($console, $_)->status, 401, 'and takes none') for '', "0" x 64;
		}

		$db->sql('CREATE DATABASE alice');
		$console = Console->start($db, database => $node->connstr . ' user=app', env => { PGDATABASE => '' });
		is($console->call($console->sign_in('alice'), 'whoami')->json->{database},
			'app', 'if no database is named, a role is not led to the one of its own name');
	});

$node->scenario(
	'a session ends with its role or its time' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $carol = q{DROP ROLE IF EXISTS carol; CREATE ROLE carol LOGIN PASSWORD 'carol-secret' IN ROLE people};

		for my $change (q{PASSWORD 'other'}, 'NOLOGIN', q{VALID UNTIL '2000-01-01'})
		{
			$db->sql($carol);
			my ($reader, $writer) = map { $console->sign_in('carol') } 1, 2;

			$db->sql("ALTER ROLE carol $change");
			is($console->call($writer, note => { note => 'x' })->status, 401, "$change stops writes at once");
			is($console->request(GET => '/session', session => $writer)->status, 401, 'and ends the session');
			$console->advance(31);
			is($console->call($reader, 'whoami')->status, 401, 'and reads within 30 seconds');
		}
		$db->returns('SELECT count(*) FROM notes', 0, 'nothing was written');

		$db->sql($carol);
		my $session = $console->sign_in('carol');
		$db->sql('DROP ROLE carol');
		is($console->call($session, 'echo')->status, 401, 'a dropped role reads nothing more');

		my ($idle, $busy) = map { $console->sign_in('alice') } 1, 2;
		my $alive = sub { $console->request(GET => '/session', session => $_[0])->status == 200 };

		$console->advance(31);
		$db->eventually("SELECT count(*) $backends", 0, 'idle connections are closed');
		for (1, 2) { $console->advance(20 * 60); $alive->($busy); }
		ok(!$alive->($idle), 'an idle session ends');
		is(scalar(grep { $console->advance(20 * 60); $alive->($busy) } 1 .. 36), 33, 'and a busy one after 12 hours');
	});

$node->scenario(
	'attempts and sessions are limited' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $count = sub { my $status = shift; scalar grep { $_->status == $status } @_ };

		# The allowance comes back as time passes, so a slow machine sees a few more.
		my $start = time;
		my @replies = map { $console->attempt(alice => "guess $_", 'X-Forwarded-For' => "127.1.0.$_") } 1 .. 40;
		my $tried = $count->(401, @replies);
		ok($tried >= 10 && $tried <= 11 + (time - $start) / 6, "of 40 guesses at once, $tried are tried");
		is($count->(429, @replies), 40 - $tried, 'and the others refused');

		my $until_limited = sub {
			my ($attempt) = @_;
			return grep { $attempt->($_)->outcome eq '429 too_many_attempts' } 1 .. 3;
		};
		ok($until_limited->(sub { $console->request(GET => '/metrics', basic('bob:x')) }), 'for metrics too');
		is($console->attempt(alice => 'alice-secret', from => '127.0.0.2')->status, 200, 'another client gets in');
		ok($console->sign_in, 'and so does the token');
		$console->advance(60);
		ok($console->sign_in('alice'), 'and this client after a minute');

		cmp_ok($count->(429, map { $console->attempt(bob => 'x', from => "127.0.1.$_") } 1 .. 80),
			'>=', 20, 'many clients share the allowance of one role');
		is($console->attempt('a' x 64, 'x')->json->{error}{message}, "a role's name has at most 63 bytes",
			'which has one spelling');

		my $proxied = Console->start($db, arguments => ['--behind-tls-proxy']);
		my $from = sub { $proxied->attempt(@_[ 1, 2 ], 'X-Forwarded-For' => $_[0]) };
		cmp_ok($count->(429, map { $from->("127.1.0.$_, 2001:db8::$_", "u$_", 'x') } 1 .. 30),
			'>=', 10, 'behind a proxy, a client is the last forwarded address, or its /64');
		is($from->('2001:db8:1::1', alice => 'alice-secret')->status, 200, 'and others get in');

		my $other = $console->sign_in('alice');
		my @sessions = map { $console->sign_in } 0 .. 100;
		is_deeply([ map { $console->request(GET => '/session', session => $_)->status } @sessions[ 0, 1, 100 ], $other ],
			[ 401, 200, 200, 200 ], "a role's 101st session ends its stalest, and nobody else's");

		# The backend of a closed connection takes a moment to go.  An idle one would stay for 30 seconds.
		my ($connections, $deadline) = ("SELECT count(*) $backends AND usename = current_user", time + 5);
		RetryQueue::Session::poll(sub { $db->sql($connections) <= 25 || time > $deadline });
		$db->at_most($connections, 25, 'connections stay few');
	});

$node->scenario(
	'metrics and health' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $session = $console->sign_in('alice');

		$db->sql(q{SELECT create_queue('mail'), create_queue('secret'), grant_queue('mail', 'alice', 'read')});
		my $reply = $console->request(GET => '/metrics');
		is($reply->status . ' ' . $reply->header('WWW-Authenticate'),
			'401 Basic realm="retry_queue", charset="UTF-8"', 'metrics ask for a password');
		for ([ basic('alice:alice-secret') ], [ session => $session ])
		{
			$reply = $console->request(GET => '/metrics', @$_);
			like($reply->header('Content-Type'), qr{^text/plain; version=0.0.4}, "with $_->[0] they are for Prometheus");
			like($reply->body, qr/^retry_queue_jobs\{queue="mail",state="ready"\} 0$/m, "and have the role's queues");
			unlike($reply->body, qr/secret/, 'and no others');
		}
		is($console->request(GET => '/metrics', Authorization => "Basic $_")->status, 401, 'bad credentials')
		  for '', '!!!', encode_base64('alice', ''), encode_base64("alice:\0", '');
		$db->eventually("SELECT count(*) $backends", 1, 'a scrape leaves no connection');

		is($console->request(GET => '/healthz')->body, "ok\n", 'health needs no sign-in');
		$node->stop('fast');
		$console->advance(1);
		is($console->request(GET => '/healthz')->status, 503, 'and fails with the database');
		is($console->call($session, 'echo')->outcome, '503 unreachable', 'as do statements');
		$reply = $console->attempt(bob => 'bob-secret');
		is($reply->outcome, '503 unreachable', 'and sign-ins');
		unlike($reply->body, qr/PGSQL|socket/, 'which do not say where it is');
		$node->start;
		$db->reconnect;
		is($console->call($session, 'echo')->status, 200, 'a session outlives that');

		$db->sql('ALTER ROLE alice CONNECTION LIMIT 0');
		is($console->call($session, note => { note => 'x' })->outcome, '503 unreachable', 'and a want of connections');
		$db->sql('ALTER ROLE alice CONNECTION LIMIT -1');
		is($console->call($session, note => { note => 'x' })->status, 200, 'too');
	});

$node->scenario(
	'a failure that is not the role\'s fault' => sub {
		my ($db) = @_;
		my $console = Console->start($db, conninfo => 'target_session_attrs=read-write');
		my $session = $console->sign_in('alice');

		$db->sql('ALTER ROLE alice SET default_transaction_read_only = on');
		is($console->call($session, note => { note => 'x' })->outcome, '503 unreachable', 'with no primary, writes fail');
		is(scalar(grep { $console->attempt(alice => 'alice-secret')->status == 503 } 1 .. 15),
			15, 'and so do sign-ins, which are not taken for guesses');
		$db->sql('ALTER ROLE alice RESET ALL');
		is($console->call($session, note => { note => 'x' })->status, 200, 'the session outlives that');

		$db->sql('REVOKE CONNECT ON DATABASE app FROM PUBLIC');
		is($console->call($session, note => { note => 'x' })->status, 401, 'but not the loss of CONNECT');
		$db->sql('GRANT CONNECT ON DATABASE app TO PUBLIC');

		$console = Console->start($db, conninfo => 'dbname=misspelt');
		like($console->attempt(alice => 'alice-secret')->body, qr/does not exist/, 'a missing database is named as the cause');
		is($console->attempt(alice => 'wrong')->status, 401, 'but only after the right password');

		my $mute = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 10);
		$console = Console->start($db,
			conninfo => sprintf 'host=127.0.0.1,%s port=%d,%d connect_timeout=2', $node->host, $mute->sockport, $node->port);
		ok(RetryQueue::Session::poll(sub { $console->attempt(alice => 'alice-secret')->status == 200 }),
			'a host that says nothing is passed over');
	});

done_testing();
