#!/usr/bin/perl
#
# A queue's breaker, when the endpoint of its route is down.

use strict;
use warnings;
use lib 'test/relay/lib';

use Relay::Endpoint;
use Relay::Process;
use Relay::Test qw(start_server sql wait_for_jobs wait_for_sql enqueue_numbers);
use Test::More;

my $server = start_server();
my $endpoint = Relay::Endpoint->down;

sql(
	q{SELECT create_queue('q', max_attempts => 2, backoff => fixed_backoff('0'),
	                      breaker_failures => 5, breaker_wait => fixed_backoff('100ms'))});
enqueue_numbers('q', 1, 200);

my $relay = Relay::Process->start("[q]\nfrom_queue = q\nmax_in_flight = 10\nto_url = " . $endpoint->url . "\n");

wait_for_sql(q{SELECT count(*) >= 20 FROM job_events WHERE event = 'failed'});
$endpoint->command('up');
wait_for_jobs('q', 'done', 200);

is(sql('SELECT sum(attempts) FROM jobs'), 205, 'the outage costs five attempts');
is(sql(q{SELECT string_agg(event, ' ' ORDER BY at) FROM job_events WHERE job_id IS NULL}),
	'breaker_opened breaker_closed', 'the breaker opens, and a delivery closes it');

done_testing();
