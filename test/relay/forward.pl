#!/usr/bin/perl
#
# Queue to a queue or topic in another database; and the rights and dumps of the
# relay's tables.

use strict;
use warnings;
use lib 'test/relay/lib';

use PostgreSQL::Test::Utils qw(slurp_file);
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs enqueue_numbers new_file);
use Test::More;

my $server = start_server();

sql(
	q{CREATE ROLE relay LOGIN; CREATE ROLE outsider; CREATE ROLE operator;
	  CREATE DATABASE target; CREATE DATABASE copy;
	  ALTER DATABASE target SET retry_queue.max_payload_size = '100kB';
	  SELECT create_queue(q, backoff => fixed_backoff('0')), grant_queue(q, 'relay', 'consume')
	    FROM unnest('{outbox,news,brief}'::text[]) q;
	  SELECT create_topic('local'), subscribe('news', 'local')});
sql(
	q{ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO outsider;
	  CREATE EXTENSION retry_queue;
	  SELECT create_queue(q) FROM unnest('{inbox,listener,brief}'::text[]) q;
	  SELECT grant_queue('brief', 'relay', 'enqueue'), grant_queue('inbox', 'operator', 'manage');
	  SELECT create_topic('remote'), subscribe('listener', 'remote'),
	         grant_topic('remote', 'relay', 'publish')}, 'target');

my $routes = <<"END";
to_database = ${\ $server->connstr('target')} user=relay
lease = 2s
[outbox]
from_queue = outbox
to_queue = inbox
[news]
from_queue = news
to_topic = remote
[brief]
from_queue = brief
to_queue = brief
remember = 1ms
END
$routes =~ s/^(from_queue.*)/$1\ndatabase = ${\ $server->connstr('postgres')} user=relay/gm;
my $relay = Relay::Process->start($routes);

sql(
	q{SELECT enqueue('outbox', '{"a": 1}', key => 'k', ordering_key => 'o', headers => '{"h": [1]}');
	  SELECT enqueue('outbox', to_jsonb(repeat('x', 200000)));
	  SELECT publish('local', '{"a": 2}', 'r1', message_id => 'm1')});
$relay->wait_for_log(qr/there is no queue "inbox" that role "relay" may write to/);
sql("SELECT grant_queue('inbox', 'relay', 'enqueue')", 'target');
wait_for_jobs($_, 'done', 1) for 'outbox', 'news';
wait_for_jobs('outbox', 'dead', 1);

is(sql("SELECT payload, key, ordering_key, headers FROM jobs WHERE queue = 'inbox'", 'target'),
	'{"a": 1}|k|o|{"h": [1]}', 'a job arrives whole, once the role has the right');
is(sql("SELECT payload, topic, resource, message_id, headers FROM jobs WHERE queue = 'listener'", 'target'),
	'{"a": 2}|remote|r1|m1|', 'a message is published under its id');
like(sql('SELECT sqlstate, last_error FROM dead_letters'),
	qr/^54000\|the target refused the job/, 'a job that the target refuses is dead at the source');

sql("ALTER DATABASE target RESET retry_queue.max_payload_size");
$relay->stop;
$relay = Relay::Process->start($routes);
sql("SELECT redrive('outbox')");
wait_for_jobs('outbox', 'done', 2);
is(sql("SELECT purge('inbox', 'ready')", 'target'), 2, 'and can be redriven');

for my $n (1 .. 3)
{
	enqueue_numbers('brief', $n, $n);
	wait_for_jobs('brief', 'done', $n);
}
is( sql("SELECT count(*) FROM relay_fingerprints JOIN relay_targets ON id = target_id WHERE name = 'brief'",
		'target'),
	1, 'old fingerprints are forgotten');

note 'a crash between the two commits';
{
	# A full target holds the jobs in the relay, while the source shuts it out.
	sql("SELECT alter_queue('inbox', max_backlog => 1), enqueue('inbox')", 'target');
	sql("SELECT enqueue('outbox', '1', unique_key => 'same')");
	sql("SELECT enqueue('outbox', '2', unique_key => 'replaced')");
	wait_for_jobs('outbox', 'running', 2);
	sql(
		"REVOKE CONNECT ON DATABASE postgres FROM PUBLIC;
		 SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
		  WHERE usename = 'relay' AND datname = 'postgres'");
	sql("SELECT purge('inbox', 'ready'), alter_queue('inbox', reset => '{max_backlog}')", 'target');
	wait_for_jobs('inbox', 'ready', 2, 'target');
	$relay->stop('KILL');

	wait_for_jobs('outbox', 'retrying', 2);
	sql(
		"GRANT CONNECT ON DATABASE postgres TO PUBLIC;
		 SELECT enqueue('outbox', '3', unique_key => 'replaced', if_exists => 'replace')");
	$relay = Relay::Process->start($routes);
	wait_for_jobs('outbox', 'done', 4);
	is(sql("SELECT string_agg(payload::text, ' ' ORDER BY payload) FROM jobs WHERE queue = 'inbox'", 'target'),
		'1 2 3', 'a job that comes again is recognized, unless it was replaced meanwhile');
	is($relay->stop, 0, 'a clean exit');
}

note 'tenants';
{
	sql("SELECT create_queue('tenanted', tenant_backlog => 1)", 'target');
	sql("SELECT create_queue('tenanted'), enqueue_batch('tenanted', '{1,2,3,4}', tenants => '{a,a,a,b}')");
	my $forwarder = Relay::Process->start(
		"[r]\nfrom_queue = tenanted\nto_queue = tenanted\nto_database = " . $server->connstr('target'));

	wait_for_jobs('tenanted', 'done', 2);
	is(sql("SELECT tenant FROM jobs WHERE queue = 'tenanted' ORDER BY 1", 'target'),
		"a\nb", 'a job keeps its tenant, and passes those of a tenant that is full in the target');
	sql("SELECT alter_queue('tenanted', reset => '{tenant_backlog}')", 'target');
	wait_for_jobs('tenanted', 'done', 4);
	is(sql("SELECT sum(attempts) FROM jobs WHERE queue = 'tenanted'"), 4, 'which follow, with no attempt lost');
	sql("SELECT drop_queue('tenanted', force => true)", 'target');
}

note 'a target that cannot take a whole batch';
{
	# The trigger stands in for a statement_timeout, without depending on speed.
	sql("CREATE DATABASE narrow; SELECT create_queue('small'), create_queue('slow')");
	sql(
		q{CREATE EXTENSION retry_queue;
		  CREATE FUNCTION ignore(jsonb) RETURNS void LANGUAGE sql AS '';
		  SELECT create_queue('small', handler => 'ignore', max_backlog => 50), create_queue('slow');
		  CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		      IF count(*) > 100 FROM added THEN RAISE query_canceled; END IF;
		      RETURN NULL;
		  END $$;
		  CREATE TRIGGER time_out AFTER INSERT ON relay_fingerprint REFERENCING NEW TABLE AS added
		      EXECUTE FUNCTION time_out()}, 'narrow');
	enqueue_numbers('slow', 1, 600);
	my $start = sub {
		my ($queue) = @_;
		Relay::Process->start(
			"[$queue]\nfrom_queue = $queue\nto_queue = $queue\nto_database = " . $server->connstr('narrow'));
	};
	my $arrivals = sub {
		my ($queue) = @_;
		sql("SELECT string_agg(payload ->> 'n', ' ' ORDER BY id) FROM jobs WHERE queue = '$queue'", 'narrow');
	};

	$relay = $start->('slow');
	wait_for_jobs('slow', 'done', 600);
	is($arrivals->('slow'), join(' ', 1 .. 600), 'batches shrink until they meet a timeout');

	sql('DROP TRIGGER time_out ON relay_fingerprint', 'narrow');
	enqueue_numbers('small', 1, 3000);
	my $log_start = -s $server->logfile;
	$relay = $start->('small');
	wait_for_jobs('small', 'done', 3000);
	is($arrivals->('small'), join(' ', 1 .. 3000), 'and to fit a max_backlog');
	is(sql("SELECT max(attempts) FROM jobs WHERE queue = 'small'"), 1, 'with no attempt spent');
	is(scalar(() = slurp_file($server->logfile, $log_start) =~ /ERROR: .*max_backlog/g),
		1, 'and a single error in the server log');
	$relay->stop;
}

is( sql(
		q{SELECT place FROM relay_forward('queue', 'inbox', '1h', '{a,b,a,b}', '{77,bad,77,bad}',
		                                  NULL, NULL, NULL);
		  SELECT count(*) FROM jobs WHERE payload = '77'}, 'target'),
	"4\n1",
	'a job that is twice in one batch is added once, or refused under its last lease');

note 'rights';

# The result of a statement in the target, or its SQLSTATE.
sub as_role
{
	my ($role, $query) = @_;
	my (undef, $rows, $error) = $server->psql('target',
		"\\set VERBOSITY sqlstate\nSET ROLE $role; SET search_path = retry_queue; $query");
	return $error =~ /ERROR: +(\w+)/ ? $1 : $rows;
}

my $consume = q{SELECT relay_consume('queue', 'inbox', 'g', 't', 'key', true, '{0,-1,1}', '{0}',
                                     '{0}', '{oops}', '{NULL}', '{NULL}')};
my $inbox = sql("SELECT id FROM relay_targets WHERE name = 'inbox'", 'target');

is(as_role('outsider', $consume), '42704', 'an outsider cannot feed a queue');
is(as_role('relay', $consume), 1, 'a role with enqueue can');
is(as_role('relay', $consume), '', 'once for an offset');
is(as_role('outsider', "TABLE $_"), '42501', "table $_ is private")
  for qw(relay_offset relay_reject relay_fingerprint);
sql("UPDATE relay_offsets SET halted = 'why'", 'target');
is(as_role('operator', 'SELECT target, reason FROM relay_halted_partitions'), 'inbox|why', 'a manager sees halts');
is(as_role('outsider', "SELECT relay_capacity('inbox')"), '42501', "a queue's capacity is private");
for my $view (qw(relay_offsets relay_halted_partitions relay_rejects relay_fingerprints))
{
	is(as_role('outsider', "SELECT count(*) FROM $view"), 0, "an outsider sees no $view");
	is(as_role('outsider', "BEGIN; LOCK $view IN SHARE MODE"), '42501', 'and cannot lock them');
}

my $state = join ';', map { "SELECT * FROM $_ t ORDER BY t" } qw(relay_offset relay_reject relay_fingerprint);
my $before = sql($state, 'target');
is( as_role(
		'outsider', 'UPDATE relay_offsets SET next_offset = 9;
		UPDATE relay_rejects SET forget = true; UPDATE relay_fingerprints SET forget = true')
	  . sql($state, 'target'),
	$before,
	'nor change or forget them');
is(as_role('outsider', "INSERT INTO $_"), '44000', "an outsider cannot add to $_")
  for "relay_fingerprints VALUES ($inbox, now(), 'f')",
  "relay_new_rejects VALUES ($inbox, now(), 'g', 't', 0, 0, '', '', '', '', '')",
  "relay_offsets (target_id, consumer_group, kafka_topic, partition, next_offset)"
  . " VALUES ($inbox, 'g', 't', 1, 0)";
is(as_role('relay', 'SELECT count(*) FROM relay_rejects'), 0, 'enqueue does not show rejects');
is(as_role('relay', 'TABLE relay_new_rejects'), '42501', 'by any view');
is(as_role('operator', 'SELECT target, body FROM relay_rejects'), 'inbox|\x6f6f7073', 'manage does');

note 'dumps';
my $dump = new_file();
$server->command_ok([ 'pg_dump', '-f', $dump, 'target' ], 'pg_dump');
$server->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $dump, 'copy' ], 'restore');
is(sql($state, 'copy'), sql($state, 'target'), 'offsets, rejects and fingerprints are carried');

is( as_role('operator', 'BEGIN; UPDATE relay_rejects SET forget = true; SELECT count(*) FROM relay_rejects'),
	0, 'a manager can forget a reject');

sql("SELECT drop_queue('inbox', true), drop_queue('brief', true), drop_topic('remote')", 'target');
is(sql($state, 'target'), '', 'and go with their queue or topic');

sql('CREATE DATABASE shop; CREATE DATABASE messages');
$server->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), $_, 'shop' ], "$_ runs")
  for map { s/relay.ini/setup.sql/r } glob 'examples/*/relay.ini';

done_testing();
