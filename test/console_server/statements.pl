#!/usr/bin/perl
#
# Running statements: what goes in and comes out, and who waits for whom.

use strict;
use warnings FATAL => 'all';

use Console;
use Test::More;

my $node = Console::launch_node();
my $backends = q{FROM pg_stat_activity WHERE application_name = 'retry_queue_console'};
my $waiting = "SELECT count(*) $backends AND wait_event = 'advisory'";

$node->scenario(
	'values and errors' => sub {
		my ($db) = @_;
		my $console = Console->start($db, env => { PGOPTIONS => '-c TimeZone=Asia/Tokyo -c statement_timeout=0 -c jit=on' });
		my $session = $console->sign_in('alice');
		my $numbers = '{"id": 9223372036854775807, "sum": 0.12345678901234567890123}';

		is($console->call($session, echo => $numbers)->body, $numbers, 'numbers are not rounded');
		is($console->call($session, 'nothing')->body, 'null', 'no row is null');
		is($console->call($session, 'two_rows')->outcome, '500 bad_statement', 'two are a fault');

		my @pieces = ("'", '"', '\\', ';', '--', '$1', '%s', "\n", "\x01", '</script>', "\x{e9}", "\x{2028}", "\x{1F600}");
		my @texts = map { join '', map { $pieces[ rand @pieces ] } 1 .. 8 } 1 .. 40;
		is_deeply([ map { $console->call($session, echo => { text => $_ })->json->{text} } @texts ], \@texts, 'text stays text');
		is_deeply([ map { $console->call($session, letters => { count => $_ })->json->{error}{message} } @texts ],
			[ map { qq{invalid input syntax for type integer: "$_"} } @texts ], 'also in an error');

		is($console->call($session, echo => $_)->status, 400, 'a body that is no JSON object is refused')
		  for '', '[]', '"x"', '{', "{}\0x", qq({"a": "\xff"}), '{"a":' x 100_000;
		is($console->call($session, $_)->outcome, '404 not_found', 'only known names run') for '', 'ECHO', 'SELECT%201';

		my %settings = (TimeZone => 'UTC', statement_timeout => '30s', jit => 'off', search_path => 'pg_catalog, pg_temp');
		is($console->call($session, setting => { name => $_ })->json, $settings{$_}, "$_ is the console's") for sort keys %settings;
		is($console->call($session, 'mislabelled')->outcome, '400 25006', 'a read cannot write');

		$db->sql(q{SELECT create_queue('mail'), grant_queue('mail', 'alice', 'read'), grant_queue('mail', 'bob', 'manage')});
		my $refusal = $console->call($session, pause => { queue => 'mail' });
		is($refusal->outcome, '403 42501', "the role's rights apply");
		like($refusal->json->{error}{hint}, qr/grant_queue/, "with the server's hint");
		is($console->call($console->sign_in('bob'), pause => { queue => 'mail' })->status, 200, 'another role may');
		$db->returns(q{SELECT actor FROM job_events WHERE event = 'queue_paused'}, 'bob', 'and is the actor');

		$db->sql('ALTER TABLE notes ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED');
		is_deeply([ map { $console->call($session, note => { note => 'x' })->outcome } 1, 2 ],
			[ 200, '400 23505' ], 'a failed commit is an error');
		$db->returns("SELECT count(*) $backends AND (xact_start IS NOT NULL OR backend_xmin IS NOT NULL)",
			0, 'no transaction stays open');

		my @pids = map { $console->call($session, 'whoami')->json->{pid} } 1, 2;
		is($pids[0], $pids[1], 'reads share a connection');
		$db->sql("SELECT pg_terminate_backend(pid, 60000) $backends");
		is($console->call($session, 'whoami')->status, 200, 'and do not mind if it has died');
	});

$node->scenario(
	'other encodings' => sub {
		my $latin = $node->install('latin', q{ENCODING 'LATIN1' TEMPLATE template0});
		my $console = Console->start($latin, env => { PGCLIENTENCODING => 'WIN1251' });
		my $session = $console->sign_in('alice');

		is($console->call($session, note => { note => "caf\x{e9}" })->json, "caf\x{e9}", 'LATIN1 is converted');
		$latin->returns(q{SELECT convert_to(note, 'LATIN1') = '\x636166e9' FROM notes}, 't', 'both ways');
		is($console->call($session, note => { note => "\x{20AC}" })->outcome, '400 22P05', 'or refused');

		my $ascii = $node->install('ascii', q{ENCODING 'SQL_ASCII' TEMPLATE template0});
		$console = Console->start($ascii);
		$session = $console->sign_in('alice');
		$ascii->sql(q{INSERT INTO notes VALUES (E'a\xe9\\\\\xff')});
		$console->call($session, note => { note => "b\x{20AC}" })->status;
		is_deeply($console->call($session, 'notes')->json, [ 'a\xe9\\\\xff', "b\x{20AC}" ],
			'in SQL_ASCII a stray byte is spelled out, and hides nothing else');
	});

$node->scenario(
	'a statement that is no longer wanted' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $session = $console->sign_in('alice');
		my $blocked = sub { my $exchange = $console->call($session, @_); $db->await($waiting, 1); $exchange };

		$db->sql('SELECT pg_advisory_lock(1)');
		$blocked->('wait')->hang_up;
		$db->eventually($waiting, 0, 'a read is cancelled when its page closes');

		my $exchange = $blocked->('wait');
		$db->sql("SELECT pg_cancel_backend(pid) $backends");
		is($exchange->outcome, '504 57014', 'a statement that the server cancels is a timeout');

		$exchange = $blocked->(wait_and_note => { note => 'lost' });
		$db->sql("SELECT pg_terminate_backend(pid, 60000) $backends");
		is($exchange->outcome, '503 unreachable', 'a write whose connection dies');
		like($exchange->json->{error}{hint}, qr/may have been made/, 'is not tried again');

		$exchange = $blocked->('wait');
		$console->request(DELETE => '/session', session => $session)->status;
		is($exchange->outcome, '401 signed_out', 'signing out ends a read');
		$db->eventually($waiting, 0, 'in the server too');

		$session = $console->sign_in('alice');
		$blocked->(wait_and_note => { note => 'kept' })->hang_up;
		my @calls = ($console->call($session, 'wait'), $console->call($session, wait_and_note => { note => 'told' }));
		$db->await($waiting, 3);
		$console->signal('TERM');
		$db->eventually($waiting, 2, 'stopping cancels reads');
		$db->sql('SELECT pg_advisory_unlock(1)');
		is($calls[1]->status, 200, 'and answers writes');
		is($console->finish, 0, 'before it exits');
		$db->returns(q{SELECT string_agg(note, ' ' ORDER BY note) FROM notes}, 'kept told', 'a write outlives its page');
	});

$node->scenario(
	'slow statements hold up nobody else' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my ($greedy, $modest) = map { $console->sign_in('alice') } 1, 2;
		my @many = map { $console->sign_in('alice') } 1 .. 20;
		my $bob = $console->sign_in('bob');

		$db->sql('SELECT pg_advisory_lock(1)');
		my @flood = map { $console->call($greedy, 'wait') } 1 .. 70;
		RetryQueue::Session::poll(sub { 2 <= grep { $_->is_answered } @flood });
		$db->eventually($waiting, 4, 'a session runs four at once');
		is_deeply([ map { $_->outcome } grep { $_->is_answered } @flood ], [ ('429 busy') x 2 ], 'and 64 wait');
		is($console->call($modest, 'echo')->status, 200, 'another session of the role goes on');

		push @flood, map { $console->call($_, 'wait') } @many, @many;
		$db->eventually($waiting, 18, 'many sessions of a role run 18');
		is($console->call($bob, 'echo')->status, 200, 'another role goes on');
		ok($console->sign_in, 'and can sign in');

		$db->sql('SELECT pg_advisory_unlock(1)');
		is(scalar(grep { $_->status == 200 } @flood), 108, 'all that waited get their turn');
	});

$node->scenario(
	'sizes' => sub {
		my ($db) = @_;
		my $console = Console->start($db);
		my $session = $console->sign_in('alice');
		my $padded = sub { '{' . ' ' x ($_[0] - 2) . '}' };

		is($console->call($session, echo => $padded->(32 << 20))->body, '{}', 'a request may have 32 MB');
		is($console->call($session, echo => $padded->((32 << 20) + 1))->outcome, '413 too_large', 'and no more');
		is($console->call($session, echo => '', 'Content-Length' => 1 << 40)->outcome,
			'413 too_large', 'a huge one is refused before it is sent');
		is($console->request(POST => '/session', body => $padded->(8193))->outcome, '413 too_large', 'a stranger may send 8 kB');
		is( $console->request(POST => '/session', body => ("1000\r\n" . ' ' x 4096 . "\r\n") x 3 . "0\r\n\r\n",
				'Content-Length' => undef, 'Transfer-Encoding' => 'chunked')->outcome,
			'413 too_large', 'also in chunks');
		is($console->call($session, letters => { count => 64 << 20 })->outcome, '413 too_large', 'an answer may have 64 MB');

		# Each sends all but its last byte, so that they are in memory together.
		my $most = substr $padded->(30 << 20), 0, -1;
		my @large = map { $console->call($session, none => $most, 'Content-Length' => 30 << 20) } 1 .. 11;
		is($console->call($session, 'echo')->status, 200, 'large requests leave room for small ones');
		my %outcomes = map { $_->add('}')->outcome => 1 } reverse @large;
		is_deeply([ sort keys %outcomes ], [ '404 not_found', '429 busy' ], 'but share one budget');
		is($console->call($session, none => "$most}")->status, 404, 'which comes back');
	});

done_testing();
