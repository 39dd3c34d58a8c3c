#!/usr/bin/perl
#
# The npm package standardwebhooks verifies an endpoint's requests while its
# secrets are rotated under a running relay.

use strict;
use warnings FATAL => 'all';
use lib 'test/relay/lib';

use IPC::Run qw(start timeout);
use PostgreSQL::Test::Utils qw(append_to_file);
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_sql new_file);
use Test::More;

my $server = start_server();
my $secrets = new_file();
my $output = '';
my $verifier = start([ 'node', 'test/webhooks/verifier.mjs', $secrets ],
	'>', \$output, timeout($PostgreSQL::Test::Utils::timeout_default));

END
{
	local $? = $?;
	$verifier->kill_kill if $verifier;
}

sub next_line
{
	$verifier->pump until $output =~ /\n/;
	(my $line, $output) = split /\n/, $output, 2;
	return $line;
}

# Gives the verifier the secret that the query returns, as its next.
sub hand_over
{
	my ($query) = @_;
	return append_to_file($secrets, sql($query) . "\n");
}

# A request passes with just these secrets, and with none once it is altered.
sub is_signed_by
{
	my ($numbers, $name, $payload) = @_;

	sql("SELECT enqueue('q', '" . ($payload // '{"n": 1}') . "', tenant => 'acme')");
	return is(next_line(), "$numbers|0", $name);
}

my $url = 'http://127.0.0.1:' . next_line();

sql(q{SELECT create_queue('q')});
my $relay = Relay::Process->start(
	"[q]\nfrom_queue = q\nto_endpoints = true\nallow_networks = 127.0.0.1/32\nallow_http = true\n");

hand_over("SELECT set_endpoint('q', 'acme', '$url')");
hand_over("SELECT set_endpoint('q', 'globex', '$url')");
is_signed_by('1', "a new secret signs, and no other tenant's");
is_signed_by('1', 'also text that is not ASCII', '{"name": "Zo\u00eb \ud83d\ude00\n"}');

hand_over(q{SELECT rotate_secret('q', 'acme')});
is_signed_by('1,3', 'after a rotation, the old secret and the new');

hand_over(q{SELECT rotate_secret('q', 'acme')}) for 1, 2;
is_signed_by('1,3,4,5', 'after more, all four');

hand_over(q{SELECT rotate_secret('q', 'acme', keep_old => '0')});
is_signed_by('6', 'with keep_old of 0, only the new one');

hand_over(q{SELECT rotate_secret('q', 'acme', keep_old => '100 ms')});
wait_for_sql(q{SELECT old_secrets_until IS NULL FROM endpoints WHERE tenant = 'acme'});
is_signed_by('7', 'and so when keep_old has passed');

my @given = map { 'whsec_' . $_ } 'MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw', '+/' x 42 . 'AA==';

append_to_file($secrets, "$_\n") for @given;
sql("SELECT set_endpoint('q', 'acme', NULL, '@given')");
is_signed_by('8,9', "the customer's own secrets, the shortest and the longest");

done_testing();
