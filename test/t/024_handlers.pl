#!/usr/bin/perl
#
# Finding and calling a handler: the same in workers, dispatch and try_now.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# The schema whose table "here" the handler finds, by each way of running it.
sub finds
{
	my ($db, $schema, $name) = @_;
	my $found = q{SELECT result #>> '{}' FROM retry_queue.jobs ORDER BY id DESC LIMIT 1};
	my $caller = $db->session;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->sql(q{SELECT retry_queue.enqueue('q')});
	$db->drain;
	$db->returns($found, $schema, "$name: in a worker");

	$caller->sql(q{SET ROLE alice; SET search_path = callers; CREATE TEMP VIEW here AS SELECT 'temporary'});
	$caller->sql(q{BEGIN; SELECT retry_queue.enqueue('q'), retry_queue.dispatch('q')});
	$caller->returns($found, $schema, 'under dispatch');
	$caller->returns(q{SELECT result #>> '{}' FROM retry_queue.try_now('q')}, $schema, 'and under try_now');
	$caller->returns('SHOW search_path', 'callers', 'whose caller keeps its own');
	$caller->sql('ROLLBACK; DROP VIEW here');
	return;
}

$node->scenario('search_path' => sub {
	my ($db) = @_;

	$db->sql(
		qq{CREATE SCHEMA $_ AUTHORIZATION alice;
		   CREATE VIEW $_.here AS SELECT '$_' AS name; GRANT SELECT ON $_.here TO alice})
	  for qw(callers servers databases roles sessions);
	$db->sql(
		q{CREATE FUNCTION look(jsonb) RETURNS text LANGUAGE plpgsql AS $$ BEGIN RETURN (TABLE here); END $$;
		  SELECT create_queue('q', 'look', owner => 'alice');
		  ALTER ROLE CURRENT_USER IN DATABASE app SET search_path = callers, public, retry_queue});

	$db->sql('ALTER SYSTEM SET search_path = servers, public, retry_queue');
	$db->reload;
	finds($db, 'servers', 'the server\'s path');
	$db->sql('ALTER DATABASE app SET search_path = databases');
	finds($db, 'databases', 'the database\'s');
	$db->sql('ALTER ROLE alice IN DATABASE app SET search_path = roles');
	finds($db, 'roles', 'the owner\'s');

	$db->session->sql(q{SET search_path = sessions, public; SELECT retry_queue.alter_queue('q', 'look')});
	finds($db, 'sessions', 'the one set where the handler was named');
	$db->session->sql(q{SET search_path = ''; SELECT retry_queue.alter_queue('q', 'public.look')});
	finds($db, 'roles', 'unless that is empty');
});

$node->scenario('a handler\'s own temporary table hides its namesake' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE TABLE item AS SELECT 1 AS n; CREATE TEMP TABLE unrelated ();
		  CREATE FUNCTION h() RETURNS void LANGUAGE plpgsql SET client_min_messages = error AS
		      $$ BEGIN CREATE TEMP TABLE IF NOT EXISTS item AS TABLE public.item; DELETE FROM item; END $$;
		  SELECT create_queue('q', 'h'), enqueue('q')});
	$db->drain;
	$db->sql(q{SELECT try_now('q'), try_now('q'), enqueue('q'), dispatch('q')});
	$db->eventually(q{SELECT count(*), (SELECT done_total FROM queue_stats) FROM public.item},
		'1|4', 'in a worker, and each time under try_now and dispatch');
});

$node->scenario('jobs wait for a handler that cannot be called' => sub {
	my ($db) = @_;
	my $create = q{CREATE FUNCTION app.h(n int) RETURNS int RETURN n; ALTER FUNCTION app.h OWNER TO bob};
	my @breakages = (
		[ 'ALTER FUNCTION app.h RENAME TO g', 'ALTER FUNCTION app.g RENAME TO h', 'does not exist' ],
		[ 'ALTER SCHEMA app RENAME TO moved', 'ALTER SCHEMA moved RENAME TO app', 'does not exist' ],
		[ 'DROP FUNCTION app.h', $create, 'does not exist' ],
		[ 'CREATE FUNCTION app.h(n int, m int = 1) RETURNS int RETURN n', 'DROP FUNCTION app.h(int, int)', 'more than one' ],
		[ 'REVOKE ALL ON FUNCTION app.h FROM PUBLIC', 'GRANT ALL ON FUNCTION app.h TO PUBLIC', 'may not execute' ],
		[ 'REVOKE ALL ON SCHEMA app FROM alice', 'GRANT ALL ON SCHEMA app TO alice', 'may not execute' ]);

	# The handler is bob's and the queue alice's; an overload is a superuser's.
	$db->sql(
		qq{CREATE SCHEMA app; GRANT ALL ON SCHEMA app TO alice; $create;
		   SELECT create_queue('q', 'app.h', max_attempts => 1, owner => 'alice'),
		          create_queue('other', 'work', owner => 'alice')});
	$db->configure('retry_queue.max_workers' => 1);

	for (@breakages)
	{
		my ($break, $mend, $why) = @$_;

		# The only worker turns to the urgent jobs first.
		$db->sql(
			qq{$break; TRUNCATE effect;
			   SELECT enqueue_batch('q', payloads(3), priority => 9), enqueue('other')});
		$db->await('SELECT count(*) FROM effect', 1);
		$db->returns(q{SELECT ready, failed_total FROM queue_stats WHERE queue = 'q'}, '3|0', "$break: jobs wait");
		like($db->sql(q{SELECT detail FROM health() WHERE check_name = 'handlers' AND NOT ok}),
			qr/$why/, 'health() says why');
		$db->sql($mend);
		$db->eventually(q{SELECT ready + running, failed_total FROM queue_stats WHERE queue = 'q'},
			'0|0', 'and they go on once it is mended');
	}
});

$node->scenario('a handler that is dropped and made again under load fails no job' => sub {
	my ($db) = @_;
	my $create = q{CREATE FUNCTION h(n int) RETURNS void LANGUAGE sql AS 'INSERT INTO effect (n) VALUES (n)'};

	$db->sql(qq{$create; SELECT create_queue('q', 'h', max_attempts => 1), fill('q', 50000)});
	$db->sql("DROP FUNCTION h; $create") while $db->sql('SELECT ready FROM queue_stats') > 0;
	$db->drain;
	$db->returns('SELECT count(*), count(DISTINCT n) FROM effect', '50000|50000', 'each ran once');
});

$node->scenario('a job that ends during a query is running in it' => sub {
	my ($db) = @_;
	my ($gate, $reader) = ($db->session, $db->session);

	$db->sql(
		q{CREATE FUNCTION h() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_xact_lock(1)';
		  SELECT create_queue('q', 'h')});
	$gate->sql('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
	$db->sql(q{SELECT enqueue('q')});
	$db->await(q{SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted}, 1);
	$db->await_blocked(
		$reader->start(
			q{SELECT pg_advisory_lock(2)::text, (SELECT state FROM jobs WHERE state IN ('running', 'done'))}),
		'Lock');
	$gate->sql('SELECT pg_advisory_unlock(1)');
	$db->await('SELECT state FROM jobs', 'done');
	$gate->sql('SELECT pg_advisory_unlock(2)');
	is($reader->finish, '|running', 'and does not go back to ready');
});

$node->scenario('the result of a whole batch is held and stored once' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(
		q{CREATE TABLE report AS SELECT string_agg(md5(n::text), '') AS text FROM generate_series(1, 32768) n;
		  CREATE FUNCTION in_bulk(batch jsonb[]) RETURNS text LANGUAGE sql AS
		  $$ INSERT INTO effect (n) VALUES (cardinality(batch)); TABLE report $$;
		  SELECT create_queue('q', 'in_bulk'),
		         enqueue_batch('q', payloads(1016), keys => ARRAY(SELECT generate_series(1, 1016)::text))});
	$db->drain;

	my $calls = $db->sql('SELECT count(*) FROM effect');
	my $worker = $db->sql('SELECT max(pid) FROM effect');
	my ($peak) = PostgreSQL::Test::Utils::slurp_file("/proc/$worker/status") =~ /VmHWM:\s*(\d+)/;

	cmp_ok($calls, '<', 20, 'a thousand jobs took few calls');
	cmp_ok($peak / 1024, '<', 300, 'whose 1 MB was not held for each job');
	$db->at_most(
		q{SELECT sum(pg_table_size(oid))::bigint >> 20 FROM pg_class
		   WHERE relnamespace = 'retry_queue'::regnamespace AND relkind = 'r'},
		2 + 2 * $calls, 'nor stored for each');
	$db->returns(q{SELECT count(*) FROM jobs WHERE key IN ('1', '500', '1016') AND result #>> '{}' = (TABLE report)},
		3, 'though each shows it');
});

$node->scenario('a batch that runs out of memory is split and charged' => sub {
	my ($db) = @_;

	# The first error comes in the call, and the second as its jobs are settled.
	$db->sql(
		q{CREATE FUNCTION run_out() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE out_of_memory; END $$;
		  CREATE TRIGGER paused BEFORE UPDATE OF paused_until ON retry_queue.queue
		      FOR EACH ROW EXECUTE FUNCTION run_out();
		  CREATE FUNCTION in_bulk(batch jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      IF '{"n": 7}' = ANY (batch) THEN
		          RAISE out_of_memory;
		      ELSIF '{"n": 30}' = ANY (batch) THEN
		          PERFORM retry_in('0', pause_queue => true);
		      END IF;
		  END $$;
		  SELECT create_queue('q', 'in_bulk', max_attempts => 2, backoff => fixed_backoff('0')), fill('q', 50)});
	$db->drain;
	$db->returns('SELECT fate(id), count(*) FROM jobs GROUP BY 1 ORDER BY 1',
		"dead 2 53200 53200|2\ndone 1|48", 'only the jobs at fault were charged');
});

done_testing();
