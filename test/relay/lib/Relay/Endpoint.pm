# The mock HTTP endpoint; see mock_http.
package Relay::Endpoint;

use strict;
use warnings;
use parent 'Relay::Mock';

use Carp     qw(croak);
use IPC::Run ();
use JSON::XS qw(decode_json);
use PostgreSQL::Test::Utils;
use Relay::Test qw(new_file wait_until);

# Returns the files of a new certificate for these names, and of its key.
sub certificate
{
	my ($names) = @_;
	my ($certificate, $key) = (new_file(), new_file());

	IPC::Run::run(
		[
			qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock),
			-addext => "subjectAltName=$names",
			-out => $certificate,
			-keyout => $key
		]) or croak 'openssl failed';
	return ($certificate, $key);
}

# Makes one that refuses connections until it gets the command "up".
sub down
{
	my ($class, @tls) = @_;
	my $log = new_file();
	my $self = $class->spawn('test/relay/mock_http', $log, @tls);

	$self->{log} = $log;
	$self->{url} = (@tls ? 'https' : 'http') . "://127.0.0.1:$self->{address}";
	return $self;
}

sub start
{
	my ($class, @tls) = @_;
	return $class->down(@tls)->command('up');
}

sub url
{
	my ($self) = @_;
	return $self->{url};
}

# The requests so far, or those whose line in the log matches.
sub requests
{
	my ($self, $pattern) = @_;
	return map { decode_json($_) }
	  grep { !$pattern || /$pattern/ } slurp_file($self->{log}) =~ /(.*)\n/g;
}

sub wait_for_requests
{
	my ($self, $count) = @_;
	return wait_until("$count requests have come", sub { $self->requests >= $count });
}

1;
