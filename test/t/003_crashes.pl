#!/usr/bin/perl
#
# Workers and the launcher are stopped in every way, and no job suffers for it.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Keeper qw(await_sweeps);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $QUEUE = q{SELECT create_queue('q', 'work', max_attempts => 3, backoff => fixed_backoff('0'))};

# Enqueues a poisonous job amid 100 good ones, and returns its id.
sub poison
{
	my ($db, $payload) = @_;

	$db->sql(qq{BEGIN; $QUEUE; SELECT fill('q', 50)});
	my $job = $db->sql("SELECT enqueue('q', $payload)");
	$db->sql(q{SELECT fill('q', 50); COMMIT});
	return $job;
}

sub only_poison_died
{
	my ($db, $job) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->drain;
	$db->returns("SELECT fate($job)", 'dead 3 RQ004 RQ004 RQ004', 'three charged starts, then dead');
	$db->returns('SELECT count(*), count(DISTINCT job_id), max(attempt) FROM effect',
		'100|100|1', 'the others finished, uncharged');
	return;
}

$node->scenario('poison-crash: the handler terminates its worker' => sub {
	my ($db) = @_;
	my $job = poison($db, q{running('SELECT pg_terminate_backend(pg_backend_pid())')});

	only_poison_died($db, $job);
	is(scalar $node->logged(qr/FATAL: +terminating background worker/), 4, 'one death was free');
});

$node->scenario('poison-crash: its worker is killed' => sub {
	my ($db) = @_;

	my $job = poison($db, q{'{"gated": true}'});

	$db->await('SELECT count(*) FROM effect', 100);
	$db->sql(q{SELECT create_queue('witness', 'work', max_attempts => 1)});

	my $witness = $db->sql(q{SELECT enqueue('witness', '{"gated": true}')});

	for (1 .. 4)
	{
		$db->await_running($witness);
		$db->crash($db->await_running($job));
	}
	$db->await("SELECT state FROM jobs WHERE id = $job", 'dead');
	$db->sql('SELECT open_gate()');
	$db->eventually("SELECT fate($witness)", 'done 1', 'a job that saw each crash was not charged');
	$db->sql("DELETE FROM effect WHERE job_id = $witness");
	only_poison_died($db, $job);
});

$node->scenario('poison-crash: the postmaster goes too' => sub {
	my ($db) = @_;
	my $job = $db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1); SELECT enqueue('q', '{"gated": true}')});

	for (1 .. 2)
	{
		$db->await_running($job);

		# All are stopped first, so that none gets to see another die.
		my @everyone = ($node->postmaster, $node->children(qr/./));

		kill 'STOP', @everyone;
		kill 'KILL', @everyone[ 1 .. $#everyone ];
		$node->kill9;
		RetryQueue::Session::poll(sub { !grep { -e "/proc/$_/exe" } @everyone }) or die 'still alive';

		# Its pid may linger as a zombie, which the lock files would take for a server.
		unlink $node->data_dir . '/postmaster.pid', $node->host . '/.s.PGSQL.' . $node->port . '.lock';
		$node->start;
		$db->reconnect;
	}
	$db->eventually("SELECT fate($job)", 'dead 1 RQ004', 'the file has kept the blame');
});

$node->scenario('poison-crash: the crash record\'s file is damaged' => sub {
	my ($db) = @_;
	my $file = $node->data_dir . '/pg_stat_tmp/retry_queue';
	my $postmaster = $node->postmaster;

	truncate $file, 0 or die "truncate: $!";
	only_poison_died($db, poison($db, q{running('SELECT pg_terminate_backend(pg_backend_pid())')}));

	# Every write to this device fails as on a full disk.
	unlink $file and symlink '/dev/full', $file or die "symlink: $!";

	my $job = $db->sql(q{SELECT enqueue('q', '{"gated": true}', max_attempts => 1)});

	$db->crash($db->await_running($job)) for 1 .. 2;
	$db->eventually("SELECT fate($job)", 'dead 1 RQ004', 'a job is blamed without the file');
	is($node->postmaster, $postmaster, 'and the postmaster lives');
	unlink $file or die "unlink: $!";
});

$node->scenario('poison-crash: redriven' => sub {
	my ($db) = @_;
	my $job = $db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1);
		  SELECT enqueue('q', running('SELECT pg_terminate_backend(pg_backend_pid())'))});

	$db->await("SELECT fate($job)", 'dead 1 RQ004');
	$db->sql("SELECT redrive_job($job, '{}')");
	$db->eventually("SELECT fate($job)", 'done 1 RQ004', 'its old death is not charged again');
});

$node->scenario('poison-crash: in a batch' => sub {
	my ($db) = @_;

	$db->sql(
		q{DROP FUNCTION work;
		  CREATE FUNCTION work(batch jsonb[]) RETURNS void LANGUAGE sql AS $$
		      INSERT INTO effect (job_id, attempt) SELECT id, attempt FROM current_jobs();
		      SELECT pg_terminate_backend(pg_backend_pid()) FROM unnest(batch) p WHERE p ? 'poison';
		  $$});
	only_poison_died($db, poison($db, q{'{"poison": true}'}));
});

$node->scenario('handler-hang' => sub {
	my ($db) = @_;
	my $holder = $db->session;

	$db->sql(
		q{CREATE TABLE locked ();
		  CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      LOOP
		          BEGIN PERFORM pg_sleep(3600); EXCEPTION WHEN query_canceled THEN NULL; END;
		      END LOOP;
		  END $$;
		  CREATE FUNCTION shrug() RETURNS void LANGUAGE plpgsql AS
		  $$ BEGIN PERFORM pg_sleep(3600); EXCEPTION WHEN query_canceled THEN NULL; END $$;
		  SELECT create_queue('q', 'work', timeout => '500ms', backoff => fixed_backoff('1h')),
		         create_queue('other', 'work')});
	$holder->sql('BEGIN; LOCK locked');

	my %hangs = (
		'sleeps' => 'SELECT pg_sleep(3600)',
		'waits for a lock' => 'LOCK locked',
		'spins' => 'DO $$ BEGIN LOOP END LOOP; END $$',
		'lifts statement_timeout' => 'SET statement_timeout = 0; SELECT pg_sleep(3600)',
		'swallows the cancel and returns' => 'SELECT shrug()',
		'swallows every cancel' => 'SELECT stubborn()');
	my %jobs = map {
		$_ => $db->sql("SELECT enqueue('q', running('INSERT INTO effect DEFAULT VALUES; $hangs{$_}'))")
	} sort keys %hangs;

	$db->sql(q{SELECT fill('other', 100)});
	$db->eventually("SELECT fate($jobs{$_})", 'retrying 1 57014', "a handler that $_ is stopped")
	  for sort keys %jobs;
	$db->eventually(q{SELECT count(*), count(queue) FROM effect},
		'100|100', 'their writes are undone, and other jobs ran');

	$db->sql(q{SELECT alter_queue('q', timeout => '1h')});

	my $deaf = $db->sql(q{SELECT enqueue('q', running('SELECT stubborn()'))});

	$db->await_running($deaf);
	$db->sql("SELECT abort_job($deaf)");
	$db->eventually("SELECT fate($deaf)", 'retrying 1 RQ003', 'abort_job too stops one that swallows every cancel');

	$db->sql(
		q{CREATE FUNCTION deaf_in_company(batch jsonb[]) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      BEGIN PERFORM pg_notify('news', ''); EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(3600); END;
		  EXCEPTION WHEN query_canceled THEN
		      PERFORM stubborn();
		  END $$;
		  SELECT create_queue('bulk', 'deaf_in_company', timeout => '1h'), fill('bulk', 3)});
	$db->eventually(q{SELECT count(*) FROM jobs WHERE queue = 'bulk' AND state = 'done'},
		3, 'a batch that will not step aside does not get its whole timeout');
});

$node->scenario('a worker that loses the CPU has ignored no cancel' => sub {
	my ($db) = @_;

	if ($db->sqlstate('CREATE EXTENSION plperlu') ne '00000')
	{
		Test::More->builder->skip('the server has no PL/Perl');
		return;
	}
	$db->sql(
		q{CREATE FUNCTION stall(jsonb) RETURNS void LANGUAGE plperlu AS $_$
		      eval { spi_exec_query('SELECT pg_sleep(3600)') }; kill 'STOP', $$; return $_$;
		  SELECT create_queue('q', 'stall', backoff => fixed_backoff('1h'))});

	my $job = $db->sql(q{SELECT enqueue('q')});
	my $sleeper = q{FROM pg_stat_activity WHERE wait_event = 'PgSleep'};

	$db->await("SELECT count(*) $sleeper", 1);

	my $pid = $db->sql("SELECT pid $sleeper");

	$db->sql("SELECT abort_job($job)");
	$db->await("SELECT pg_read_file('/proc/$pid/stat') ~ '[)] T '");
	$db->sql('SELECT pg_sleep(1.1)');
	kill 'CONT', $pid;
	$db->eventually("SELECT fate($job)", 'retrying 1 RQ003', 'the job is aborted');
	$db->returns("SELECT count(*) FROM workers WHERE pid = $pid", 1, 'and its worker lives');
});

$node->scenario('transaction_timeout' => sub {
	my ($db) = @_;

	if ($db->sql(q{SELECT count(*) FROM pg_settings WHERE name = 'transaction_timeout'}) == 0)
	{
		Test::More->builder->skip('the server has no transaction_timeout');
		return;
	}
	$db->sql(q{SELECT create_queue('q', 'work', max_attempts => 1, owner => 'alice')});
	$db->sql(q{ALTER ROLE alice IN DATABASE app SET transaction_timeout = '200ms'});

	my $job = $db->sql(q{SELECT enqueue('q', '{"sleep": 0.5}')});

	$db->drain;
	$db->returns("SELECT fate($job)", 'done 1', 'the queue\'s timeout governs a handler');
});

$node->scenario('bad-rescue' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.sweep_interval' => '200ms');
	$db->sql(q{SELECT create_queue('q', 'work', own_transaction => true)});

	my $healthy = $db->sql(q{SELECT enqueue('q', '{"gated": true, "counted": true}')});
	my $orphan = $db->sql(q{SELECT enqueue('q', '{"gated": true}')});
	my $worker = $db->await_running($orphan);

	$db->await_running($healthy);
	$db->sql("SELECT pg_terminate_backend($worker, 60000)");
	isnt($db->await_running($orphan), $worker, 'the orphan runs again in another worker');
	await_sweeps($db);
	$db->sql('SELECT open_gate()');
	$db->drain;
	$db->returns("SELECT fate($healthy), fate($orphan), starts()",
		'done 1|done 1|1', 'sweeps came and went, and the healthy job started once');
});

# Runs steady traffic while the code stops processes, then accounts for it all.
sub under_load
{
	my ($db, $code) = @_;

	$db->sql(
		q{CREATE TABLE sent (job_id bigint);
		  SELECT create_queue('q', 'work', max_attempts => 1000, backoff => fixed_backoff('0'))});

	my $load = $db->load(
		q{INSERT INTO sent SELECT unnest(enqueue_batch('q', payloads(20)));}, rate => 200);

	$db->await('SELECT count(*) > 0 FROM sent');
	$code->();
	is($load->stop, '', 'the producer was not disturbed');
	$db->eventually(
		'SELECT count(*) FROM sent FULL JOIN effect USING (job_id) WHERE sent IS NULL OR seq IS NULL',
		0, 'every job ran');
	$db->returns('SELECT total = jobs AND total > 0 FROM effects', 't', 'and only once');
	return;
}

$node->scenario('launcher-gone' => sub {
	my ($db) = @_;
	my $launcher = q{FROM processes WHERE kind = 'launcher'};

	under_load(
		$db,
		sub {
			for (1 .. 5)
			{
				$db->await("SELECT pg_cancel_backend(pid) $launcher") for 1 .. 3;
				$db->await("SELECT pg_terminate_backend(pid, 60000) $launcher");
			}
		});
	$db->eventually("SELECT count(*) $launcher", 1, 'there is one launcher');
	$db->eventually(q{SELECT count(*) <= 4 FROM processes WHERE kind = 'worker'}, 't', 'and one pool');
	$db->returns('SELECT count(*) FROM failures', 0, 'no job was charged');
});

$node->scenario('unsafe-kill' => sub {
	my ($db) = @_;
	my $signals = 0;

	$db->sql(
		q{SELECT create_queue('late', 'work', timeout => '2ms', max_attempts => 20,
		                      backoff => fixed_backoff('10ms'));
		  SELECT enqueue('late', jsonb_build_object('sleep', 0.003 + n * 0.0001))
		    FROM generate_series(1, 20) n});
	under_load(
		$db,
		sub {
			# The postmaster's list of children has workers that are still starting.
			while ($signals < 150)
			{
				my @victims = $node->children(qr/retry_queue (worker|keeper)/);

				$signals += kill rand() < 0.7 ? 'TERM' : 'INT', $victims[ rand @victims ] if @victims;
				$db->sql('SELECT pg_sleep(' . rand(0.02) . ')');
			}
			$db->await(q{SELECT count(*) FROM dead_letters WHERE queue = 'late'}, 20);
		});
	$db->accepts('SELECT', 'a bystander is still connected');
});

$node->scenario('shutdown-hang' => sub {
	my ($db) = @_;
	my $consumer = $db->session;

	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1), create_queue('pulled'),
		         create_queue('replicated', 'work', max_attempts => 1)});

	my $sleeper = $db->sql(q{SELECT enqueue('q', '{"gated": true}')});

	$db->await_running($sleeper);
	$consumer->start(q{SELECT receive('pulled', wait => '30s')});
	$db->await_blocked($consumer, 'Extension');

	$db->configure(synchronous_standby_names => 'absent');
	$db->sql('SET synchronous_commit = local');
	$db->await(
		q{SELECT enqueue('replicated');
		  SELECT bool_or(wait_event = 'SyncRep') FROM pg_stat_activity JOIN workers USING (pid)});
	$db->sql('ALTER SYSTEM RESET synchronous_standby_names');

	$db->restart('fast');
	is(scalar $node->logged(qr/database system is shut down/), 1, 'the server stopped');
	is(scalar $node->logged(qr/not properly shut down/), 0, 'with a clean checkpoint');

	# A second shutdown in a row would be charged, were it taken for a death.
	$db->await_running($sleeper);
	$db->restart('fast');
	$db->sql('SELECT open_gate()');
	$db->drain;
	$db->returns(q{SELECT DISTINCT fate(id) FROM jobs}, 'done 1', 'the work resumed, uncharged');
	$db->returns('SELECT total = jobs FROM effects', 't', 'and none was doubled');
});

done_testing();
