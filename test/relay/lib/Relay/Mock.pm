# A mock server: a process that prints its address, and then takes commands.
package Relay::Mock;

use strict;
use warnings;

use Carp       qw(croak);
use IPC::Open2 qw(open2);

sub spawn
{
	my ($class, @command) = @_;
	my $pid = open2(my $answers, my $commands, @command);
	my $address = readline($answers) // croak "@command did not start";

	chomp $address;
	return bless { pid => $pid, answers => $answers, commands => $commands, address => $address },
	  $class;
}

sub command
{
	my ($self, $command) = @_;

	print { $self->{commands} } "$command\n";
	my $answer = readline($self->{answers}) // 'no answer';
	croak "$command: $answer" if $answer ne "ok\n";
	return $self;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $!) = ($?, $!);

	waitpid $self->{pid}, 0 if kill 'KILL', $self->{pid};
	return;
}

1;
