#!/usr/bin/perl
#
# Long-lived processes keep their size.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(slurp_file);
use RetryQueue::Node;
use Test::More;

plan skip_all => 'needs /proc' if !-r "/proc/$$/status";
plan skip_all => 'AddressSanitizer holds freed memory back' if $ENV{ASAN_OPTIONS};

my $node = RetryQueue::Node->launch('main', conf => 'retry_queue.max_workers = 1');

# A leak of the smallest allocation for each job would be many times this.
my $SLACK_KB = 1024;

# Each is over 100,000 jobs, and comes after one that warms up.
my $ROUNDS = $ENV{TEST_LONG} ? 9 : 3;

# Private memory in kB, and open descriptors.  The server opens and closes the
# files of relations as it sees fit, so one descriptor of each does not count.
sub footprint
{
	my ($pid) = @_;
	my ($memory) = slurp_file("/proc/$pid/status") =~ /^RssAnon:\s*(\d+)/m;
	my %seen;
	my @descriptors = grep { !m{/(?:base|global)/[\d/]+(?:_fsm|_vm|\.\d+)?$} || $seen{$_}++ }
	  map { readlink($_) // () } glob "/proc/$pid/fd/*";

	return ($memory, scalar @descriptors);
}

# Runs the code once to warm up and that many times more, and compares.
sub stays_flat
{
	my ($name, $pid_of, $rounds, $code) = @_;

	$code->();

	my $pid = $pid_of->();
	my ($memory, $descriptors) = footprint($pid);

	$code->() for 1 .. $rounds;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($pid_of->(), $pid, "$name is the same process") or return;

	my ($memory_after, $descriptors_after) = footprint($pid);

	cmp_ok($memory_after - $memory, '<=', $SLACK_KB,
		"its memory is flat ($memory to $memory_after kB)");

	# Those of the WAL, the commit log and the like come and go too.
	cmp_ok($descriptors_after - $descriptors, '<=', 3, 'and so are its descriptors');
	return;
}

$node->scenario('mem-leak: a worker, over many jobs' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION mixed(n int) RETURNS int LANGUAGE plpgsql AS $$
		  BEGIN
		      IF n % 20 = 0 AND (current_job()).attempt = 1 THEN RAISE 'failure of job %', n; END IF;
		      IF n % 1000 = 1 THEN PERFORM give_up('hopeless'); END IF;
		      IF n % 1000 = 2 THEN PERFORM retry_in('0'); END IF;
		      IF n % 1000 = 3 THEN PERFORM enqueue('bulk'); END IF;
		      RETURN n;
		  END $$;
		  CREATE FUNCTION in_bulk(jsonb[]) RETURNS void LANGUAGE plpgsql AS $$ BEGIN END $$;
		  SELECT create_queue('bulk', 'in_bulk', keep_history => '0'),
		         create_queue('q', 'mixed', max_attempts => 2, backoff => fixed_backoff('0'),
		                      on_dead => 'bulk'),
		         create_queue('late', 'work', timeout => '1ms', max_attempts => 1)});
	stays_flat(
		'the worker',
		sub { $db->sql('SELECT pid FROM workers') },
		$ROUNDS,
		sub {
			$db->sql(
				q{SELECT fill('q', 75000), fill('bulk', 20000), fill('late', 20, '{"sleep": 10}');
				  SELECT enqueue('q', jsonb_build_object('n', n), ordering_key => (n % 100 + 4)::text,
				                 unique_key => n::text)
				    FROM generate_series(1, 10000) n WHERE n % 1000 > 2 AND n % 2 = 1;
				  SELECT alter_queue('q', timeout => '1h')});
			$db->sql(q{SELECT wait_idle(name, '1h') FROM unnest('{q,late,bulk}'::text[]) name});
		});
	$db->eventually(
		qq{SELECT sum(done_total + dead_total) >= 1e5 * ($ROUNDS + 1), sum(failed_total) > 3000 * ($ROUNDS + 1)
		     FROM queue_stats},
		't|t', 'the jobs passed, and many failed');
});

$node->scenario('mem-leak: a client, over 100,000 transactions' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', keep_history => '0'), create_topic('t'), subscribe('q', 't');
		  CREATE PROCEDURE churn() LANGUAGE plpgsql AS $$
		  BEGIN
		      FOR i IN 1..5000 LOOP
		          PERFORM enqueue('q', unique_key => i::text, ordering_key => i::text);
		          COMMIT;
		          PERFORM enqueue('q');
		          ROLLBACK;
		          PERFORM publish('t'), cancel(enqueue('q'));
		          COMMIT;
		          PERFORM ack(receipt) FROM receive('q', 2);
		          COMMIT;
		      END LOOP;
		  END $$});
	stays_flat('the session', sub { $db->pid }, 4, sub { $db->sql('CALL churn()') });
});

$node->scenario('mem-leak: dispatch, while many jobs expire' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work');
		  SELECT cardinality(enqueue_batch('q', payloads(50000), delay => '1h', expires_at => now() + '90 min'));
		  SELECT enqueue('q', asking('SELECT sum(total_bytes) / 1e6 FROM pg_backend_memory_contexts'),
		                 delay => '1h')});
	$db->returns(q{SELECT dispatch('q', as_of => now() + '2h')}, 1, 'one job is left to run');
	$db->at_most('SELECT answer FROM effect', 15, 'and finds few megabytes in use');
});

done_testing();
