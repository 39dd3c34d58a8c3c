#!/usr/bin/perl
#
# Databases that the real 0.1.0 has filled reach this version by an update in
# place, by a dump and by pg_upgrade.  test/suites/update provides the source of
# 0.1.0 as RELEASE_ARCHIVE.

use strict;
use warnings FATAL => 'all';

use File::Path qw(make_path);
use PostgreSQL::Test::Utils qw(append_to_file slurp_file system_or_bail);
use RetryQueue::Move qw(carries_on run_pg_upgrade);
use RetryQueue::Node;
use Test::More;

my @ALIKE = (initdb => ['--data-checksums']);    # the default differs between versions
my $node = RetryQueue::Node->create('main', @ALIKE);
my $prefix = $node->config_data('--sharedir') . '/extension/retry_queue';
my ($current) = slurp_file("$prefix.control") =~ /default_version = '(.*)'/;

# The build is kept in the sandbox, for the next run.
my $release = "$ENV{RQ_SANDBOX}/root/release-0.1.0";

make_path($release);
system_or_bail('tar', '--extract', '--file' => $ENV{RELEASE_ARCHIVE}, '--directory' => $release);
system_or_bail('make', '--silent', '--jobs=2', '--directory' => $release, "CC=$ENV{CC}", 'PROFILE=-O0');

# Its functions find the library through dynamic_library_path, so that both
# versions can be installed at once.
my %scripts = ("$prefix--0.1.0.sql" =>
	  slurp_file("$release/retry_queue--0.1.0.sql") =~ s/MODULE_PATHNAME/retry_queue/gr);

# Two more updates: one that fails at its very end, and one that lengthens more.
my $update = slurp_file("$prefix--0.1.0--$current.sql");

$scripts{"$prefix--0.1.0--failing.sql"} = "$update SELECT 1 / 0;";
$update =~ s/(FUNCTION (?:cancel|receive)\(.*?)\)(\s+RETURNS)/$1, extra text DEFAULT 'x')$2/sg == 2 or BAIL_OUT('no calls');
$update =~ s/(FUNCTION receive\(.*?)\)(\s+LANGUAGE)/$1, more text)$2/s or BAIL_OUT('no result');
$update =~ s/(SELECT \*)( FROM worker_status)/$1, 1 AS more$2/ or BAIL_OUT('no view');
$scripts{"$prefix--0.1.0--longer.sql"} = $update;

unlink keys %scripts;
append_to_file($_, $scripts{$_}) for keys %scripts;
END { unlink keys %scripts; }

sub use_library
{
	my ($path, @nodes) = @_;

	for (@nodes ? @nodes : $node)
	{
		$_->append_conf('postgresql.auto.conf', "dynamic_library_path = '$path'");
		$_->restart;
	}
	return;
}

sub description
{
	my ($db) = @_;
	return [ split /\n/, $db->source('describe_install.sql') ];
}

sub old_database
{
	my ($name) = @_;

	$node->session->sql("CREATE DATABASE $name");

	my $db = $node->session(database => $name);

	$db->sql(q{CREATE EXTENSION retry_queue VERSION '0.1.0'});
	return $db;
}

# Views may have gained columns, so each old row must be contained in a new one.
sub has_old_contents
{
	my ($db) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $db->returns(
		q{WITH new AS MATERIALIZED (SELECT contents()::jsonb AS line)
		  SELECT count(*) = (SELECT count(*) FROM new), min(line::text) FILTER (WHERE lost)
		    FROM (SELECT line, NOT EXISTS (SELECT FROM new WHERE new.line @> o.line) AS lost
		            FROM old_contents o) t},
		't|', 'it shows the rows that 0.1.0 showed');
}

# Who gets which message: "queue topic resource payload".
my $FLOWS = q{
	BEGIN;
	SELECT publish(name, payload, resource)
	  FROM topics, unnest('{a,b}'::text[]) resource,
	       unnest(ARRAY['{"n": 1}', '{"n": 2}', '{"n": 3}', '{"list": [1]}', '{"n": false}',
	                    '{"n": null}', '{"list": [{"a": 1}, 2]}', '{"list": [false, 1]}']::jsonb[]) payload;
	SELECT concat_ws(' ', queue, topic, resource, payload) FROM jobs ORDER BY 1};

sub flows
{
	my ($db) = @_;
	my @flows = $db->column($FLOWS);

	$db->sql('ROLLBACK');
	return \@flows;
}

# What old_schedules.sql has made.
sub has_old_schedules
{
	my ($db) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$db->returns(
		q{SELECT left(name, 8), s.cron, s.run_as, time_zone, catch_up, paused, next_at IS NOT NULL, s.command = o.command
		    FROM schedules s JOIN old_schedules o USING (name) ORDER BY name},
		join("\n",
			'altered|0 5 29 2 *|alice|UTC|none|t|f|t', 'boot|@reboot|alice|UTC|none|f|f|t',
			'harmful|0 0 29 2 *|alice|UTC|none|f|t|f', "it's|0 0 29 2 *|alice|UTC|none|f|t|t",
			'longlong|0 0 29 2 *|alice|UTC|none|f|t|t', 'six|0 */5 29 2 *|alice|UTC|none|f|t|t'),
		'the schedules are carried over');
	$db->returns('SELECT username FROM cron.job ORDER BY jobid', "alice\nbob", "and pg_cron keeps only others' entries");
	$db->returns(q{SELECT detail FROM health() WHERE check_name = 'schedules'},
		'schedule "harmful": its command is not a plain call of enqueue to its queue', 'one cannot fire');
	$db->returns(
		q{BEGIN; SET LOCAL ROLE alice;
		  SELECT dispatch(as_of => next_at) FROM schedules WHERE name = 'it''s';
		  SELECT count(*), max(length(payload #>> '{}')) FILTER (WHERE key = 'long'),
		         min(concat_ws(' ', payload ->> 0, priority, unique_key, headers, max_attempts)) FILTER (WHERE priority = 4)
		    FROM jobs WHERE run_at > now()},
		q[3|1000000|'), key => E'\\ 4 ', delay => ' {"h": 1} 2], 'the others make their jobs');
	$db->sql('ROLLBACK');
	return $db->returns('SELECT is_called FROM harm', 'f', 'no command has been run');
}

#
# Under the library of 0.1.0
#

$node->append_conf('postgresql.conf', 'retry_queue.run_workers = off');
$node->start;
use_library("$release:\$libdir");
$node->session->sql('CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE backup LOGIN');

my $db = old_database('app');

$db->sql(slurp_file("$release/test/lib/$_.sql")) for qw(fixtures every_state);
$db->sql(
	q{INSERT INTO relay_offset VALUES (1, 'group', 'topic', 0, 5);
	  INSERT INTO relay_reject VALUES (1, now(), 'group', 'topic', 0, 4, 'k', NULL, 'b', '22P02', 'bad');
	  INSERT INTO relay_fingerprint VALUES (1, 'infinity', 'print');
	  INSERT INTO retry_queue.schedule VALUES ('nightly', 1, '0 0 * * *', 'SELECT 1', 'alice');
	  INSERT INTO request SELECT 1000000, now(), id, 0, NULL FROM queue WHERE name = 'morgue'});
$db->configure('retry_queue.run_workers' => 'on');
$db->await('SELECT count(DISTINCT state) FROM jobs', 10);
$db->configure('retry_queue.run_workers' => 'off');
$db->restart('fast');
$db->sql('CREATE TABLE old_contents AS SELECT contents()::jsonb AS line');

my $topics = old_database('topics');

$topics->sql(
	q{GRANT EXECUTE ON FUNCTION create_topic TO alice, bob;
	  SELECT create_queue(name, owner => 'alice')
	    FROM unnest('{all,filtered,mixed,trusting,path}'::text[]) name;
	  SELECT grant_queue('trusting', 'bob', 'enqueue');
	  SET ROLE bob;
	  SELECT create_topic(name), CASE WHEN name <> 'b_closed' THEN grant_topic(name, 'public', 'subscribe') END
	    FROM unnest('{b_1,b_2,bx1,b_closed}'::text[]) name;
	  SET ROLE alice;
	  SELECT create_topic('own'), subscribe('all'), subscribe('trusting'),
	         subscribe('filtered', 'b_*', 'a', '$.n == 1'), subscribe('filtered', '*1', 'a', 'exists($.list[*])'),
	         subscribe('filtered', 'b_1', 'a', '$ ? (@.n == 2)'), subscribe('filtered', '*2', 'b', 'strict $.n > 1'),
	         subscribe('mixed', 'b*', '*', '$.n == 1'), subscribe('mixed', '*2'),
	         subscribe('path', 'own', 'b', '$.m');
	  RESET ROLE});

my $old_flows = flows($topics);

old_database('users')->sql(slurp_file('test/ship/users_objects.sql'));
old_database('granted')->sql(
	q{GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA retry_queue TO alice;
	  REVOKE ALL ON ALL FUNCTIONS IN SCHEMA retry_queue FROM PUBLIC;
	  GRANT ALL ON ALL TABLES IN SCHEMA retry_queue TO alice WITH GRANT OPTION;
	  GRANT ALL ON ALL SEQUENCES IN SCHEMA retry_queue TO alice;
	  GRANT SELECT ON ALL TABLES IN SCHEMA retry_queue TO backup;
	  GRANT SELECT ON ALL SEQUENCES IN SCHEMA retry_queue TO backup;
	  REVOKE ALL ON relay_offsets FROM PUBLIC;
	  GRANT UPDATE (next_offset) ON relay_offsets TO bob});
old_database('cluster')->sql(slurp_file('test/ship/mock_citus.sql'));

my %dumps = (
	copy => [ 'app', '--format' => 'custom' ],
	inserts => [ 'app', '--format' => 'custom', '--inserts' ],
	users_copy => [ 'users', '--format' => 'custom' ],
	granted_copy => [ 'granted', '--format' => 'custom' ],
	topics_copy => [ 'topics', '--format' => 'custom' ]);

system_or_bail('pg_dump', '--no-sync', '--file' => $node->basedir . "/$_", '--port' => $node->port,
	@{ $dumps{$_} })
  for keys %dumps;

my $before = description($db);

use_library('$libdir');
$db->reconnect->refuses(q{ALTER EXTENSION retry_queue UPDATE TO 'failing'}, '22012', 'an update fails');
use_library("$release:\$libdir");
$db->reconnect;
is_deeply(description($db), $before, 'and leaves 0.1.0 as it was');
has_old_contents($db);

#
# Under this version's
#

$db->sql('ALTER SYSTEM RESET ALL');
$node->stop;
$node->backup_fs_cold('old');
$node->start;
$_->reconnect for $db, $topics;

my $fresh = description($node->install('fresh'));

subtest 'in place' => sub {
	my $files = q{SELECT string_agg(relname || ' ' || relfilenode, ', ' ORDER BY relname) FROM pg_class
	               WHERE relnamespace = 'retry_queue'::regnamespace AND relkind IN ('r', 'i')
	                 AND relname ~ '^(job|history|body|event)' AND relname !~ '^job_(edge|outcome|signal|tenant)'};
	my $old_files = $db->sql($files);

	$db->refuses(q{SELECT enqueue('pulled')}, '55000', 'the library refuses the old format');
	like($db->error, qr/ALTER EXTENSION retry_queue UPDATE/, 'and names the cure');
	$db->sql('ALTER EXTENSION retry_queue UPDATE');
	$db->returns($files, $old_files, 'the update rewrites no table or index of jobs');
	is_deeply(description($db), $fresh, 'and the result equals a fresh installation');
	has_old_contents($db);

	system_or_bail('pg_dump', '--no-sync', '--file' => $node->basedir . '/updated', '--format' => 'custom',
		'--port' => $node->port, 'app');
	$db->sql('ALTER DATABASE app SET retry_queue.run_workers = on');
	carries_on($db);
	$db->accepts('DROP EXTENSION retry_queue CASCADE', 'it can be dropped');
};

sub restored
{
	my ($name) = @_;

	$node->session->sql("CREATE DATABASE $name");
	$node->command_checks_all([ 'pg_restore', '--dbname' => $name, $node->basedir . "/$name" ],
		0, [], [qr/^$/], 'pg_restore');
	return $node->session(database => $name);
}

for my $name (qw(copy inserts updated))
{
	subtest "from a dump: $name" => sub {
		my $copy = restored($name);

		has_old_contents($copy);
		$copy->returns(
			q{SELECT count(*) FROM relay_offset, relay_reject, relay_fingerprint, retry_queue.schedule},
			1, 'and has those of the other tables');
		$copy->sql("SELECT activate(); ALTER DATABASE $name SET retry_queue.run_workers = on");
		carries_on($copy);
	};
}

subtest 'flows through patterns' => sub {
	my $copy = restored('topics_copy');

	my $count = sub {
		my ($where, $queue, $topic, $payload) = @_;

		return $where->sql(
			"SELECT publish('$topic', '$payload', 'a');
			 SELECT count(*) FROM receive('$queue', max_jobs => 10)");
	};

	is_deeply(flows($copy), $old_flows, 'the same messages arrive before activate()');
	$topics->sql('ALTER EXTENSION retry_queue UPDATE');
	$copy->sql('SELECT activate()');
	cmp_ok(scalar @$old_flows, '>', 70, '0.1.0 delivered messages');
	for my $db ($topics, $copy)
	{
		is_deeply(flows($db), $old_flows, 'the same ones arrive in ' . $db->database);
		$db->returns(q{SELECT array_agg(topic ORDER BY topic) FROM subscriptions WHERE queue = 'all'},
			'{*,b_1,b_2,bx1}', 'the flows between owners are exact subscriptions');
		$db->returns(q{SELECT subscribe('all'), unsubscribe('all', 'bx1')}, '|t', 'which can be ended one by one');
		is($count->($db, 'all', 'bx1', '{}'), 0, 'and then stay ended');

		$db->sql(
			q{SET ROLE bob; SELECT drop_topic('b_2');
			  SELECT create_topic(name), grant_topic(name, 'public', 'subscribe')
			    FROM unnest('{b_2,b_3}'::text[]) name;
			  RESET ROLE; SELECT activate()});
		is($count->($db, 'all', $_, '{}'), 0, "a pattern does not take a stranger's new topic $_") for qw(b_2 b_3);

		$db->sql(q{SELECT subscribe('all', filter => '$.n > 5')});
		is($count->($db, 'all', 'b_1', '{"n": 1}'), 0, 'a new filter on the pattern holds');
		is($count->($db, 'all', 'b_1', '{"n": 6}'), 1, 'and keeps its topics');
		$db->sql(q{SELECT unsubscribe('all')});
		is($count->($db, 'all', 'b_1', '{"n": 6}'), 0, 'unsubscribe ends the flow');

		$db->returns(q{SELECT publish('own', '{"m": false}', 'b'); SELECT count(*) FROM receive('path')},
			1, 'a stored filter need only find something');
	}
};

subtest 'grants on everything' => sub {
	my $granted = $node->session(database => 'granted');
	my $grants = q{SELECT string_agg(relname || ' ' || item, ', ' ORDER BY relname, item)
	                 FROM pg_class, unnest(relacl::text[]) item
	                WHERE relnamespace = 'retry_queue'::regnamespace};
	my $initial = q{SELECT string_agg(line, ', ' ORDER BY line)
	                  FROM pg_init_privs, unnest(initprivs::text[]) item,
	                       concat(pg_describe_object(classoid, objoid, objsubid), ' ', item) line
	                 WHERE privtype = 'e' AND NOT starts_with(item, current_user || '=')};

	$granted->sql('ALTER EXTENSION retry_queue UPDATE');
	$granted->returns(
		$initial,
		$node->session(database => 'fresh')->sql($initial),
		"users' grants have not become the extension's own");
	$node->command_checks_all([ 'pg_dump', '--username' => 'backup', 'granted' ],
		0, [qr/^COPY retry_queue.pause/m], [qr/^$/], 'a role that could read every table still can');
	$granted->returns(
		q{SELECT has_table_privilege('alice', 'pause', 'SELECT WITH GRANT OPTION'),
		         has_table_privilege('alice', 'pause', 'INSERT'), has_table_privilege('bob', 'pause', 'SELECT'),
		         has_column_privilege('bob', 'relay_offsets', 'halted', 'UPDATE'),
		         has_column_privilege('public', 'relay_offsets', 'halted', 'UPDATE')},
		't|f|f|t|f', 'new tables and columns are open to the same roles as the old');

	system_or_bail('pg_dump', '--no-sync', '--file' => $node->basedir . '/granted_again', '--format' => 'custom',
		'--port' => $node->port, 'granted');
	restored('granted_again')->returns($grants, $granted->sql($grants), 'a dump has all those grants');
	restored('granted_copy')->session(user => 'alice')
	  ->accepts(q{SELECT create_queue('hers')}, 'and a dump of 0.1.0 has its own');
};

subtest "users' objects" => sub {
	my $users = $node->session(database => 'users');

	$users->sql(q{ALTER EXTENSION retry_queue UPDATE TO 'longer'});
	$users->returns(
		q{SELECT count(*) - count(DISTINCT proname) FROM pg_proc WHERE pronamespace = 'retry_queue'::regnamespace},
		0, 'no old overload is left');
	$users->returns(
		q{SELECT has_function_privilege('alice', 'create_queue'::regproc, 'EXECUTE'),
		         has_function_privilege('bob', 'create_queue'::regproc, 'EXECUTE'),
		         has_function_privilege('bob', 'create_topic'::regproc, 'EXECUTE'),
		         has_function_privilege('bob', 'convert_subscriptions'::regproc, 'EXECUTE'),
		         has_table_privilege('alice', 'workers', 'SELECT'),
		         has_table_privilege('bob', 'event', 'SELECT'),
		         has_table_privilege('bob', 'retry_queue.result', 'SELECT')},
		't|f|t|f|f|t|f', 'privileges are as they were, and new objects are private');

	$users->sql('SELECT my_setup()');
	$users->returns('SELECT max_attempts FROM my_queues', 4, 'a SQL-body function and a view work');
	$users->returns('SELECT my_cancel(my_enqueue())', 'cancelled', 'so do the other functions');
	$users->returns('SELECT my_enqueue(); SELECT key FROM my_leases', 'mine', 'and a view on a longer result');
	$users->accepts('REFRESH MATERIALIZED VIEW my_jobs', 'and a materialized view');
	$node->command_like([ 'pg_dump', '--schema-only', 'users' ],
		qr/my_leases.*^GRANT ALL ON FUNCTION retry_queue.create_queue\(.*search_path.*\) TO alice/ms,
		'a dump still has them, and the grant');
};

subtest "users' objects, from a dump" => sub {
	my $copy = restored('users_copy');

	$copy->session(user => 'alice')->accepts(q{SELECT create_queue('hers')}, 'the grant on create_queue holds');
	$copy->returns(q{SELECT my_setup(); SELECT max_attempts FROM my_queues WHERE name = 'own'},
		4, 'a SQL-body function and a view work');
	$copy->refuses('GRANT EXECUTE ON FUNCTION retry_queue.create_queue(text, int) TO bob',
		'42883', 'a signature that never was is refused');
};

subtest 'with a mock of Citus' => sub {
	my $cluster = $node->session(database => 'cluster');

	$cluster->sql(q{ALTER EXTENSION retry_queue UPDATE TO 'longer'; SELECT create_queue('q')});
	$cluster->returns(
		q{SELECT retry_queue_cluster.cancel(1, retry_queue_cluster.enqueue(1, 'q'), extra => 'y')},
		'cancelled', 'a routed call takes a new argument');
	$cluster->returns(
		q{SELECT count(*), count(*) FILTER (WHERE oid IN (TABLE distributed)) FROM pg_proc
		   WHERE pronamespace = 'retry_queue_cluster'::regnamespace},
		'13|6', 'with no overload, and is still distributed');
	$cluster->returns(
		q{SELECT attname FROM pg_attribute WHERE attrelid = 'retry_queue_cluster.workers'::regclass
		   ORDER BY attnum DESC LIMIT 1},
		'more', 'a view has a new column');
	unlike(join("\n", @{ description($cluster) }), qr/^(function|view) retry_queue_cluster/m,
		'none of them has joined the extension');
};

subtest 'set up on this version, with that mock' => sub {
	my $cluster = $node->install('new_cluster');

	$cluster->sql(slurp_file('test/ship/mock_citus.sql'));
	$cluster->returns(
		q{SELECT create_queue('q');
		  SELECT retry_queue_cluster.cancel(1, retry_queue_cluster.enqueue(1, 'q')), count(*),
		         has_table_privilege('bob', 'retry_queue_cluster.health', 'SELECT')
		    FROM distributed},
		'cancelled|6|t', 'calls are routed and views are public');
	$cluster->returns(
		q{SELECT retry_queue_cluster.enqueue_batch(2, 'q', '{1, 2}', keys => '{a, b}');
		  SELECT string_agg(tenant, ' ' ORDER BY id) FROM jobs},
		'1 2 2', 'jobs get the tenant that they are routed by');
};

$node->log_is_clean;
$node->stop;

subtest 'schedules of pg_cron' => sub {
	plan skip_all => 'pg_cron is not installed' if !-e ($prefix =~ s/retry_queue$/pg_cron.control/r);

	my $cron = RetryQueue::Node->launch('cron',
		conf => "shared_preload_libraries = 'retry_queue, pg_cron'\ncron.database_name = app\ncron.use_background_workers = on");
	my $dump = $cron->basedir . '/dump';

	use_library("$release:\$libdir", $cron);
	$cron->session->sql('CREATE DATABASE app');

	my $app = $cron->session(database => 'app');

	$app->sql(slurp_file('test/ship/old_schedules.sql'));
	system_or_bail('pg_dump', '--no-sync', '--file' => $dump, '--format' => 'custom', '--port' => $cron->port, 'app');
	use_library('$libdir', $cron);

	# pg_cron has intervals from version 1.5, and may fire one until the update commits.
	$app->reconnect->sql(
		q{BEGIN;
		  INSERT INTO retry_queue.schedule SELECT 'late', id, '1 second', $$SELECT retry_queue.enqueue('q', key => 'late')$$, 'alice'
		    FROM queue WHERE name = 'q';
		  INSERT INTO cron.job (jobname, schedule, command, username, nodeport)
		  SELECT 'retry_queue:late', cron, command, 'alice', 0 FROM retry_queue.schedule WHERE name = 'late';
		  INSERT INTO retry_queue.schedule SELECT 'stopped', queue_id, cron, command, run_as
		    FROM retry_queue.schedule WHERE name = 'late';
		  ALTER EXTENSION retry_queue UPDATE});
	$app->await(q{SELECT next_at < clock_timestamp() FROM schedule_state WHERE name = 'late'});

	my $committed = $app->sql('SELECT clock_timestamp()');

	$app->sql('COMMIT');
	$app->eventually(qq{SELECT min(run_at) > '$committed' FROM jobs WHERE key = 'late'}, 't', 'only later ticks are ours');
	$app->returns(q{SELECT paused FROM schedules WHERE name = 'stopped'}, 't', 'one that had lost its entry is paused');
	$app->sql(q{SELECT unschedule('late'), unschedule('stopped')});
	has_old_schedules($app);

	$app->disconnect;
	for my $options ([], ['--disable-triggers', '--data-only'])
	{
		$cron->session->sql($_) for 'DROP DATABASE app WITH (FORCE)', 'CREATE DATABASE app';
		system_or_bail('pg_restore', '--port' => $cron->port, '--dbname' => 'app', '--schema-only', $dump) if @$options;
		system_or_bail('pg_restore', '--port' => $cron->port, '--dbname' => 'app', @$options, $dump);
		if (@$options)
		{
			$cron->append_conf('postgresql.conf', "shared_preload_libraries = 'retry_queue'");
			$cron->restart;
		}
		$app->reconnect->returns('SELECT count(*) FROM cron.job', @$options
			? (8, 'without triggers the entries wait for activate(), which needs no pg_cron')
			: (2, 'a restore leaves no entry to fire'));
		$app->sql('SELECT activate()');
		has_old_schedules($app);
	}
	$cron->log_is_clean;
	$cron->stop;
};

subtest 'on a real Citus cluster' => sub {
	plan skip_all => 'Citus is not installed' if !-e ($prefix =~ s/retry_queue$/citus.control/r);

	my $conf = "shared_preload_libraries = 'citus, retry_queue'\ncitus.enable_statistics_collection = off
	            citus.shard_count = 2
	            citus.local_hostname = '@{[ $node->host ]}'";
	my @nodes = map { RetryQueue::Node->launch($_, conf => $conf) } qw(coordinator worker);

	use_library("$release:\$libdir", @nodes);
	$_->session->sql('CREATE EXTENSION citus') for @nodes;

	my $cluster = $nodes[0]->session;

	$cluster->sql($_) for
	  sprintf(q{SELECT citus_set_coordinator_host('%s', %d)}, $nodes[0]->host, $nodes[0]->port),
	  sprintf(q{SELECT citus_add_node('%s', %d)}, $nodes[1]->host, $nodes[1]->port),
	  q{CREATE EXTENSION retry_queue VERSION '0.1.0'},
	  q{CREATE TABLE orders (shop bigint); SELECT create_distributed_table('orders', 'shop')},
	  q{SELECT cluster_setup('orders')},
	  q{SELECT create_queue('q', owner => 'alice'), create_topic('t'), grant_topic('t', 'alice', 'subscribe')},
	  q{SELECT subscribe('q'), retry_queue_cluster.enqueue(1, 'q')};

	use_library('$libdir', @nodes);
	$cluster->reconnect->sql(q{ALTER EXTENSION retry_queue UPDATE TO 'longer'});
	$cluster->returns(
		q{SELECT retry_queue_cluster.cancel(1, id, extra => 'y'), id >> 48
		    FROM retry_queue_cluster.enqueue(1, 'q') id},
		'cancelled|1', 'a call with a new argument is routed to the node');
	$cluster->returns('SELECT count(*) FROM retry_queue_cluster.jobs', 2, 'which has kept its job');
	$cluster->accepts('SELECT more FROM retry_queue_cluster.workers', 'a view has its new column');
	$cluster->sql(q{SELECT alter_queue('q', search_path => 'mine'); SELECT retry_queue_cluster.publish(1, 't')});
	$nodes[1]->session->returns('SELECT search_path FROM queues', 'mine', 'a new option reaches the node');
	$cluster->refuses('SELECT lastval()', '55000', 'none of that has set lastval()');
	$cluster->accepts(q{SELECT cluster_setup('orders')}, 'the set-up can be repeated');
	$_->stop for @nodes;
};

subtest 'by pg_upgrade' => sub {
	my $old = RetryQueue::Node->new('old');
	my $new = RetryQueue::Node->create('new', @ALIKE);

	$old->init_from_backup($node, 'old');
	$old->start;
	$old->session->sql("DROP DATABASE $_") for qw(cluster topics);
	$old->stop;

	run_pg_upgrade($old, $new);
	$new->append_conf('postgresql.conf', 'retry_queue.run_workers = off');
	$new->start;

	my $copy = $new->session(database => 'app');

	$copy->sql('ALTER EXTENSION retry_queue UPDATE');
	is_deeply(description($copy), $fresh, 'updated there, it equals a fresh installation');
	has_old_contents($copy);
	$copy->configure('retry_queue.run_workers' => 'on');
	carries_on($copy);
	$new->log_is_clean;
	$new->stop;
};

done_testing();
