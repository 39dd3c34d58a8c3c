# What the relay's tests share: a server, and waiting for conditions.
package Relay::Test;

use strict;
use warnings;

use Carp     qw(confess);
use Exporter qw(import);
use File::Temp qw(tempdir);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file);
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(start_server sql wait_until wait_for_sql wait_for_jobs new_file
  enqueue_numbers numbers_by_key);

my $directory = tempdir(CLEANUP => 1);
my $files = 0;
my $server;

# Starts the server that sql() and the relays use, with these settings.
sub start_server
{
	my @settings = @_;

	$server = PostgreSQL::Test::Cluster->new('main');
	$server->init(extra => [ '--encoding=UTF8', '--locale=C' ]);
	$server->append_conf('postgresql.conf', join "\n", "shared_preload_libraries = retry_queue",
		'log_statement = none', @settings);
	$server->start;
	sql('CREATE EXTENSION retry_queue');
	return $server;
}

sub server { return $server }

sub sql
{
	my ($query, $database) = @_;
	local $ENV{PGCLIENTENCODING} = 'UTF8';
	return $server->safe_psql($database // 'postgres',
		"SET search_path = public, retry_queue; $query");
}

sub wait_until
{
	my ($what, $condition, $pause) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	until ($condition->())
	{
		confess "timed out waiting until $what" if time > $deadline;
		sleep($pause // 0.1);
	}
	return;
}

sub wait_for_sql
{
	my ($query, $database) = @_;
	return wait_until($query, sub { sql($query, $database) eq 't' });
}

# Waits until the queue has at least that many jobs in that state.
sub wait_for_jobs
{
	my ($queue, $state, $count, $database) = @_;
	return wait_for_sql(
		"SELECT count(*) >= $count FROM jobs WHERE queue = '$queue' AND state = '$state'",
		$database);
}

# Enqueues {"n": first} to {"n": last}, with n modulo $keys as the ordering key.
sub enqueue_numbers
{
	my ($queue, $first, $last, $keys) = @_;
	my $key = $keys ? "(n % $keys)::text" : 'NULL';

	return sql(
		"SELECT count(enqueue('$queue', jsonb_build_object('n', n), ordering_key => $key))
		   FROM generate_series($first, $last) n");
}

# The order in which each key's numbers from 1 to $last should arrive.
sub numbers_by_key
{
	my ($last, $keys) = @_;
	my %numbers;

	push @{ $numbers{ $_ % $keys } }, $_ for 1 .. $last;
	return \%numbers;
}

# Returns the path of a new file with that content.
sub new_file
{
	my ($content) = @_;
	my $path = "$directory/" . ++$files;

	append_to_file($path, $content // '');
	return $path;
}

1;
