#!/usr/bin/perl
#
# queue_history and queue_chart, on a server whose clock is set back and then
# moved on.  Only timers make the keeper record: its sweep comes once an hour.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Clock qw(use_slow_clock set_lag);
use RetryQueue::Node;
use Test::More;

my ($HOUR, $DAY) = (60, 1440);
my $origin;
my $node = RetryQueue::Node->create('main', conf => "autovacuum = off\n");

local %ENV = (%ENV, use_slow_clock($node));
$node->start;
$node->session->sql('CREATE ROLE alice LOGIN; CREATE ROLE monitor LOGIN IN ROLE pg_monitor');

# The start of a minute since the origin, in SQL.
sub at { my ($minute) = @_; return 'to_timestamp(' . ($origin + 60 * $minute) . ')'; }

# Sets the clock to early in that minute.  The reload wakes those who sleep.
sub go_to
{
	my ($db, $minute) = @_;

	set_lag($node, time - $origin - 60 * $minute - 5);
	$db->sql('SELECT pg_reload_conf()');
	return;
}

# Goes on from a minute in which those queues were busy, once it is recorded.
sub end_minute
{
	my ($db, $minute, $queues) = @_;

	go_to($db, $minute + 1);
	$db->await('SELECT count(*) FROM sample WHERE at = ' . at($minute), $queues // 1);
	return;
}

# Has a queue finish so many jobs, each of which has waited so long.
sub serve
{
	my ($db, $queue, $jobs, $wait) = @_;
	my $ids = $db->sql(qq{SELECT enqueue_batch('$queue', payloads($jobs))});

	$db->sql(qq{UPDATE job SET run_at = run_at - interval '$wait' WHERE id = ANY ('$ids')});
	$db->sql(qq{SELECT ack_batch(ARRAY(SELECT receipt FROM receive('$queue', $jobs)))});
	return;
}

$node->scenario('minutes' => sub {
	my ($db) = @_;
	my $chart = sub { return "FROM queue_chart('q', " . at($_[0]) . ', ' . at($_[1]) . ')'; };

	$origin = int(time / 60 - 2 * $HOUR - 5) * 60;
	go_to($db, 0);
	$db->sql(q{SELECT create_queue('q', backoff => fixed_backoff('1 year')), create_queue('idle')});
	$db->sql(q{SELECT fill('q', 20)});
	$db->sql($_)
	  for q{SELECT ack(receipt) FROM receive('q', 5)}, q{SELECT nack(receipt) FROM receive('q', 4)},
	  q{SELECT nack(receipt, give_up => true) FROM receive('q', 3)},
	  q{SELECT cancel(enqueue('q')), enqueue('q', delay => '30 min')}, q{BEGIN; SELECT fill('q', 9); ROLLBACK};
	$db->returns('TABLE queue_history', '', 'a minute is not recorded before it is over');
	end_minute($db, 0);
	$db->returns(
		q{SELECT queue, period, enqueued, done, failed, died, cancelled, scheduled, ready, retrying, dead,
		         wait_p50 <= wait_p99, run_p50 <= run_p99 FROM queue_history},
		'q|00:01:00|22|5|7|3|1|1|8|4|3|t|t', 'then its counts, backlog and percentiles are');

	go_to($db, 5);
	$db->sql(q{SELECT fill('q', 2), enqueue_batch('q', payloads(12), priority => 9)});
	$db->sql(q{SELECT nack(receipt) FROM receive('q', 12)});
	end_minute($db, 5);
	go_to($db, 8);
	$db->returns('SELECT count(*) FROM queue_history', 2, 'idle minutes and queues write nothing');
	$db->returns(
		q{SELECT string_agg(concat(enqueued, '/', ready, '/', extract(minute FROM oldest_due_age)), ' ') }
		  . $chart->(-1, 60),
		'0// 22/8/0 0/8/1 0/8/2 0/8/3 0/8/4 14/10/5 0/10/6 0/10/7',
		'the chart carries the backlog through them, and its age grows');
	$db->returns('SELECT min(ready), sum(enqueued) ' . $chart->(2, 4), '8|0', 'also from before its start');

	# Only a sweep tallies the failure of minute 5, so that shows when there has been one.
	$db->returns('SELECT count(*) > 0 FROM failure', 't', 'no sweep has come since');
	go_to($db, 2 * $HOUR);
	$db->await('SELECT count(*) = 0 FROM failure');
	end_minute($db, 2 * $HOUR);
	$db->returns('SELECT scheduled, ready FROM queue_history ORDER BY at DESC LIMIT 1',
		'0|11', 'the sweep records that a job has come due');

	my $history = $db->sql('TABLE queue_history');

	# pg_ctl would take a server that started in the past for another.
	set_lag($node, 0);
	$db->sql('CHECKPOINT');
	$db->restart('immediate');
	$db->returns('TABLE queue_history', $history, 'history outlasts a crash');
	$db->returns('SELECT queue, failed_share > 0.5 FROM failing_queues',
		'q|t', 'and tells that the queue was failing');

	my ($alice, $monitor) = map { $db->session(user => $_) } qw(alice monitor);
	my $seen = 'SELECT (SELECT sum(enqueued) FROM queue_history), sum(enqueued) FROM queue_chart(since => '
	  . at(0) . ')';

	$alice->returns($seen, '|0', 'a stranger sees none of it');
	$alice->refuses(q{SELECT queue_chart('q')}, '42501', 'and may not ask for it');
	$db->sql(q{SELECT grant_queue('q', 'alice', 'read')});
	$_->returns($seen, '36|36', 'a reader and a monitor do') for $alice, $monitor;
	$db->refuses(q{SELECT queue_chart('q', now(), now() - interval '1s')}, '22023', 'since is before until');

	$db->sql(q{SELECT drop_queue('q', force => true)});
	$db->returns('SELECT count(*) FROM sample', 0, 'a dropped queue leaves no history');
});

$node->scenario('thinning' => sub {
	my ($db) = @_;
	my $rows = q{SELECT string_agg(concat(period, '=', done), ' ' ORDER BY at)
	               FROM queue_history WHERE queue = 'a'};
	my $total = sub {
		return "SELECT done, ready, wait_p50, wait_p95, wait_p99, run_p99 FROM queue_chart($_[0], "
		  . at(0) . ', ' . at(1) . q{, '6h')};
	};

	$origin = int(time / 86_400 - 40) * 86_400;
	go_to($db, 0);
	$db->sql(q{SELECT create_queue('a'), create_queue('b')});
	for ([ 0, 10, '1h' ], [ 1, 60, '1 min' ], [ 20, 20, '1 min' ], [ 70, 10, '1 min' ])
	{
		my ($minute, $jobs, $wait) = @$_;

		go_to($db, $minute);
		serve($db, 'a', $jobs, $wait);
		serve($db, 'b', 300, '1 day') if $minute == 1;
		$db->sql(q{SELECT fill('b', 7)}) if $minute == 1;
		end_minute($db, $minute, $minute == 1 ? 2 : 1);
	}

	my $near = q{SELECT wait_p50 BETWEEN '%1$s'::interval / 1.42 AND '%1$s'::interval * 1.42,
	                    wait_p95 BETWEEN '%2$s'::interval / 1.42 AND '%2$s'::interval * 1.42 FROM (%3$s) t};

	$db->returns(sprintf($near, '1 min', '1h', $total->(q{'a'})), 't|t', 'percentiles are those of all the jobs');
	$db->returns(sprintf($near, '1 day', '1 day', $total->('NULL')), 't|t', 'also across queues');

	my @totals = map { $db->sql($total->($_)) } q{'a'}, 'NULL';

	like($totals[1], qr/^400\|7\|/, 'whose counts and backlogs add up');
	for (
		[ 4 * $HOUR + 30, '00:10:00=70 00:01:00=20 00:01:00=10 00:01:00=1' ],
		[ 2 * $DAY, '01:00:00=90 00:01:00=10 00:01:00=1 00:01:00=1' ],
		[ 9 * $DAY, '06:00:00=101 00:01:00=1 00:01:00=1' ])
	{
		my ($minute, $expected) = @$_;

		go_to($db, $minute);
		serve($db, 'a', 1, '1 min');
		end_minute($db, $minute);
		$db->returns($rows, $expected, "rows are merged by minute $minute");
		@totals = map { $db->sql($total->($_)) } q{'a'}, 'NULL' if $minute < 6 * $HOUR;
		is_deeply([ map { $db->sql($total->($_)) } q{'a'}, 'NULL' ], \@totals, 'which changes no figure')
		  if $minute > 6 * $HOUR;
	}
	$db->returns('SELECT count(*), max(period), sum(done) FROM queue_chart(NULL, ' . at(0) . q{, step => '1s')},
		'37|06:00:00|403', 'a step is no shorter than the periods kept');

	go_to($db, 33 * $DAY);
	serve($db, 'a', 1, '1 min');
	end_minute($db, 33 * $DAY);
	$db->returns($rows, '00:01:00=1 00:01:00=1', 'nothing older than 30 days is shown');
	$db->returns('SELECT count(*) FROM sample', 4, 'or kept, but for one row of each queue');
	$db->returns(q{SELECT min(ready), max(ready) FROM queue_chart('b', now() - interval '1 year')},
		'7|7', 'which gives the backlog of a queue that has been idle since');
});

$node->scenario('without a keeper' => sub {
	my ($db) = @_;

	$origin = int(time / 60 - $HOUR) * 60;
	go_to($db, 10);
	$db->configure('retry_queue.run_workers' => 'off');
	$db->sql(q{SELECT create_queue('q', 'nothing'), fill('q', 3)});
	go_to($db, 11);
	$db->sql(q{SELECT dispatch('q')});
	$db->returns('SELECT enqueued, ready FROM queue_history', '3|3', 'dispatch records the last minute');

	go_to($db, 5);
	$db->sql(q{SELECT dispatch('q')});
	$db->returns('SELECT sum(done), bool_and(at < now()) FROM queue_history WHERE done > 0',
		'3|t', 'and one that the clock has gone back from');
	set_lag($node, 0);
});

done_testing();
