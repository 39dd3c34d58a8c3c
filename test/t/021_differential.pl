#!/usr/bin/perl
#
# A handler cannot tell whether it shared a transaction.  Each handler in
# test/corpus runs once with own_transaction and then by default, and the two
# runs must leave the same outcomes and equivalent data.  test/corpus/README.md
# says how to write an entry.

use strict;
use warnings FATAL => 'all';

use DBI;
use File::Basename qw(dirname);
use File::Path qw(make_path remove_tree);
use List::Util qw(first);
use PostgreSQL::Test::Utils qw(slurp_file);
use RetryQueue::Node;
use Test::More;

# What each value of "sharing" asks of the view "company": something that every
# run must show, and something that one run must show.
my %SHARING = (
	'all' => [ 'true', 'shared AND rare_shared IS NOT FALSE' ],
	'rare alone' => [ 'NOT rare_shared', 'shared' ],
	'rare either' => [ 'true', 'shared' ],
	'none' => [ 'NOT any_shared', 'true' ]);

# With one worker, jobs enqueued together are neighbours, and no two of their
# commits have the same timestamp.
my $node = RetryQueue::Node->launch('main', conf => <<'END');
retry_queue.max_workers = 1
search_path = 'entry, public, retry_queue'
track_commit_timestamp = on
autovacuum = off
END
my $db = $node->install('app');
my %available = map { $_ => 1 } $db->column('SELECT name FROM pg_available_extensions');

if ($available{pg_cron})
{
	$node->append_conf('postgresql.conf',
		"shared_preload_libraries = 'retry_queue, pg_cron'\ncron.database_name = app");
	$db->restart('fast');
}
$db->source('differential.sql');

my $listener = DBI->connect('dbi:Pg:' . $node->connstr('app'), undef, undef, { RaiseError => 1 });

$listener->do('LISTEN news');

# The entries of a file, each a hash of its name, its headers and its SQL.
sub entries
{
	my ($file) = @_;
	my (undef, @texts) = split /^--- /m, slurp_file($file);

	return map { +{ name => /(.*)/, sql => "-- $_", /^-- ([a-z]+): (.*)/mg } } @texts;
}

sub notifications
{
	my @payloads;

	$listener->do('SELECT');
	while (my $notification = $listener->pg_notifies)
	{
		push @payloads, "notification $notification->[2]";
	}
	return @payloads;
}

# Runs the entry's jobs from a clean slate, and returns what they left, as lines.
sub run
{
	my ($entry, $own_transaction) = @_;
	my ($queue_options, $job_options) = map { $_ ? ", $_" : '' } @$entry{qw(queue job)};

	remove_tree($node->data_dir . '/outside');
	make_path($node->data_dir . '/outside');
	$db->sql('CALL clean_slate()');
	$db->sql(
		qq{$entry->{sql};
		   CALL complete_entry();
		   SELECT create_queue('q', 'handler', own_transaction => $own_transaction, max_attempts => 2,
		                       backoff => fixed_backoff('0') $queue_options)});
	$db->sql(
		qq{INSERT INTO first_transaction VALUES (txid_current());
		   SELECT count(enqueue('q', jsonb_build_object('n', n, 'rare', rare) $job_options)) FROM workload});
	$db->await('SELECT unfinished()', 0);
	return [ sort($db->column('SELECT * FROM remains()'), notifications()) ];
}

# The first few lines that one run left more often than the other.
sub differences
{
	my ($alone, $by_default) = @_;
	my %excess;

	$excess{$_}++ for @$alone;
	$excess{$_}-- for @$by_default;

	my @lines = grep { $excess{$_} } sort keys %excess;

	splice @lines, 8, @lines - 16 if @lines > 16;
	return map { ($excess{$_} > 0 ? 'only alone:      ' : 'only by default: ') . $_ } @lines;
}

# How the last run falls short of what the entry says.  Without these checks,
# two runs that went wrong in the same way would pass.
sub faults
{
	my ($entry, $sharing) = @_;
	my $ends = $db->sql('TABLE ends');
	my @faults = map { "does not hold: $_" }
	  grep { $db->sql("SELECT $_ FROM company") ne 't' } $sharing, $entry->{holds} // ();

	push @faults, "jobs ended as: $ends" if $ends ne ($entry->{ends} // 'done 1');
	push @faults, $db->column('SELECT * FROM miscounted_effects()');
	return @faults;
}

sub compare
{
	my ($entry) = @_;
	my ($always, $once) = @{ $SHARING{ $entry->{sharing} } };
	my $alone = run($entry, 'true');
	my @faults = map { "with own_transaction, $_" } faults($entry, 'NOT any_shared');

	# A queue shares only while its jobs are quick, and on a busy machine none may be.
	RetryQueue::Session::poll(
		sub {
			push @faults, differences($alone, run($entry, 'false')), faults($entry, $always);
			return @faults || $db->sql("SELECT $once FROM company") eq 't';
		}) or return "in no run: $once";
	return @faults;
}

for my $entry (map { entries($_) } glob dirname(__FILE__) . '/../corpus/*.sql')
{
	my @needs = split /, /, $entry->{needs} // '';
	my $missing = first { !$available{$_} } @needs;

	next if $entry->{name} !~ ($ENV{SCENARIO} // '.');
  SKIP:
	{
		skip "$entry->{name}: $missing is not installed", 1 if $missing;

		$db->sql(qq{SET LOCAL search_path = public; CREATE EXTENSION IF NOT EXISTS "$_"}) for @needs;

		my @faults = eval { compare($entry) };

		push @faults, $@ if $@;
		ok(!@faults, $entry->{name}) or diag join "\n", @faults;
	}
}
$listener->disconnect;
$node->log_is_clean;

done_testing();
