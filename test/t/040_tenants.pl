#!/usr/bin/perl
#
# Tenants under workers, concurrent clients and restarts, and with more tenants
# than shared memory has room for.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# The payload's n is the number of the job's tenant.
my $GIVE = q{
	CREATE FUNCTION give(queue text, first int, last int, each_has int, keys jsonb DEFAULT '{}')
	    RETURNS int LANGUAGE sql AS $$
	SELECT cardinality(enqueue_batch(queue, array_agg(jsonb_build_object('n', t) || keys),
	                                 tenants => array_agg(t::text)))
	  FROM generate_series(1, each_has), generate_series(first, last) t $$};

my $PEAKS = q{
	SELECT array_agg(peak ORDER BY n)
	  FROM (SELECT n, max(running) AS peak
	          FROM (SELECT n, sum(step) OVER (PARTITION BY n ORDER BY at, step) AS running
	                  FROM effect, LATERAL (VALUES (began, 1), (ended, -1)) v (at, step)) t
	         GROUP BY n) p};

# As in 009_limits.pl, this bound holds however the processes are scheduled.
my $BUSIEST = q{
	SELECT max((SELECT count(*) FROM effect b
	             WHERE b.n = a.n AND b.now >= a.now AND b.began < a.now + '100ms'))
	  FROM effect a};

my $CONSUME = q{
	CREATE PROCEDURE consume() LANGUAGE plpgsql AS $$
	DECLARE
	    leased jsonb := jsonb_agg(r) FROM receive('q', 3, '1h') r;
	    began timestamptz := clock_timestamp();
	BEGIN
	    IF random() < 0.2 THEN ROLLBACK; RETURN; END IF;
	    COMMIT;
	    PERFORM pg_sleep(0.001);
	    INSERT INTO effect (n, began) SELECT tenant, began FROM jsonb_to_recordset(leased) r (tenant int);
	    PERFORM ack(receipt) FROM jsonb_to_recordset(leased) r (receipt text);
	END $$};

sub scenario
{
	my ($name, $code) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $node->scenario($name => sub { $_[0]->sql($GIVE); $code->(@_); });
}

sub index_reads
{
	my ($db) = @_;

	$db->sql(q{SELECT pg_terminate_backend(pid, 60000) FROM workers});
	return $db->sql(q{SELECT sum(idx_tup_fetch) FROM pg_stat_all_indexes WHERE indexrelname = 'job_tenant'});
}

scenario('small tenants go ahead of a backlog' => sub {
	my ($db) = @_;

	# With several workers, the one that has claimed the small tenants' jobs could be overtaken.
	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(q{SELECT create_queue('q', 'work'), give('q', 0, 0, 20000), give('q', 1, 50, 1)});
	$db->drain;
	$db->at_most('SELECT max(seq) FROM effect WHERE n > 0', 10_000, 'the last to be enqueued run early');
	$db->returns('TABLE effects', '20050|20050', 'and every job once');
});

scenario('a tenant whose jobs turn quick holds up no newcomer' => sub {
	my ($db) = @_;

	# Each gated job is charged in advance at the cost of the slow one.
	$db->sql(q{SELECT create_queue('q', 'work'), give('q', 0, 0, 1, '{"sleep": 1}')});
	$db->drain;
	$db->sql(q{SELECT give('q', 0, 0, 4, '{"gated": true}'), give('q', 0, 0, 2000)});
	$db->await(q{SELECT count(*) = 4 FROM workers WHERE queue = 'q'});
	$db->sql(q{SELECT alter_queue('q', max_concurrency => 1), give('q', 1, 1, 1)});
	$db->sql('SELECT open_gate()');
	$db->drain;
	$db->at_most('SELECT seq FROM effect WHERE n = 1', 100, 'the refunds do not put the backlog ahead');
});

scenario('workers share their time' => sub {
	my ($db) = @_;

	# A job sleeps at least as long as it is asked to, so only a bound is certain.
	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(
		q{SELECT create_queue('q', 'work'), give('q', 1, 1, 10, '{"sleep": 0.05}'), give('q', 2, 2, 3000)});
	$db->drain;
	cmp_ok(
		$db->sql(
			q{SELECT count(*) FROM effect
			   WHERE n = 2 AND seq < (SELECT max(seq) FROM effect WHERE n = 1)}),
		'>', 50, 'many quick jobs run for each slow one');
});

scenario('concurrency' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', tenant_concurrency => 1), alter_tenant('q', '2', max_concurrency => 2),
		         give('q', 2, 2, 2, '{"gated": true}'), give('q', 1, 2, 40, '{"sleep": 0.005}')});

	# One worker could finish the load before a second has started.
	$db->await_running($_) for $db->column(q{SELECT id FROM jobs WHERE payload -> 'gated' = 'true'});
	$db->sql('SELECT open_gate()');
	$db->load(q{SELECT give('q', 1, 2, 2);}, clients => 3, rounds => 100)->completes('three producers');
	$db->drain;
	$db->returns($PEAKS, '{1,2}', 'each tenant reached its limit, and never more');
});

scenario('concurrency: batches' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION many(jsonb[]) RETURNS void LANGUAGE sql AS
		  $$ INSERT INTO effect (n, began) SELECT tenant::int, now() FROM current_jobs() $$;
		  SELECT create_queue('q', 'many', tenant_concurrency => 5), give('q', 1, 3, 300)});
	$db->drain;
	$db->returns($PEAKS, '{5,5,5}', 'each job of a batch counts');
});

scenario('concurrency: leases' => sub {
	my ($db) = @_;
	my $receive = q{SELECT count(*) FROM receive('q', 100, '1h')};

	$db->sql(qq{SELECT create_queue('q', tenant_concurrency => 2), give('q', 1, 3, 1000); $CONSUME});
	$db->load('CALL consume();', clients => 6, rounds => 150)->completes('six consumers');
	$db->returns($PEAKS, '{2,2,2}', 'each tenant had two leases at once, and never more');
	$db->refuses("BEGIN; $receive; PREPARE TRANSACTION 'p'", '0A000', 'such a lease cannot be prepared');
	$db->returns($receive, 6, 'every place was given back');
	$db->restart('immediate');
	$db->returns($receive, 0, 'the leases still count after a crash');

	my $waiter = $db->session;

	$waiter->start(q{SELECT tenant FROM receive('q', wait => '30s')});
	$db->await_blocked($waiter, 'Extension');
	$db->sql(q{SELECT abort_job(min(id)) FROM jobs WHERE state = 'running' AND tenant = '2'});
	is($waiter->finish, 2, 'the end of a lease wakes a waiting consumer');
});

scenario('rate' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', 'work', tenant_rate_limit => 10, rate_period => '100ms')});
	$db->load(q{SELECT give('q', 1, 3, 1);}, clients => 4, rounds => 20)->completes('four producers');
	$db->drain;
	$db->at_most($BUSIEST, 10, 'no period saw more starts of a tenant than the limit');
	$db->returns(q{SELECT max(began) - min(now) >= '0.7s' FROM effect}, 't', 'so 80 jobs each took eight');
});

# A claim waits for a lock on an index only once it has been admitted.
my $LOCK_INDEXES = q{
	BEGIN;
	DO $$ BEGIN
	    EXECUTE string_agg(format('ALTER INDEX %s SET TABLESPACE pg_default', indexrelid::regclass), ';')
	       FROM pg_index WHERE indrelid = 'job'::regclass;
	END $$};

# Starts a receive, which waits for a lock that $db holds.
sub stalled_receive
{
	my ($db, $consumer, $into) = @_;

	$consumer->start("CREATE TABLE $into AS SELECT * FROM receive('q', 5, '1h')");
	$db->session->await_blocked($consumer, 'Lock');
	return;
}

scenario('rate: a claim that outlasts the period' => sub {
	my ($db) = @_;
	my $consumer = $db->session;

	$db->sql(q{SELECT create_queue('q', tenant_rate_limit => 6, rate_period => '1s'), give('q', 1, 1, 20)});
	$consumer->sql(q{SELECT receive('q', 1, '1h')});
	$db->sql($LOCK_INDEXES);
	stalled_receive($db, $consumer, 'slow');
	$db->await(q{SELECT clock_timestamp() > now() + '1.3s'});
	$db->sql(q{COMMIT});
	$consumer->finish;
	$db->sql(q{SELECT give('q', 2, 2, 1)});
	$db->sql(q{CREATE TABLE later AS SELECT r.* FROM generate_series(5, 7) n, receive('q', n, '1h') r});
	$db->at_most(
		q{SELECT count(*) FROM (TABLE slow UNION ALL TABLE later) l
		   WHERE tenant = '1' AND lease_until < (SELECT min(lease_until) + '1s' FROM slow)},
		6, 'its starts count from when it ended');
});

for my $limit (qw(rate_limit tenant_rate_limit))
{
	scenario("rate: $limit behind a lock on the table" => sub {
		my ($db) = @_;
		my @consumers = map { $db->session } 1, 2;

		$db->sql("SELECT create_queue('q', $limit => 7, rate_period => '1s'), give('q', 1, 1, 30)");
		$_->sql(q{SELECT receive('q', 1, '1h')}) for @consumers;
		$db->sql('BEGIN; LOCK job');
		stalled_receive($db, $consumers[0], 'first');
		$db->await(q{SELECT clock_timestamp() > now() + '1.3s'});
		stalled_receive($db, $consumers[1], 'second');
		$db->sql('COMMIT');
		$_->finish for @consumers;
		$db->at_most(
			q{WITH l AS (TABLE first UNION ALL TABLE second)
			  SELECT count(*) FROM l WHERE lease_until < (SELECT min(lease_until) + '1s' FROM l)},
			7, 'claims of two periods do not start together');
	});

	scenario("rate: a claim that began before $limit was set" => sub {
		my ($db) = @_;
		my @consumers = map { $db->session } 1, 2;

		$db->sql(q{SELECT create_queue('q'), give('q', 1, 1, 30)});
		$_->sql(q{SELECT receive('q', 1, '1h')}) for @consumers;
		$db->sql($LOCK_INDEXES);
		stalled_receive($db, $consumers[0], 'uncounted');
		$db->session->sql("SELECT alter_queue('q', $limit => 5, rate_period => '1 day')");
		stalled_receive($db, $consumers[1], 'counted');
		$db->sql('COMMIT');
		$_->finish for @consumers;
		$db->sql(q{SELECT settle(array_agg(receipt), array_agg('put_back'::text)) FROM uncounted});
		$db->returns(q{SELECT count(*) FROM receive('q', 9)}, 0, 'gets no start back');
	});
}

scenario('backlog' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', tenant_backlog => 50), pause_queue('q');
		  CREATE FUNCTION offer(t int) RETURNS void LANGUAGE plpgsql AS
		  $$ BEGIN PERFORM give('q', t, t, 1);
		     EXCEPTION WHEN configuration_limit_exceeded THEN NULL; END $$});
	$db->load("\\set t random(1, 3)\nSELECT offer(:t);", clients => 4, rounds => 150)->completes('four producers');
	$db->returns('SELECT bool_and(waiting BETWEEN 50 AND 53), count(*) FROM tenant_stats',
		't|3', 'overshoot by one each at most');
	$db->restart('immediate');
	$db->refuses(q{SELECT give('q', 1, 1, 1)}, '53400', 'the tenant is still full after a crash');
	$db->sql(q{SELECT resume_queue('q')});
	$db->sql(q{SELECT wait_idle('q')});
	$db->returns(q{SELECT give('q', 1, 1, 50)}, 50, 'and has all its room once it has drained');
});

scenario('a held tenant is not read' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work'), pause_queue('q', tenant => '1'), give('q', 1, 1, 20000);
		  CREATE TABLE places AS SELECT id, ctid AS place FROM job});
	for my $round (1 .. 20)
	{
		$db->sql(q{SELECT give('q', 2, 2, 1)});
		$db->await('SELECT count(*) FROM effect', $round);
	}
	$db->at_most('SELECT ' . index_reads($db), 500, 'while others run');
	$db->returns('SELECT count(*) FROM job j JOIN places p ON (j.id, j.ctid) = (p.id, p.place)',
		20_000, 'nor rewritten');

	$db->restart('immediate');
	$db->sql(q{SELECT give('q', 2, 2, 1)});
	$db->eventually('SELECT count(*), min(n) FROM effect', '21|2', 'the pause outlasts a crash');
	$db->sql(q{SELECT resume_queue('q', tenant => '1')});
	$db->eventually('TABLE effects', '20021|20021', 'and its end wakes the workers');
});

scenario('an old snapshot' => sub {
	my ($db) = @_;
	my $old = $db->session;

	$old->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
	$db->sql(q{SELECT create_queue('q', 'work')});
	for my $round (1 .. 40)
	{
		$db->sql(q{SELECT give('q', 1, 10, 20)});
		$db->await('SELECT count(*) FROM effect', $round * 200);
	}
	$db->at_most('SELECT ' . index_reads($db), 40_000, 'claims do not walk over the 8,000 dead rows');
});

scenario('wake-ups' => sub {
	my ($db) = @_;
	my $done = 'SELECT count(*) FROM effect';

	$db->sql(q{SELECT create_queue('q', 'work'), enqueue('q', tenant => 'a', delay => '100ms')});
	$db->eventually($done, 1, 'a delay');
	$db->sql(q{SELECT pause_queue('q', now() + '100ms', tenant => 'a'), enqueue('q', tenant => 'a')});
	$db->eventually($done, 2, 'the end of a pause');

	$db->sql(q{BEGIN; SELECT give('q', 1, 40, 1); PREPARE TRANSACTION 'some'});
	$db->sql(q{BEGIN; SELECT give('q', 1, 2000, 1); PREPARE TRANSACTION 'many'});
	$db->sql(q{COMMIT PREPARED 'some'});
	$db->eventually($done, 42, 'COMMIT PREPARED');
	$db->sql(q{COMMIT PREPARED 'many'});
	$db->eventually($done, 2042, 'also of more tenants than its records hold');

	my $holder = $db->session;

	$db->sql(q{SELECT pause_queue('q'), give('q', 1, 2, 1)});
	$holder->sql(q{BEGIN; SELECT purge('q', 'ready', tenant => '1')});
	$db->sql(q{SELECT resume_queue('q')});
	$db->await($done, 2043);
	$holder->sql('ROLLBACK');
	$db->eventually($done, 2044, 'the rollback of a transaction that held a job');

	$db->sql(q{SELECT enqueue('q', tenant => 'a', delay => '1s', priority => 0)});
	$db->restart('fast');
	$db->eventually($done, 2045, 'a delay that spans a restart');
});

scenario('carried settings in a shared transaction' => sub {
	my ($db) = @_;

	$db->sql(q{ALTER DATABASE app SET app.n = 'the default'});
	$db->sql(
		q{SELECT create_queue('q', 'work', carry_settings => '{app.n}');
		  SELECT set_config('app.n', CASE WHEN n % 2 = 0 THEN n::text END, true),
		         enqueue('q', asking($$SELECT current_setting('app.n')$$) || jsonb_build_object('n', n))
		    FROM generate_series(1, 2000) n});
	$db->drain;
	$db->returns(q{SELECT count(*) FROM effect WHERE answer = CASE WHEN n % 2 = 0 THEN n::text ELSE '' END},
		2000, 'each job sees its own, or none');
	$db->returns('SELECT count(DISTINCT xmin::text) < count(*) FROM effect', 't', 'though they shared');
});

scenario('an outage' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION call_out(n int, poison boolean DEFAULT false) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      IF poison OR (n = 1 AND NOT (SELECT is_called FROM gate)) THEN RAISE connection_failure; END IF;
		      INSERT INTO effect (n) VALUES (n);
		  END $$;
		  SELECT create_queue('q', 'call_out', max_attempts => 2, backoff => fixed_backoff('0'),
		                      breaker_failures => 5, breaker_wait => fixed_backoff('100ms')),
		         give('q', 1, 2, 100)});
	$db->await(q{SELECT count(*) >= 12 FROM failures});
	$db->eventually('SELECT count(*), min(n) FROM effect', '100|2', 'another tenant is not held');
	$db->returns(q{SELECT sum(attempts), count(*) FILTER (WHERE state = 'dead') FROM jobs WHERE tenant = '1'},
		'5|0', 'the outage costs five attempts, and no job');

	$db->sql(q{SELECT enqueue('q', '{"n": 1, "poison": true}', tenant => '1', priority => 9)});
	$db->await(q{SELECT count(*) > 0 FROM jobs WHERE priority = 9 AND last_error IS NOT NULL});
	$db->sql('SELECT open_gate()');
	$db->eventually('SELECT count(*) FROM effect', 200, 'a poisonous job does not keep the breaker open');
	$db->returns(q{SELECT string_agg(event, ' ' ORDER BY at) FROM job_events WHERE job_id IS NULL},
		'breaker_opened breaker_closed', 'which opened and closed once');
});

scenario('dumps and standbys' => sub {
	my ($db) = @_;
	my $stats = 'SELECT tenant, waiting, weight, held_by FROM tenant_stats ORDER BY 1';
	my $dump = $node->basedir . '/app.dump';

	$db->sql(
		q{SELECT create_queue('q', tenant_concurrency => 9),
		         give('q', 1, 2, 3), alter_tenant('q', '1', weight => 5), pause_queue('q', tenant => '2')});

	my $standby = $node->standby('standby');

	$standby->session(database => 'app')->returns($stats, "1|3|5|\n2|3|1|paused", 'a standby shows tenants');
	$standby->stop('immediate');

	$db->sql('CREATE DATABASE copy');
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'app' ], 'pg_dump');
	$node->command_ok([ 'pg_restore', '--dbname=copy', $dump ], 'pg_restore');

	my $copy = $node->session(database => 'copy');

	$copy->sql('SELECT activate()');
	$copy->returns($stats, "1|3|5|\n2|3|1|paused", 'a dump has their rules');
	$copy->returns(q{SELECT string_agg(tenant, '') FROM receive('q', 9)}, '111', 'and their jobs');
});

$node->append_conf('postgresql.conf', 'retry_queue.max_tenants = 16');
$node->restart;

scenario('past max_tenants: workers' => sub {
	my ($db) = @_;

	# A queue that nobody serves must not keep the room.
	$db->sql(q{SELECT create_queue('unserved'), give('unserved', 1, 100, 1)});
	$db->sql(
		q{SELECT create_queue('q', 'work'), give('q', 1, 20, 1000), give('q', 21, 200, 1),
		         enqueue('q', '{"n": 201}', tenant => 'late', delay => '300ms'),
		         pause_queue('q', tenant => 'paused'), enqueue('q', '{"n": 202}', tenant => 'paused')});
	$db->eventually('TABLE effects', '20181|20181', 'no job is lost');
	$db->at_most('SELECT max(seq) FROM effect WHERE n BETWEEN 21 AND 200', 15_000, 'and no tenant starved');
	$db->sql(q{SELECT resume_queue('q', tenant => 'paused')});
	$db->eventually('SELECT max(n) FROM effect', 202, 'a paused tenant comes back');

	$db->sql(q{TRUNCATE effect; SELECT alter_queue('q', tenant_rate_limit => 2, rate_period => '100ms')});
	$db->sql(q{SELECT give('q', 1, 20, 4)});
	$db->eventually('TABLE effects', '80|80', 'tenants take turns at the room for a rate limit');
	$db->at_most($BUSIEST, 2, 'which stays exact');

	$db->sql(q{TRUNCATE effect; SELECT drop_queue('unserved', force => true), give('q', 1, 18, 5000)});
	$db->eventually('SELECT count(DISTINCT n) FROM effect', 18, 'tenants that are never idle make room too');
});

scenario('past max_tenants: consumers' => sub {
	my ($db) = @_;

	$db->sql(
		qq{SELECT create_queue('q', tenant_concurrency => 1), give('q', 1, 60, 8); $CONSUME;
		   SELECT pause_queue('q', tenant => t::text), give('q', t, t, 1) FROM generate_series(101, 140) t});
	my $load = $db->load('CALL consume();', clients => 4);

	$db->eventually('SELECT count(*), max(n) FROM effect', '480|60', 'every job is received, past 40 paused tenants');
	is($load->stop, '', 'without an error');
	$db->returns("SELECT 1 = ALL (($PEAKS)::bigint[])", 't', 'and concurrency stays exact');
});

scenario('past max_tenants: a long rate_period' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('hog', 'work', tenant_rate_limit => 9, rate_period => '1h'), give('hog', 1, 30, 1)});
	$db->await('SELECT count(*) FROM effect', 12);
	$db->sql(
		q{SELECT create_queue('free', 'work'), give('free', 1, 30, 1),
		         create_queue('rated', 'work', tenant_rate_limit => 9, rate_period => '10ms'), give('rated', 1, 9, 1)});
	$db->eventually('SELECT queue, count(*) FROM effect GROUP BY 1 ORDER BY 1',
		"free|30\nhog|12\nrated|9", 'one queue leaves room for the others');
	$db->returns(q{SELECT explain_job(min(id)) ~ 'max_tenants' FROM jobs WHERE state = 'ready'}, 't', 'and says why it waits');
	$db->sql(q{SELECT give('hog', 1, 30, 1)});
	$db->eventually(q{SELECT count(*) FROM effect WHERE queue = 'hog'}, 23, 'of those that have room, all but one go on');
});

scenario('past max_tenants: dispatch' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.run_workers' => 'off');
	$db->sql(q{SELECT create_queue('q', 'work'), give('q', 1, 100, 2)});
	$db->returns(q{SELECT dispatch('q')}, 200, 'one call runs every job');
	$db->returns(q{SELECT count(*) FILTER (WHERE done) FROM generate_series(1, 50) t, try_now('q', tenant => t::text)},
		50, 'and try_now finds room');
});

done_testing();
