#!/usr/bin/perl
#
# Endpoints: what stays secret, who waits for whom, and what survives.

use strict;
use warnings FATAL => 'all';

use RetryQueue::Node;
use Test::More;

my $node = RetryQueue::Node->launch('main');

# Every credential in these tests has this in it.
my $MARK = 'Hush';
my $SECRET = 'whsec_' . $MARK x 8;
my $CREDENTIALS = qq{'https://me:$MARK\@a.example', '$SECRET', '{"Authorization": "$MARK"}'};

sub fail_with
{
	my ($tenant, $code) = @_;
	return "SELECT relay_note_failure('q', '$tenant', version, '$code') FROM relay_endpoint('q', '$tenant')";
}

$node->scenario('secrecy' => sub {
	my ($db) = @_;
	my $watcher = $db->session;
	my $set = "SELECT set_endpoint('q', 'a', $CREDENTIALS)";

	$db->sql(q{SELECT create_queue('q')});
	$db->sql($set);
	$watcher->returns('SELECT query LIKE \'/* a statement%\' FROM pg_stat_activity WHERE pid = ' . $db->pid,
		't', 'pg_stat_activity does not keep the statement');

	for (
		[ "SELECT set_endpoint('q', 'a', 'htp://me:$MARK\@a')", '22023' ],
		[ "SELECT set_endpoint('q', 'a', NULL, 'whsec_$MARK')", '22023' ],
		[ "SELECT set_endpoint('q', 'a', NULL, ARRAY['$SECRET', '$MARK'])", '22023' ],
		[ qq{SELECT set_endpoint('q', 'a', NULL, headers => '{"a": "$MARK\\n$MARK"}')}, '22023' ],
		[ qq{SELECT set_endpoint('q', 'a', NULL, headers => '{"a: $MARK": ""}')}, '22023' ],
		[ "SELECT set_endpoint('missing', 'a', $CREDENTIALS)", '42704' ],
		[ "SET LOCAL ROLE bob; $set", '42501' ],
		[ "SET TRANSACTION READ ONLY; $set", '25006' ],
		[ "$set; SELECT 1 / 0", '22012' ],
		[ "DO \$\$ BEGIN PERFORM set_endpoint('q', NULL, $CREDENTIALS); END \$\$", '22004' ])
	{
		my ($statement, $code) = @$_;

		is($db->sqlstate($statement), $code, "error $code");
		unlike($db->error, qr/$MARK/, 'shows no credential');
	}

	$watcher->sql(q{BEGIN; SELECT rotate_secret('q', 'a')});
	is($db->sqlstate("SET LOCAL lock_timeout = '1ms'; $set"), '55P03', 'a wait for a lock is cut short');
	$watcher->sql('ROLLBACK');

	$db->sql(
		q{CREATE FUNCTION register(payload jsonb) RETURNS void LANGUAGE plpgsql AS $$
		  BEGIN
		      EXECUTE format('SELECT set_endpoint(%L, %L, NULL, %L)', 'q', 'nobody', secrets)
		         FROM relay_endpoint('q', 'a');
		  END $$;
		  SELECT create_queue('signups', 'register', max_attempts => 1), enqueue('signups')});
	$db->await(q{SELECT sqlstate FROM job_events WHERE event = 'dead'}, '42704');

	$db->sql(
		q{LOAD 'auto_explain';
		  SET auto_explain.log_min_duration = 0;
		  SET auto_explain.log_nested_statements = on;
		  SET auto_explain.log_verbose = on;
		  SELECT rotate_secret('q', 'a'), set_endpoint('q', 'a', NULL), set_endpoint('q', 'b', 'https://b');
		  RESET ALL});
	$db->sql(fail_with('a', 'HT410'));
	ok(scalar $node->logged(qr/Insert on retry_queue.endpoint/), 'auto_explain logs the nested statements');
	is_deeply([ $node->logged(qr/$MARK|whsec_\w/) ], [], 'the server log has no credential');

	for my $source (
		'definitions()', 'health()', q{explain_queue('q')}, 'metrics()', 'pg_stat_activity',
		$db->column(q{SELECT viewname FROM pg_views WHERE schemaname = 'retry_queue'}))
	{
		unlike($db->sql("SELECT s::text FROM $source s"), qr/$MARK|whsec_/, "nor has $source");
	}
	$db->returns(q{SELECT headers FROM relay_endpoint('q', 'a')}, "Authorization: $MARK\n", 'though they are stored');
});

$node->scenario('two writers' => sub {
	my ($db) = @_;
	my $other = $db->session;

	$db->sql(q{SELECT create_queue('q', to_endpoints => true)});
	my $secret = $db->sql(q{BEGIN; SELECT set_endpoint('q', 'a', 'https://one')});

	$other->start(q{SELECT set_endpoint('q', 'a', 'https://two') IS NULL});
	$node->session->await_blocked($other, 'Lock');
	$db->sql('COMMIT');
	is($other->finish, 't', 'of two first calls only one makes a secret');
	$db->returns(q{SELECT url, secrets FROM relay_endpoint('q', 'a')}, "https://two|$secret", 'which is kept');

	for my $writer (q{SELECT rotate_secret('q', 'a')}, fail_with('a', 'HT500'))
	{
		$db->sql(q{SELECT set_endpoint('q', 'a', 'https://one')});
		$db->sql("BEGIN; $writer");
		$other->start(q{SELECT drop_endpoint('q', 'a')});
		$node->session->await_blocked($other, 'Lock');
		$db->sql('COMMIT');
		is($other->finish, 't', 'a drop waits for a writer');
		$db->returns('SELECT (SELECT count(*) FROM endpoint) + (SELECT count(*) FROM endpoint_state)',
			0, 'and leaves no row');
	}
});

$node->scenario('deliveries wait for nobody' => sub {
	my ($db) = @_;
	my ($editor, $relay) = ($db->session, $db->session);

	$db->sql(
		q{SELECT create_queue('q'), set_endpoint('q', 'a', 'https://old');
		  SELECT enqueue('q', tenant => 'a') FROM generate_series(1, 3)});
	$editor->sql(q{BEGIN; SELECT set_endpoint('q', 'a', 'https://new')});
	$relay->sql(q{BEGIN; SELECT ack(receipt) FROM receive('q')});
	$db->accepts(q{SELECT ack(receipt) FROM receive('q')}, 'an ack passes an open change and an open ack');
	$db->accepts(fail_with('a', 'HT500'), 'so does a failure');
	$relay->sql('COMMIT');
	$db->sql(fail_with('a', 'HT410'));
	$db->returns('SELECT url, state FROM endpoints', 'https://old|disabled', 'the old URL is gone');

	$relay->start(q{SELECT count(*) FROM receive('q', wait => '30s')});
	$db->await_blocked($relay, 'Extension');
	$editor->sql('COMMIT');
	is($relay->finish, 1, 'the commit of the new one wakes a waiting relay');
	$db->returns('SELECT url, state FROM endpoints', 'https://new|active', 'and it is not disabled');
});

$node->scenario('held rows are not read' => sub {
	my ($db) = @_;
	my $reads = q{SELECT pg_stat_get_xact_tuples_returned('job_tenant'::regclass)
	                     + pg_stat_get_xact_tuples_returned('job_claim'::regclass)};

	$db->sql(q{SELECT create_queue('q'), set_endpoint('q', 'gone', 'https://a'), set_endpoint('q', 'well', 'https://b')});
	$db->sql(fail_with('gone', 'HT410'));
	$db->sql(q{SELECT count(enqueue('q', tenant => t)) FROM unnest('{gone,none,NULL}'::text[]) t, generate_series(1, 3000)});
	$db->sql(q{SELECT enqueue('q', tenant => 'well')});

	my $before = $db->sql("BEGIN; $reads");

	$db->returns(q{SELECT tenant FROM receive('q', 1000)}, 'well', 'the one job that can be sent is found');
	$db->returns('SELECT count(*) FROM held_tenants', 3, 'the held are listed');
	cmp_ok($db->sql($reads) - $before, '<', 100, 'and their 9,000 rows were not read');
	$db->sql('COMMIT');

	$db->sql('GRANT pg_monitor TO alice');
	$db->session(user => 'alice')->returns(
		q{SELECT ok, detail ~ '1 tenant .* no endpoint.* 1 tenant .* disabled.* no tenant',
		         (SELECT count(tenant) FROM tenant_obstacles('q'))
		    FROM health() WHERE check_name = 'endpoints'},
		'f|t|0', 'health() tells a monitor, and names no tenant');
	$db->sql(q{REVOKE pg_monitor FROM alice; SELECT purge('q', 'ready')});
	$db->returns(q{SELECT ok FROM health() WHERE check_name = 'endpoints'}, 't', 'until no job is held');
});

$node->scenario('restarts, dumps and standbys' => sub {
	my ($db) = @_;
	my $dump = $node->basedir . '/dump';
	my $all = q{SELECT e, relay_endpoint(queue, tenant), (SELECT string_agg(h::text, ' ') FROM held_tenants h)
	              FROM endpoints e ORDER BY tenant};

	$db->sql(
		"SELECT create_queue('q'), set_endpoint('q', 'a', $CREDENTIALS), rotate_secret('q', 'a'),
		        set_endpoint('q', 'gone', 'https://b'), enqueue('q', tenant => 'a'), enqueue('q', tenant => 'gone')");
	$db->sql(fail_with('gone', 'HT410'));

	my $expected = $db->sql($all);
	my $standby = $node->standby('standby');

	$standby->session(database => 'app')->returns($all, $expected, 'a standby shows the same');
	$standby->stop;

	$node->session->sql('CREATE DATABASE copy');
	$node->command_ok([ qw(pg_dump --no-sync --format custom --file), $dump, 'app' ], 'pg_dump');
	$node->command_ok([ qw(pg_restore --exit-on-error --dbname copy), $dump ], 'pg_restore');
	$db->restart('immediate');
	for my $session ($db, $db->session(database => 'copy'))
	{
		$session->sql('SELECT activate()');
		$session->returns($all, $expected, 'so does ' . $session->database);
		$session->returns(q{SELECT tenant FROM receive('q', 9)}, 'a', 'and holds the disabled tenant');
	}
});

$node->scenario('the gate follows the endpoints' => sub {
	my ($db) = @_;
	my @sessions = ($db, $db->session);
	my (%state, %waiting, @got, @expected);

	$db->sql(q{SELECT create_queue('q', to_endpoints => true, tenant_concurrency => 1000)});
	for (1 .. 400)
	{
		my $tenant = (qw(a b c d))[ rand 4 ];
		my $was = $state{$tenant} // 'none';
		my @steps = (
			[ "SELECT set_endpoint('q', '$tenant', 'https://a')", 'active' ],
			[ "SELECT drop_endpoint('q', '$tenant')", 'none' ],
			[ fail_with($tenant, 'HT410'), $was eq 'none' ? 'none' : 'disabled' ],
			[ "SELECT rotate_secret(queue, tenant, '0') FROM endpoints WHERE tenant = '$tenant'", $was ]);
		my ($statement, $becomes) = @{ $steps[ rand @steps ] };
		my $commits = rand() < 0.7;

		$sessions[ rand 2 ]->sql("SELECT enqueue('q', tenant => '$tenant')");
		$waiting{$tenant}++;
		$sessions[ rand 2 ]->sql("BEGIN; $statement; " . ($commits ? 'COMMIT' : q{SELECT receive('q', 1000); ROLLBACK}));
		$state{$tenant} = $commits ? $becomes : $was;

		push @expected, join '', map { $_ x delete $waiting{$_} } grep { $state{$_} eq 'active' } sort keys %waiting;
		push @got, $sessions[ rand 2 ]->sql(
			q{SELECT string_agg(tenant, '' ORDER BY tenant) FROM receive('q', 1000), ack(receipt)});
	}
	is_deeply(\@got, \@expected, 'after any change, committed or not, just the active tenants are served');
});

done_testing();
