#!/usr/bin/perl
#
# Pull consumers, directly and through PgBouncer, and jobs removed from under
# whoever holds them.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use RetryQueue::Pooler;
use Test::More;

my $node = RetryQueue::Node->launch('main');

$node->scenario('stale-ack' => sub {
	my ($db) = @_;
	my $job = $db->sql(q{SELECT create_queue('q', backoff => fixed_backoff('0')); SELECT enqueue('q')});
	my $stale = $db->sql(q{SELECT receipt FROM receive('q', lease => '50ms')});
	my $fresh = $db->sql(q{SELECT receipt FROM receive('q', lease => '1h', wait => '30s')});
	my $state = "SELECT j, job_status(id), fate(id) FROM jobs j WHERE id = $job";
	my $before = $db->sql($state);

	$db->returns("SELECT fate($job)", 'running 2 RQ005', 'the lease lapsed, and was taken again');
	$db->refuses("SELECT $_('$stale')", '55000', "$_ reports the lost lease")
	  for qw(ack nack release extend_lease);
	$db->returns($state, $before, 'and nothing changed');

	$db->restart('immediate');
	$db->refuses("SELECT ack('$stale')", '55000', 'it is still stale after a crash');
	$db->returns("SELECT fate($job) FROM ack('$fresh')", 'done 2 RQ005', 'and the other still good');
});

$node->scenario('pooler' => sub {
	my ($db) = @_;
	my $pooler = RetryQueue::Pooler->new($db);
	my $port = $pooler->port;
	my @clients = map { $db->session(port => $port) } 1 .. 3;
	my $client = $clients[0];
	my %backends;
	my $call = sub {
		my ($pid, $result) = split /\|/, $client->sql("SELECT pg_backend_pid(), @_");

		$backends{$pid} = 1;
		return $result;
	};

	$db->sql(q{SELECT create_queue('q', backoff => fixed_backoff('0'))});
	$_->sql('BEGIN') for @clients;
	$_->sql('COMMIT') for @clients;

	my $job = $call->(q{enqueue('q', unique_key => 'k', ordering_key => 'k')});

	$call->(sprintf q{nack('%s')}, $call->(q{receipt FROM receive('q', wait => '30s')}));

	my $receipt = $call->(q{receipt FROM receive('q', wait => '30s')});

	$call->("$_('$receipt')") for qw(extend_lease ack);
	is(scalar keys %backends, 3, 'the calls went to different backends');
	$db->returns("SELECT fate($job)", 'done 2 RQ006', 'with the result they have directly');

	$db->load(
		q{\set key random(1, 5)
		  SELECT enqueue('q', ordering_key => ':key');
		  SELECT coalesce(array_agg(receipt), '{}') AS receipts FROM receive('q', 5, '1h') \gset
		  SELECT ack_batch(':receipts');},
		clients => 8, rounds => 100, port => $port)->completes('eight clients share three backends');
	$db->await(q{SELECT ack(receipt) FROM receive('q', 100); SELECT backlog()}, 0);
	$db->returns(q{SELECT count(*) FROM jobs WHERE state = 'done' AND attempts = 1},
		800, 'each job was delivered once');
	$db->returns('SELECT count(*) FROM pg_locks WHERE pid IN (' . join(',', keys %backends) . ')',
		0, 'no lock was left behind');
});

$node->scenario('cancel-running: in a handler' => sub {
	my ($db) = @_;
	my $operator = $db->session;

	$db->sql(q{SELECT create_queue('q', 'work', backoff => fixed_backoff('0'))});

	my ($succeeds,
		$fails) = map { $db->sql(qq{SELECT enqueue('q', '{"gated": true, "fails": $_}')}) } 0, 1;

	$db->await_running($_) for $succeeds, $fails;
	$db->returns("SELECT cancel($succeeds), cancel($fails)", 'running|running', 'cancel does not wait');
	like($db->sqlstate("SELECT purge('q', '$_')"), qr/^(00000|22023)$/, "nor does a purge of $_ jobs")
	  for qw(ready running);
	$db->sql('SELECT open_gate()');
	$db->eventually("SELECT fate($succeeds), fate($fails)",
		'done 1|cancelled 1 P0001', 'the attempts end, and no other follows');

	$db->sql('ALTER SEQUENCE gate RESTART');
	$db->await_running(
		$db->sql(
			q{SELECT enqueue('q', asking($$SELECT enqueue('q')$$) || '{"gated": true, "fails": 1}')}));
	$operator->start(q{SELECT drop_queue('q', force => true)});
	$db->await(
		q{SELECT wait_event IS NOT NULL FROM pg_stat_activity WHERE query LIKE 'SELECT drop_queue%'});
	$db->sql('SELECT open_gate()');
	is($operator->outcome, '00000', 'the queue is dropped under a handler');
	$db->await(q{SELECT bool_and(state = 'idle') IS NOT FALSE FROM workers});
	$db->eventually('SELECT (SELECT count(*) FROM job), (SELECT count(*) FROM history)',
		'0|0', 'and no job comes back');
});

$node->scenario('cancel-running: under a lease' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue('q', backoff => fixed_backoff('0')), fill('q', 4)});

	my @receipts = $db->column(q{SELECT receipt FROM receive('q', 4, '1h') ORDER BY job_id});

	$db->returns('SELECT DISTINCT cancel(id) FROM jobs WHERE id <= 3', 'running',
		'cancel leaves a request');
	$db->sql(
		"SELECT nack('$receipts[0]'), release('$receipts[1]'), extend_lease('$receipts[2]', '1ms')");
	$db->eventually(
		q{SELECT receive('q', 4); SELECT array_agg(state ORDER BY id) FROM jobs},
		'{cancelled,cancelled,cancelled,running}', 'which a nack, a release and a lapse carry out');

	$db->sql(q{SELECT drop_queue('q', force => true), create_queue('q')});
	$db->refuses("SELECT nack('$receipts[3]')", '55000', 'a receipt of a dropped queue is stale');
	$db->returns('SELECT count(*) FROM job', 0, 'and its job stays gone');
});

$node->scenario('cancel-running: at random, under load' => sub {
	my ($db) = @_;

	$db->sql(
		q{CREATE TABLE verdict (id bigint, outcome text);
		  SELECT create_queue('q', 'work', backoff => fixed_backoff('1ms'))});
	$db->load(
		q{\set pause random(0, 600)
		  \set fails random(0, 2)
		  SELECT enqueue('q', '{"fails": :fails}',
		                 ordering_key => nullif(:pause % 4, 0)::text) AS id \gset
		  \sleep :pause us
		  INSERT INTO verdict VALUES (:id, cancel(:id));},
		clients => 4, rounds => 500)->completes('cancels race with claims');
	$db->drain;
	$db->returns(
		q{SELECT DISTINCT outcome, state, seq IS NOT NULL
		    FROM verdict JOIN jobs USING (id) LEFT JOIN effect ON job_id = id
		  EXCEPT
		  VALUES ('cancelled', 'cancelled', false), ('finished', 'done', true),
		         ('running', 'cancelled', false), ('running', 'done', true)},
		'', 'what cancel said is what happened');
	$db->eventually('SELECT done_total + cancelled_total, ready + blocked + retrying FROM queue_stats',
		'2000|0', 'and the counts agree');
});

done_testing();
