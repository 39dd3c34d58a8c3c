#!/usr/bin/perl
#
# The layer for Citus, on a coordinator and two nodes, and then a third.

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

sub start_node
{
	my ($name, $libraries) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(allows_streaming => 'logical');
	$node->append_conf('postgresql.conf', <<"CONF");
shared_preload_libraries = '$libraries'
max_connections = 60
max_worker_processes = 16
shared_buffers = 16MB
log_statement = none
citus.shard_count = 6
citus.local_hostname = '@{[ $node->host ]}'
citus.recover_2pc_interval = 500ms
citus.node_connection_timeout = 60s
citus.enable_statistics_collection = off
CONF
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION citus') if $libraries =~ /citus/;
	return $node;
}

sub fails
{
	my ($node, $sql, $error, $name) = @_;
	my (undef, undef, $stderr) = $node->psql('postgres', "\\set VERBOSITY verbose\n$sql");

	return like($stderr, $error, $name);
}

my $alone = start_node('alone', 'retry_queue');
fails(
	$alone,
	"CREATE EXTENSION retry_queue; SELECT retry_queue.cluster_setup('pg_class')",
	qr/55000: Citus is not installed/, 'set-up says that it needs Citus');
is( $alone->safe_psql(
		'postgres', q{
		CREATE ROLE plain;
		CREATE SCHEMA retry_queue_cluster AUTHORIZATION plain CREATE TABLE definition (object_id int, body jsonb);
		DO $$ BEGIN PERFORM retry_queue.create_queue('q'); END $$;
		SELECT count(*) FROM retry_queue_cluster.definition}),
	0, "a plain role's schema of the same name is left alone");
my $has_citus = $alone->safe_psql('postgres', "SELECT 1 FROM pg_available_extensions WHERE name = 'citus'");
$alone->stop;

if (!$has_citus)
{
	Test::More->builder->skip('Citus is not installed');
	done_testing();
	exit;
}

my ($coordinator, @nodes) = map { start_node($_, 'citus, retry_queue') } qw(coordinator one two);

sub sql { my ($sql) = @_; return $coordinator->safe_psql('postgres', $sql); }

sub eventually
{
	my ($sql, $name) = @_;
	return ok($coordinator->poll_query_until('postgres', $sql), $name);
}

sub add_node
{
	my ($node) = @_;
	return sql(sprintf "SELECT citus_add_node('%s', %d)", $node->host, $node->port);
}

sub definitions_match
{
	my ($name) = @_;
	my $sql = join ';', map { "SELECT v::text FROM retry_queue.$_ v ORDER BY 1" } qw(queues topics subscriptions grants);

	$sql .= q{; SELECT queue, tenant, relay_endpoint FROM retry_queue.endpoints, retry_queue.relay_endpoint(queue, tenant)
	             ORDER BY 1, 2; SELECT count(*) FROM retry_queue.endpoint_state};
	return is_deeply([ map { $_->safe_psql('postgres', $sql) } @nodes ], [ (sql($sql)) x @nodes ], $name);
}

sql(sprintf "SELECT citus_set_coordinator_host('%s', %d)", $coordinator->host, $coordinator->port);
add_node($_) for @nodes;

# The manual's own example is the set-up.
IPC::Run::run([ 'test/ship/page_to_sql.pl', 'docs/citus.md' ], '>', \my $manual) or BAIL_OUT('no manual');
sql($manual);
is(sql('SELECT state FROM orders'), 'cancelled', 'the SQL of docs/citus.md runs');

fails($coordinator, 'SELECT retry_queue.cluster_setup(NULL)', qr/22004/, 'set-up needs a table');
fails($coordinator, "SELECT retry_queue.cluster_setup('pg_class')", qr/22023/, 'a distributed one');
fails($nodes[0], "SELECT retry_queue.cluster_setup('orders')", qr/not the coordinator/, 'and the coordinator');
fails(
	$coordinator, q{
	CREATE TABLE words (word text);
	SELECT create_distributed_table('words', 'word');
	SELECT retry_queue.cluster_setup('words')}, qr/42710/, 'and keeps to its first key');

# Definitions, made by a plain role in one migration

sql(<<'SQL');
CREATE ROLE app LOGIN;
CREATE ROLE web LOGIN;
CREATE ROLE stranger LOGIN;
GRANT CREATE ON SCHEMA public TO app;
GRANT EXECUTE ON FUNCTION retry_queue.create_queue, retry_queue.create_topic TO app;
CREATE TABLE effects (shop_id bigint, order_id bigint, port int);
ALTER TABLE effects REPLICA IDENTITY FULL;
SELECT create_distributed_table('effects', 'shop_id', colocate_with => 'orders');
GRANT ALL ON orders, effects TO app, web;

SET ROLE app;
BEGIN;
CREATE FUNCTION handle(shop bigint, order_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO effects VALUES (shop, order_id, current_setting('port')::int);
    IF order_id % 10 = 0 AND (retry_queue.current_job()).attempt = 1 THEN
        RAISE 'once';
    END IF;
END $$;
SELECT retry_queue.create_queue('it''s "pulled"', retry_on => '{40001}');
SELECT retry_queue.create_queue('work', 'handle', on_dead => 'it''s "pulled"',
                                backoff => retry_queue.fixed_backoff('10ms'));
SELECT retry_queue.create_topic('news');
SELECT retry_queue.subscribe('it''s "pulled"', 'news', filter => '$.n > 0');
SELECT retry_queue.grant_queue('work', 'web', 'enqueue');
SELECT retry_queue.grant_topic('news', 'web', 'publish');
COMMIT;
SQL
definitions_match('definitions reach the nodes');

sql(<<'SQL');
BEGIN;
SELECT retry_queue.create_queue('undone');
ROLLBACK;
SELECT retry_queue.create_queue('gone'), retry_queue.create_topic('gone');
SELECT retry_queue.subscribe('gone', 'gone'), retry_queue.subscribe('order_timeout', 'gone');
SELECT retry_queue.grant_queue('order_timeout', 'stranger', 'manage');
SELECT retry_queue.alter_queue('work', timeout => '1 day 2 min', rate_limit => 100000);
SELECT retry_queue.pause_queue('order_timeout', reason => 'a test');
SELECT retry_queue.revoke_queue('order_timeout', 'stranger', 'manage');
SELECT retry_queue.drop_topic('gone');
BEGIN;
SELECT retry_queue.drop_queue('gone');
SELECT retry_queue.create_queue('gone', max_attempts => 2);
COMMIT;
SQL
definitions_match('so do changes, pauses and drops, and nothing that was rolled back');

sql("SELECT retry_queue_cluster.enqueue(1, 'gone')");
fails($coordinator, "SELECT retry_queue.drop_queue('gone')", qr/55000/, "a node's job stops a drop");
sql(q{SELECT run_command_on_all_nodes($$ SELECT retry_queue.purge('gone', 'ready') $$);
	  SELECT retry_queue.drop_queue('gone')});
$nodes[0]->safe_psql('postgres', "SELECT retry_queue.create_queue('mine')");
fails($coordinator, "SELECT retry_queue.create_queue('mine')", qr/collides/, "a node's own queue is not overwritten");
$nodes[0]->safe_psql('postgres', "SELECT retry_queue.drop_queue('mine')");
sql("SELECT retry_queue.cluster_setup('effects')");
definitions_match('set-up can be repeated');

sql("CREATE TABLE plans (name text PRIMARY KEY); SELECT create_reference_table('plans'); GRANT ALL ON plans TO app");
fails(
	$coordinator,
	"SET ROLE app; BEGIN; INSERT INTO plans VALUES ('free'); SELECT retry_queue.create_topic('plans')",
	qr/by a different user/, 'a definition cannot share a transaction with a write to a reference table');

# Endpoints

sql(<<'SQL');
SET ROLE app;
SELECT retry_queue.create_queue('hooks'), retry_queue.create_queue('old_hooks');
SELECT retry_queue.set_endpoint(q, n::text, 'https://a.example', headers => '{"a": "b"}')
  FROM unnest('{hooks,old_hooks}'::text[]) q, generate_series(1, 3) n;
SELECT retry_queue.rotate_secret('hooks', '1'), retry_queue.drop_endpoint('hooks', '3');
SELECT retry_queue.drop_queue('old_hooks');
SQL
definitions_match('endpoints reach the nodes');
is(sql('SELECT count(*) FROM retry_queue_cluster.endpoint'), 2, 'and none that was dropped is kept');
fails($nodes[0], "SELECT retry_queue.drop_endpoint('hooks', '1')", qr/not the coordinator/, 'a node cannot change one');

my $receive = "SELECT count(*) FROM retry_queue.receive('hooks')";

$nodes[0]->safe_psql(
	'postgres', q{
	SELECT retry_queue.relay_note_failure('hooks', '1', version, 'HT410') FROM retry_queue.relay_endpoint('hooks', '1');
	SELECT retry_queue.enqueue('hooks', tenant => '1')});
sql("SELECT retry_queue.rotate_secret('hooks', '1'); SELECT retry_queue.cluster_setup('orders')");
is($nodes[0]->safe_psql('postgres', $receive), 0, 'a node holds the jobs of an endpoint that it has disabled');
is(sql('SELECT tenant, held_by FROM retry_queue_cluster.held_tenants'), '1|endpoint_disabled', 'the views say so');
sql("SELECT retry_queue.set_endpoint('hooks', '1', NULL)");
is($nodes[0]->safe_psql('postgres', $receive), 1, 'until the coordinator enables it');

# Routing

sql(<<'SQL');
CREATE FUNCTION place(shop bigint, order_id bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO orders VALUES (shop, order_id, 'placed');
    PERFORM retry_queue_cluster.enqueue(shop, 'work', jsonb_build_object('shop', shop, 'order_id', order_id));
END $$;
CREATE FUNCTION home(shop bigint) RETURNS int LANGUAGE sql AS $$
    SELECT nodeport FROM pg_dist_shard_placement
     WHERE shardid = (SELECT get_shard_id_for_distribution_column('orders', shop)) $$;
DELETE FROM orders;

SET ROLE web;
BEGIN;
SELECT place(n, -n) FROM generate_series(1, 20) n;
ROLLBACK;
SELECT place(n, n) FROM generate_series(1, 20) n;
SQL
$nodes[0]->safe_psql('postgres', 'SELECT place(n, n) FROM generate_series(21, 40) n');
eventually("SELECT count(*) = 40 FROM retry_queue_cluster.jobs WHERE queue = 'work' AND state = 'done'",
	'committed jobs run, whichever node routed them');
is( sql(q{WITH e AS MATERIALIZED (SELECT * FROM effects OFFSET 0)
		  SELECT count(*), count(DISTINCT port), bool_and(port = home(shop_id)) FROM e}),
	'40|2|t', "each once, on its tenant's node");
is( sql(q{SELECT count(*), count(DISTINCT id) FROM retry_queue_cluster.jobs WHERE queue = 'work';
		  SELECT sum(done_total) FROM retry_queue_cluster.queue_stats WHERE queue = 'work';
		  SELECT sum(failures) FROM retry_queue_cluster.error_summary WHERE message = 'once'}),
	"40|40\n40\n4", 'the views add the nodes up, and ids are unique');

is( sql(<<'SQL'), "m|1\n1\n0\n2\n2\ncancelled\ncancelled\n1", 'every routed call works');
SET ROLE app;
SELECT * FROM retry_queue_cluster.publish(3, 'news', '{"n": 1}', message_id => 'm');
SELECT jobs FROM retry_queue_cluster.publish_batch(3, 'news', ARRAY['{"n": 1}', '{"n": 0}']::jsonb[]);
SELECT cardinality(retry_queue_cluster.enqueue_batch(3, 'work', '{1, 2}', delay => '1 day',
                   keys => ARRAY['a''b', 'c'], backoff => retry_queue.fixed_backoff('1s')));
SELECT count(*) FROM retry_queue_cluster.find_jobs(state => 'scheduled');
SELECT outcome FROM retry_queue_cluster.cancel_by_key(3, 'work', 'c');
SELECT retry_queue_cluster.cancel(3, id) FROM retry_queue_cluster.find_jobs('work', key => 'a''b');
SELECT count(*) FROM retry_queue_cluster.find_jobs(max_jobs => 1);
SQL

my (undef, undef, $commands) = $coordinator->psql(
	'postgres', q{
	SET citus.log_remote_commands = on;
	SELECT retry_queue_cluster.enqueue(n, 'order_timeout') FROM generate_series(1, 20) n});
is(scalar(() = $commands =~ /issuing PREPARE TRANSACTION/g), 2, 'jobs alone are enough for a two-phase commit');

fails($coordinator, "SELECT retry_queue_cluster.enqueue(NULL, 'work')", qr/22004/, 'a tenant is required');
fails(
	$coordinator,
	"SELECT retry_queue_cluster.enqueue_here(n, 'work') FROM generate_series(1, 2) n",
	qr/is on another node/, 'a call that Citus does not delegate is refused');
for my $statement (
	"SELECT retry_queue_cluster.enqueue(1, 'work')",
	"SELECT retry_queue.cluster_setup('orders')",
	"SELECT retry_queue.cluster_apply(1, '{}')",
	'TABLE retry_queue_cluster.definition')
{
	fails($coordinator, "SET ROLE stranger; $statement", qr/42501/, "a stranger may not $statement");
}
is(sql('SET ROLE stranger; SELECT count(*) FROM retry_queue_cluster.jobs'), 0, 'and sees no job');

# A node crashes under load.  Each transaction is for two tenants, often on two
# nodes; psql carries on past those that fail.

my $script = "$PostgreSQL::Test::Utils::tmp_check/load.sql";
append_to_file($script,
	"SELECT place(n % 50, n) FROM (SELECT nextval('numbers') AS n FROM generate_series(1, 2)) s \\watch 0.001\n" x 20000);
sql('CREATE SEQUENCE numbers START 100');
my @loads = map { IPC::Run::start([ 'psql', '-Xq', '-d', $coordinator->connstr('postgres'), '-f', $script ], '>&', '/dev/null') } 1 .. 2;

eventually('SELECT count(*) > 400 FROM orders', 'the load is running');
$nodes[1]->stop('immediate');
is(sql("SELECT count(*) FROM retry_queue_cluster.health WHERE check_name = 'node' AND NOT ok"), 1, 'health names a node that is down');
fails($coordinator, 'TABLE retry_queue_cluster.queue_stats', qr/did not answer/, 'figures are never partial');
$nodes[1]->start;
my $before = $nodes[1]->safe_psql('postgres', 'SELECT last_value FROM retry_queue.job_id');
ok($nodes[1]->poll_query_until('postgres', "SELECT last_value > $before + 200 FROM retry_queue.job_id"), 'the load goes on');
$_->kill_kill for @loads;

eventually(
	q{SELECT NOT EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'SELECT place%')
		 AND (SELECT bool_and(result = '0') FROM run_command_on_all_nodes('SELECT count(*) FROM pg_prepared_xacts'))},
	'every transaction is decided');
eventually(
	"SELECT sum(ready + running + retrying) = 0 FROM retry_queue_cluster.queue_stats WHERE queue = 'work'",
	'the nodes drain');
is( sql('SELECT shop_id, order_id FROM effects ORDER BY 2'),
	sql('SELECT shop_id, id FROM orders ORDER BY 2'),
	'each committed order has exactly one effect, and no other has any');

# A new node

sql(q{SELECT retry_queue_cluster.enqueue(n, 'work', jsonb_build_object('shop', n, 'order_id', 1000000 + n), delay => '1 day')
		FROM generate_series(1, 50) n});
push @nodes, start_node('three', 'citus, retry_queue');
add_node($nodes[-1]);
sql("SELECT rebalance_table_shards('orders')");
definitions_match('a new node gets the definitions');

sql(q{SELECT place(n, 2000000 + n) FROM generate_series(1, 50) n;
	  SELECT run_command_on_all_nodes($$ SELECT count(retry_queue.reschedule(id, now()))
										   FROM retry_queue.jobs WHERE state = 'scheduled' $$)});
eventually('SELECT count(DISTINCT port) = 3 AND count(*) = 50 FROM effects WHERE order_id > 2000000', 'and runs jobs');
eventually('SELECT count(*) = 50 FROM effects WHERE order_id BETWEEN 1000000 AND 2000000', 'jobs from before the move still run');

sql("SET client_min_messages = warning; DROP SCHEMA retry_queue_cluster CASCADE; SELECT retry_queue.create_queue('later')");
is($nodes[0]->safe_psql('postgres', "SELECT string_agg(name, ',') FROM retry_queue.queues WHERE name IN ('work', 'later')"),
	'work', 'dropping the schema ends the copying, and queues stay');

done_testing();
