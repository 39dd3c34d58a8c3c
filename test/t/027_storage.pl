#!/usr/bin/perl
#
# Job ids, and the tools that a DBA points at the extension's tables.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Move qw(fill_every_state same_contents carries_on);
use RetryQueue::Node;
use Test::More;

# A subscription copies its tables all at once, or it would take a second for each.
my $LOGICAL = <<'END';
wal_level = logical
max_wal_senders = 30
max_replication_slots = 30
max_worker_processes = 40
max_logical_replication_workers = 25
max_sync_workers_per_subscription = 24
wal_retrieve_retry_interval = 50ms
END
my $node = RetryQueue::Node->launch('main', conf => $LOGICAL);

$node->scenario('ids: lastval' => sub {
	my ($db) = @_;
	my $calls = q{SELECT create_queue('q' || n), create_topic('t' || n), subscribe('q' || n, 't' || n),
	                     enqueue('q' || n), fill('q' || n, 1200), publish('t' || n), activate()
	                FROM generate_series(1, 2) n};

	$db->sql($calls);
	$db->refuses('SELECT lastval()', '55000', 'it stays undefined');
	$db->refuses(q{SELECT currval('job_id')}, '55000', 'as does currval');
	$db->sql(
		q{SELECT create_queue('q');
		  CREATE TABLE orders (id bigint GENERATED ALWAYS AS IDENTITY (START 5000));
		  CREATE FUNCTION notify() RETURNS trigger LANGUAGE plpgsql AS
		      $$ BEGIN PERFORM enqueue('q'); RETURN NULL; END $$;
		  CREATE TRIGGER notify AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION notify();
		  INSERT INTO orders DEFAULT VALUES});
	$db->returns('SELECT lastval()', 5000, 'a trigger leaves it alone');
});

$node->scenario('ids: unique and in order, through a crash and a failover' => sub {
	my ($db) = @_;

	# No job stays, so the sequence alone must keep the ids apart.
	$db->sql(
		q{SELECT create_queue('q', keep_history => '0');
		  CREATE TABLE given (id bigint PRIMARY KEY, seen bigint CHECK (id > seen));
		  CREATE FUNCTION take() RETURNS void LANGUAGE plpgsql AS $$
		  DECLARE
		      seen bigint := (SELECT max(id) FROM given);
		      id bigint := enqueue('q');
		  BEGIN
		      INSERT INTO given VALUES (id, seen);
		      PERFORM cancel(id);
		  END $$});

	my $standby = $node->standby('standby');
	my $load = $db->load('SELECT take();', clients => 4, rounds => 400);

	$db->sql('CHECKPOINT');
	$load->completes('concurrent callers get new, greater ids');
	$db->returns('SELECT count(*) = max(id) FROM given', 't', 'and none is skipped');

	$db->sql($_) for 'VACUUM retry_queue.job', 'CHECKPOINT', 'SELECT take() FROM generate_series(1, 3)',
	  'VACUUM (INDEX_CLEANUP on) retry_queue.job';
	$db->sql('CREATE TABLE flushed ()');
	$node->wait_for_catchup($standby, 'replay', $node->lsn('flush'));
	$standby->promote;
	$standby->session(database => 'app')->accepts('SELECT take()', 'so does a promoted standby');
	$standby->stop;
	$db->restart('immediate');
	$db->accepts('SELECT take()', 'and a server that has crashed');
});

$node->scenario('ids: a sequence is set back while history is locked' => sub {
	my ($db) = @_;
	my $admin = $db->session;

	$db->sql(q{SELECT create_queue('q'), fill('q', 3); SELECT ack(receipt) FROM receive('q', 3)});
	for my $rewind (q{setval('job_id', 1)}, q{setval('job_id', 1), nextval('job_id')})
	{
		my $last = $db->sql('SELECT max(id) FROM jobs');

		$db->sql($_) for 'VACUUM retry_queue.job', "SELECT $rewind";
		$admin->sql('BEGIN; REINDEX TABLE retry_queue.history');
		$db->start(q{SELECT enqueue('q')});
		$admin->session->await_blocked($db, 'Lock');
		$admin->sql('COMMIT');
		cmp_ok($db->finish, '>', $last, "the id is new after $rewind");
		$db->sql(q{SELECT ack(receipt) FROM receive('q')});
	}

	$admin->sql('BEGIN; REINDEX TABLE retry_queue.history');
	$db->accepts(q{SET lock_timeout = '5s'; SELECT fill('q', 1200)}, 'otherwise producers do not wait');
	$admin->sql('COMMIT');
});

$node->scenario('SQL that writes the table of jobs' => sub {
	my ($db) = @_;
	my $ready = q{SELECT ready FROM queue_stats WHERE queue = 'q'};

	$db->sql(q{SELECT create_queue('q', max_backlog => 3), fill('q', 3); CREATE TABLE saved AS TABLE retry_queue.job});
	$db->returns($ready, 3, 'the counts are known');
	$db->sql('DELETE FROM retry_queue.job');
	$db->returns($ready, 0, 'they follow DELETE');
	$db->sql('INSERT INTO retry_queue.job TABLE saved');
	$db->returns($ready, 3, 'INSERT');
	$db->sql(q{SELECT create_queue('other');
	           UPDATE retry_queue.job SET queue_id = (SELECT id FROM queue WHERE name = 'other')});
	$db->returns($ready, 0, 'and UPDATE');
	$db->returns(q{SELECT count(*) FROM receive('other', 5)}, 3, 'and the jobs are found');
});

$node->scenario('added indexes' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE EXTENSION amcheck;
		  CREATE FUNCTION number(jsonb) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
		      $$ BEGIN RETURN (SELECT ($1 ->> 'n')::int); END $$;
		  CREATE INDEX by_payload ON retry_queue.job USING gin (payload);
		  CREATE INDEX by_time ON retry_queue.job USING brin (enqueued_at);
		  CREATE INDEX by_number ON retry_queue.job (number(payload)) WHERE number(payload) > 5;
		  CREATE UNIQUE INDEX one_message ON retry_queue.job (key);
		  SELECT create_queue('q'), create_queue('run', 'work', backoff => fixed_backoff('0')), fill('q', 100)});
	$db->sql($_) for 'ALTER INDEX retry_queue.by_payload SET (fastupdate = off)',
	  'ALTER INDEX retry_queue.by_time SET (autosummarize = on)';
	$db->sql(q{SELECT fill('q', 100), enqueue('q', '{"n": 7}', key => 'k'), fill('run', 10, '{"fails": 1}')});
	$db->eventually('SELECT * FROM effects', '10|10', 'workers write them too');
	$db->sql('SET enable_seqscan = off');
	$db->returns(q{SELECT count(*) FROM retry_queue.job WHERE payload @> '{"n": 7}'}, 3, 'GIN finds the jobs');
	$db->returns(q{SELECT count(*) FROM retry_queue.job WHERE enqueued_at < 'infinity'}, 201, 'so does BRIN');
	$db->accepts(q{SELECT bt_index_check('retry_queue.by_number', true)}, 'an index on an expression is whole');
	$db->refuses(q{SELECT enqueue('q', key => 'k')}, '23505', 'a unique one is enforced');
});

$node->scenario('pg_repack' => sub {
	my ($db) = @_;
	my $program = $node->config_data('--bindir') . '/pg_repack';

	return Test::More->builder->skip('pg_repack is not installed') if !-x $program;
	$db->sql(q{CREATE EXTENSION pg_repack; SELECT create_queue('q'), fill('q', 10)});
	$node->command_fails_like([ $program, '--dbname=app', '--table=retry_queue.job' ],
		qr/--exclude-extension=retry_queue/, 'it is refused, with the way out');
	$node->command_ok([ $program, '--dbname=app', '--exclude-extension=retry_queue' ], 'which works');
	$db->returns(q{SELECT count(*) FROM receive('q', 100)}, 10, 'the jobs are all there');
});

$node->scenario('a move by logical replication' => sub {
	my ($db) = @_;
	my $target = RetryQueue::Node->launch('target', conf => $LOGICAL);
	my $schema = $node->basedir . '/schema.sql';

	# Some rows are copied at the start, and the others are streamed.
	$db->sql(q{SELECT create_queue('early', 'nothing'), enqueue('early', delay => '1 day')});
	$db->sql('CREATE TABLE lease (receipt text); CREATE TABLE caught_up (); CREATE PUBLICATION everything FOR ALL TABLES');
	$db->sql('ALTER TABLE effect REPLICA IDENTITY FULL');
	$node->command_ok([ 'pg_dump', '--schema-only', '--no-sync', '--file' => $schema, 'app' ], 'pg_dump');
	$target->session->sql('CREATE DATABASE app');
	$target->command_ok([ qw(psql -Xq --set ON_ERROR_STOP=1 --dbname app --file), $schema ], 'psql');

	my $copy = $target->session(database => 'app');

	$copy->sql('CREATE SUBSCRIPTION move CONNECTION ' . $copy->quote($node->connstr('app')) . ' PUBLICATION everything');
	$copy->await(q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});
	$db->sql('DROP TABLE lease');

	my $contents = fill_every_state($db);

	$copy->sql($db->sql(q{SELECT pg_get_functiondef('contents'::regproc)}));
	$db->sql('INSERT INTO caught_up DEFAULT VALUES');
	$copy->await('SELECT count(*) FROM caught_up', 1);
	same_contents($copy, $contents);
	$copy->returns('SELECT count(*), bool_or(active), max(starts()) FROM queues', '5|f|0',
		'and none of its queues is active');
	$copy->refuses(q{SELECT enqueue('early')}, '55000', "it takes no job, whose id would be the publisher's too");
	$copy->refuses(q{SELECT publish('news', '{"n": 1}', 'world/x')}, '55000', 'nor by a topic');

	$copy->sql('DROP SUBSCRIPTION move');
	$copy->returns('SELECT activate()', 5, 'until activate()');
	$copy->returns(
		'SELECT j.last_value = (SELECT max(id) FROM jobs), o.last_value FROM job_id j, object_id o',
		't|6', 'which puts the sequences right');
	carries_on($copy);
	$db->sql('SELECT open_gate()');
	$target->log_is_clean;
	$target->stop;
});

$node->scenario('an idle copy of a template' => sub {
	my ($db) = @_;
	my $admin = $node->session;

	$db->sql($_) for 'ALTER DATABASE app SET retry_queue.run_workers = off',
	  q{SELECT create_queue('q', 'work'), enqueue('q')};
	$db->disconnect;
	$admin->sql($_) for 'CREATE DATABASE idle TEMPLATE app ALLOW_CONNECTIONS false',
	  'ALTER DATABASE idle SET retry_queue.run_workers = off', 'ALTER DATABASE idle ALLOW_CONNECTIONS true',
	  'CREATE DATABASE live TEMPLATE app';
	$node->session(database => 'live')->eventually('SELECT * FROM effects', '1|1', 'a plain copy runs the job');
	$node->session(database => 'idle')->returns('SELECT state FROM jobs', 'ready', 'the idle one does not');
});

$node->scenario('the owner of the database dumps its schema' => sub {
	my ($db) = @_;

	$db->session(database => 'postgres')->sql('CREATE DATABASE hers OWNER alice');
	$node->session(database => 'hers')->sql('CREATE EXTENSION retry_queue');
	$node->command_like([ 'pg_dump', '--schema-only', '--username=alice', 'hers' ],
		qr/CREATE EXTENSION IF NOT EXISTS retry_queue/, 'pg_dump -s');
	$node->command_like([ 'pg_dump', '--schema-only', '--username=bob', 'hers' ],
		qr/CREATE EXTENSION IF NOT EXISTS retry_queue/, 'so does another role');
});

$node->scenario('binary COPY' => sub {
	my ($db) = @_;
	my $file = $node->basedir . '/copy.bin';

	fill_every_state($db);
	for my $table (qw(queues retry_queue.queue retry_queue.history))
	{
		$db->sql(
			"CREATE TABLE copy (LIKE $table); COPY (TABLE $table) TO '$file' (FORMAT binary);
			 COPY copy FROM '$file' (FORMAT binary)");
		$db->returns('SELECT t::text FROM copy t ORDER BY 1', $db->sql("SELECT t::text FROM $table t ORDER BY 1"),
			"$table comes back the same");
		$db->sql('DROP TABLE copy');
	}
	$db->sql('SELECT open_gate()');
});

$node->scenario('long errors in SQL_ASCII' => sub {
	my $db = $node->install('ascii', 'ENCODING SQL_ASCII TEMPLATE template0');

	$db->sql(
		q{SELECT create_queue('q'), fill('q', 4);
		  SELECT nack(receipt, repeat('x', job_id::int) || repeat(E'\xF0\x9F\x92\xA5', 3000), give_up => true)
		    FROM receive('q', 4)});
	$db->returns(
		q{SELECT count(convert(textsend(t), 'UTF8', 'UTF8')), min(length(t))
		    FROM (SELECT last_error FROM dead_letters UNION ALL SELECT message FROM failures) e (t)},
		'8|997', 'are cut between characters');

	$db->sql(
		q{CREATE FUNCTION broken(jsonb) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      IF $1 = '1' THEN
		          RAISE EXCEPTION 'bad %', E'\xC3' USING DETAIL = E'\xA9 \xC3\xA9';
		      END IF;
		      PERFORM retry_in('1h', E'busy \xC3', pause_queue => true);
		  END $$;
		  SELECT create_queue('run', 'broken', max_attempts => 1), create_queue('in');
		  SELECT enqueue('run', '1'), enqueue('run', '2');
		  SELECT relay_consume('queue', 'in', 'g', 't', 'key', false, '{0,-1,2}', '{0,0}', '{0,1}',
		                       ARRAY[b, 'x' || b], '{NULL,NULL}', '{NULL,NULL}')
		    FROM textsend(repeat(E'\xF0\x9F\x92\xA5', 400)) b});
	$db->await(q{SELECT paused FROM queues WHERE name = 'run'});
	$db->accepts("SELECT convert(textsend(t::text), 'UTF8', 'UTF8') FROM $_ t", "$_ is valid UTF-8")
	  for qw(job_events jobs queues relay_rejects);
	$db->returns(q{SELECT count(*) FROM job_events WHERE detail = E'? \xC3\xA9'}, 1, 'whole characters stay');
});

$node->scenario('a handler pauses a queue that is being altered' => sub {
	my ($db) = @_;
	my $admin = $db->session;

	$db->sql(q{SELECT create_queue('q', 'work'), create_queue('other', 'work')});
	$admin->sql(q{BEGIN; SELECT alter_queue('q', max_attempts => 7)});

	my $job = $db->sql(q{SELECT enqueue('q', running($$SELECT retry_in('1h', 'busy', pause_queue => true)$$))});

	$db->eventually("SELECT fate($job)", 'retrying 1 RQ002', 'the worker does not wait');
	$admin->sql('COMMIT');
	$db->returns(q{SELECT paused, pause_reason, max_attempts FROM queues WHERE name = 'q'},
		't|busy|7', 'both changes hold');

	$job = $db->sql(q{SELECT enqueue('q')});
	$db->returns(q{SELECT dispatch('q')}, 0, 'no job starts');
	$db->sql(q{SELECT resume_queue('q')});
	$db->eventually("SELECT fate($job)", 'done 1', 'until the queue is resumed');
});

done_testing();
