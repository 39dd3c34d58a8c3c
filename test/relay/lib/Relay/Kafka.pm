# The mock Kafka cluster (see mock_kafka.c), with kcat as an independent client.
package Relay::Kafka;

use strict;
use warnings;
use parent 'Relay::Mock';

use Carp     qw(croak);
use IPC::Run ();
use Relay::Test qw(new_file);

# Starts a cluster with these topics and their numbers of partitions.
sub start
{
	my ($class, %topics) = @_;
	my $self = $class->spawn('build/relay/mock_kafka');

	$self->command("topic $_ $topics{$_}") for keys %topics;
	return $self;
}

# Lines for [defaults].  The mock rebalances only once a session could time out.
sub settings
{
	my ($self) = @_;
	return <<"END";
kafka.bootstrap.servers = $self->{address}
kafka.reconnect.backoff.max.ms = 300
kafka.session.timeout.ms = 3000
kafka.heartbeat.interval.ms = 200
kafka.fetch.wait.max.ms = 50
END
}

sub kcat
{
	my ($self, $input, @arguments) = @_;

	IPC::Run::run([ 'kcat', '-q', '-b', $self->{address}, @arguments ],
		'<', new_file($input), '>', \my $output,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default))
	  or croak "kcat @arguments failed";
	return $output;
}

# Produces a record for each "key|value".
sub produce
{
	my ($self, $topic, $records, @arguments) = @_;
	return $self->kcat(join('', map { "$_\n" } @$records), '-P', '-t', $topic, '-K|', @arguments);
}

# All records of a topic, each partition's in order.
sub records
{
	my ($self, $topic) = @_;
	my @records;

	for (split /\n/,
		$self->kcat('', '-C', '-e', '-Xfetch.wait.max.ms=10', '-t', $topic, '-f', '%p|%k|%h|%s\n'))
	{
		my %record;
		@record{qw(partition key headers value)} = split /[|]/, $_, 4;
		push @records, \%record;
	}
	return @records;
}

# For records whose values have a number "n": each key's numbers, as they first arrived.
sub first_arrivals
{
	my ($self, $topic) = @_;
	my (%seen, %arrivals);

	for my $record ($self->records($topic))
	{
		my ($n) = $record->{value} =~ /"n": (\d+)/;
		push @{ $arrivals{ $record->{key} } }, $n unless $seen{$n}++;
	}
	return \%arrivals;
}

1;
