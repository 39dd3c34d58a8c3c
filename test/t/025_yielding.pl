#!/usr/bin/perl
#
# Workers hold back for the application.  How much that gains it is for the
# benchmark to say; this checks when they do.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils qw(slurp_file system_or_bail);
use RetryQueue::Node;
use Test::More;

plan skip_all => 'the kernel has no scheduling statistics' if !-r '/proc/self/schedstat';

my $node = RetryQueue::Node->launch('main');

# On one CPU a single busy client is enough, whatever the machine.
my ($cpu) = slurp_file('/proc/self/status') =~ /Cpus_allowed_list:\s*(\d+)/;

system_or_bail('taskset', '--cpu-list', '--pid', $cpu, $node->postmaster);

my $RUNNING = q{SELECT count(*) FILTER (WHERE state = 'running') FROM workers HAVING count(*) = 4};

$node->scenario('workers yield to a busy client' => sub {
	my ($db) = @_;
	my $client = $db->session;

	$db->sql(
		q{CREATE FUNCTION compute(jsonb) RETURNS void LANGUAGE sql AS
		  $$ INSERT INTO effect (answer) SELECT sum(n) FROM generate_series(1, 20000) n $$;
		  SELECT create_queue('computing', 'compute', keep_history => '0'), fill('computing', 200000)});
	$db->eventually($RUNNING, 4, 'with no client at work, every worker is');

	$client->start(q{DO $$ BEGIN WHILE NOT (SELECT is_called FROM gate) LOOP END LOOP; END $$});
	$db->eventually("SELECT ($RUNNING) BETWEEN 1 AND 2", 't', 'beside a busy one, most hold back');

	$db->sql('TRUNCATE effect');
	$db->eventually('SELECT count(DISTINCT pid) FROM effect', 4, 'but each has its turns');

	$db->sql(q{SELECT create_queue('waiting', 'work');
	           SELECT drop_queue('computing', force => true), fill('waiting', 1000, '{"sleep": 0.05}')});
	$db->eventually($RUNNING, 4, 'handlers that only wait get every worker');

	$db->sql('SELECT open_gate()');
	$client->finish;
});

done_testing();
