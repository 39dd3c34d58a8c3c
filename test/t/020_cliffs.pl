#!/usr/bin/perl
#
# Ordinary work that a careless queue would do in quadratic time, or a job at a
# time.  Each test counts scans, index entries or calls, never seconds.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main', conf => 'autovacuum = off');

my $BATCHES = q{
	CREATE TABLE batch (size int);
	CREATE FUNCTION in_bulk(payloads jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
	    IF '{"gated": true}' = ANY (payloads) THEN PERFORM pass_gate(); END IF;
	    IF payloads[1] ? 'notify' THEN NOTIFY batches; END IF;
	    IF '{"notify": true, "n": 0}' = ANY (payloads) THEN RAISE 'planned failure'; END IF;
	    INSERT INTO batch VALUES (cardinality(payloads));
	END $$;
	SELECT create_queue('q', 'in_bulk', max_attempts => 1, timeout => '1h');};

# The entries of an index that the statement reads.
sub entries_read
{
	my ($db, $index, $statement) = @_;
	my $count = "SELECT pg_stat_get_xact_tuples_returned('$index'::regclass)";
	my $before = $db->sql("BEGIN; $count");

	$db->sql($statement);

	my $after = $db->sql($count);

	$db->sql('COMMIT');
	return $after - $before;
}

$node->scenario('a slow job holds up the lane once, not for each job of its key' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', timeout => '1h'), fill('q', 1000)});
	$db->drain;
	$db->await_running($db->sql(q{SELECT enqueue('q', '{"gated": true}', ordering_key => 'slow')}));
	$db->sql(
		q{SELECT count(enqueue('q', ordering_key => CASE WHEN n % 50 = 0 THEN 'slow' END))
		    FROM generate_series(1, 10000) n});
	$db->eventually('SELECT ready, blocked FROM queue_stats', '0|200', 'the others pass');
	$db->sql(q{SELECT pause_queue('q'); SELECT pg_terminate_backend(pid, 60000) FROM workers});
	$db->at_most(q{SELECT pg_stat_get_numscans('job_claim'::regclass)}, 3000, 'with few claims');
});

$node->scenario('a slow batch holds up the lane once, not for each of its keys' => sub {
	my ($db) = @_;

	$db->sql($BATCHES . q{SELECT fill('q', 100)});
	$db->drain;
	$db->sql(
		q{SELECT count(enqueue('q', '{"gated": true}', ordering_key => (n / 2)::text))
		    FROM generate_series(0, 399) n;
		  SELECT fill('q', 3000)});
	$db->eventually('SELECT sum(size) > 2000 FROM batch', 't', 'other jobs pass');
	$db->sql(q{SELECT pause_queue('q'); SELECT pg_terminate_backend(pid, 60000) FROM workers});
	$db->at_most(q{SELECT pg_stat_get_numscans('job_claim'::regclass)}, 3000, 'with few claims');
});

$node->scenario('jobs of a key in a row do not cut batches short' => sub {
	my ($db) = @_;

	$db->sql($BATCHES . q{
		SELECT count(enqueue('q', ordering_key => (n / 3)::text)) FROM generate_series(0, 2999) n});
	$db->eventually('SELECT sum(size) FROM batch', 3000, 'all run');
	$db->at_most('SELECT count(*) FROM batch', 300, 'in few batches');
});

$node->scenario('a bad job does not make all run alone, if the handler notifies' => sub {
	my ($db) = @_;

	$db->sql($BATCHES . q{
		SELECT count(enqueue('q', jsonb_build_object('notify', true, 'n', n % 1000)))
		  FROM generate_series(1, 10000) n});
	$db->eventually('SELECT dead, ready + running FROM queue_stats', '10|0', 'the bad ones die');
	$db->returns('SELECT sum(size) FROM batch', 9990, 'the rest are done');
	$db->at_most('SELECT count(*) FROM batch', 1000, 'in few batches');
});

$node->scenario('running jobs are listed once, and without reading the backlog' => sub {
	my ($db) = @_;
	my $running = q{SELECT count(*), count(DISTINCT id) FROM jobs WHERE state = 'running'};

	$db->sql($BATCHES . q{
		SELECT alter_queue('q', max_concurrency => 10), create_queue('pulled');
		SELECT enqueue('q', '{"gated": true}'), enqueue('pulled') FROM generate_series(1, 10);
		SELECT count(*) FROM receive('pulled', 10, '1h');
		SELECT fill('q', 10000)});
	$db->await(q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1);
	$db->returns($running, '20|20', 'a batch and the leases among its ids');
	cmp_ok(entries_read($db, 'job_claim', $running), '<=', 100, 'few entries are read');
});

$node->scenario('dispatch runs a parked chain in linear time' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'nothing');
		  SELECT enqueue('q', delay => '1h', ordering_key => 'k');
		  SELECT count(enqueue('q', ordering_key => 'k')) FROM generate_series(1, 2000)});
	$db->await('SELECT blocked FROM queue_stats', 2000);
	cmp_ok(entries_read($db, 'job_claim', q{SELECT dispatch('q', as_of => now() + '2h')}),
		'<=', 20 * 2000, 'it reads a few entries for each job');
	$db->returns('SELECT backlog()', 0, 'and runs them all');
});

$node->scenario('a key is replaced in linear time, with a savepoint for each call' => sub {
	my ($db) = @_;
	my $replace = q{SAVEPOINT s; SELECT enqueue('q', unique_key => 'u', if_exists => 'replace'); RELEASE s;};

	$db->sql(q{SELECT create_queue('q')});
	cmp_ok(entries_read($db, 'job_unique', $replace x 1000), '<=', 5 * 1000, 'it reads a few entries for each');
	$db->sql("BEGIN; $replace SAVEPOINT undone; $replace $replace ROLLBACK TO undone; $replace COMMIT");
	$db->returns('SELECT backlog()', 1, 'and a rollback does not hide the job');
});

$node->scenario('a prepared transaction of many queues causes no recount' => sub {
	my ($db) = @_;
	my $read = q{SELECT pg_stat_get_tuples_returned('job_claim'::regclass)};

	$db->sql(
		q{SELECT create_queue('big'), fill('big', 10000);
		  SELECT create_queue('q' || n) FROM generate_series(1, 400) n});

	# The second needs more records than there are.
	for my $queues (40, 400)
	{
		my $before = $db->sql('SELECT sum(ready) FROM queue_stats');

		$db->sql("BEGIN; SELECT enqueue('q' || n) FROM generate_series(1, $queues) n; PREPARE TRANSACTION 'x'");
		$db->sql(q{COMMIT PREPARED 'x'});
		$db->returns('SELECT sum(ready), pg_stat_force_next_flush() FROM queue_stats',
			$before + $queues . '|', "the counts take in $queues queues");
		$db->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM processes WHERE kind = 'keeper'});
		is($db->sql($read) >= 10_000, $queues == 400, 'and only the overflow has them retaken');
	}
});

done_testing;
