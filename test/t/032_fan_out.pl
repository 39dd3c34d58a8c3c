#!/usr/bin/perl
#
# What many keys, subscriptions and queues cost the rest of the server.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

my $OUR_LOCKS = q{SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'userlock'};

$node->scenario('followers behind leases cost a waiting consumer nothing' => sub {
	my ($db) = @_;
	my $consumer = $db->session;
	my $replace = q{SELECT enqueue_batch('q', payloads(100), if_exists => 'replace', delay => '%s',
	                                     unique_keys => ARRAY(SELECT (%d + generate_series(1, 100))::text))};

	$db->sql(q{SELECT create_queue('q')});
	$db->sql(sprintf $replace, '0', $_) for 0, 100;
	$db->sql(q{CREATE TABLE lent AS SELECT receipt FROM receive('q', 200, '1h')});
	$db->sql(sprintf $replace, @$_) for [ '0', 0 ], [ '0', 0 ], [ '50ms', 100 ];
	$db->returns(
		q{SELECT count(*), clock_timestamp() >= now() + '200ms', pg_current_xact_id_if_assigned()
		    FROM receive('q', wait => '200ms')},
		'0|t|', 'it waits its full time, and writes nothing');
	$db->returns('SELECT blocked FROM queue_stats', 200, 'they are blocked');

	$db->await_blocked($consumer->start(q{SELECT count(*) FROM receive('q', 200, '1h', wait => '30s')}),
		'Extension');
	$db->sql('SELECT ack_batch(array_agg(receipt)) FROM lent');
	is($consumer->finish, 200, 'until the leases end');
});

$node->scenario('a follower is enqueued just as the lease ends' => sub {
	my ($db) = @_;
	my $other = $db->session;
	my $receive = q{SELECT receipt FROM receive('q', lease => '1h')};
	my $replace = q{SELECT enqueue('q', '%d', unique_key => 'u', if_exists => 'replace', delay => '%s')};

	$db->sql(q{SELECT create_queue('q'), enqueue('q', '1', unique_key => 'u')});

	my $receipt = $db->sql($receive);

	$other->sql('BEGIN; ' . sprintf $replace, 2, '0');
	$db->sql("SELECT ack('$receipt')");
	$other->sql('COMMIT');
	$db->eventually(q{SELECT payload FROM receive('q', lease => '1h')}, 2, 'it is not left parked');

	$db->sql(q{SELECT abort_job(id), cancel(id) FROM jobs WHERE state = 'running'});
	$db->sql(sprintf $replace, 3, '0');
	$receipt = $db->sql($receive);
	$other->sql("BEGIN; SELECT ack('$receipt')");

	my $delayed = $db->sql(sprintf $replace, 4, '1h');

	$other->sql('COMMIT');
	$db->returns("SELECT state FROM jobs WHERE id = $delayed", 'scheduled', 'and keeps its delay');
});

$node->scenario('subscriptions are read once, whatever else is configured' => sub {
	my ($db) = @_;
	my $reads = q{SELECT idx_tup_fetch FROM pg_stat_xact_all_tables WHERE relid = 'subscription'::regclass};

	$db->sql(q{SELECT create_topic('t'), create_queue('q'), create_queue('other')});
	$db->at_most("SELECT count(subscribe('q', 't', n::text)) FROM generate_series(1, 500) n; $reads",
		1000, 'subscribing does not read the others');

	my $publisher = $db->session;

	$publisher->sql(q{BEGIN; SELECT publish('t', resource => '7')});
	for (1 .. 5)
	{
		$db->sql(q{SELECT pause_queue('other')});
		$db->sql(q{SELECT resume_queue('other')});
		$publisher->sql(q{SELECT publish('t', resource => '7')});
	}
	$publisher->at_most($reads, 1000, 'nor does publishing after a pause');
	$db->sql(q{SELECT unsubscribe('q', 't', '7')});
	$publisher->returns(q{SELECT jobs FROM publish('t', resource => '7')}, 0, 'but a change to them is seen');
});

$node->scenario('a batch takes no heavyweight lock for each ordering key' => sub {
	my ($db) = @_;

	$db->sql(
		qq{CREATE TABLE held (jobs int, locks bigint);
		   CREATE FUNCTION count_locks(payloads jsonb[]) RETURNS void LANGUAGE sql AS
		       \$\$ INSERT INTO held SELECT cardinality(payloads), ($OUR_LOCKS) \$\$;
		   SELECT create_queue('q', 'count_locks'),
		          enqueue_batch('q', payloads(3000), ordering_keys => ARRAY(SELECT generate_series(1, 3000)::text)),
		          dispatch('q')});
	$db->returns('SELECT max(jobs) > 100, max(locks) < 10 FROM held', 't|t', 'however large it is');
});

$node->scenario('a publisher takes no heavyweight lock for each queue' => sub {
	my ($db) = @_;
	my ($publisher, $dropper) = ($db->session, $db->session);
	my $orphans = 'SELECT count(*) FROM job WHERE queue_id NOT IN (SELECT id FROM queue)';

	$db->sql(
		q{SELECT create_topic('t');
		  SELECT create_queue('q' || n), subscribe('q' || n, 't') FROM generate_series(1, 200) n});

	$publisher->returns(q{BEGIN; SELECT jobs FROM publish('t')}, 200, 'a message goes to many queues');
	$publisher->at_most($OUR_LOCKS, 20, 'with few locks');
	$db->await_blocked($dropper->start(q{SELECT drop_queue('q200', force => true)}), 'Lock');
	$publisher->sql('COMMIT');
	$dropper->finish;
	$db->returns($orphans, 0, 'which still keep the last queue from being dropped under it');

	$dropper->sql(q{BEGIN; SELECT drop_queue('q199', force => true)});
	$db->accepts(q{SELECT enqueue('q198'), drop_queue('q197', force => true)},
		'a drop holds up neither the users of a few other queues nor other drops');
	$db->await_blocked($publisher->start(q{SELECT jobs FROM publish('t')}), 'Lock');
	$dropper->sql('COMMIT');
	is($publisher->finish, 197, 'a publisher waits for it');
	$db->returns($orphans, 0, 'and leaves that queue out');
});

$node->scenario('a drop holds up no publisher to many other queues' => sub {
	my ($db) = @_;
	my ($open, $dropper) = ($db->session, $db->session);
	my $publish = q{SELECT jobs FROM publish('t')};

	$db->sql(
		q{SELECT create_topic('t'), create_queue('other');
		  SELECT create_queue('q' || n), subscribe('q' || n, 't') FROM generate_series(1, 30) n});
	$db->sql(q{SET lock_timeout = '20s'});

	$open->sql("BEGIN; $publish; SELECT 1");
	$db->await_blocked($dropper->start(q{BEGIN; SELECT drop_queue('other', force => true)}), 'Lock');
	$db->returns($publish, 30, 'not while it waits');
	$open->accepts(q{SELECT enqueue('other')}, 'the one that it waits for may still use its queue');
	$open->sql('COMMIT');
	$dropper->finish;
	$db->returns($publish, 30, 'and not until it commits');
	$dropper->sql('COMMIT');
	$db->returns('SELECT count(*) FROM job WHERE queue_id NOT IN (SELECT id FROM queue)', 0, 'no job is left over');
});

done_testing();
