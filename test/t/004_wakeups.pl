#!/usr/bin/perl
#
# Whatever makes a job runnable wakes a worker.  The sweep is an hour away, so
# a lost wake-up makes a scenario time out.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Keeper qw(await_sweeps);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $QUEUE = q{SELECT create_queue('q', 'work')};

# Has a job pass and the workers fall asleep, their marks beyond all there is.
sub settle
{
	my ($db) = @_;
	my $job = $db->sql(q{SELECT enqueue('marker')});

	$db->await("SELECT fate($job)", 'done 1');
	$db->await(q{SELECT bool_and(state = 'idle') IS NOT FALSE FROM workers});
	return;
}

sub runs
{
	my ($db, $job, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $db->eventually("SELECT count(*) FROM effect WHERE job_id = $job", 1, $name);
}

$node->scenario('lost-wake' => sub {
	my ($db) = @_;
	my $other = $db->session;

	$db->sql("$QUEUE, create_queue('marker', 'work')");

	my $job = $other->sql(q{BEGIN; SELECT enqueue('q')});

	runs($db, $db->sql(q{SELECT enqueue('q')}), 'a plain enqueue');
	$other->sql('COMMIT');
	runs($db, $job, 'a late commit');
	runs($db, $db->sql(q{SELECT enqueue('q', delay => '200ms')}), 'a delay that ends');

	# How a job is held back, and how it is let go.
	for (
		[ 'a job moved earlier', q{enqueue('q', delay => '1 day')}, 'reschedule(%d, now())' ],
		[ 'a job resumed', q{id FROM enqueue('q') id, pause_job(id)}, 'resume_job(%d)' ],
		[ 'a queue resumed', q{id FROM enqueue('q') id, pause_queue('q')}, q{resume_queue('q'), %d} ],
		[
			'a pause cut short',
			q{id FROM enqueue('q') id, pause_queue('q')},
			q{resume_queue('q'), pause_queue('q', now() + '200ms'), %d}
		],
		[
			'a job replaced',
			q{enqueue('q', unique_key => 'k', delay => '1 day')},
			q{enqueue('q', unique_key => 'k', if_exists => 'replace'), %d}
		],
		[
			'a head cancelled',
			q{enqueue('q', ordering_key => 'k')
			  FROM enqueue('q', ordering_key => 'k', delay => '1 day')},
			'cancel(%d - 1)'
		],
		[
			'a job redriven',
			q{enqueue('q', '{"fails": 1}', max_attempts => 1)},
			q{redrive_job(%d, '{}')}
		],
		[
			'a handler given',
			q{enqueue('later') FROM create_queue('later')},
			q{alter_queue('later', 'work'), %d}
		])
	{
		my ($name, $hold, $release) = @$_;

		$job = $db->sql("SELECT $hold");
		$db->await("SELECT state FROM jobs WHERE id = $job", 'dead') if $release =~ /redrive/;
		settle($db);
		$db->sql(sprintf "SELECT $release", $job);
		runs($db, $job, $name);
	}

	for my $mode (qw(fast immediate))
	{
		$job = $db->sql(q{SELECT enqueue('q', '{"gated": true}')});
		$db->restart($mode);
		$db->sql('SELECT open_gate()');
		runs($db, $job, "a backlog after a $mode stop");
		$db->sql('ALTER SEQUENCE gate RESTART');
	}
});

$node->scenario('lost-wake: a database that nobody connects to' => sub {
	my ($db) = @_;

	$db->sql(qq{$QUEUE, enqueue('q', '{"gated": true}')});
	$node->stop;
	$node->start;
	$node->session->eventually(
		q{SELECT count(*) FROM pg_stat_activity WHERE datname = 'app' AND wait_event = 'PgSleep'},
		1, 'the launcher finds its backlog');
});

$node->scenario('lost-wake: enqueue and wait, round after round' => sub {
	my ($db) = @_;

	$db->sql(
		$QUEUE . q{;
		  CREATE PROCEDURE round() LANGUAGE plpgsql AS $$
		  DECLARE
		      job bigint := enqueue('q');
		  BEGIN
		      COMMIT;
		      WHILE NOT EXISTS (SELECT FROM jobs WHERE id = job AND state = 'done') LOOP
		          PERFORM pg_sleep(0.0001);
		      END LOOP;
		  END $$});
	$db->load('CALL round();', rounds => 1500)->completes('one client, which no other can rescue');
	$db->load('CALL round();', rounds => 500, clients => 4)->completes('four clients');
});

$node->scenario('lost-wake: a job whose holder lets go' => sub {
	my ($db) = @_;

	$db->sql("$QUEUE, create_queue('marker', 'work')");
	for (
		[ 'ROLLBACK' => sub { $_[0]->sql('ROLLBACK') } ],
		[ 'ROLLBACK TO SAVEPOINT' => sub { $_[0]->sql('ROLLBACK TO held') } ],
		[ 'a lost connection' => sub { $_[0]->disconnect } ],
		[ 'ROLLBACK PREPARED' => sub { $db->sql(q{ROLLBACK PREPARED 'held'}) } ])
	{
		my ($name, $let_go) = @$_;
		my $holder = $db->session;
		my $job = $db->sql(q{SELECT id FROM enqueue('q') id, pause_queue('q')});

		$holder->sql("BEGIN; SAVEPOINT held; SELECT cancel($job)");
		$holder->sql(q{PREPARE TRANSACTION 'held'}) if $name =~ /PREPARED/;
		$db->sql(q{SELECT resume_queue('q')});
		runs($db, $db->sql(q{SELECT enqueue('q')}), 'a held job holds up no other');
		settle($db);
		$let_go->($holder);
		runs($db, $job, "it runs after $name");
	}
});

$node->scenario('two-phase' => sub {
	my ($db) = @_;

	$db->sql("$QUEUE, create_queue('marker', 'work')");
	for my $mode ('', 'fast', 'immediate')
	{
		my %job;

		for my $gid (qw(kept undone))
		{
			$job{$gid} = $db->sql(q{BEGIN; SELECT enqueue('q')});
			$db->sql("PREPARE TRANSACTION '$gid'");
		}
		$db->restart($mode) if $mode;
		runs($db, $db->sql(q{SELECT enqueue('q')}), 'a later job passes the prepared ones');
		settle($db);
		$db->returns("SELECT count(*) FROM effect WHERE job_id IN ($job{kept}, $job{undone})",
			0, 'which wait');

		$db->session->sql($_) for q{ROLLBACK PREPARED 'undone'}, q{COMMIT PREPARED 'kept'};
		runs($db, $job{kept}, 'one runs after its commit' . ($mode && " and a $mode stop"));
		$db->returns("SELECT count(*) FROM jobs WHERE id = $job{undone}", 0, 'the other never was');
		$db->eventually(q{SELECT ready + running FROM queue_stats WHERE queue = 'q'},
			0, 'and the counts agree');
	}
});

$node->scenario('two-phase: an ack' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', max_concurrency => 1);
		  SELECT enqueue('q', to_jsonb(n), ordering_key => 'k') FROM generate_series(1, 2) n});

	my $receipt = $db->sql(q{SELECT receipt FROM receive('q', lease => '1h')});

	$db->sql("BEGIN; SELECT ack('$receipt'); PREPARE TRANSACTION 'ack'");
	$db->returns(q{SELECT count(*) FROM receive('q')}, 0, 'the next job waits for the commit');
	$db->restart('immediate');
	$db->returns(q{SELECT count(*) FROM receive('q')}, 0, 'also after a crash');
	$db->sql(q{COMMIT PREPARED 'ack'});
	$db->eventually(q{SELECT payload FROM receive('q')}, 2, 'and then is delivered');
});

$node->scenario('notify-lock' => sub {
	my ($db) = @_;
	my $notifier = $db->session;

	# A notifier that waits for a standby keeps the lock that all notifiers need.
	$db->sql($QUEUE);
	$db->configure(synchronous_commit => 'local', synchronous_standby_names => 'absent');
	$db->restart('fast');
	$notifier->reconnect->start(q{SET synchronous_commit = on; CREATE TABLE t (); NOTIFY c});
	$db->await_blocked($notifier, 'IPC');
	$db->returns(q{SELECT count(*) FROM pg_locks WHERE classid = 1262 AND objid = 0},
		1, 'the lock is taken');
	$db->load(q{SELECT enqueue('q');}, clients => 32, rounds => 20)->completes('producers pass it');
	$db->eventually('SELECT count(*) FROM effect', 640, 'and so do workers');
	$db->configure(synchronous_standby_names => '');
	$notifier->finish;
});

$node->scenario('receive waits for a job' => sub {
	my ($db) = @_;
	my $consumer = $db->session;
	my $receive = q{SELECT payload FROM receive('q', lease => '1h', wait => '30s')};

	# A lost wake-up ends in the statement timeout, before the wait runs out.
	my $woken_by = sub {
		my ($name, $statement, $payload) = @_;

		$consumer->start($receive);
		$db->await_blocked($consumer, 'Extension');
		$db->sql($statement);
		local $Test::Builder::Level = $Test::Builder::Level + 1;
		is($consumer->finish, $payload, "woken by $name");
	};

	$consumer->sql(q{SET statement_timeout = '25s'});
	$db->sql(q{SELECT create_queue('q', backoff => fixed_backoff('0'))});
	$db->returns(q{SELECT count(*) FROM receive('q', wait => '50ms')}, 0, 'a wait ends empty');
	$woken_by->('an enqueue', q{SELECT enqueue('q', '1')}, 1);
	$woken_by->('a delay that ends', q{SELECT enqueue('q', '2', delay => '200ms')}, 2);
	$woken_by->('a lapsed lease',
		q{SELECT enqueue('q', '3'); SELECT receive('q', lease => '200ms')}, 3);

	$db->sql(q{SELECT enqueue('q', to_jsonb(n), ordering_key => 'k') FROM generate_series(4, 5) n});
	for ([ nack => 4 ], [ ack => 5 ])
	{
		my ($call, $next) = @$_;

		$db->sql(q{SELECT abort_job(id) FROM jobs WHERE payload = '4' AND state = 'running'});

		my $receipt = $db->sql(q{SELECT receipt FROM receive('q', lease => '1h', wait => '30s')});

		$woken_by->("an $call", "SELECT $call('$receipt')", $next);
	}

	$db->sql(q{SELECT pause_queue('q'), enqueue('q', '6')});
	$woken_by->('a resumed queue', q{SELECT resume_queue('q')}, 6);

	$consumer->start($receive);
	$db->await_blocked($consumer, 'Extension');
	$db->sql('SELECT pg_cancel_backend(' . $consumer->pid . ')');
	is($consumer->outcome, '57014', 'a wait can be cancelled');

	my @consumers = map { $db->session->start($receive) } 1 .. 8;

	$db->await_blocked($_, 'Extension') for @consumers;
	$db->sql(q{SELECT enqueue('q', to_jsonb(n)) FROM generate_series(1, 8) n});
	is_deeply([ sort map { $_->finish } @consumers ], [ 1 .. 8 ], 'eight jobs wake eight consumers');
});

$node->scenario('wait_idle' => sub {
	my ($db) = @_;
	my $waiter = $db->session;

	$db->sql(qq{$QUEUE, enqueue('q', delay => '1 day')});
	$db->returns(q{SELECT wait_idle('q')}, 't', 'a job not yet due does not count');
	$db->await_running($db->sql(q{SELECT enqueue('q', '{"gated": true}')}));
	$db->returns(q{SELECT wait_idle('q', '50ms')}, 'f', 'a running one does');

	$waiter->start(q{SELECT wait_idle('q', '1h')});
	$db->await_blocked($waiter, 'Extension');
	$db->sql(q{SELECT fill('q', 2000)});
	$db->sql('SELECT open_gate()');
	is($waiter->finish, 't', 'the wait ends');
	$db->returns('SELECT count(*) FROM effect', 2001, 'when the effects are visible');

	my $early = 0;

	for my $round (1 .. 200)
	{
		$db->sql(q{SELECT fill('q', 3)});
		$db->sql(q{SELECT wait_idle('q')});
		$early++ if $db->sql('SELECT count(*) FROM effect') != 2001 + 3 * $round;
	}
	is($early, 0, 'and never a moment sooner');
});

$node->scenario('an idle system writes nothing' => sub {
	my ($db) = @_;
	my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';

	$db->configure('retry_queue.sweep_interval' => '200ms', autovacuum => 'off');
	$db->sql("$QUEUE, create_queue('marker', 'work'), enqueue('q', delay => '1 day')");
	settle($db);
	await_sweeps($db);

	# The minute in which the queues were busy is recorded when it ends, which may be now.
	my $write_nothing = sub {
		my $before = $db->sql($next_xid);

		await_sweeps($db);
		return $db->sql($next_xid) eq $before;
	};

	ok($write_nothing->() || $write_nothing->() || $write_nothing->(), 'sweeps use no transaction id');

	$db->configure('retry_queue.idle_timeout' => '1s');
	$db->eventually('SELECT count(*) FROM workers', 0, 'idle workers leave');
	runs($db, $db->sql(q{SELECT enqueue('q', delay => '1.5s')}), 'and one comes back for a job');
});

done_testing();
