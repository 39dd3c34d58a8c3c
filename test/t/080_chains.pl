#!/usr/bin/perl
#
# An ordering key's jobs that one shared transaction claims together.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# Quick jobs share only once a queue has run some, so each scenario starts with those.
sub warm_up
{
	my ($db) = @_;

	$db->sql(
		q{CREATE TABLE ran (seq bigint GENERATED ALWAYS AS IDENTITY, key text, n int);
		  CREATE SEQUENCE calls;
		  CREATE FUNCTION step(n int DEFAULT 0, trouble text DEFAULT '') RETURNS void
		      LANGUAGE plpgsql AS $$
		  DECLARE
		      job running_job := current_job();
		  BEGIN
		      IF trouble = 'fail' AND job.attempt = 1 THEN
		          RAISE 'planned failure';
		      ELSIF trouble = 'fickle' AND nextval('calls') % 2 = 0 OR
		            trouble = 'suspend' AND job.woken_by IS NULL THEN
		          PERFORM suspend(timeout => '2ms');
		      ELSIF n > 0 THEN
		          INSERT INTO ran (key, n) VALUES (job.ordering_key, n);
		      END IF;
		  END $$;
		  CREATE VIEW out_of_turn AS
		  SELECT FROM (SELECT n <= lag(n) OVER (PARTITION BY key ORDER BY seq) AS late FROM ran) r
		   WHERE late;
		  SELECT create_queue('q', 'step', backoff => fixed_backoff('2ms')),
		         enqueue_batch('q', array_fill('{}'::jsonb, '{2000}')) IS NULL,
		         setseed(1.0 / } . (1 + $node->seed) . ')');
	$db->drain;
	return;
}

for my $trouble (qw(fail suspend))
{
	$node->scenario("a chain stops at a job that does not finish: $trouble" => sub {
		my ($db) = @_;

		# Each key has some 30 jobs, among those of two other keys and some with none.
		warm_up($db);
		$db->sql(
			qq{SELECT count(enqueue('q',
			              jsonb_build_object('n', n, 'trouble', CASE WHEN random() < 0.01 THEN '$trouble' ELSE '' END),
			              ordering_key => CASE WHEN n % 10 > 0 THEN n / 100 || '.' || floor(random() * 3) END))
			     FROM generate_series(1, 6000) n});
		$db->eventually('SELECT count(*) FROM ran', 6000, 'every job ran');
		$db->sql('DELETE FROM ran WHERE key IS NULL');
		$db->returns('SELECT count(*) FROM out_of_turn', 0, 'each in its turn');
	});
}

# A failure undoes the calls before it, which may go otherwise when they are made again.
$node->scenario('a failure does not count if the job before it does not finish after all' => sub {
	my ($db) = @_;

	warm_up($db);
	$db->sql(
		q{SELECT enqueue_batch('q', ARRAY['{"n": 1, "trouble": "fickle"}', '{"n": 2, "trouble": "fail"}']::jsonb[],
		                       ordering_keys => '{k,k}')});
	$db->eventually('SELECT array_agg(n ORDER BY seq) FROM ran', '{1,2}', 'both ran');
	$db->returns(
		q{SELECT e.at > j.started_at FROM job_events e, jobs j
		   WHERE e.event = 'failed' AND j.payload ->> 'n' = '1'}, 't', 'the second failed only in its turn');
});

$node->scenario('a chain stops at a job that is not due' => sub {
	my ($db) = @_;

	warm_up($db);
	$db->sql(
		q{SELECT count(enqueue('q', jsonb_build_object('n', n), ordering_key => (n / 10)::text,
		                       delay => CASE WHEN n % 10 = 5 THEN interval '1h' END))
		    FROM generate_series(10, 1009) n});
	$db->eventually('SELECT blocked FROM queue_stats', 400, 'those behind it wait');
	$db->eventually('SELECT count(*), max(n % 10) FROM ran', '500|4', 'those before it ran');
});

$node->scenario('a chain stops at a job that someone has asked to pause' => sub {
	my ($db) = @_;
	my $holder = $db->session;
	my $middle = q{FROM jobs WHERE state = 'ready' AND (payload->>'n')::int % 10 = 5};

	warm_up($db);
	$db->sql(
		q{SELECT pause_queue('q');
		  SELECT count(enqueue('q', jsonb_build_object('n', n), ordering_key => (n / 10)::text))
		    FROM generate_series(10, 3009) n;} . "CREATE TABLE middle AS SELECT id $middle");

	# A job that is held gets a request, which the keeper and the claims then race to apply.
	$holder->sql('BEGIN; SELECT cancel(id) FROM middle');
	$db->sql('BEGIN; SELECT pause_job(id) FROM middle');
	$holder->sql('ROLLBACK');
	$db->sql(q{SELECT resume_queue('q'); COMMIT});

	$db->eventually('SELECT paused, blocked FROM queue_stats', '300|1200', 'those behind it wait');
	$db->eventually('SELECT count(*), max(n % 10) FROM ran', '1500|4', 'those before it ran');
	$db->sql('SELECT resume_job(id) FROM middle');
	$db->eventually('SELECT count(*) FROM ran', 3000, 'the rest run when it is resumed');
	$db->returns('SELECT count(*) FROM out_of_turn', 0, 'each in its turn');
});

done_testing();
