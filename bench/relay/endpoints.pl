#!/usr/bin/perl
#
# The benchmark of a route to endpoints; bench/relay/endpoints starts it.  The
# test modules take over standard output, so the table goes to descriptor 3.

use strict;
use warnings;
use lib 'test/relay/lib';

use Getopt::Long qw(GetOptions);
use POSIX        ();
use Relay::Endpoint;
use Relay::Mock;
use Relay::Process;
use Relay::Test qw(start_server sql);
use Time::HiRes qw(time);

my ($endpoints, $rate, $seconds, $https) = (10_000, 10_300, 18, 0);
GetOptions('endpoints=i' => \$endpoints, 'rate=i' => \$rate, 'seconds=i' => \$seconds, https => \$https)
  or die "bad option\n";

start_server('fsync = on', 'shared_buffers = 512MB', 'min_wal_size = 1GB', 'max_wal_size = 4GB',
	'wal_level = replica');

# A server that has run for a while recycles its WAL files.  A new one would stop
# for each to fill it with zeros, and those stops would be the p99 of any scenario.
sql("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal();" x 30 . 'CHECKPOINT');
my @tls = $https ? Relay::Endpoint::certificate('DNS:*.hooks.localhost') : ();

# Jobs go to the tenants in turn.  A stride keeps neighbours in the indexes apart.
sql(<<"SQL");
CREATE FUNCTION add_jobs(first bigint, last bigint) RETURNS bigint LANGUAGE sql AS \$\$
    SELECT count(*) FROM retry_queue.enqueue_batch('hooks',
        array_fill(jsonb_build_object('at', (extract(epoch FROM clock_timestamp()) * 1e6)::bigint,
                                      'text', repeat('x', 54)), ARRAY[(last - first + 1)::int]),
        tenants => ARRAY(SELECT 'customer_' || n * 7919 % $endpoints FROM generate_series(first, last) n))
\$\$;
CREATE PROCEDURE produce(seconds int) LANGUAGE plpgsql AS \$\$
DECLARE
    start timestamptz := clock_timestamp();
    made  bigint := 0;
    due   bigint;
BEGIN
    WHILE made < seconds * $rate LOOP
        PERFORM pg_sleep(0.01);
        due := least(extract(epoch FROM clock_timestamp() - start), seconds) * $rate;
        PERFORM add_jobs(made + 1, due);
        made := due;
        COMMIT;
    END LOOP;
END
\$\$
SQL

sub show
{
	my ($text) = @_;
	return POSIX::write(3, $text, length $text) // die "write: $!\n";
}

sub figures
{
	my ($mock) = @_;

	print { $mock->{commands} } "report\n";
	return { split ' ', readline($mock->{answers}) // die "the mock has ended\n" };
}

sub wait_for_done
{
	my ($count) = @_;
	return sql(
		"SET statement_timeout = '2min';
		 DO \$\$ BEGIN
		     WHILE (SELECT done_total FROM queue_figures('hooks')) < $count LOOP
		         PERFORM pg_sleep(0.01);
		         COMMIT;
		     END LOOP;
		 END \$\$");
}

# Each endpoint has a host name, a secret and a connection of its own.  With
# $sick, one in a hundred hangs and one fails.  With $backlog, all jobs are there
# at the start, so that the rate is the most that the relay can do.
sub measure
{
	my ($name, $sick, $backlog) = @_;
	my $mock = Relay::Mock->spawn('build/relay/mock_endpoints', @tls);
	my $path = $sick ? "CASE n % 100 WHEN 0 THEN 'hang' WHEN 1 THEN 'fail' ELSE 'ok' END" : "'ok'";
	my $healthy = $endpoints * ($sick ? 0.98 : 1);

	sql("SELECT create_queue('hooks');
		 SELECT count(set_endpoint('hooks', 'customer_' || n,
		            format('http${\ ($https ? 's' : '')}://c%s.hooks.localhost:$mock->{address}/%s/%1\$s', n, $path),
		            'whsec_' || encode(lpad(n::text, 32, '0')::bytea, 'base64')))
		   FROM generate_series(0, $endpoints - 1) n;
		 SELECT add_jobs(1, $endpoints)");
	my $relay = Relay::Process->start(
		"[hooks]\nfrom_queue = hooks\nto_endpoints = true\nallow_networks = 127.0.0.1\n"
		  . ($https ? "ca_file = $tls[0]" : 'allow_http = true'));

	# The first job of each endpoint opens its connection, and is not timed.
	wait_for_done($healthy);
	if ($backlog)
	{
		$relay->signal('STOP');
		sql("SELECT add_jobs(1, $backlog * $endpoints)");
	}
	figures($mock);
	my $start = time;
	$backlog ? $relay->signal('CONT') : sql("CALL produce($seconds)");
	wait_for_done($healthy * (1 + ($backlog || int($seconds * $rate / $endpoints))));
	my $elapsed = time - $start;

	my $seen = figures($mock);
	die "$seen->{forged} of $seen->{verified} signatures are wrong\n" if $seen->{forged} || !$seen->{verified};
	$seen->{rate} = $seen->{delivered} / $elapsed;
	$seen->{sessions} = sql("SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'retry_queue_relay%'");
	show(sprintf "| %s | %.0f | %s | %s | %d | %d | %d | %.0f MB |\n",
		$name, $seen->{rate}, (map { $backlog ? '' : "$_ ms" } @$seen{qw(p50 p99)}),
		@$seen{qw(hanging failed sessions)}, $relay->peak_megabytes);

	$relay->stop('KILL');
	sql("SELECT drop_queue('hooks', force => true); VACUUM; CHECKPOINT");
	return $seen;
}

my %scenarios = (
	healthy => [ 'all healthy', 0, 0 ],
	sick => [ '1% hang, 1% fail', 1, 0 ],
	backlog => [ 'the same, from a backlog', 1, 15 ]);
my @chosen = @ARGV ? @ARGV : qw(healthy sick backlog);
$scenarios{$_} or die "there is no scenario \"$_\"\n" for @chosen;

show("| endpoints | deliveries/s | median delay | p99 delay | requests hanging at the end | answered 500 "
	  . "| database connections | peak memory |\n|---|---:|---:|---:|---:|---:|---:|---:|\n");
my %results = map { $_ => measure(@{ $scenarios{$_} }) } @chosen;
exit unless $results{healthy} && $results{sick};

my $ratio = $results{sick}{p99} / $results{healthy}{p99};
my @bars = (
	[ '10,000 deliveries a second', $results{sick}{rate} >= 10_000 ],
	[ 'at most 8 connections', $results{sick}{sessions} <= 8 ],
	[ sprintf('p99 under twice that without the sick (%.2f times)', $ratio), $ratio < 2 ]);
show(join '', "\n", map { ($_->[1] ? 'met' : 'MISSED') . ": $_->[0]\n" } @bars);
exit scalar grep { !$_->[1] } @bars;
