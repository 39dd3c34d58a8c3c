#!/usr/bin/perl
#
# The figures that must be quick whatever is stored: errors in an outage, and the
# backlog after a restart.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main', conf => "autovacuum = off\n");
my $summary = 'SELECT pattern, failures, jobs, deaths FROM error_summary';

sub make_outage
{
	my ($db, $jobs) = @_;

	$db->sql(
		qq{CREATE FUNCTION call(n int) RETURNS void LANGUAGE plpgsql AS
		       \$\$ BEGIN RAISE 'HTTP 503 for request %', gen_random_uuid(); END \$\$;
		   SELECT create_queue('q', 'call', max_attempts => 3, backoff => fixed_backoff('0')),
		          fill('q', $jobs)});
	return;
}

$node->scenario('an outage' => sub {
	my ($db) = @_;
	my $wrong = 0;

	make_outage($db, 1500);

	# The log is read before and after, since the summary has a snapshot of its own.
	RetryQueue::Session::poll(
		sub {
			my ($before, $summed, $after) = map { $db->sql("SELECT $_") } 'count(*) FROM failures',
			  'coalesce(sum(failures), 0) FROM error_summary', 'count(*) FROM failures';

			$wrong++ if $summed < $before || $summed > $after;
			return $before == 4500 && $db->sql('SELECT count(*) < 32 FROM failure') eq 't';
		});
	is($wrong, 0, 'the summary is exact while workers fail and the keeper tallies');
	$db->returns($summary, 'HTTP 503 for request ?|4500|1500|1500', 'it has one row');
	$db->returns(q{SELECT ok FROM health() WHERE check_name = 'failing_queues'}, 'f', 'health is not green');
	unlike($db->sql(q{SELECT explain_queue('q')}), qr/Nothing keeps/, 'nor is explain_queue');

	my $reader = $db->session;

	$reader->sql($_) for 'BEGIN', $summary, 'SELECT health()', q{SELECT explain_queue('q')};
	$reader->at_most(
		q{SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_all_tables
		   WHERE schemaname = 'retry_queue' AND relname IN ('event', 'failure', 'error_tally')},
		200, 'none of them reads the log');
	$reader->disconnect;

	my $standby = $node->standby('standby');

	$standby->session(database => 'app')
	  ->eventually($summary, 'HTTP 503 for request ?|4500|1500|1500', 'a standby has it too');
	$standby->stop;
});

$node->scenario('counting after a restart' => sub {
	my ($db) = @_;
	my $backlog = 'SELECT queue, ready, dead, oldest_due_age IS NOT NULL FROM queue_stats';

	$db->sql(q{SELECT create_queue('large'), create_queue('small'), fill('large', 30000), fill('small', 5)});

	# The finished jobs of this one stay in the index, ahead of the one that is left.
	$db->sql(q{ALTER TABLE job SET (autovacuum_enabled = off); SELECT create_queue('used'), fill('used', 30000)});
	$db->sql(q{SELECT count(ack(receipt)) FROM generate_series(1, 30) n, receive('used', 1000 + 0 * n); SELECT fill('used', 1)});

	# The keeper cannot start, as if it were still counting.
	$db->configure(max_worker_processes => 1);
	$db->restart('fast');
	$db->returns($backlog, "large|||t\nsmall|5|0|t\nused|||f", 'only a queue that is quick to read is counted');
	unlike($db->sql('SELECT metrics()'), qr/jobs\{queue="large"|(?:age|behind)_seconds\{queue="used"/, 'metrics() leaves the unknown out');
	like($db->sql(q{SELECT explain_queue('large')}), qr/^Queue "large" is being counted/, 'explain_queue says so');

	$db->sql(q{SELECT fill('large', 1)});
	$db->configure('retry_queue.run_workers' => 'off');
	$db->returns($backlog, "large|30001|0|t\nsmall|5|0|t\nused|1|0|t", 'where no keeper will come, the caller counts');

	$db->sql('ALTER SYSTEM RESET ALL');
	$db->restart('fast');
	$db->eventually($backlog, "large|30001|0|t\nsmall|5|0|t\nused|1|0|t", 'otherwise the keeper does');
});

done_testing();
