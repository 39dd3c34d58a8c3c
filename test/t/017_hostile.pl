#!/usr/bin/perl
#
# Every function of the extension, found in the catalog, is called with hostile
# values.  Any refusal will do, but no crash and no internal error.
#
# Without TEST_LONG, each argument gets a seeded sample of its values.

use strict;
use warnings FATAL => 'all';

use List::Util qw(first uniq);
use RetryQueue::Hostile qw(hostile_values sound_values mangled);
use RetryQueue::Node;
use Test::More;

my $SAMPLE = $ENV{TEST_LONG} ? 1 : 0.25;
my $node = RetryQueue::Node->launch('main');

# Values as they come out of a table: with a short header, compressed, out of line.
my $STORED = q{
	CREATE TABLE stored AS
	SELECT 'k' AS short_text, repeat('k', 9000) AS compressed_text, noise AS toasted_text,
	       '1'::jsonb AS short_json, to_jsonb(repeat('k', 9000)) AS compressed_json,
	       jsonb_build_object('n', 1, 'x', noise) AS toasted_json,
	       fixed_backoff('1s') AS short_backoff,
	       stepped_backoff(array_fill('1s'::interval, '{50}')) AS long_backoff
	  FROM (SELECT string_agg(md5(n::text), '') AS noise FROM generate_series(1, 500) n) t;
	GRANT SELECT ON stored TO PUBLIC;
	GRANT EXECUTE ON FUNCTION create_queue, create_topic TO alice;
	CREATE FUNCTION in_bulk(jsonb[]) RETURNS void LANGUAGE sql AS 'SELECT FROM current_jobs()'};

# Jobs 1 to 7 are done, dead, retrying, leased, blocked, paused and scheduled.
my $WORLD = q{
	SELECT create_queue('pulled', backoff => fixed_backoff('1h')), create_queue('q', 'work'),
	       create_queue('bulk', 'in_bulk'), create_topic('t'), subscribe('pulled'), subscribe('q');
	SELECT create_queue('hooks'), set_endpoint('hooks', 'k', 'https://a.example');
	SELECT enqueue('pulled', key => 'k') FROM generate_series(1, 3);
	SELECT ack(receipt) FROM receive('pulled');
	SELECT nack(receipt, give_up => job_id = 2) FROM receive('pulled', 2);
	SELECT enqueue('pulled', ordering_key => 'k') FROM generate_series(1, 2);
	SELECT receive('pulled', 2, '1h'), pause_job(enqueue('pulled'));
	SELECT schedule(name, '1 second', name) FROM unnest('{pulled,q}'::text[]) name;
	SELECT enqueue('pulled', unique_key => 'k', delay => '1h'), fill('pulled', 20);
	SELECT enqueue('pulled', key => 'k', after => '{1, 2, 3, 4, 5, 6, 7}', if_failed => policy)
	  FROM unnest('{wait,cancel,run}'::text[]) policy};

# Whatever a call stored is then used, and shown.
my @AFTERMATH = (
	q{SELECT enqueue(name, '{"fails": 1}'), publish('t') FROM queues},
	q{SELECT nack(r.receipt) FROM queues, receive(name, 2) r WHERE handler IS NULL},
	q{SELECT dispatch(max_jobs => 5)},
	q{SELECT run_schedule(name), command FROM schedules},
	q{SELECT j::text, envelope(id) FROM jobs j WHERE id > 27 OR id < 8 LIMIT 15},
	q{SELECT q::text, s::text FROM queues q, queue_stats s});

# Lists the callable functions, each as its name and its arguments.
sub entry_points
{
	my ($db) = @_;

	return map {
		my ($name, $optional, @arguments) = split /[|;]/;

		@arguments = map { /(.*):(.*)/ && { name => $1, type => $2 } } @arguments;
		$_->{required} = 1 for @arguments[ 0 .. $#arguments - $optional ];
		+{ name => $name, arguments => \@arguments };
	} $db->column(
		q{SELECT proname, pronargdefaults,
		         (SELECT string_agg(coalesce(proargnames[n], '') || ':' || type::regtype,
		                            ';' ORDER BY n)
		            FROM unnest(proargtypes) WITH ORDINALITY a (type, n))
		    FROM pg_proc
		   WHERE pronamespace = 'retry_queue'::regnamespace
		     AND 'internal'::regtype <> ALL (proargtypes)
		   ORDER BY proname});
}

sub any_of
{
	my (@values) = @_;
	return $values[ rand @values ];
}

# Values by position: a sound one for each required argument, and for a receipt.
sub sound_arguments
{
	my ($function) = @_;

	return [
		map { $_->{required} || $_->{name} eq 'receipt' ? any_of(sound_values($_->{name}, $_->{type})) : undef }
		  @{ $function->{arguments} }
	];
}

# A call with those values, and with the others, also by position, in their place.
sub call
{
	my ($function, $values, %others) = @_;
	my @texts;

	for my $position (0 .. $#{ $function->{arguments} })
	{
		my $name = $function->{arguments}[$position]{name};
		my $value = $others{$position} // $values->[$position] // next;

		push @texts, $name ? qq{"$name" => $value} : $value;
	}
	return "SELECT retry_queue.$function->{name}(" . join(', ', @texts) . ')::text';
}

sub random_call
{
	my ($function) = @_;
	my @arguments = @{ $function->{arguments} };

	return call($function, sound_arguments($function),
		map { $_ => any_of(hostile_values($arguments[$_]{type})) }
		grep { rand(@arguments) < 1.5 } 0 .. $#arguments);
}

my @faults;

# Runs a statement, notes a fault, and returns whether it succeeded.
sub attempt
{
	my ($session, $sql, $cause) = @_;
	my $sqlstate = $session->sqlstate($sql);

	if ($sqlstate =~ /^(XX|08|57P|53200)/)
	{
		push @faults, join ' ', $sqlstate, $session->error =~ s/\n.*//sr, 'in', $sql, $cause // ();
		die "the connection is lost: $faults[-1]\n" if $sqlstate =~ /^(08|57P)/;
	}
	return $sqlstate eq '00000';
}

# The same for a call that may wait for ever.  Nothing else runs under a time limit.
sub attempt_briefly
{
	my ($session, $sql, $cause) = @_;
	return attempt($session, "SET statement_timeout = '100ms'; $sql; RESET statement_timeout", $cause);
}

sub no_faults
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	ok(!@faults, $name) or diag join "\n", grep { defined } @faults[ 0 .. 9 ];
	@faults = ();
	return;
}

# Sets up the world, and returns a session of its owner.
sub enter_world
{
	my ($db) = @_;
	my $alice = $db->session(user => 'alice');

	$db->sql($STORED);
	$alice->sql($WORLD);
	return $alice;
}

# Tries a call and takes it back.  A third of those that write have an aftermath.
sub rehearse
{
	my ($session, $call) = @_;

	$session->sql('BEGIN');

	my $succeeded = attempt_briefly($session, $call);

	attempt_briefly($session, join(';', @AFTERMATH), "after $call")
	  if rand(3) < 1 && $succeeded && $session->sql('SELECT pg_current_xact_id_if_assigned()');
	$session->sqlstate('ROLLBACK');
	return $succeeded;
}

# These need a superuser or a handler, or are the server's to call.
# Those named cluster_* need Citus.
my %NEVER_SUCCEEDS = map { $_ => 1 } qw(activate current_job current_jobs give_up
  retry_in snooze config_changed check_writer jobs_handler relay_forget_target relay_offset_set
  skip_replicated role_may convert_subscriptions take_cron_entry convert_schedule convert_schedules
  schedule_restored checkpoint outcomes suspend convert_failures add_change definition_changed
  log_change log_new_queue);

$node->scenario('each value in each argument' => sub {
	my ($db) = @_;

	$db->sql('ALTER DATABASE app SET retry_queue.run_workers = off');

	my $alice = enter_world($db);
	my ($calls, @never_succeeded) = (0);

	for my $function (entry_points($db))
	{
		my @arguments = @{ $function->{arguments} };
		my $works = first { rehearse($alice, call($function, $_)) }
		  map { sound_arguments($function) } 1 .. 60;
		my $base = $works // sound_arguments($function);
		my @calls = map { random_call($function) } 1 .. 20;

		for my $position (0 .. $#arguments)
		{
			my ($null, @others) = hostile_values($arguments[$position]{type});

			push @calls, map { call($function, $base, $position => $_) } $null, grep { rand() < $SAMPLE } @others;
		}
		$calls += @calls = uniq @calls;

		my $successes = grep { rehearse($alice, $_) } @calls;

		no_faults("$function->{name}: $successes of " . @calls . ' calls succeeded');
		push @never_succeeded, $function->{name} if !$successes && !$works;
	}
	is(join(' ', grep { !$NEVER_SUCCEEDS{$_} && !/^cluster_/ } @never_succeeded),
		'', "the $calls calls got past the checks");
});

$node->scenario('hand-made backoff values' => sub {
	my ($db) = @_;
	my $read = 0;
	my @texts = $db->column(
		q{VALUES (fixed_backoff('1s', 0.5)), (linear_backoff('1s', '1h')),
		         (exponential_backoff('1ms', 2.5, '1 day', 1)), (stepped_backoff('{1s,2 days}'))});

	for (1 .. 4000)
	{
		my $value = $db->quote(mangled(any_of(@texts))) . '::backoff';

		attempt($db, "SELECT $value") or next;
		$read++;
		push @faults, "$value misbehaves"
		  if $db->sql(
			qq{SELECT bool_and(backoff_delay($value, n) >= '0')
			          AND ${value}::text::backoff::text = ${value}::text
			     FROM unnest('{1,2,1000,2147483647}'::int[]) n}) ne 't';
	}
	no_faults('each is refused, or reads back and gives sane delays');
	cmp_ok($read, '>', 20, "some were accepted ($read)");
});

# Without this, a handler that calls snooze would never end.
my $ONCE = 'FROM current_job() WHERE run_at <= enqueued_at';

for my $encoding (qw(UTF8 LATIN1 SQL_ASCII))
{
	$node->scenario("committed calls from clients and handlers, in $encoding" => sub {
		my $db = $node->install('encoded', "ENCODING $encoding TEMPLATE template0");
		my $alice = enter_world($db);
		my @functions = entry_points($db);

		$alice->sql(q{SELECT create_queue('caller', 'work', max_attempts => 1, timeout => '100ms')});
		for my $round (1 .. 1500)
		{
			my $call = random_call(any_of(@functions));

			attempt_briefly($alice, $call) if $round % 3;
			$db->sql(sprintf q{SELECT enqueue('caller', running(%s))}, $db->quote("$call $ONCE"))
			  if $round % 3 == 0;
			next if $round % 150;
			attempt_briefly($alice, $_) for @AFTERMATH, 'SELECT metrics(), health()';

			# A handler may have paused its own queue.
			$db->await(
				q{SELECT resume_queue(name) FROM queues WHERE name = 'caller' AND paused;
				  SELECT ready + running FROM queue_stats WHERE queue = 'caller'}, 0);
			attempt($db,
				q{SELECT drop_queue(name, force => true) FROM queues
				   WHERE name <> 'caller' ORDER BY on_dead;
				  SELECT drop_topic(name) FROM topics});
			attempt($alice, $WORLD);
		}
		no_faults('no call meets an internal error');
		$db->returns(
			q{SELECT string_agg(DISTINCT message, E'\n') FROM failures WHERE sqlstate ~ '^XX|RQ004'},
			'', 'nor does a handler');
		$db->returns(
			q{SELECT count(*) > 400, bool_or(state = 'done'), bool_or(state = 'dead') FROM jobs
			   WHERE queue = 'caller' AND attempts > 0},
			't|t|t', 'the handlers had their runs');
		$node->command_ok([ 'pg_dump', '--no-sync', '--file' => '/dev/null', 'encoded' ],
			'what is left can be dumped');
	});
}

done_testing();
