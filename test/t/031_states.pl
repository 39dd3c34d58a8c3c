#!/usr/bin/perl
#
# The table of states against the indexes, and listings by state against jobs
# that change state.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(run_command);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my %PROPERTY_OF_INDEX = (
	job_unique => 'RQ_HOLDS_UNIQUE_KEY',
	job_order => 'RQ_HOLDS_ORDERING_KEY',
	job_expiry => 'RQ_MAY_EXPIRE',
	job_timer => 'RQ_HAS_TIMER',
	job_order_parked => 'RQ_SET_ASIDE',
	job_order_lease => 'RQ_LENT');

# For each state, a line of its number and the indexes that should cover it.
# No SQL function shows the table, so this compiles it into a program.
sub indexes_by_state
{
	my $program = PostgreSQL::Test::Utils::tempdir() . '/states';
	my $tests = join '', map { qq{if (rq_state_has(s, $PROPERTY_OF_INDEX{$_})) printf(" $_");} }
	  sort keys %PROPERTY_OF_INDEX;
	my ($headers) = run_command([qw(pg_config --includedir-server)]);

	PostgreSQL::Test::Utils::append_to_file(
		"$program.c", qq{
		#include "policy/states.c"
		#undef printf
		int main(void) { for (int s = 0; s < RQ_STATES; s++) { printf("%d", s); $tests puts(""); } }});
	PostgreSQL::Test::Utils::system_or_bail(qw(cc -DFRONTEND -Isrc -isystem),
		$headers, "$program.c", '-o', $program);
	return split /\n/, (run_command([$program]))[0];
}

$node->scenario('the indexes cover the states that the table says' => sub {
	my ($db) = @_;
	my %predicates = map { split /\|/ } $db->column(
		q{SELECT indexrelid::regclass, pg_get_expr(indpred, indrelid) FROM pg_index
		   WHERE indrelid = 'job'::regclass AND pg_get_expr(indpred, indrelid) ~ 'state'});
	my $covering = join ', ', map { "CASE WHEN $predicates{$_} THEN '$_' END" } sort keys %predicates;
	my @expected = indexes_by_state();

	is_deeply(
		[   $db->column(
				qq{SELECT concat_ws(' ', state, $covering)
				     FROM generate_series(0, $#expected) state,
				          (SELECT 'u' AS unique_key, 'o' AS ordering_key, now() AS expires_at) keys
				    ORDER BY state})
		],
		\@expected, 'for each of ' . @expected . ' states');
	cmp_ok(scalar @expected, '>=', 9, 'which are at least those that have been stored');
});

$node->scenario('a job starts or stops while a listing is open' => sub {
	my ($db) = @_;
	my $reader = $db->session;

	# Has the reader stop at a job that is listed first, and returns the rest.
	my $listed_around = sub {
		my ($states, $change) = @_;

		$reader->sql(
			qq{BEGIN; DECLARE c CURSOR FOR SELECT id FROM jobs WHERE queue = 'q' AND state IN ($states)});

		my @ids = $reader->column('FETCH 1 FROM c');

		$change->();
		push @ids, $reader->column('FETCH ALL FROM c');
		$reader->sql('COMMIT');
		return join ' ', sort { $a <=> $b } @ids;
	};

	$db->sql(
		q{SELECT create_queue('q', 'work', backoff => fixed_backoff('1h'), max_concurrency => 1),
		         pause_queue('q')});

	# Ready jobs are listed before scheduled ones.  The second has to come due.
	my $ready = $db->sql(q{SELECT enqueue('q', priority => 0)});
	my $timed = $db->sql(q{SELECT enqueue('q', '{"gated": true, "fails": 1}', delay => '1s')});

	is( $listed_around->(
			q{'scheduled', 'ready', 'running'},
			sub {
				$db->await("SELECT state FROM jobs WHERE id = $timed", 'ready');
				$db->sql(q{SELECT resume_queue('q')});
				$db->await_running($timed);
			}),
		"$ready $timed", 'from scheduled to running');

	$db->sql('SELECT open_gate()');
	$db->await(q{SELECT wait_idle('q')});
	$db->sql(q{SELECT pause_queue('q'); ALTER SEQUENCE gate RESTART});

	# Scheduled jobs are listed before retrying ones.
	my $later = $db->sql(q{SELECT enqueue('q', delay => '1h')});
	my $states = q{'scheduled', 'retrying', 'running'};

	$db->sql("SELECT reschedule($timed, now())");
	is($listed_around->($states, sub { $db->sql(q{SELECT resume_queue('q')}); $db->await_running($timed) }),
		"$timed $later", 'from retrying to running');

	my $worker = $db->await_running($timed);

	is( $listed_around->(
			$states,
			sub {
				$db->sql(q{SELECT pause_queue('q')});
				$db->sql("SELECT pg_terminate_backend($worker, 60000)");
			}),
		"$timed $later", 'from running back to retrying');
});

$node->scenario('jobs that keep changing state are listed once' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1000000, backoff => fixed_backoff('1ms')),
		         fill('q', 20, '{"fails": 1000000, "sleep": 0.001}')});
	$db->await('SELECT min(attempts) > 0 FROM jobs');
	$db->returns(
		q{CREATE FUNCTION listed() RETURNS SETOF bigint LANGUAGE plpgsql AS $$
		  BEGIN
		      FOR i IN 1..3000 LOOP
		          RETURN QUERY SELECT count(*) FROM jobs WHERE queue = 'q' AND state IN ('retrying', 'running');
		      END LOOP;
		  END $$;
		  SELECT min(n), max(n) FROM listed() n},
		'20|20', 'in each of many listings');
});

done_testing();
