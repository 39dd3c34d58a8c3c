#!/usr/bin/perl
#
# Limits hold, and the pool is shared fairly, under several workers and producers.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $PEAK = q{
	SELECT max(running)
	  FROM (SELECT sum(step) OVER (ORDER BY at, step) AS running
	          FROM effect, LATERAL (VALUES (began, 1), (ended, -1)) v (at, step)) t};

$node->scenario('max_concurrency' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', max_concurrency => 2)});

	# One worker could finish the load before a second has started.
	$db->await_running($db->sql(q{SELECT enqueue('q', '{"gated": true}')})) for 1, 2;
	$db->sql('SELECT open_gate()');
	$db->load(
		q{\set slow random(0, 1)
		  SELECT enqueue('q', jsonb_build_object('sleep', :slow * 0.005));},
		clients => 4, rounds => 100)->completes('four producers');
	$db->drain;
	$db->returns($PEAK, 2, 'four workers ran two jobs at once, and never more');
});

$node->scenario('max_concurrency: leases' => sub {
	my ($db) = @_;
	my $receive = q{SELECT count(*) FROM receive('q', 10, '1h')};

	$db->sql(
		q{SELECT create_queue('q', max_concurrency => 3), fill('q', 2000);
		  CREATE PROCEDURE consume() LANGUAGE plpgsql AS $$
		  DECLARE
		      receipts text[] := ARRAY(SELECT receipt FROM receive('q', 2, '1h'));
		      began timestamptz := clock_timestamp();
		  BEGIN
		      IF random() < 0.2 THEN ROLLBACK; RETURN; END IF;
		      COMMIT;
		      PERFORM pg_sleep(0.001);
		      INSERT INTO effect (began) SELECT began FROM unnest(receipts);
		      PERFORM ack_batch(receipts);
		  END $$});
	$db->load('CALL consume();', clients => 6, rounds => 150)->completes('six consumers');
	$db->returns($PEAK, 3, 'held three leases at once, and never more');

	$db->returns($receive, 3, 'every place was given back');
	$db->restart('immediate');
	$db->returns($receive, 0, 'the leases still count after a crash');
});

$node->scenario('rate_limit' => sub {
	my ($db) = @_;

	# A start is allowed after its transaction began and before its handler did,
	# so this bound holds however the processes are scheduled.
	my $busiest = q{
		SELECT max((SELECT count(*) FROM effect b
		             WHERE b.now >= a.now AND b.began < a.now + '200ms'))
		  FROM effect a};

	$db->sql(q{SELECT create_queue('q', 'work', rate_limit => 20, rate_period => '200ms')});
	$db->load(q{SELECT enqueue('q');}, clients => 4, rounds => 50, rate => 300)
	  ->completes('four producers');
	$db->drain;
	$db->at_most($busiest, 20, 'no period saw more starts than the limit');
	$db->returns(q{SELECT max(began) - min(now) >= '1.8s' FROM effect}, 't', 'so 200 jobs took ten');
});

$node->scenario('a held queue costs the others nothing' => sub {
	my ($db) = @_;
	my $reads = q{SELECT sum(idx_tup_read) FROM pg_stat_all_indexes WHERE relid = 'job'::regclass};

	$db->sql(
		q{SELECT create_queue('paused', 'work'), pause_queue('paused'), create_queue('q', 'work'),
		         create_queue('rated', 'work', rate_limit => 1, rate_period => '1h'),
		         create_queue('single', 'work', max_concurrency => 1)});
	$db->await_running($db->sql(q{SELECT enqueue('single', '{"gated": true}')}));
	$db->sql(q{SELECT fill(name, 50000) FROM unnest('{paused,rated,single}'::text[]) name});
	for my $round (1 .. 50)
	{
		$db->sql(q{SELECT enqueue('q')});
		$db->await(q{SELECT count(*) FROM effect WHERE queue = 'q'}, $round);
	}
	$db->await(q{SELECT count(*) > 0 FROM effect WHERE queue = 'rated'});
	$db->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM workers WHERE state = 'idle'});
	$db->at_most($reads, 10_000, 'their 150,000 due jobs were not read');
	$db->returns(q{SELECT array_agg(queue) FROM effect WHERE queue <> 'q'}, '{rated}', 'nor run');
});

$node->scenario('max_backlog' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', max_backlog => 100), pause_queue('q');
		  CREATE FUNCTION offer() RETURNS void LANGUAGE plpgsql AS
		  $$ BEGIN PERFORM enqueue('q');
		     EXCEPTION WHEN configuration_limit_exceeded THEN NULL; END $$});
	$db->load('SELECT offer();', clients => 4, rounds => 100)->completes('four producers');
	$db->returns('SELECT backlog() BETWEEN 100 AND 103', 't', 'overshoot by one each at most');
	$db->restart('immediate');
	$db->refuses(q{SELECT enqueue('q')}, '53400', 'the queue is still full after a crash');
	$db->sql(q{SELECT resume_queue('q')});
	$db->sql(q{SELECT wait_idle('q')});
	$db->accepts(q{SELECT enqueue('q')}, 'and open once it has drained');
});

$node->scenario('reserved_workers' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('hog', 'work', owner => 'alice'),
		         create_queue('urgent', 'work', reserved_workers => 1)});
	$db->sql(q{SELECT fill('hog', 10, '{"gated": true}')});
	$db->await(q{SELECT count(*) >= 3 FROM workers WHERE queue = 'hog'});
	for my $round (1 .. 3)
	{
		$db->sql(q{SELECT enqueue('urgent')});
		$db->eventually('SELECT count(*) FROM effect', $round, 'the reserved worker is there');
	}
	$db->returns(q{SELECT count(*) FROM workers WHERE queue = 'hog'}, 3, 'and no other queue gets it');

	$db->sql(q{SELECT drop_queue('urgent', force => true)});
	$db->eventually(q{SELECT count(*) FROM workers WHERE queue = 'hog'}, 4, 'until it is given up');
});

$node->scenario('slow jobs leave a worker to the other queues' => sub {
	my ($db) = @_;
	my $far = $node->install('far');
	my $hogging = q{SELECT count(*) FROM workers WHERE queue = 'hog' AND job_id IS NOT NULL};

	$far->sql(q{SELECT create_queue('quick', 'work', owner => 'alice'), enqueue('quick')});
	$far->drain;

	# They have been quick so far, so the first slow ones start out sharing.
	$db->sql(q{SELECT create_queue('hog', 'work'), fill('hog', 2000)});
	$db->drain;
	$db->sql(q{SELECT fill('hog', 10, '{"gated": true}')});
	$db->await("SELECT ($hogging) >= 3");

	$db->sql(q{SELECT create_queue('quick', 'work')});
	for my $round (1 .. 3)
	{
		for my $where ($db, $far)
		{
			my $job = $where->sql(q{SELECT enqueue('quick')});

			$where->await("SELECT fate($job)", 'done 1');
		}
	}
	$db->eventually($hogging, 3, 'jobs of this database and another pass three slow ones');
	$db->eventually(q{SELECT explain_queue('hog') ~ 'kept for the other queues'}, 't', 'which is explained');

	$db->sql(q{SELECT drop_queue('quick', force => true)});

	# The lock outlasts the restart, and keeps the other database's queue from being found.
	$far->sql(q{BEGIN; LOCK queue; PREPARE TRANSACTION 'lock'});
	$db->restart('fast');
	$db->await("SELECT ($hogging) >= 3");

	my $timeouts = $node->logged(qr/keeper: .*lock timeout/);

	RetryQueue::Session::poll(sub { $node->logged(qr/keeper: .*lock timeout/) > $timeouts });
	$far->reconnect->sql(q{ROLLBACK PREPARED 'lock'});

	my $job = $far->sql(q{SELECT enqueue('quick')});

	$far->eventually("SELECT fate($job)", 'done 1', 'after a restart too');

	$db->sql('ALTER DATABASE far SET retry_queue.run_workers = off');
	$far->sql(q{SELECT enqueue('quick')});
	$db->eventually($hogging, 4, 'none is kept for a queue that is gone, or gets no workers');

	$db->sql('SELECT open_gate()');
	$db->eventually('SELECT backlog()', 0, 'the rest follow as those end');
});

$node->scenario('slow jobs leave a worker, though the server has too few slots' => sub {
	my ($db) = @_;

	# Of the 16 slots, two go to our launcher and that of logical replication.
	$db->configure('retry_queue.max_workers' => 20);
	$db->sql(q{SELECT create_queue('quick', 'work'), create_queue('hog', 'work')});
	$db->sql(q{SELECT fill('hog', 20, '{"gated": true}')});
	$db->await(q{SELECT explain_queue('hog') ~ 'kept for the other queues'});

	my $job = $db->sql(q{SELECT enqueue('quick')});

	$db->eventually("SELECT fate($job)", 'done 1', 'a quick job passes the slow ones');
	$db->sql('SELECT open_gate()');
	$db->drain;
});

$node->scenario('a queue gets back the worker that it lends to another' => sub {
	my ($db) = @_;

	# Of two workers, "busy" may keep one.  That one leaves it for the urgent job.
	$db->configure('retry_queue.max_workers' => 2);
	$db->sql(
		q{SELECT create_queue(name, 'work', own_transaction => true)
		    FROM unnest('{busy,urgent}'::text[]) name});
	$db->sql(
		q{SELECT enqueue('busy', running($$SELECT enqueue('urgent', '{"gated": true}', priority => 9)$$)),
		         fill('busy', 20)});
	$db->eventually('SELECT count(*) FROM effect', 21, 'its other jobs do not wait for the slow one');
});

$node->scenario('reserved_workers: in a pool that has shrunk' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', reserved_workers => 3)});
	$db->configure('retry_queue.max_workers' => 1);
	$db->restart('fast');
	$db->sql(q{SELECT enqueue('q')});
	$db->eventually('SELECT count(*) FROM effect', 1, 'the queue gets the shared worker');
});

$node->scenario('priority and priority_aging' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	for ([ 'strict', 'NULL', '{9,5,0}' ], [ 'aging', q{'10ms'}, '{0,9,5}' ])
	{
		my ($queue, $aging, $order) = @$_;

		$db->sql(
			qq{SELECT create_queue('$queue', 'work', priority_aging => $aging), pause_queue('$queue');
			   SELECT enqueue('$queue', '{"n": 0}', priority => 0)});
		$db->sql('SELECT pg_sleep(0.5)');
		$db->sql(
			qq{SELECT enqueue('$queue', jsonb_build_object('n', n), priority => n)
			     FROM unnest('{9,5}'::int[]) n;
			   SELECT resume_queue('$queue')});
		$db->eventually("SELECT array_agg(n ORDER BY seq) FROM effect WHERE queue = '$queue'",
			$order, "$queue: the order is $order");
	}
});

$node->scenario('the queues of one owner go by priority, then take turns' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(
		q{SELECT create_queue(name, 'work', own_transaction => true),
		         enqueue_batch(name, payloads(100), priority => CASE name WHEN 'high' THEN 5 END)
		    FROM unnest('{a,b,high}'::text[]) name});
	$db->drain;
	$db->returns(q{SELECT max(seq) FROM effect WHERE queue = 'high'}, 100, 'higher priority first');
	$db->returns(q{SELECT count(*) BETWEEN 40 AND 60 FROM effect WHERE queue = 'a' AND seq <= 200},
		't', 'equal priorities in turns');
});

$node->scenario('queues that take turns each get to run a job alone' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(
		q{SELECT create_queue(name, 'work'), fill(name, 1000), enqueue(name, '{"sleep": 0.2}'),
		         fill(name, 1000)
		    FROM unnest('{a,b}'::text[]) name});
	$db->eventually('SELECT * FROM effects', '4002|4002', 'a slow job at each head stalls neither');
});

$node->scenario('a handler that pauses its queue stops its neighbours' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(
		q{SELECT create_queue('q', 'work'), fill('q', 1000),
		         fill('q', 100, running($$SELECT retry_in('1h', pause_queue => true)$$))});
	$db->await('SELECT paused FROM queues');
	$db->returns('SELECT count(*) FROM failures', 1, 'no further job spends an attempt');
});

$node->scenario('owners and databases take turns' => sub {
	my ($db) = @_;
	my @tenants;

	# More tenants than workers, each with a backlog that outlasts the scenario.
	$db->configure('retry_queue.max_workers' => 2);
	for my $database ($db, $node->install('other'))
	{
		for my $owner (qw(alice bob))
		{
			$database->sql(
				qq{SELECT create_queue('$owner', 'work', owner => '$owner');
				   SELECT enqueue_batch('$owner', payloads(20000, '{"sleep": 0.02}'),
				                        priority => } . (9 - @tenants) . ')');
			push @tenants, [ $database, $owner ];
		}
	}
	for my $round (1, 2)
	{
		for (@tenants)
		{
			my ($database, $owner) = @$_;
			my $count = "SELECT count(*) FROM effect WHERE queue = '$owner'";

			$database->eventually("SELECT ($count) > " . $database->sql($count),
				't', "$owner in " . $database->database . " gets turn $round");
		}
	}
	$db->at_most('SELECT count(*) FROM workers', 2, 'within the pool\'s limit');
});

done_testing();
