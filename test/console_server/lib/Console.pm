# retry_queue_console in front of a scenario's database, for as long as this
# object lives.  Each must exit cleanly, which under a sanitizer means no leak.
package Console;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Cwd qw(abs_path);
use Exchange;
use File::Temp qw(tempdir);
use IO::Socket::INET;
use IO::Socket::SSL;
use IPC::Run ();
use JSON::XS qw(encode_json);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use RetryQueue::Node;
use Test::More;

our $PROGRAM = abs_path('build/console/retry_queue_console');
our $SHARE = 'test/console_server/share';

# A server that asks the members of "people" for a password, which for alice and
# bob is the name and "-secret".  It trusts everyone else.
sub launch_node
{
	my $node = RetryQueue::Node->launch('main');

	$node->session->sql(
		q{CREATE ROLE people ROLE alice, bob;
		  ALTER ROLE alice PASSWORD 'alice-secret'; ALTER ROLE bob PASSWORD 'bob-secret'});
	authenticate($node->session);
	return $node;
}

# Puts these lines of pg_hba.conf before the usual ones.
sub authenticate
{
	my ($db, @lines) = @_;
	my $file = $db->node->data_dir . '/pg_hba.conf';

	unlink $file;
	append_to_file($file, join "\n", @lines, 'local all +people scram-sha-256', "local all all trust\n");
	$db->reload;
	return;
}

# Makes a self-signed certificate for the name, and returns its file and its key's.
sub certificate
{
	my ($name) = @_;
	my $stem = tempdir(CLEANUP => 1) . '/tls';

	IPC::Run::run(
		[
			qw(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2),
			-subj => "/CN=$name", -out => "$stem.crt", -keyout => "$stem.key"
		],
		'>&', \my $output) or croak 'openssl failed';
	return ("$stem.crt", "$stem.key");
}

# Options: conninfo, to add to that of the database; database, in place of it;
# arguments; and env.
sub start
{
	my ($class, $db, %options) = @_;
	my $files = tempdir(CLEANUP => 1);
	my $self = bless { files => $files }, $class;
	my $conninfo = $options{database} // $db->node->connstr($db->database) . ' ' . ($options{conninfo} // '');
	local %ENV = (
		%ENV,
		LD_PRELOAD => abs_path('build/console/fast_clock.so'),
		ASAN_OPTIONS => ($ENV{ASAN_OPTIONS} // '') . ':verify_asan_link_order=0',
		RQ_FAST_CLOCK => "$files/clock",
		%{ $options{env} // {} });

	delete $ENV{PGAPPNAME};    # or tests could not tell the console's connections
	$db->sql('CREATE TABLE IF NOT EXISTS notes (note text); GRANT ALL ON notes TO PUBLIC');
	append_to_file("$files/clock", '');
	$self->{run} = IPC::Run::start(
		[
			$PROGRAM, '--database', $conninfo, '--listen', '127.0.0.1:0', '--share', $SHARE,
			@{ $options{arguments} // [] }
		],
		'>', "$files/out", '2>', "$files/log");
	RetryQueue::Session::poll(sub { $self->printed =~ /\n/ || $self->logged =~ /Try "|could not/ });
	($self->{scheme}, $self->{port}) = $self->printed =~ m{^open (https?)://127\.0\.0\.1:(\d+)/}
	  or croak 'the console did not start: ' . $self->logged;
	return $self;
}

sub port    { my ($self) = @_; return $self->{port}; }
sub printed { my ($self) = @_; return slurp_file("$self->{files}/out"); }
sub logged  { my ($self) = @_; return slurp_file("$self->{files}/log"); }
sub token   { my ($self) = @_; return ($self->printed =~ /#token=(\w+)/g)[-1]; }
sub signal  { my ($self, $name) = @_; return $self->{run}->signal($name); }

sub advance
{
	my ($self, $seconds) = @_;
	return append_to_file("$self->{files}/clock", '.' x $seconds);
}

# Sends bytes as they are.  Options are those of the socket.
sub raw
{
	my ($self, $bytes, %options) = @_;
	my $class = $self->{scheme} eq 'https' ? 'IO::Socket::SSL' : 'IO::Socket::INET';
	my $socket = $class->new(PeerAddr => "127.0.0.1:$self->{port}", SSL_verify_mode => 0, %options)
	  or return;

	return Exchange->new($socket, $bytes);
}

# Options: body, a string or data; session; from, an address of loopback; and
# headers, by their names.  A header that is undef is left out.
sub request
{
	my ($self, $method, $path, %options) = @_;
	my ($body, $session, $from) = delete @options{qw(body session from)};

	$body = encode_json($body) if ref $body;
	my %headers = (
		Host => "127.0.0.1:$self->{port}",
		Connection => 'close',
		defined $body ? ('Content-Type' => 'application/json', 'Content-Length' => length $body) : (),
		defined $session ? (Authorization => "Bearer $session") : (),
		%options);

	return $self->raw(
		join("\r\n",
			"$method $path HTTP/1.1", (map { defined $headers{$_} ? "$_: $headers{$_}" : () } sort keys %headers),
			'', $body // ''),
		LocalAddr => $from // '127.0.0.1');
}

sub attempt
{
	my ($self, $user, $password, @options) = @_;
	return $self->request(POST => '/session', body => { user => $user, password => $password }, @options);
}

# Returns the secret of a new session of that role, or without one of the token's.
sub sign_in
{
	my ($self, $user) = @_;
	my $reply = defined $user
	  ? $self->attempt($user, "$user-secret")
	  : $self->request(POST => '/session', body => { token => $self->token });

	return $reply->json->{session} // croak 'could not sign in: ' . $reply->body . $self->logged;
}

sub call
{
	my ($self, $session, $name, $body, @options) = @_;
	return $self->request(POST => "/api/$name", session => $session, body => $body // {}, @options);
}

# Waits for the exit, and returns its status.
sub finish
{
	my ($self) = @_;
	my $run = delete $self->{run};

	$run->finish;
	return $run->full_result(0);
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@) = (0, '');

	return if !$self->{run};
	$self->signal('TERM');
	is($self->finish, 0, 'the console stops cleanly') or diag $self->logged;
	return;
}

1;
