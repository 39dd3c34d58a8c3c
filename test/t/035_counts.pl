#!/usr/bin/perl
#
# Counting a queue's jobs again, as after a restart: it is done once, holds up
# nobody, and comes out right while transactions commit.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

# With no keeper, the counts stay unknown until a scenario needs them.
my $node = RetryQueue::Node->launch('main', conf => "retry_queue.run_workers = off\nautovacuum = off");

$node->scenario('recount: the synchronous standby is away' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q'), fill('q', 10)});
	$db->configure(synchronous_commit => 'local', synchronous_standby_names => 'absent');
	$db->restart('fast');

	my @stuck = map { $db->session } 1 .. 2;

	$db->sql(q{BEGIN; SELECT enqueue('q'); PREPARE TRANSACTION 'p'});
	$_->sql('SET synchronous_commit = on') for @stuck;
	$stuck[0]->start(q{SELECT enqueue('q')});
	$stuck[1]->start(q{COMMIT PREPARED 'p'});
	$db->await_blocked($_, 'IPC') for @stuck;

	$db->sql(q{SET lock_timeout = '10s'});
	$db->accepts('SELECT * FROM health()', 'health() answers');
	$db->returns('SELECT ready FROM queue_stats', 10, 'without the commits that wait');
	$db->accepts(q{SELECT enqueue('q')}, 'a producer that needs no standby goes on');

	$db->configure(synchronous_standby_names => '');
	$_->finish for @stuck;
	$db->returns('SELECT ready FROM queue_stats', 13, 'each commit is counted once it has ended');
});

$node->scenario('recount: many producers of a queue with max_backlog' => sub {
	my ($db) = @_;
	my $reads = q{SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE relid = 'job'::regclass};

	$db->sql(q{SELECT create_queue('q', max_backlog => 1000000), fill('q', 20000)});
	$db->restart('fast');
	$db->sql('SELECT pg_stat_reset()');

	my @producers = map { $db->session } 1 .. 20;
	my $locker = $db->session;

	# The lock makes all of them find the counts unknown.
	$locker->sql('BEGIN; LOCK job');
	$db->await_blocked($_->start(q{SELECT enqueue('q')}), 'Lock') for @producers;
	$locker->sql('COMMIT');
	$_->finish for @producers;
	$_->sql('SELECT pg_stat_force_next_flush()') for @producers;

	$db->await("SELECT ($reads) >= 20000");
	$db->at_most($reads, 30_000, 'one of them read the jobs');
	$db->returns('SELECT ready FROM queue_stats', 20_020, 'for them all');
});

$node->scenario('recount: while transactions commit' => sub {
	my ($db) = @_;

	# A commit that touches many queues takes long to apply, so that some of the
	# recounts find it visible and not yet applied.
	$db->sql(
		q{SELECT create_queue('q' || n) FROM generate_series(1, 200) n;
		  CREATE PROCEDURE produce() LANGUAGE plpgsql AS $$
		  BEGIN
		      WHILE NOT (SELECT is_called FROM gate) LOOP
		          PERFORM enqueue('q' || n) FROM generate_series(1, 200) n;
		          COMMIT;
		      END LOOP;
		  END $$});

	my @producers = map { $db->session } 1 .. 3;
	my $wrong = 0;

	for (1 .. 15)
	{
		$db->sql('ALTER SEQUENCE gate RESTART');
		$_->start('CALL produce()') for @producers;
		$db->sql('SELECT activate()');
		$db->sql('SELECT sum(ready) FROM queue_stats');
		$db->sql('SELECT open_gate()');
		$_->finish for @producers;
		$wrong += $db->sql(
			'SELECT count(*) FROM queue_stats WHERE ready <> (SELECT count(*) / 200 FROM job)');
	}
	is($wrong, 0, '3,000 recounts came out right');
});

done_testing();
