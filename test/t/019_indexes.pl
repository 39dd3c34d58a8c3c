#!/usr/bin/perl
#
# A batch's index entries are added a page at a time (src/internals/btree_bulk.c).
# Whatever goes on around that, the indexes stay sound: here, after recovery
# and on a standby.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

sub indexes_are_sound
{
	my ($db, $where) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$db->accepts("SELECT bt_index_parent_check('retry_queue.$_', true, true)", "$_ is sound $where")
	  for qw(job_pkey job_claim job_timer history_pkey history_age);
	return;
}

$node->scenario('bulk: a batch logs pages, not entries' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('first'), create_queue('last'), enqueue('last')});
	for my $queue (qw(first last))
	{
		my $plan = $db->sql("EXPLAIN (ANALYZE, WAL) SELECT fill('$queue', 20000)");
		my ($records) = $plan =~ /WAL: records=(\d+)/;

		cmp_ok($records, '<', 10_000, "the $queue queue writes fewer records than half its jobs");
	}
});

$node->scenario('bulk: batches among other work' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE EXTENSION amcheck;
		  SELECT create_queue('q0', 'nothing'), create_queue('q1'), create_queue('q2')});
	$db->configure(wal_consistency_checking => 'btree');

	my $standby = $node->standby('standby');

	# Leases are batches whose ids are old, and jobs with keys make batches of history.
	my $load = $db->load(<<'END', clients => 3, rounds => 40);
\set q random(0, 2)
\set size random_exponential(1, 2500, 3)
\set priority random(0, 2)
\set delay random(-2, 2)
\set luck random(1, 10)
BEGIN;
SELECT enqueue_batch('q:q', payloads(:size), priority => :priority,
                     keys => CASE WHEN :luck > 5 THEN array_fill(text 'k', ARRAY[:size]) END,
                     delay => greatest(:delay, 0) * interval '1 hour');
\if :luck = 1
ROLLBACK;
\else
COMMIT;
\endif
SELECT count(*) FROM receive('q1', least(:size, 300));
SELECT ack_batch(ARRAY(SELECT receipt FROM receive('q2', least(:size, 1000))));
\if :luck = 2
VACUUM (SKIP_LOCKED) retry_queue.job;
\endif
END

	$db->sql('REINDEX INDEX CONCURRENTLY retry_queue.job_claim');
	$load->completes('the load ends without an error');
	$db->await(q{SELECT ready + running FROM queue_stats WHERE queue = 'q0'}, 0);
	indexes_are_sound($db, 'on the primary');

	$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
	$standby->promote;
	indexes_are_sound($standby->session(database => 'app'), 'on a promoted standby');
	$standby->log_is_clean;
	$standby->stop;

	$db->restart('immediate');
	indexes_are_sound($db, 'after crash recovery');
});

done_testing;
