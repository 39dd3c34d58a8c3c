#!/usr/bin/perl
#
# The system's clock is set back by an hour.  A job that is due at some time of
# day then waits that much longer, but nothing else may.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Clock qw(use_slow_clock set_lag);
use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->create('main');
my $lag = 0;

{
	local %ENV = (%ENV, use_slow_clock($node));
	$node->start;
}
$node->session->sql('CREATE ROLE alice LOGIN');

sub step_back
{
	my ($db) = @_;
	my $before = $db->sql('SELECT now()');

	set_lag($node, $lag += 3600);
	$db->await("SELECT now() < '$before'");
	return;
}

# A scenario that puts the clock right at its end, as cleaning up needs.
sub scenario
{
	my ($name, $code) = @_;

	return $node->scenario($name => sub {
		my ($db) = @_;
		my $finished = eval { $code->($db); 1 };

		set_lag($node, $lag = 0);
		die $@ if !$finished;
	});
}

scenario('queues of one owner still take turns' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(q{SELECT create_queue(name, 'work') FROM unnest('{busy,quiet}'::text[]) name});
	$db->sql(q{SELECT enqueue('quiet')});
	$db->drain;
	step_back($db);

	$db->sql(q{SELECT fill('busy', 4000, '{"sleep": 0.005}')});
	$db->await(q{SELECT count(*) > 0 FROM effect WHERE queue = 'busy'});
	$db->sql(q{SELECT enqueue('quiet', '{"n": -1}')});
	$db->await('SELECT count(*) FROM effect WHERE n = -1', 1);
	$db->returns(q{SELECT ready > 0 FROM queue_stats WHERE queue = 'busy'},
		't', 'a queue last served before the step does not wait for a backlog');
});

scenario('owners still take turns' => sub {
	my ($db) = @_;

	$db->configure('retry_queue.max_workers' => 1);
	$db->sql(q{SELECT create_queue('busy', 'work'), create_queue('quiet', 'work', owner => 'alice')});
	$db->sql(q{SELECT enqueue('busy')});
	$db->drain;
	step_back($db);

	$db->sql(q{SELECT fill('busy', 2000, '{"sleep": 0.005}')});
	$db->await(q{SELECT count(*) > 1 FROM effect});
	$db->sql(q{SELECT enqueue('quiet', '{"n": -1}')});
	$db->await(q{SELECT count(*) > 0 FROM effect WHERE n IN (-1, 2000)});
	$db->returns('SELECT count(*) FROM effect WHERE n = 2000',
		0, 'a worker started before the step gives up its slot');
});

scenario('a rate limit does not stall its queue' => sub {
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', rate_limit => 1, rate_period => '300ms'),
		         create_queue('pulled', rate_limit => 1, rate_period => '300ms')});
	$db->sql(q{SELECT enqueue('q'), enqueue('pulled'); SELECT receive('pulled', lease => '1 day')});
	$db->await('SELECT count(*) FROM effect', 1);
	step_back($db);

	$db->sql(q{SELECT fill('q', 2), enqueue('pulled')});
	$db->returns(q{SELECT count(*) FROM receive('pulled', wait => '30s')}, 1, 'for consumers');
	$db->eventually('SELECT count(*) FROM effect', 3, 'nor for workers');
});

scenario('a wait ends on time' => sub {
	my ($db) = @_;
	my $consumer = $db->session;

	$db->sql(q{SELECT create_queue('q')});
	$consumer->start(q{SELECT count(*) FROM receive('q', wait => '1s')});
	$db->await(
		q{SELECT wait_event_type IN ('Extension', 'Client') AND query ~ 'receive'
		    FROM pg_stat_activity WHERE pid = } . $consumer->pid);
	step_back($db);
	is($consumer->finish, 0, 'and not an hour late');
});

done_testing();
