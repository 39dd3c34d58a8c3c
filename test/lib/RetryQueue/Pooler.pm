# PgBouncer in front of a scenario's database, for as long as this object lives.
#
# It pools by transaction, and takes its three server connections in turn.
package RetryQueue::Pooler;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use RetryQueue::Session;

sub new
{
	my ($class, $db) = @_;
	my $node = $db->node;
	my $port = PostgreSQL::Test::Cluster::get_free_port();
	my ($files, $host, $server_port) = ($node->basedir . "/pooler$port", $node->host, $node->port);
	my ($database, $user) = ($db->database, $db->sql('SELECT current_user'));
	my $self = bless { port => $port, log => "$files.log" }, $class;

	append_to_file("$files.ini", <<"END");
[databases]
$database = host=$host port=$server_port user=$user
[pgbouncer]
listen_port = $port
unix_socket_dir = $host
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
END
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	$self->{run} = IPC::Run::start([ 'pgbouncer', "$files.ini" ], '>&', $self->{log});
	RetryQueue::Session::poll(sub { $self->logged =~ /process up/ }) or croak 'PgBouncer did not start';
	return $self;
}

sub port   { my ($self) = @_; return $self->{port}; }
sub logged { my ($self) = @_; return slurp_file($self->{log}); }

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@) = (0, '');

	$self->{run}->signal('TERM');
	$self->{run}->finish;
	return;
}

1;
