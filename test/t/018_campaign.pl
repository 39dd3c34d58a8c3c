#!/usr/bin/perl
#
# The ledger campaign: producers, handlers, pull consumers and operators run
# while faults arrive at random, and afterwards the books must balance.  The
# workload and the checker are in test/soak.
#
# CAMPAIGN_JOBS and CAMPAIGN_FAULTS set its size; "make soak" raises them.

use strict;
use warnings FATAL => 'all';

use List::Util qw(shuffle sum);
use RetryQueue::Node;
use Test::More;

my $JOBS = $ENV{CAMPAIGN_JOBS} // 150_000;
my $FAULTS = $ENV{CAMPAIGN_FAULTS} // 25;

my $node = RetryQueue::Node->launch('main',
	conf => "retry_queue.sweep_interval = 5s\nautovacuum_naptime = 5s\nshared_buffers = 256MB\n"
	  . "max_wal_size = 256MB\nwal_keep_size = 1GB\nretry_queue.max_tenants = 128");
my $db = $node->install('app');
my %clients;

srand $node->seed;

sub any_of
{
	my (@values) = @_;
	return $values[ rand @values ];
}

sub start_client
{
	my ($call, $clients, @options) = @_;
	return $db->load("\\set seed random(0, 999999999) / 1e9\nCALL $call;",
		clients => $clients, seed => int(rand 2**31), @options);
}

sub start_clients
{
	%clients = (
		produce => start_client('produce(:client_id, :seed)', 2),
		steer => start_client('steer(:client_id, :seed)', 2, rate => 400),
		flow_produce => start_client('flow_produce(:seed)', 1, rate => 50),
		flow_consume => start_client('flow_consume(:seed)', 1),
		consume => start_client(q{consume('pulled', 200, :seed)}, 2),
		consume_limited => start_client('consume_limited(:seed)', 2),
		consume_steered => start_client(q{consume('steered, pulled', 10, :seed)}, 2));
	return;
}

# Clients lose their connections when the server goes down, and at no other time.
my @client_errors;

sub stop_clients
{
	push @client_errors, grep { /ERROR: / } map { split /\n/, $_->stop } delete @clients{ keys %clients };
	return;
}

# Stops some clients of a server that is up, and waits for their last calls.
sub dismiss
{
	my ($procedure) = @_;

	push @client_errors, grep { $_ } delete($clients{$procedure})->stop;
	$db->await("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'CALL $procedure(%'", 0);
	return;
}

sub outage
{
	my ($code) = @_;
	my $since = $db->sql('SELECT now()');

	$code->();
	stop_clients();
	$db->sql("INSERT INTO outage VALUES (tstzrange('$since', now()))");
	start_clients();
	return;
}

# The pid of a process of that kind, one at work if there is any.
sub victim
{
	my ($kind) = @_;
	my @pids;

	RetryQueue::Session::poll(
		sub {
			@pids = $db->column(
				qq{SELECT pid FROM processes LEFT JOIN workers USING (pid) WHERE kind = '$kind'
				    ORDER BY state = 'running' DESC NULLS LAST FETCH FIRST 1 ROW WITH TIES});
		}) or die "there is no $kind";
	return any_of(@pids);
}

sub terminate
{
	my ($kind) = @_;
	return RetryQueue::Session::poll(sub { kill 'TERM', victim($kind) });
}

# The standby is made while the clients rest, or on a small machine it would
# never catch up.  It is asynchronous, and loses whatever it has not received.
sub fail_over
{
	my $batch = $db->sql('SELECT last_value FROM batch');

	stop_clients();

	my $standby = $node->standby("after_$batch");

	start_clients();
	$standby->session->await('SELECT status FROM pg_stat_wal_receiver', 'streaming');
	$db->await("SELECT last_value > $batch + 30 FROM batch");
	outage(
		sub {
			$node->stop('immediate');
			$node->log_is_clean;
			$node->clean_node;
			$node = $standby;
			$node->promote;
			$db = $node->session(database => 'app');
		});
	return;
}

sub alter_queue
{
	my $queue = $db->quote(any_of($db->column('SELECT name FROM queues')));

	# Only its first owner has the rights that the handler of the ticks needs.
	my @owners = $queue =~ /ticks/ ? () : $queue =~ /reader/ ? qw(alice bob) : 'alice';
	my $change = any_of(
		(map { "alter_queue($queue, durability => '$_')" } qw(full relaxed)),
		(map { "alter_queue($queue, owner => '$_')" } @owners),
		"alter_queue($queue, max_concurrency => " . ($queue =~ /pulled|bulk/ ? 150 : 2) . ')',
		"alter_queue($queue, priority_aging => '50ms')",
		"alter_queue($queue, reset => '{max_concurrency,priority_aging}')",
		"pause_queue($queue, now() + '200ms')");

	return $db->sql("SELECT $change");
}

# Runs a command on the table of jobs, and on another of the extension's tables.
sub rebuild
{
	my ($command) = @_;
	my @tables = $db->column(q{SELECT tablename FROM pg_tables WHERE schemaname = 'retry_queue' ORDER BY 1});

	$db->sql("$command retry_queue.$_") for 'job', any_of(@tables);
	return;
}

sub kill_worker
{
	return RetryQueue::Session::poll(sub { $db->crash(victim('worker')) });
}

# Each kind of fault, and its share in every hundred.
my %FAULT = (
	'worker terminated' => [ 30, sub { terminate('worker') } ],
	'worker cancelled' => [ 8, sub { kill 'INT', victim('worker') } ],
	'keeper terminated' => [ 4, sub { terminate('keeper') } ],
	'launcher terminated' => [ 12, sub { terminate('launcher') } ],
	'queue altered' => [ 19, \&alter_queue ],
	'VACUUM FULL' => [ 8, sub { rebuild('VACUUM FULL') } ],
	'REINDEX CONCURRENTLY' => [ 4, sub { rebuild('REINDEX TABLE CONCURRENTLY') } ],
	'worker killed' => [ 8, sub { outage(\&kill_worker) } ],
	'immediate restart' => [ 4, sub { outage(sub { $db->restart('immediate') }) } ],
	'fast restart' => [ 2, sub { outage(sub { $db->restart('fast') }) } ],
	'standby promoted' => [ 1, \&fail_over ]);

sub schedule
{
	my @schedule;

	for my $kind (sort keys %FAULT)
	{
		my $count = $FAULT{$kind}[0] * $FAULTS / 100;

		push @schedule, ($kind) x (int($count) + ($count > int $count));
	}
	return shuffle @schedule;
}

sub violations
{
	return $db->sql(
		q{SET work_mem = '256MB'; SELECT kind || ': ' || cases FROM violations ORDER BY kind});
}

my $SENT = 'SELECT coalesce(sum(size), 0) FROM sent';
my $start = time;
my @schedule = schedule();
my %count;

$db->source("../soak/$_.sql") for qw(pacing ledger steering tenants workflows ticks checker);
start_clients();

# Faults are spaced by the jobs sent, so that each meets a system at work.
for my $step (1 .. @schedule + 1)
{
	my $kind = $schedule[ $step - 1 ];
	my $target = int($JOBS * ($step - ($kind ? rand() : 0)) / (@schedule + 1));

	$db->await("SELECT ($SENT) > greatest($target, " . $db->sql($SENT) . ')');
	last if !$kind;
	note "fault $step at $target jobs, " . (time - $start) . " s: $kind";
	$FAULT{$kind}[1]->();
	$count{$kind}++;
}

my $took = time - $start;

$db->eventually('TABLE calls_tried', 7, 'each kind of steering call took effect');
note $db->sql(q{SELECT concat_ws(' ', count(*), call, outcome) FROM steering GROUP BY call, outcome ORDER BY call, outcome});
dismiss($_) for qw(produce flow_produce steer);
RetryQueue::Session::poll(sub { $db->sqlstate('SELECT stop_ticks()') eq '00000' });
$db->eventually('SELECT release_steered() + flow_release() + backlog()', 0, 'the queues drain');
push @client_errors, grep { $_ } map { $_->stop } values %clients;

my $jobs = $db->sql($SENT);

cmp_ok($jobs, '>=', $JOBS,
	"$jobs jobs were committed in " . (time - $start) . ' s, seed ' . $node->seed);
cmp_ok(sum(values %count), '>=', $FAULTS,
	sum(values %count) . ' faults: ' . join ', ', map { "$count{$_} $_" } sort keys %count);
$db->eventually('SELECT count(*) FROM request', 0, 'every request is carried out');
cmp_ok($db->sql('SELECT count(*) FROM flow_step'), '>', $JOBS / 1000, 'workflows ran meanwhile');
is(violations(), '', 'the ledger balances');
$db->returns(q{SELECT count(*) FROM kinds_shared WHERE kind IN ('plain', 'published')},
	2, 'jobs shared transactions');
cmp_ok($db->sql('SELECT count(*) FROM tick'), '>=', 10 * $took / 2, 'schedules ticked throughout');
is_deeply(\@client_errors, [], 'no client met an error');
$db->eventually(
	q{SELECT sum(scheduled + ready + blocked + suspended + running + retrying + paused),
	         sum(dead) - (SELECT count(*) FROM dead_letters) FROM queue_stats},
	'0|0', 'the counts agree with the tables');
$node->log_is_clean;

# The checker is checked: the queue is really made to lose a job and to run one
# twice, and the other violations are forged.
$db->sql(
	q{SELECT alter_queue('plain', keep_history => '1h'), send('plain', 3, 0);
	  SELECT cancel(max(id)) FROM jobs WHERE queue = 'plain' AND state IN ('ready', 'scheduled')});
$db->drain;
$db->sql(q{SELECT replay('plain', max_jobs => 1)});
$db->drain;
$db->sql(
	q{INSERT INTO entry VALUES (-1, 0, 1, 11, true);
	  SELECT purge('plain', 'dead', max_jobs => 1);
	  INSERT INTO turn (SELECT * FROM turn LIMIT 1);
	  UPDATE tick SET schedule = 2 WHERE schedule = 1 AND at = (SELECT min(at) FROM tick WHERE schedule = 1);
	  INSERT INTO turn (SELECT queue, key, 2147483647, batch, 0 FROM turn LIMIT 1)});
is( violations(),
	join("\n",
		map { "$_: 1" } 'doubled', 'lost', 'never committed', 'overlapped', 'overtook', 'started early',
		'tick doubled', 'tick lost', 'wrong attempts', 'wrongly dead or alive'),
	'the checker catches a planted loss, a planted double and each other violation');

# Each note is forged for another job, which was never steered and ran at once.
$db->sql(
	q{CREATE TABLE untouched AS
	  SELECT id, row_number() OVER () AS number FROM steered WHERE told_id IS NULL AND logged_id IS NULL;
	  INSERT INTO steering (job_id, call, outcome, run_at, failures)
	  SELECT id, call, outcome, now(), -1
	    FROM (VALUES (1, 'cancel', 'cancelled'), (2, 'cancel', 'running'), (3, 'pause_job', 'paused'),
	                 (4, 'reschedule', 'done'), (5, 'redrive', '1')) v (number, call, outcome)
	    JOIN untouched USING (number);
	  DELETE FROM steering WHERE call = 'cancel' AND job_id = (SELECT min(id) FROM steered WHERE cancels > 0 AND state = 'cancelled');
	  DELETE FROM steering WHERE call = 'abort_job' AND job_id = (SELECT min(id) FROM steered WHERE aborted > 0)});
$db->returns(
	'SELECT kind, cases FROM steering_violations WHERE cases > 0 ORDER BY kind',
	join("\n",
		map { "$_|1" } 'aborted unasked', 'cancelled twice or unasked', 'ran before its new time',
		'ran though cancelled', 'ran while paused', 'redrives miscounted', 'started after a cancel'),
	'and each forged outcome of a steering call');

$db->returns('SELECT count(DISTINCT (queue, tenant)) FROM tenant_run', 6, 'limited tenants ran jobs');
$db->sql(
	q{INSERT INTO tenant_run SELECT 'limited', 'forged', now(), now(), now() + '1s' FROM generate_series(1, 21)});
$db->returns('SELECT count(*) FROM tenant_violations WHERE cases > 0', 2, 'and forged ones are over both limits');

done_testing();
