#!/usr/bin/perl
#
# Quick jobs share a transaction, and that must never change an outcome.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

# With one worker, jobs enqueued together are neighbours.
my $node = RetryQueue::Node->launch('main',
	conf => "retry_queue.max_workers = 1\ntrack_commit_timestamp = on");

my $QUEUE = q{SELECT create_queue('q', 'work', max_attempts => 2, backoff => fixed_backoff('0'))};

# Enqueues the payloads amid 400 quick jobs, and returns their ids.
sub amid_quick_jobs
{
	my ($db, @payloads) = @_;

	$db->sql(q{BEGIN; SELECT fill('q', 300)});
	my @jobs = map { $db->sql("SELECT enqueue('q', $_)") } @payloads;
	$db->sql(q{SELECT fill('q', 100); COMMIT});
	return @jobs;
}

sub neighbours_unharmed
{
	my ($db, $total) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->drain;
	$db->returns('SELECT count(DISTINCT commit_of(xmin)) < count(*) FROM effect WHERE n > 0',
		't', 'the neighbours shared');
	return $db->returns(
		'SELECT count(*), count(DISTINCT job_id), max(attempt) FROM effect WHERE n > 0',
		"$total|$total|1", 'each neighbour committed once, uncharged');
}

$node->scenario('only quick jobs share' => sub {
	my ($db) = @_;
	my $shares = 'SELECT count(DISTINCT commit_of(xmin)) < count(*) FROM effect WHERE queue = ';

	$db->sql(
		q{SELECT create_queue('quick', 'work'), create_queue('slow', 'work'),
		         create_queue('own', 'work', own_transaction => true);
		  SELECT fill('quick', 5000), fill('slow', 30, '{"sleep": 0.01}'), fill('own', 500)});
	$db->drain;
	$db->returns("$shares 'quick'", 't', 'quick jobs share');
	$db->returns("$shares 'slow'", 'f', 'slow ones do not');
	$db->returns("$shares 'own'", 'f', 'nor do those of a queue with own_transaction');
});

$node->scenario('a job that turns out slow is rerun alone' => sub {
	my ($db) = @_;

	$db->sql($QUEUE);
	my ($slow) = amid_quick_jobs($db, q{'{"gated": true, "counted": true}'});

	$db->eventually('SELECT count(*) FROM effect', 300, 'the jobs before it commit meanwhile');
	$db->sql('SELECT open_gate()');
	neighbours_unharmed($db, 400);
	$db->returns("SELECT fate($slow)", 'done 1', 'it was not charged');
	$db->at_most('SELECT starts()', 2, 'and started twice at most');
});

$node->scenario('a job that waits for a lock holds no neighbour\'s locks' => sub {
	my ($db) = @_;
	my $holder = $db->session;

	$db->sql("$QUEUE; CREATE TABLE account AS SELECT id, 0 AS sum FROM generate_series(1, 2) id");
	$holder->sql('BEGIN; UPDATE account SET sum = sum + 1 WHERE id = 2');

	# An eviction that this swallows must not commit its EXCEPTION branch.
	$db->sql(
		q{CREATE FUNCTION guarded_update() RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      UPDATE account SET sum = sum + 10 WHERE id = 2;
		  EXCEPTION WHEN OTHERS OR query_canceled THEN
		      INSERT INTO account VALUES (3, -1);
		  END $$});
	my (undef, $waiter) = amid_quick_jobs(
		$db,
		q{running('UPDATE account SET sum = sum + 10 WHERE id = 1')},
		q{running('SELECT guarded_update()')});

	$db->await(q{SELECT wait_event_type FROM pg_stat_activity JOIN workers USING (pid)}, 'Lock');
	$holder->sql('UPDATE account SET sum = sum + 1 WHERE id = 1; COMMIT');
	neighbours_unharmed($db, 400);
	$db->returns('SELECT array_agg(sum) FROM account', '{11,11}', 'no deadlock, no wrong branch');
	$db->returns("SELECT fate($waiter)", 'done 1', 'the wait cost no attempt');
});

$node->scenario('each job has its own clock' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 4);
	$db->sql(
		q{CREATE FUNCTION in_bulk(jsonb[]) RETURNS void LANGUAGE sql AS $$
		      INSERT INTO effect (n, queue, run_at) SELECT (payload ->> 'n')::int, queue, run_at FROM current_jobs()
		  $$;
		  SELECT create_queue('shared', 'work'), create_queue('own', 'work', own_transaction => true),
		         create_queue('batches', 'in_bulk');
		  SELECT enqueue(name, jsonb_build_object('n', n), ordering_key => (n % 30)::text)
		    FROM queues, generate_series(1, 1500) n});
	$db->drain;
	$db->returns(q{SELECT count(DISTINCT (pid, commit_of(xmin))) < count(*) FROM effect WHERE queue = 'shared'},
		't', 'jobs shared');
	$db->returns(
		q{SELECT count(*), count(*) FILTER (WHERE now < previous_end OR now <= previous OR now < run_at)
		    FROM (SELECT *, lag(now) OVER key AS previous, lag(ended) OVER key AS previous_end
		            FROM effect WINDOW key AS (PARTITION BY queue, n % 30 ORDER BY n)) e},
		'4500|0', 'in every mode, now() is later than all that the key\'s last job did');
});

# The handler fails, for good, if it sees a row that its own subtransaction wrote.
$node->scenario('no job dies without having failed alone' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION dislike_company(verdict text) RETURNS void LANGUAGE plpgsql AS $$
		  DECLARE
		      own xid;
		  BEGIN
		      INSERT INTO effect (n) VALUES (-1) RETURNING xmin INTO own;
		      IF (SELECT count(*) FROM effect WHERE xmin = own) > 1 THEN
		          PERFORM nextval('start_count');
		          EXECUTE verdict;
		      END IF;
		  END $$;
		  SELECT create_queue('q', 'work', give_up_on => '{22}')});

	for my $verdict ('SELECT 1 / 0', 'SELECT give_up()')
	{
		my $before = $db->sql('SELECT starts()');

		# On a busy machine, the job may have had no company the first few times.
		ok( RetryQueue::Session::poll(
				sub {
					amid_quick_jobs($db, "running(\$\$SELECT dislike_company('$verdict')\$\$)");
					$db->drain;
					return $db->sql('SELECT starts()') > $before;
				}),
			"$verdict: it failed in company");
		$db->returns('SELECT count(*) FROM failures', 0, 'and was done alone, uncharged');
	}
});

$node->scenario('failures that are retried do not stop sharing' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('retried', 'work', backoff => fixed_backoff('1 day')),
		         create_queue('dying', 'work', max_attempts => 1);
		  SELECT enqueue(name, jsonb_build_object('fails', (n % 10 = 0)::int))
		    FROM queues, generate_series(1, 5000) n});
	$db->await(q{SELECT count(*) FROM failures}, 1000);

	my $with_company = q{
		SELECT count(*) FROM event e JOIN queue q ON q.id = queue_id
		 WHERE commit_of(e.xmin) IN (SELECT commit_of(xmin) FROM effect) AND name =};

	cmp_ok($db->sql("$with_company 'retried'"), '>', 0, 'a failure is charged beside other jobs');
	$db->returns(q{SELECT count(DISTINCT commit_of(xmin)) < count(*) FROM effect WHERE queue = 'dying'},
		't', 'and jobs share between deaths');
});

$node->scenario('a batch does what cannot be undone only once' => sub {
	my ($db) = @_;

	# setval stands for any such effect.  Reading "jobs" would evict a tentative call.
	$db->sql(
		q{CREATE FUNCTION in_bulk(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
		      SELECT setval('start_count', starts() + cardinality(batch));
		      INSERT INTO effect (n, answer)
		      SELECT cardinality(batch), count(*) FROM jobs WHERE state = 'running';
		  $$;
		  SELECT create_queue('q', 'in_bulk'), fill('q', 3000)});
	$db->drain;
	$db->returns('SELECT starts()', 3000, 'each payload was counted once');
	$db->returns('SELECT max(n) > 1, bool_and(n = answer::int) FROM effect',
		't|t', 'in batches, whose jobs the handler saw as running');
});

$node->scenario('an EXCEPTION block cannot undo give_up or retry_in' => sub {
	my ($db) = @_;

	$db->sql(
		$QUEUE . q{;
		  CREATE FUNCTION swallow(statement text) RETURNS void LANGUAGE plpgsql AS
		  $$ BEGIN EXECUTE statement; EXCEPTION WHEN OTHERS OR query_canceled THEN NULL; END $$});
	my ($gives_up, $retries) = amid_quick_jobs(
		$db,
		q{running($$SELECT swallow('SELECT give_up()')$$)},
		q{running($$SELECT swallow('SELECT retry_in(''0'')')$$)});

	neighbours_unharmed($db, 400);
	$db->returns("SELECT fate($gives_up), fate($retries)",
		'dead 1 RQ001|dead 2 RQ002 RQ002', 'both took effect');
	$db->returns('SELECT count(*) FROM effect WHERE n = 0', 0, 'and undid the writes');
});

$node->scenario('commit-fails' => sub {
	my ($db) = @_;

	$db->sql(
		$QUEUE . q{;
		  CREATE TABLE parent (id int PRIMARY KEY);
		  CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)});
	my ($commits, $orphan, $immediate, $deferred, $cursor, $toasted) = amid_quick_jobs(
		$db,
		q{running('DO $$ BEGIN COMMIT; END $$')},
		q{running('INSERT INTO child VALUES (1)')},
		q{running('SET CONSTRAINTS ALL IMMEDIATE')},
		q{running('INSERT INTO child VALUES (2); INSERT INTO parent VALUES (2)')},

		# A holdable cursor is read by the commit itself.
		q{running('DECLARE c CURSOR WITH HOLD FOR SELECT 1 / (n - 1) FROM generate_series(1, 1) n')},
		q{asking('SELECT length((current_job()).payload ->> ''filler'')')
		  || jsonb_build_object('filler', (SELECT string_agg(md5(n::text), '')
		                                     FROM generate_series(1, 10000) n))});

	neighbours_unharmed($db, 400);
	$db->returns("SELECT fate($commits)", 'dead 2 2D000 2D000', 'COMMIT in a handler fails it');
	$db->returns("SELECT fate($orphan)", 'dead 2 23503 23503', 'so does a deferred violation');
	$db->returns("SELECT fate($immediate), fate($deferred)",
		'done 1|done 1', 'constraint modes do not carry over');
	like($db->sql("SELECT fate($cursor)"), qr/^(done 1|dead 2 22012 22012)$/,
		'a cursor is closed, or its own job is charged');
	$db->returns("SELECT answer FROM effect WHERE job_id = $toasted",
		320_000, 'a toasted payload is read');
});

$node->scenario('the next job cannot mend a deferred violation' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1);
		  CREATE TABLE parent (id int PRIMARY KEY);
		  CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED)});
	amid_quick_jobs($db,
		map { "running('INSERT INTO $_')" } map { ("child VALUES ($_)", "parent VALUES ($_)") } 1 .. 20);
	neighbours_unharmed($db, 400);
	$db->returns(
		q{SELECT (SELECT count(*) FROM child), (SELECT count(*) FROM parent),
		         (SELECT count(*) FROM dead_letters WHERE sqlstate = '23503')},
		'0|20|20', 'each child came before its parent, and died');
});

$node->scenario('session-leak' => sub {
	my ($db) = @_;
	my $probe = q{asking('SELECT public.session_state()')};

	$db->sql(
		$QUEUE . q{;
		  CREATE FUNCTION session_state() RETURNS text LANGUAGE sql AS $$
		  SELECT concat_ws('; ', current_user, session_user, current_setting('search_path'),
		      current_setting('TimeZone'), current_setting('lock_timeout'),
		      current_setting('statement_timeout'), current_setting('synchronous_commit'),
		      current_setting('default_transaction_read_only'),
		      current_setting('default_transaction_isolation'),
		      nullif(current_setting('app.tenant', true), ''), to_regclass('pg_temp.scratch'),
		      (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 4242),
		      (SELECT count(*) FROM pg_cursors WHERE name = 'leftover'),
		      (SELECT count(*) FROM pg_prepared_statements),
		      (SELECT count(*) FROM pg_listening_channels()))
		  $$;
		  CREATE FUNCTION open_cursor() RETURNS void LANGUAGE plpgsql AS
		  $$ DECLARE c refcursor := 'leftover'; BEGIN OPEN c FOR SELECT 1; END $$});
	$db->sql("SELECT enqueue('q', $probe)");
	$db->drain;

	my $fresh = $db->sql('SELECT answer, pid FROM effect');

	for my $statement (
		q{SET search_path = pg_catalog; SET TimeZone = 'Asia/Tokyo'; SET lock_timeout = '1h'},
		q{SET statement_timeout = '1h'; SET synchronous_commit = off},
		q{SET default_transaction_read_only = on; SET default_transaction_isolation = serializable},
		q{SELECT set_config('app.tenant', 'a', true)},
		q{SELECT set_config('app.tenant', 'b', false)},
		'SET ROLE alice',
		'SET SESSION AUTHORIZATION alice',
		'CREATE TEMP TABLE scratch ()',
		'SELECT pg_advisory_lock(4242)',
		'SELECT pg_advisory_xact_lock(4242)',
		'SELECT pg_advisory_lock(4242); SELECT 1 / 0',
		'SELECT open_cursor()',
		'DECLARE leftover CURSOR WITH HOLD FOR SELECT 1',
		'PREPARE leftover AS SELECT 1',
		'LISTEN leftover')
	{
		my (undef, $next) = amid_quick_jobs($db, 'running(' . $db->quote($statement) . ')', $probe);

		$db->drain;
		$db->returns("SELECT answer, pid FROM effect WHERE job_id = $next", $fresh, $statement);
	}
	neighbours_unharmed($db, 15 * 400);
});

$node->scenario('a job that notifies runs alone' => sub {
	my ($db) = @_;

	# Within one transaction, equal notifications would be folded into one.
	$db->sql($QUEUE);
	amid_quick_jobs($db,
		(q{running($$SELECT pg_notify('c', 'same')$$)}, q{running($$NOTIFY c, 'same'$$)}) x 10);
	neighbours_unharmed($db, 400);
	$db->returns('SELECT count(DISTINCT commit_of(xmin)) FROM effect WHERE n = 0', 20, 'no two notifiers shared');
});

$node->scenario('a read-only job leaves its neighbours writable' => sub {
	my ($db) = @_;

	$db->sql($QUEUE);
	my ($job) = amid_quick_jobs($db,
		q{running('SET TRANSACTION READ ONLY')});

	neighbours_unharmed($db, 400);
	$db->returns("SELECT fate($job)", 'dead 2 25006 25006', 'its own write was refused');
});

$node->scenario('subxact-overflow' => sub {
	my ($db) = @_;

	$db->sql(qq{$QUEUE; SELECT pause_queue('q')});
	$db->sql(
		q{SELECT enqueue('q', jsonb_build_object('fails', (n % 3 = 0)::int))
		    FROM generate_series(1, 10000) n});
	$db->returns('SELECT count(DISTINCT xmin::text) FROM job', 1, 'enqueueing used one xid');

	$db->sql(q{SELECT resume_queue('q')});
	$db->drain;
	$db->at_most(
		'SELECT max(n) FROM (SELECT count(DISTINCT xmin::text) AS n FROM effect
		                    GROUP BY commit_of(xmin)) t',
		64, 'no commit has more subtransactions than the cache holds');

	# A handler's own EXCEPTION blocks count towards the same cache.
	$db->sql(
		q{CREATE TABLE piece ();
		  CREATE FUNCTION in_pieces(jsonb) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      FOR i IN 1..5 LOOP
		          BEGIN INSERT INTO piece DEFAULT VALUES; EXCEPTION WHEN OTHERS THEN RAISE; END;
		      END LOOP;
		  END $$;
		  SELECT create_queue('pieces', 'in_pieces'), fill('pieces', 3000)});
	$db->drain;
	$db->at_most('SELECT max(n) FROM (SELECT count(*) AS n FROM piece GROUP BY commit_of(xmin)) t',
		64, 'nor when the handler makes its own');
	$db->returns('SELECT count(DISTINCT commit_of(xmin)) < 3000 FROM piece', 't', 'though its jobs shared');
});

sub multixacts
{
	my ($db) = @_;

	$db->sql('CHECKPOINT');
	return $db->sql('SELECT next_multixact_id FROM pg_control_checkpoint()');
}

$node->scenario('multixact' => sub {
	my ($db) = @_;
	my @producers = map { $db->session } 1 .. 16;
	my $before = multixacts($db);

	$db->configure('retry_queue.max_workers' => 4);
	$db->sql($QUEUE);
	$_->sql(
		q{BEGIN;
		  SELECT enqueue('q', jsonb_build_object('fails', n % 2), key => n::text,
		                 ordering_key => CASE WHEN n % 5 = 0 THEN n::text END)
		    FROM generate_series(1, 200) n}) for @producers;
	$_->sql('COMMIT') for @producers;
	$db->drain;
	$db->returns('SELECT * FROM effects', '3200|3200', 'every job ran');
	is(multixacts($db) - $before, 0, 'the bookkeeping made no MultiXact');
});

$node->scenario('a queue that makes MultiXacts by sharing stops sharing' => sub {
	my ($db) = @_;
	my $before = multixacts($db);

	# Alone, each job locks and updates the row at one transaction level.
	$db->sql(
		q{CREATE TABLE parent (id int PRIMARY KEY, children int);
		  CREATE TABLE child (id int REFERENCES parent);
		  INSERT INTO parent VALUES (1, 0);
		  CREATE FUNCTION adopt(n int) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      UPDATE parent SET children = children + 1;
		      INSERT INTO child VALUES (1);
		  END $$;
		  SELECT create_queue('q', 'adopt'), fill('q', 5000)});
	$db->drain;
	$db->returns('SELECT children FROM parent', 5000, 'every job ran');
	cmp_ok(multixacts($db) - $before, '<=', 100, 'MultiXacts do not grow with the jobs');
});

$node->scenario('serializable' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 4);
	$db->sql('ALTER DATABASE app SET default_transaction_isolation = serializable');
	$db->sql(q{SELECT create_queue('q', 'work'), create_queue('pulled')});
	$db->load(
		q{\set n random(1, 1000000000000)
		  SELECT enqueue('q', asking('SHOW transaction_isolation'), unique_key => 'k' || :n,
		                 ordering_key => 'k' || :n % 7);},
		clients => 8, rounds => 100)->completes('distinct enqueues never abort');
	$db->drain;
	$db->returns(
		'SELECT count(*), count(DISTINCT (pid, commit_of(xmin))), min(answer), max(answer) FROM effect',
		'800|800|serializable|serializable', 'handlers run at that level, and do not share');
	$db->returns('SELECT count(*) FROM failures', 0, 'claims cost no attempt');

	# Each of two doctors goes off call if both are on: one must fail and retry.
	$db->sql(
		q{CREATE TABLE on_call AS SELECT generate_series(1, 2) AS doctor;
		  SELECT enqueue('q', '{"gated": true}' || running(
		             'DELETE FROM on_call WHERE (SELECT count(*) FROM on_call) = 2 AND doctor = ' || doctor))
		    FROM on_call});
	$db->await_running($_) for $db->column(q{SELECT id FROM jobs WHERE state <> 'done'});
	$db->sql('SELECT open_gate()');
	$db->drain;
	$db->returns('SELECT count(*) FROM on_call', 1, 'handlers are kept from write skew');

	my @producers = map { $db->session } 1 .. 8;

	$_->sql('BEGIN; SELECT 1') for @producers;

	my @outcomes =
	  map { $_->sqlstate(q{SELECT enqueue('pulled', unique_key => 'k'); COMMIT}) } @producers;

	is_deeply([ grep { !/^(00000|40001)$/ } @outcomes ], [], 'one key: a duplicate or 40001');
	$db->returns(q{SELECT count(*) FROM jobs WHERE queue = 'pulled'}, 1, 'and one job');
});

$node->scenario('a failing batch is split down to the faulty jobs' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 4);
	$db->sql(
		q{CREATE TABLE parent (id int PRIMARY KEY);
		  CREATE TABLE child (id int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
		  CREATE FUNCTION in_bulk(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
		      INSERT INTO effect (n, job_id, attempt, answer)
		      SELECT (payload ->> 'n')::int, id, attempt, cardinality(batch) FROM current_jobs();
		      INSERT INTO child SELECT 0 FROM unnest(batch) p WHERE (p ->> 'n')::int % 1000 = 1;
		      SELECT 1 / ((p ->> 'n')::int % 500) FROM unnest(batch) p;
		      SELECT give_up() FROM unnest(batch) p WHERE p ->> 'n' = '777';
		  $$;
		  SELECT create_queue('q', 'in_bulk', max_attempts => 2, backoff => fixed_backoff('0')),
		         fill('q', 5000)});
	neighbours_unharmed($db, 5000 - 16);
	$db->returns('SELECT max(answer::int) > 1 FROM effect', 't', 'jobs came in batches');
	$db->returns(
		'SELECT fate(id), count(*) FROM dead_letters GROUP BY 1 ORDER BY 1',
		"dead 1 RQ001|1\ndead 2 22012 22012|10\ndead 2 23503 23503|5",
		'the faulty jobs died of their own errors');
});

# Each takes a stretch of the lane.  No sweep comes to find a job that one has dropped.
$node->scenario('workers claim batches side by side' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 4);
	$db->sql(
		q{CREATE FUNCTION in_bulk(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
		      INSERT INTO effect (n, job_id) SELECT (payload ->> 'n')::int, id FROM current_jobs();
		      SELECT 1 / (id % 9001 + attempt - 1) FROM current_jobs();
		  $$;
		  SELECT create_queue('q', 'in_bulk', backoff => fixed_backoff('0')), pause_queue('q')});

	# Among plain jobs lie cancelled ones, runs of one key, and some that commit late or never.
	my @late = map { $node->session(database => 'app') } 1 .. 4;

	for my $producer (@late)
	{
		$db->sql(q{SELECT fill('q', 15000)});
		$producer->sql(q{BEGIN; SELECT fill('q', 700)});
		$db->sql(q{SELECT count(cancel(id)) FROM unnest(enqueue_batch('q', payloads(1500))) id});
		$db->sql(q{SELECT fill('q', 5000), enqueue_batch('q', payloads(9), ordering_keys => array_fill('k'::text, '{9}'))});
	}
	$db->sql(q{SELECT resume_queue('q')});
	for my $i (0 .. 3)
	{
		$db->await('SELECT count(*) > ' . (18_000 * $i + 10_000) . ' FROM effect');
		$late[$i]->sql($i ? 'COMMIT' : 'ROLLBACK');
	}
	$db->drain;
	$db->returns('SELECT count(*), count(DISTINCT job_id) FROM effect', '82136|82136', 'each job ran once');
});

done_testing();
