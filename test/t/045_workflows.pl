#!/usr/bin/perl
#
# Workflows with workers and open transactions: the races that could leave a job
# waiting for ever, wait_job, and the cost of a large fan-in.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# Neither queue keeps history, so every result has to come by way of an edge.
my $QUEUES = q{SELECT create_queue('q', 'work', max_attempts => 1), create_queue('pull', keep_history => '0', max_attempts => 1)};
my $REPORT = q{asking($$SELECT string_agg(concat_ws(' ', state, result), ', ') FROM outcomes()$$)};
my $LEFTOVERS = q{SELECT (SELECT count(*) FROM job_edge), (SELECT count(*) FROM job_signal), (SELECT count(*) FROM request),
                         (SELECT count(*) FROM job_outcome o WHERE NOT EXISTS (SELECT FROM jobs WHERE id = o.job_id))};

# Enqueues a job to be pulled and leases it.  Returns its id and its receipt, quoted.
sub leased
{
	my ($db, $key) = @_;

	$db->sql(q{SELECT enqueue('pull', key => } . $db->quote($key) . ')');
	return split /\|/, $db->sql(q{SELECT job_id, quote_literal(receipt) FROM receive('pull', lease => '1h')});
}

sub is_tidy
{
	my ($db) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $db->eventually($LEFTOVERS, '0|0|0|0', 'nothing is left behind');
}

$node->scenario('the last two predecessors each see the other unfinished' => sub {
	my ($db) = @_;
	my ($one, $two) = ($db->session, $db->session);

	$db->sql($QUEUES);
	for my $ending ([qw(COMMIT COMMIT)], [qw(ROLLBACK COMMIT)], [qw(COMMIT ROLLBACK)])
	{
		my ($id1, $receipt1, $id2, $receipt2) = (leased($db), leased($db));
		my $id = $db->sql("SELECT enqueue('q', $REPORT, after => '{$id1, $id2}')");

		$one->sql("BEGIN; SELECT ack($receipt1, '1')");
		$two->sql("BEGIN; SELECT ack($receipt2, '2')");
		$two->sql($ending->[1]);
		$one->sql($ending->[0]);
		if (grep { $_ eq 'ROLLBACK' } @$ending)
		{
			$db->await('SELECT count(*) FROM request', 0);
			$db->returns("SELECT fate($id)", 'blocked 0', "after @$ending it still waits");
			$db->sql($ending->[0] eq 'ROLLBACK' ? "SELECT ack($receipt1, '1')" : "SELECT ack($receipt2, '2')");
		}
		$db->eventually("SELECT answer FROM effect WHERE job_id = $id", 'done 1, done 2', "@$ending: it runs once");
	}
	is_tidy($db);
});

$node->scenario('a predecessor ends while the edge is uncommitted' => sub {
	my ($db) = @_;
	my $producer = $db->session;

	$db->sql($QUEUES);
	for my $case (
		[ q{ack(%s, '7')}, 'wait', 'done 1|done 7' ],
		[ 'nack(%s)', 'run', 'done 1|dead' ],
		[ 'nack(%s)', 'cancel', 'cancelled 0|' ])
	{
		my ($call, $if_failed, $expected) = @$case;

		for my $ending (qw(COMMIT ROLLBACK))
		{
			my ($before, $receipt) = leased($db);

			# This one is ahead of the other among the edges, and holds a job that is to be cancelled.
			my $holds = $if_failed eq 'cancel' ? $db->sql(q{SELECT enqueue('pull', delay => '1h')}) : $before;

			($before, $receipt) = leased($db) if $holds != $before;

			my $id = $producer->sql(
				"BEGIN; SELECT enqueue('q', $REPORT, after => '{$holds, $before}', if_failed => '$if_failed')");

			$db->sql('SELECT ' . sprintf $call, $receipt);
			$producer->sql($ending);
			$db->eventually("SELECT fate($id), (SELECT answer FROM effect WHERE job_id = $id)",
				$ending eq 'COMMIT' ? $expected : '|', "$call, $if_failed, $ending");
		}
	}
	is_tidy($db);
});

$node->scenario('the edge is written while a predecessor\'s end is uncommitted' => sub {
	my ($db) = @_;
	my ($consumer, $producer) = ($db->session, $db->session);

	$db->sql("$QUEUES; SELECT alter_queue('pull', keep_history => '1h')");
	for my $ending (qw(COMMIT ROLLBACK))
	{
		my ($before, $receipt) = leased($db);

		$consumer->sql("BEGIN; SELECT ack($receipt, '1')");
		$producer->start("SELECT enqueue('q', $REPORT, after => '{$before}')");
		$db->await_blocked($producer, 'Lock');
		$consumer->sql($ending);

		my $id = $producer->finish;

		$db->sql("SELECT ack($receipt, '2')") if $ending eq 'ROLLBACK';
		$db->eventually("SELECT answer FROM effect WHERE job_id = $id", $ending eq 'COMMIT' ? 'done 1' : 'done 2', $ending);
	}

	my $running = $db->sql(q{SELECT enqueue('q', '{"gated": true}')});

	$db->await_running($running);

	my $id = $db->sql("SELECT enqueue('q', $REPORT, after => '{$running}')");

	$db->sql('SELECT open_gate()');
	$db->eventually("SELECT answer FROM effect WHERE job_id = $id", 'done', 'a running handler is not waited for');
	is_tidy($db);
});

$node->scenario('the waiter is in another transaction\'s hands' => sub {
	my ($db) = @_;
	my $operator = $db->session;

	$db->sql($QUEUES);
	for my $case ([ 'reschedule(%s, priority => 2)', 'COMMIT', 'done 1' ], [ 'cancel(%s)', 'ROLLBACK', 'done 1' ],
		[ 'cancel(%s)', 'COMMIT', 'cancelled 0' ])
	{
		my ($call, $ending, $expected) = @$case;
		my ($before, $receipt) = leased($db);
		my $id = $db->sql("SELECT enqueue('q', after => '{$before}')");

		$operator->sql('BEGIN; SELECT ' . sprintf $call, $id);
		$db->sql("SELECT ack($receipt)");
		$operator->sql($ending);
		$db->eventually("SELECT fate($id)", $expected, "$call, $ending");
	}
	is_tidy($db);
});

$node->scenario('the waiter goes while a death is being corrected' => sub {
	my ($db) = @_;
	my $consumer = $db->session;
	my $receive = sub { $db->sql("SELECT quote_literal(receipt) FROM receive('$_[0]', lease => '1h')") };

	# Leaves a waiter in this queue, and the success of its dead predecessor uncommitted.
	my $correct = sub {
		my ($queue) = @_;
		my ($before, $receipt) = leased($db);

		$db->sql("SELECT enqueue('$queue', unique_key => 'k', after => '{$before}', if_failed => 'run'),
		                 nack($receipt), redrive_job($before)");
		$consumer->sql('BEGIN; SELECT ack(' . $receive->('pull') . ')');
	};

	$db->sql("$QUEUES, create_queue('brief', keep_history => '0'), create_queue('kept', unique_for => '1 day')");
	$correct->('brief');
	$db->sql('SELECT ack(' . $receive->('brief') . ')');
	$consumer->sql('ROLLBACK');
	is_tidy($db);

	$correct->('kept');
	$db->sql('SELECT ack(' . $receive->('kept') . ')');
	$db->returns(q{SELECT purge('kept', 'done')}, 0, 'a purge passes over it');
	$consumer->sql('ROLLBACK');
	$db->returns(q{SELECT enqueue('kept', unique_key => 'k') = (SELECT id FROM jobs WHERE queue = 'kept' AND state = 'done')},
		't', 'and leaves it its unique key');
	$db->returns(q{SELECT purge('kept', 'done')}, 1, 'but only for so long');
	is_tidy($db);

	for my $ending (qw(COMMIT ROLLBACK))
	{
		$correct->('brief');
		$db->sql(q{SET lock_timeout = '10s'; SELECT enqueue('brief', unique_key => 'k', if_exists => 'replace')});
		$consumer->sql($ending);
		$db->returns(q{SELECT count(o), count(ack(r.receipt)) FROM receive('brief') r LEFT JOIN outcomes(r.receipt) o ON true},
			'0|1', "a replacement has no outcomes after a $ending");

		my ($before, $receipt) = leased($db);
		$db->sql("SELECT enqueue('brief', '1', unique_key => 'k', after => '{$before}')");
		$consumer->sql(q{BEGIN; SELECT enqueue('brief', '2', unique_key => 'k', if_exists => 'replace')});
		$db->sql("SELECT ack($receipt)");
		$consumer->sql($ending);
		$db->returns(
			q{SELECT min(r.payload::int), count(o), count(ack(r.receipt))
			  FROM receive('brief', wait => '30s') r LEFT JOIN outcomes(r.receipt) o ON true},
			$ending eq 'COMMIT' ? '2|0|1' : '1|1|1',
			"an ack before the replacement's $ending is an outcome for the old job alone");
	}
	is_tidy($db);
});

$node->scenario('a pause that is being withdrawn does not free a blocked job' => sub {
	my ($db) = @_;
	my ($holder, $operator) = ($db->session, $db->session);

	$db->sql($QUEUES);

	my ($before) = leased($db);
	my $id = $db->sql("SELECT enqueue('q', after => '{$before}')");

	$holder->sql("BEGIN; SELECT reschedule($id, priority => 2)");
	$db->sql("SELECT pause_job($id)");
	$operator->sql("BEGIN; SELECT resume_job($id)");

	my $rolled_back = $holder->sql('SELECT clock_timestamp()');

	$holder->sql('ROLLBACK');
	$db->await("SELECT updated_at > '$rolled_back' FROM jobs WHERE id = $id");
	$operator->sql('COMMIT');
	$db->await(q{SELECT wait_idle('q')});
	$db->returns("SELECT fate($id)", 'blocked 0', 'it still waits');
});

$node->scenario('a signal races a suspension, a timeout and the end' => sub {
	my ($db) = @_;
	my ($consumer, $sender) = ($db->session, $db->session);
	my $wake = sub {
		my $row = '';

		RetryQueue::Session::poll(
			sub { $row = $db->sql(q{SELECT quote_literal(receipt), woken_by, signal FROM receive('pull', lease => '1h', wait => '10s')}) });
		return split /\|/, $row, 2;
	};

	$db->sql($QUEUES);

	my ($id, $receipt) = leased($db, 'k');
	my $told;

	for my $first ($consumer, $sender)
	{
		my $second = $first == $sender ? $consumer : $sender;
		my %call = ($consumer => "suspend(signal => 's', receipt => $receipt)", $sender => q{signal('pull', 'k', 's', '1')});

		$first->sql("BEGIN; SELECT $call{$first}");
		$second->sql("SELECT $call{$second}");
		$first->sql('COMMIT');
		($receipt, $told) = $wake->();
		is($told, 'signal|1', "neither misses the other, with $call{$first} open" =~ s/\(.*\)//r);
	}

	for my $ending (qw(COMMIT ROLLBACK))
	{
		$sender->sql('BEGIN');
		$db->sql("SELECT suspend(signal => 's', timeout => '1h', receipt => $receipt)");
		$consumer->sql("BEGIN; SELECT reschedule($id, now())");
		$sender->sql(q{SELECT signal('pull', 'k', 's', '2')});
		$consumer->sql('COMMIT');
		($receipt, $told) = $wake->();
		is($told, 'timeout|', 'a timeout does not wait for an uncommitted signal');
		$sender->sql($ending);
		$db->sql("SELECT suspend(signal => 's', timeout => '20ms', receipt => $receipt)");
		($receipt, $told) = $wake->();
		is($told, $ending eq 'COMMIT' ? 'signal|2' : 'timeout|', "which after $ending is for the next wait");
	}

	$sender->sql(q{BEGIN; SELECT signal('pull', 'k', 's')});
	$db->sql("SELECT ack($receipt)");
	$sender->sql('COMMIT');
	is_tidy($db);
});

$node->scenario('a signal overlaps a replacement that has a new id' => sub {
	my ($db) = @_;
	my ($sender, $producer) = ($db->session, $db->session);
	my $signal = q{SELECT signal('kept', 'k', 'go')};
	my $holders = q{SELECT count(*), count(*) FILTER (WHERE j.state = 'blocked') FROM job_signal s JOIN jobs j ON j.id = s.job_id};

	$db->sql("$QUEUES, create_queue('kept')");
	my ($before) = leased($db);
	my $replace = "SELECT enqueue('kept', key => 'k', unique_key => 'k', if_exists => 'replace', after => '{$before}')";
	my $check = sub {
		$db->await('SELECT count(*) FROM request', 0);
		$db->returns($holders, '1|1', "$_[0]: the job that is left has the signal, once");
		$db->sql(q{SELECT cancel(id) FROM jobs WHERE state = 'blocked'});
	};

	for my $ending (qw(COMMIT ROLLBACK))
	{
		$db->sql($replace);
		$producer->sql("BEGIN; $replace");
		$db->returns($signal, 1, 'an uncommitted replacement is not counted');
		$producer->sql($ending);
		$check->("the replacement's $ending comes last");
	}

	for my $times (1, 3)
	{
		$db->sql($replace);
		$sender->sql("BEGIN; $signal");
		$db->sql($replace) for 1 .. $times;
		$sender->sql('COMMIT');
		$check->("the signal commits after $times replacements");
	}

	$db->sql($replace);
	$producer->sql('BEGIN; ' . $replace =~ s/ key => 'k'/ key => 'other'/r);
	$db->sql($signal);
	$producer->sql('COMMIT');
	$check->('the replacement has another key');

	$db->sql(q{SELECT enqueue('kept', key => 'k', unique_key => 'k', max_attempts => 1)});
	my $receipt = $db->sql(q{SELECT quote_literal(receipt) FROM receive('kept', lease => '1h')});
	$sender->sql("BEGIN; $signal");
	$db->sql($_) for $replace, "SELECT nack($receipt)";
	$sender->sql('COMMIT');
	$check->('the old job stays as a dead letter');
	is_tidy($db);
});

$node->scenario('two transactions close a cycle' => sub {
	my ($db) = @_;
	my ($one, $two) = ($db->session, $db->session);

	$db->sql($QUEUES);

	my ($id1, $receipt1, $id2, $receipt2) = (leased($db), leased($db));
	my ($after1, $after2) = map { $db->sql("SELECT enqueue('q', after => '{$_}')") } $id1, $id2;

	$one->sql("BEGIN; SELECT suspend('{$after2}', receipt => $receipt1)");
	$two->refuses("SELECT suspend('{$after1}', receipt => $receipt2)", '22023', 'the second is refused');
	$one->sql('COMMIT');
});

$node->scenario('wait_job' => sub {
	my ($db) = @_;
	my @waiters = ($db->session, $db->session);
	my $consumer = $db->session;
	my $sleep = sub {
		my ($id) = @_;

		$_->start("SELECT * FROM wait_job($id, '1h')") for @waiters;
		$db->await_blocked($_, 'Extension') for @waiters;
	};

	$db->sql($QUEUES);
	for my $case (
		[ q{SELECT ack(RECEIPT, '{"a": 1}')}, 'done|{"a": 1}|' ],
		[ q{SELECT nack(RECEIPT, 'oops')}, 'dead||oops' ],
		[ q{SELECT release(RECEIPT), cancel(ID)}, 'cancelled||' ],
		[ q{SELECT release(RECEIPT), purge('pull', 'ready')}, 'purged||' ])
	{
		my ($id, $receipt) = leased($db);

		$sleep->($id);
		$db->sql($case->[0] =~ s/RECEIPT/$receipt/r =~ s/ID/$id/r);
		is($_->finish, $case->[1], "$case->[0], with no history") for @waiters;
	}
	is_tidy($db);

	my ($id, $receipt) = leased($db);

	$sleep->($id);
	$db->returns(
		'SELECT count(*) FROM pg_locks WHERE locktype <> \'virtualxid\' AND pid = ' . $waiters[0]->pid, 0, 'it holds no lock');
	$db->sql('SELECT pg_cancel_backend(' . $waiters[0]->pid . '), pg_terminate_backend(' . $waiters[1]->pid . ')');
	is($waiters[0]->outcome, '57014', 'it can be cancelled');
	$waiters[1]->outcome;
	$waiters[1]->reconnect;

	$db->sql(q{SELECT alter_queue('pull', keep_history => '1h')});
	$consumer->sql("BEGIN; SELECT ack($receipt, '2')");
	$sleep->($id);
	$consumer->sql('COMMIT');
	is($_->finish, 'done|2|', 'it may come while the end is uncommitted') for @waiters;

	($id, $receipt) = leased($db);
	$sleep->($id);
	$consumer->sql("BEGIN; SELECT ack($receipt, '3'); PREPARE TRANSACTION 'later'");
	$db->sql(q{COMMIT PREPARED 'later'});
	is($_->finish, 'done|3|', 'a prepared transaction wakes it') for @waiters;

	$sleep->((leased($db))[0]);
	$db->sql(q{SELECT drop_queue('pull', force => true)});
	is($_->outcome, '42704', 'and so does the drop of its queue') for @waiters;
});

$node->scenario('waits outlast a crash' => sub {
	my ($db) = @_;

	$db->sql($QUEUES);

	my ($before, $receipt) = leased($db);
	my $blocked = $db->sql("SELECT enqueue('q', $REPORT, after => '{$before}')");
	my ($timed, $timed_receipt) = leased($db);

	$db->sql("SELECT checkpoint('5', $timed_receipt), suspend(timeout => '500ms', receipt => $timed_receipt)");
	$db->restart('immediate');
	$db->sql("SELECT ack($receipt)");
	$db->eventually("SELECT fate($blocked)", 'done 1', 'an edge');
	$db->eventually("SELECT state, checkpoint FROM jobs WHERE id = $timed", 'ready|5', 'and a timeout');
});

$node->scenario('a dump and a standby have the workflows' => sub {
	my ($db) = @_;

	$db->sql("$QUEUES; SELECT grant_queue('q', 'alice', 'enqueue')");

	my ($done, $receipt, $suspended, $suspended_receipt) = (leased($db), leased($db, 'k'));
	my $id = $db->sql("SELECT enqueue('q', $REPORT, after => '{$done, $suspended}')");
	my $hers = $db->session(user => 'alice')->sql(q{SELECT enqueue('q')});

	$db->sql(
		"SELECT ack($receipt, '1'), signal('pull', 'k', 'early', '2'), checkpoint('3', $suspended_receipt),
		        suspend(signal => 'late', receipt => $suspended_receipt), wait_job($hers)");

	my $dump = $node->basedir . '/workflows.sql';

	$db->sql('CREATE DATABASE restored');
	$node->command_ok([ qw(pg_dump app --file), $dump ], 'dump');
	$node->command_ok([ qw(psql -qX -v ON_ERROR_STOP=1 -o /dev/null restored --file), $dump ], 'restore');

	my $standby = $node->standby('standby');
	my $reader = $standby->session(database => 'app');

	$reader->returns(
		"SELECT progress($id), (SELECT count(*) FROM job_graph($id)), explain_job($id) ~ 'root cause.*\"late\"',
		        (SELECT ok FROM health() WHERE check_name = 'held_jobs')", '(2,1,0,1)|2|t|t', 'a standby shows them');
	$reader->start("SELECT state FROM wait_job($id, '1h')");

	for my $copy ($db, $node->session(database => 'restored'))
	{
		$copy->sql(q{SELECT activate(); SELECT signal('pull', 'k', 'late')});
		$copy->sql(q{SELECT suspend(signal => 'early', receipt => receipt) FROM receive('pull')});
		$copy->sql(q{SELECT ack(receipt, jsonb_build_array(signal, checkpoint)) FROM receive('pull')});
		$copy->eventually("SELECT answer FROM effect WHERE job_id = $id", 'done 1, done [2, 3]', $copy->database . ' goes on');
		$copy->session(user => 'alice')->returns("SELECT state FROM wait_job($hers)", 'done', 'and knows who enqueued a job');
	}
	is($reader->finish, 'done', 'wait_job works on the standby');
	$reader->disconnect;
	$standby->stop;
});

$node->scenario('steps in workers' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE FUNCTION grow(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
		  DECLARE
		      steps int := coalesce(jsonb_array_length((current_job()).checkpoint), 0) / 400;
		  BEGIN
		      IF steps < 4 THEN
		          PERFORM checkpoint(jsonb_agg(md5(n::text))), suspend(timeout => '0')
		             FROM generate_series(1, 400 * (steps + 1)) n;
		      END IF;
		  END $$;
		  SELECT create_queue('large', 'grow'), fill('large', 20)});
	$db->eventually(q{SELECT count(*) FROM jobs WHERE state = 'done' AND jsonb_array_length(checkpoint) = 1600},
		20, 'a checkpoint may be larger than a page');

	$db->sql(
		qq{$QUEUES; SELECT fill('q', 500), enqueue('q', '{"sleep": 600}', timeout => '1ms', key => 'short'), fill('q', 500);
		   SELECT create_queue('hasty', 'work', timeout => '1ms', max_attempts => 1),
		          enqueue('hasty', '{"sleep": 0.05}', timeout => '1h', key => 'long')});
	$db->eventually(q{SELECT string_agg(fate(id), ', ' ORDER BY id) FROM jobs WHERE key IN ('short', 'long')},
		'dead 1 57014, done 1', 'a job\'s timeout overrides its queue\'s, among jobs that share');
});

$node->scenario('a fan-in is linear under an old snapshot' => sub {
	my ($db) = @_;
	my $holder = $db->session;
	my $reads = sub {
		return $db->sql(
			q{SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = 'job_edge'::regclass});
	};

	$db->sql($QUEUES);
	$holder->sql('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');

	my $id = $db->sql(q{SELECT enqueue('q', after => enqueue_batch('pull', payloads(20000)))});
	my $total = 0;

	# Jobs that end together, and jobs that end one by one, find the next edge in different ways.
	for my $ack ((('ack_batch(array_agg(receipt))') x 9, 'ack(receipt)') x 20)
	{
		$db->sql('BEGIN');
		$total -= $reads->();
		$db->sql("SELECT $ack FROM receive('pull', 100)");
		$total += $reads->();
		$db->sql('COMMIT');
	}
	cmp_ok($total, '<', 5 * 20_000, "each edge is read a few times ($total)");
	$db->eventually("SELECT fate($id), progress($id)", 'done 1|(20000,20000,0,0)', 'and release the waiter');

	$db->sql(q{SELECT create_queue('plain'), fill('plain', 101); SELECT ack(receipt) FROM receive('plain')});
	$db->returns(
		q{CREATE TEMP VIEW scans AS SELECT sum(pg_stat_get_xact_numscans(indexrelid)) AS n FROM pg_index
		   WHERE indrelid IN ('job_edge'::regclass, 'job_outcome'::regclass, 'job_signal'::regclass);
		  CREATE TEMP TABLE before AS TABLE scans;
		  SELECT ack(receipt) FROM receive('plain', 100);
		  SELECT scans.n - before.n FROM scans, before}, 0, 'a queue with no edges looks for none');
});

done_testing();
