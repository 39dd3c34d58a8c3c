# Concurrent clients running one script in the background, by way of pgbench.
package RetryQueue::Load;

use strict;
use warnings FATAL => 'all';

use File::Temp;
use IPC::Run;
use PostgreSQL::Test::Utils ();
use Test::More;
use Time::HiRes qw(sleep);

# Options: database, clients, rounds (for each client; without it, until
# stopped), rate, port and seed.
sub new
{
	my ($class, $node, $script, %options) = @_;
	my $self = bless { output => '', script => File::Temp->new }, $class;

	print { $self->{script} } $script;
	close $self->{script};

	my @command = (
		$node->installed_command('pgbench'), '--no-vacuum',
		'--file' => "$self->{script}",
		'--host' => $node->host,
		'--port' => $options{port} // $node->port,
		'--client' => $options{clients} // 1,
		'--random-seed' => $options{seed} // $node->seed,
		$options{rounds} ? ('--transactions' => $options{rounds}) : ('--time' => 86_400),
		$options{rate} ? ('--rate' => $options{rate}) : (),
		$options{database});

	$self->{run} = IPC::Run::start(\@command, '<', \undef, '>&', \$self->{output});
	return $self;
}

# Waits for the rounds to end, and asserts that none failed.
sub completes
{
	my ($self, $name) = @_;
	my $run = $self->{run};
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while ($run->pumpable && time < $deadline)
	{
		$run->pump_nb;
		sleep 0.01;
	}
	my $passed = !$run->pumpable && $run->finish && $self->{output} =~ /failed transactions: 0 /;

	$self->stop;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return ok($passed, $name) || diag($self->{output});
}

# Ends the clients, and returns the errors they met.
sub stop
{
	my ($self) = @_;
	my $run = delete $self->{run} or return '';

	if ($run->pumpable)
	{
		$run->signal('TERM');
		$run->finish;
	}
	return join "\n", grep { /error/i } split /\n/, $self->{output};
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@) = (0, '');

	# By then the server is gone, which ends the clients, and so may be parts of the run.
	$self->stop if ${^GLOBAL_PHASE} ne 'DESTRUCT';
	return;
}

1;
