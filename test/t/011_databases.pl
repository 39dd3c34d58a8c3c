#!/usr/bin/perl
#
# Workers get out of the way of what is done to databases, and live with too few slots.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# Gives the database a backlog that keeps every worker busy for long.
sub keep_busy
{
	my ($db) = @_;

	$db->sql(
		q{SELECT create_queue('q', 'work', max_attempts => 1), fill('q', 50000, '{"sleep": 0.01}')});
	$db->await('SELECT count(DISTINCT pid) > 1 FROM effect');
	return;
}

# Waits for workers without connecting to their database, which might wake them.
sub gets_workers
{
	my ($admin, $database, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return $admin->eventually(
		qq{SELECT count(*) > 0 FROM pg_stat_activity
		    WHERE datname = '$database' AND wait_event = 'PgSleep'}, 't', $name);
}

$node->scenario('drop-db-barrier' => sub {
	my ($db) = @_;
	my $consumer = $db->session;
	my $drops = sub {
		$db->sql('CREATE DATABASE unrelated');
		$db->accepts('DROP DATABASE unrelated', "another database is dropped with workers @_");
	};

	$db->sql(q{SELECT create_queue('once', 'work'), enqueue('once'), create_queue('pulled')});
	$db->drain;
	$consumer->start(q{SELECT receive('pulled', wait => '30s')});
	$db->await_blocked($consumer, 'Extension');
	$db->sql(q{SET statement_timeout = '25s'});
	$drops->('idle');
	keep_busy($db);
	$drops->('busy');
});

$node->scenario('db-in-use' => sub {
	my ($db) = @_;
	my $admin = $node->session;

	keep_busy($db);
	$db->disconnect;
	$admin->accepts('CREATE DATABASE clone TEMPLATE app', 'a busy database is cloned');
	gets_workers($admin, 'app', 'its workers return');
	gets_workers($admin, 'clone', 'and the clone gets some');

	$admin->accepts('ALTER DATABASE clone RENAME TO renamed', 'it is renamed');
	gets_workers($admin, 'renamed', 'and goes on');
	$admin->accepts('DROP DATABASE renamed', 'it is dropped');

	$admin->sql('ALTER DATABASE app IS_TEMPLATE true');
	$admin->refuses('DROP DATABASE app', '42809', 'a drop fails');
	$admin->sql('ALTER DATABASE app IS_TEMPLATE false');
	gets_workers($admin, 'app', 'and the workers return');

	$db->reconnect;
	$node->session(user => 'alice')->refuses('DROP DATABASE app', '42501', 'a stranger cannot drop it');
	$db->returns('SELECT count(*) FROM failures', 0, 'no job was charged for all this');

	$admin->accepts('DROP DATABASE app WITH (FORCE)', 'it is dropped by force');

	my $next = $node->install('app');

	$next->sql(q{SELECT create_queue('q', 'work'), enqueue('q')});
	$next->eventually('SELECT count(*) FROM effect', 1, 'a new database of that name works');
	$next->eventually('SELECT enqueued_total, ready FROM queue_stats', '1|0', 'and inherits no counts');
	cmp_ok(scalar $node->logged(qr/FATAL: .*does not exist/), '<=', 10, 'nothing respawns in a loop');
});

$node->scenario('the extension is dropped and made again under load' => sub {
	my ($db) = @_;

	keep_busy($db);
	$db->accepts('BEGIN; DROP EXTENSION retry_queue CASCADE; ROLLBACK', 'a drop is rolled back');

	my $count = $db->sql('SELECT count(*) FROM effect');

	$db->eventually("SELECT count(*) > $count FROM effect", 't', 'jobs go on');
	$db->accepts('DROP EXTENSION retry_queue CASCADE', 'a drop commits');
	$db->sql(
		q{CREATE EXTENSION retry_queue;
		  SELECT create_queue('q', 'nothing'), fill('q', 3)});
	$db->eventually('SELECT enqueued_total, done_total, ready FROM queue_stats',
		'3|3|0', 'the new extension starts afresh');
});

$node->scenario('a lock in one database does not keep the keeper from another' => sub {
	my ($db) = @_;
	my $locker = $db->session;
	my $elsewhere = $node->install('elsewhere');

	# The lock is granted as the job commits, so the keeper cannot expire it first.
	$db->sql(q{BEGIN; SELECT create_queue('q'), enqueue('q', expires_at => clock_timestamp() + '500ms')});
	$elsewhere->await_blocked($locker->start('BEGIN; LOCK retry_queue.job'), 'Lock');
	$db->sql('COMMIT');
	$locker->finish;
	$db->await(
		q{SELECT count(*) FROM pg_stat_activity
		   WHERE backend_type = 'retry_queue keeper' AND wait_event_type = 'Lock'}, 1);

	my $job = $elsewhere->sql(
		q{SELECT create_queue('q'); SELECT enqueue('q', expires_at => clock_timestamp() + '100ms')});

	$elsewhere->eventually("SELECT state FROM jobs WHERE id = $job", 'expired', 'a job expires there');
	$locker->sql('ROLLBACK');
	$db->eventually('SELECT state FROM jobs', 'expired', 'and here once the lock is gone');
});

$node->scenario('nor does it keep the workers' => sub {
	my ($db) = @_;
	my $elsewhere = $node->install('elsewhere');

	$_->sql(q{SELECT create_queue('q', 'work')}) for $db, $elsewhere;
	$db->configure('retry_queue.max_workers' => 1);
	for my $table (qw(job history))
	{
		$db->sql(q{SELECT enqueue('q', delay => '200ms')});
		$db->sql("BEGIN; LOCK retry_queue.$table");

		my $job = $elsewhere->sql(q{SELECT enqueue('q', delay => '400ms')});

		$elsewhere->eventually("SELECT fate($job)", 'done 1', "a job runs there while $table is locked");
		$db->sql('ROLLBACK');
		$db->eventually('SELECT backlog()', 0, 'and here afterwards');
	}
});

$node->scenario('a database that takes no connections' => sub {
	my ($db) = @_;
	my $admin = $node->session;

	$db->sql(q{SELECT create_queue('q', 'work', owner => 'alice')});
	$db->sql('ALTER ROLE alice NOLOGIN; REVOKE CONNECT ON DATABASE app FROM PUBLIC');
	$db->sql(q{SELECT enqueue('q')});
	$db->eventually(q{SELECT ok FROM health() WHERE check_name = 'owners'},
		'f', 'health() shows that the owner cannot connect');
	$db->sql('ALTER ROLE alice LOGIN; GRANT CONNECT ON DATABASE app TO PUBLIC');
	$db->eventually('SELECT attempt FROM effect', 1, 'the job runs once it can, uncharged');
	cmp_ok(scalar $node->logged(qr/FATAL/), '<=', 10, 'with few tries meanwhile');
});

$node->scenario('worker-slots: one is free' => sub {
	my ($db) = @_;

	$db->configure(
		max_worker_processes => 2,
		max_logical_replication_workers => 0,
		'retry_queue.max_workers' => 8);
	$db->restart('fast');
	$db->sql(
		q{SELECT create_queue(name, 'work', owner => name), fill(name, 100, '{"sleep": 0.005}')
		    FROM unnest('{alice,bob}'::text[]) name});
	$db->eventually('SELECT count(*), max(attempt) FROM effect', '200|1', 'two owners share it');
	cmp_ok(scalar $node->logged(qr/WARNING/), '<=', 3, 'with few warnings');
});

$node->scenario('worker-slots: none is free' => sub {
	my ($db) = @_;

	$db->configure(max_worker_processes => 1, max_logical_replication_workers => 0);
	$db->restart('fast');

	my $job = $db->sql(q{SELECT create_queue('q', 'work'); SELECT enqueue('q')});

	$db->eventually(q{SELECT ok FROM health() WHERE check_name = 'worker_slots'},
		'f', 'health() shows the shortage');
	like($db->sql("SELECT explain_job($job)"), qr/max_worker_processes/, 'explain_job names the cure');
	$db->load(q{SELECT enqueue('q');}, rounds => 200, rate => 100)->completes('producers carry on');
	$db->returns('SELECT state, attempts, count(*) FROM jobs GROUP BY 1, 2', 'ready|0|201',
		'jobs wait');

	my $warnings = $node->logged(qr/WARNING/);

	ok($warnings >= 1 && $warnings <= 2, "the log warns, and seldom ($warnings)");

	$db->configure(max_worker_processes => 8);
	$db->restart('fast');
	$db->eventually('SELECT count(*), max(attempt) FROM effect', '201|1',
		'they run once there is room');
});

done_testing();
