# A running relay.
package Relay::Process;

use strict;
use warnings;

use Carp  qw(croak);
use POSIX qw(WNOHANG _exit);
use PostgreSQL::Test::Utils;
use Relay::Test qw(new_file wait_until);

our $PROGRAM = 'build/relay/retry_queue_relay';

# Starts a relay with these routes, through a wrapper command if one is given.
# The routes' text continues [defaults], which names the test's server.
sub start
{
	my ($class, $routes, @wrapper) = @_;
	my $database = Relay::Test::server()->connstr('postgres');
	my $config = new_file("[defaults]\ndatabase = $database\n$routes");
	my $log = new_file();
	my $pid = fork // croak "fork: $!";

	if ($pid == 0)
	{
		POSIX::dup2(POSIX::open($log, POSIX::O_WRONLY() | POSIX::O_APPEND()), 2);
		delete $ENV{PGAPPNAME};
		exec @wrapper, $PROGRAM, '--config', $config or _exit(127);
	}
	my $self = bless { pid => $pid, log => $log }, $class;
	$self->wait_for_log(qr/started|relay: /);
	return $self;
}

sub output
{
	my ($self) = @_;
	return slurp_file($self->{log});
}

sub wait_for_log
{
	my ($self, $pattern) = @_;
	return wait_until("the relay logs $pattern", sub { $self->output =~ $pattern }, 0.005);
}

sub signal
{
	my ($self, $signal) = @_;
	return kill $signal, $self->{pid};
}

# Returns the wait status.
sub wait_for_exit
{
	my ($self) = @_;
	my $status;

	wait_until('the relay exits',
		sub { waitpid($self->{pid}, WNOHANG) > 0 && defined($status = $?) });
	delete $self->{pid};
	return $status;
}

sub stop
{
	my ($self, $signal) = @_;
	$self->signal($signal // 'TERM');
	return $self->wait_for_exit;
}

sub peak_megabytes
{
	my ($self) = @_;
	my ($kilobytes) = slurp_file("/proc/$self->{pid}/status") =~ /^VmHWM:\s*(\d+)/m;
	return $kilobytes / 1024;
}

# Leaves no process behind, and the relay's output in the test's log.
sub DESTROY
{
	my ($self) = @_;
	local ($?, $!, $@) = ($?, $!, $@);

	waitpid $self->{pid}, 0 if $self->{pid} && $self->signal('KILL');
	print "# relay:\n", $self->output if -e $self->{log};
	return;
}

1;
