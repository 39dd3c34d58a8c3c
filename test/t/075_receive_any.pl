#!/usr/bin/perl
#
# Waiting on several queues at once, and settling beside other transactions.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use RetryQueue::Pooler;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# A session that sleeps in receive_any, and will return the queues of its jobs.
sub waiter
{
	my ($db, $queues, $more) = @_;
	my $session = $db->session;

	$session->sql('SET client_min_messages = error');
	$session->start("SELECT queue FROM receive_any('$queues', wait => '30s'" . ($more // '') . ')');
	$db->await_blocked($session, 'Extension');
	return $session;
}

$node->scenario('waking' => sub {
	my ($db) = @_;

	$db->sql(q{SELECT create_queue(name) FROM unnest('{a,b,c}'::text[]) name});

	my @waiters = map { waiter($db, $_) } '{a,b}', '{b,c}', '{a,b,c}';

	$db->returns('SELECT count(*) FROM pg_locks WHERE locktype <> \'virtualxid\' AND pid = ' . $waiters[2]->pid,
		0, 'a waiter holds no lock');
	$db->sql(q{SELECT enqueue('c')});
	is($waiters[1]->finish, 'c', 'a job goes to the first in the line of its queue');
	$db->sql(q{SELECT enqueue('b', delay => '50ms')});
	is($waiters[0]->finish, 'b', 'so does one that comes due');
	$db->sql(q{SELECT enqueue('a')});
	is($waiters[2]->finish, 'a', 'who leaves one line leaves all');

	@waiters = (waiter($db, '{a,b}', q{, max_per_queue => '{0,1}'}), waiter($db, '{a}'));
	$db->sql(q{SELECT enqueue('a')});
	is($waiters[1]->finish, 'a', 'one that has no room for a queue is not in its line');

	push @waiters, waiter($db, '{b}');
	$db->sql('SELECT pg_cancel_backend(' . $waiters[0]->pid . ')');
	is($waiters[0]->outcome, '57014', 'a wait can be cancelled');
	$db->sql(q{SELECT enqueue('b')});
	is($waiters[2]->finish, 'b', 'which makes way for the next');
});

$node->scenario('queues come and go' => sub {
	my ($db) = @_;
	my $other = $db->session;

	$db->sql(q{SELECT create_queue(name) FROM unnest('{a,b,c}'::text[]) name});

	my $waiter = waiter($db, '{a,b,c}');

	$db->sql(q{SELECT drop_queue('a')});
	$db->sql(q{SELECT pause_queue('b'), enqueue('b')});
	$db->sql(q{SELECT enqueue('c')});
	is($waiter->finish, 'c', 'a dropped and a paused queue do not end a wait');

	$waiter = waiter($db, '{a,c}');
	$db->sql(q{SELECT create_queue('a'), enqueue('a')});
	is($waiter->finish, 'a', 'a queue that is made during a wait is found');

	$db->sql(q{SELECT enqueue('c')});
	$other->sql(q{BEGIN; SELECT drop_queue('a', force => true)});
	$db->returns(q{SELECT queue FROM receive_any('{a,c}', 2)}, 'c', 'an open drop holds up nothing');
	$other->sql('ROLLBACK');

	$db->sql(q{SELECT grant_queue('c', 'bob', 'consume'), enqueue('a'), enqueue('c')});

	my $bob = $db->session(user => 'bob');
	my $pid = $bob->pid;

	$bob->sql('SET client_min_messages = error');
	$bob->returns(q{SELECT queue FROM receive_any('{a,c}', 2)}, 'c', 'a role gets only what it may consume');
	$bob->sql(q{SELECT receive_any('{a,c}')}) for 1 .. 3;
	is(scalar(my @lines = $node->logged(qr/\[$pid\].*passing over queue "a"/)), 1,
		'a session warns once of a queue that it passes over');
	$bob->refuses(q{SELECT receive_any('{a,b}')}, '42501', 'with no queue left, that is an error');
});

$node->scenario('many queues' => sub {
	my ($db) = @_;
	my $names = '{' . join(',', map { "q$_" } 1 .. 300) . '}';

	$db->sql("SELECT count(create_queue(name)) FROM unnest('$names'::text[]) name");

	my $waiter = waiter($db, $names);

	$db->sql(q{SELECT enqueue('q277')});
	is($waiter->finish, 'q277', 'one call waits on 300 queues');
});

$node->scenario('beside an open transaction' => sub {
	my ($db) = @_;
	my $other = $db->session;
	my $receipt = $db->sql(q{SELECT create_queue('q'), enqueue('q'); SELECT receipt FROM receive('q', 1, '1h')});

	$other->sql("BEGIN; SELECT ack('$receipt')");
	$db->returns("SELECT count(*) FROM settle('{$receipt,$receipt}', '{extend,check}')",
		0, 'extend and check do not wait for it');
	$db->returns("SELECT string_agg(reason, ' ') FROM settle(array_fill('$receipt'::text, '{4}'),
		'{ack,nack,extend,check}', skip_locked => true)", 'locked locked locked', 'nor does anything with skip_locked');
	$db->start("SELECT reason FROM settle('{$receipt}')");
	$other->await_blocked($db, 'Lock');
	$other->sql('COMMIT');
	is($db->finish, 'lost', 'an ack does');
});

$node->scenario('under load, through a pooler' => sub {
	my ($db) = @_;
	my $pooler = RetryQueue::Pooler->new($db);

	$db->sql(q{SELECT create_queue('q' || n) FROM generate_series(1, 4) n});
	$db->load(
		q{\set n random(1, 4)
		  \set key random(1, 5)
		  SELECT enqueue('q' || :n, ordering_key => ':key');
		  SELECT coalesce(array_agg(receipt), '{}') AS receipts FROM receive_any('{q1,q2,q3,q4}', 3, '1h', '5ms') \gset
		  SELECT coalesce(array_agg(receipt), '{}') AS receipts
		    FROM (SELECT receipt FROM settle(':receipts')
		          UNION ALL SELECT receipt FROM receive_any('{q1,q2,q3,q4}', 3, '1h')) both_calls \gset
		  SELECT ack_batch(':receipts');},
		clients => 6, rounds => 100, port => $pooler->port)->completes('six clients settle and receive');
	$db->await(q{SELECT ack(receipt) FROM receive_any('{q1,q2,q3,q4}', 100); SELECT backlog()}, 0);
	$db->returns(q{SELECT count(*) FROM jobs WHERE state = 'done' AND attempts = 1},
		600, 'each job was delivered once');
});

done_testing();
