# Values for the arguments of SQL functions, as SQL expressions: some that let
# a call get far, and many that are meant to trip it.
package RetryQueue::Hostile;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use Exporter qw(import);

our @EXPORT_OK = qw(hostile_values sound_values mangled);

sub literals
{
	my (@texts) = @_;
	return map { q{'} . s/'/''/gr . q{'} } @texts;
}

my %SCALARS = (
	boolean => [qw(true false)],
	integer => [ literals(qw(0 1 -1 9 10 32768 1000000 2147483647 -2147483648)) ],
	bigint => [ literals(-1 .. 7, qw(256 4294967297 9223372036854775807 -9223372036854775808)) ],
	'double precision' => [ literals(qw(0 -0 1 -1 0.5 1.0000001 1e308 5e-324 NaN Infinity -Infinity)) ],
	real => [ literals(qw(0 1 -1 3e38 1e-45 NaN Infinity -Infinity)) ],
	queue_stats => [q{(SELECT s FROM queue_stats s LIMIT 1)}, q{jsonb_populate_record(NULL::queue_stats, '{}')}],
	interval => [
		literals(
			'0', '1 us', '-1 us', '1 ms', '25 days', '100 years', '10000 years', '290000 years',
			'178000000 years', '-178000000 years', '2147483647 days', '9223372036854775806 us',
			'-9223372036854775807 us', '1 month -30 days', '1 day -24 hours', '-1 month 31 days',
			'2147483647 months -2147483647 days', 'infinity', '-infinity')
	],
	'timestamp with time zone' => [
		'now()', q{now() + '20ms'},
		literals('infinity', '-infinity', 'epoch', '2000-01-01', '4714-11-24 BC',
			'294276-12-31 23:59:59')
	],
	text => [
		literals(
			'', ' ', '*', '**a*', '%',
				'\\', '%s%n%1$s', q{'; SELECT 1 / 0; --}, '"', 'a"b.c', 'a.b.c.d',
			"line\nbreak", "\x01", 'public', 'none', 'pg_sleep', 'pg_catalog.int4in', 'count', 'work(',
			'format', 'array_length', 'generate_series', 'retry_queue.dispatch', 'alice', 'pg_monitor',
			'q', 'pulled', 'bulk', 't', 'k', '1', '1:1', '-1-1', '9' x 40, '00000', 'XX', '57014',
			qw(replace coalesce error relaxed done dead ready running cancelled expired paused),
			qw(scheduled blocked retrying consume manage subscribe handler owner backoff)),
		(map { "repeat('k', $_)" } 63, 64, 128, 129, 1024, 1025),
		(map { "repeat(chr(233), $_)" } 64, 65, 512, 513, 5000),
		q{repeat('*a', 60) || 'b'},
		q{repeat('%a', 5000)},
		q{left((SELECT toasted_text FROM stored), 1024)},
		map { "(SELECT ${_}_text FROM stored)" } qw(short compressed toasted)
	],
	jsonb => [
		literals(
			'null', '0', '""', '[]', '{}', '[[]]', '1e131071', '{"": null}', '{"n": null}',
				'{"n": "x"}',
			'{"n": 1e30}', '{"n": [1]}', '{"n": {"n": 1}}', '{"fails": 99}', '{"id": 1, "to": []}',
			'{"run": "SELECT give_up(repeat(chr(233), 99999))"}'),
		(map { "(repeat('[', $_) || repeat(']', $_))" } 100, 5000),
		(map { "jsonb_build_object('n', 1, 'x', repeat('x', $_))" } 1870, 8100, 65_536),
		q{(SELECT jsonb_object_agg(n, n) FROM generate_series(1, 3000) n)},
		map { "(SELECT ${_}_json FROM stored)" } qw(short compressed toasted)
	],
	jsonpath => [
		literals(
			'$', 'strict $.a.b', '$.n / 0 > 1', '$missing', '$.**', '$ ? (@ like_regex "(a*)*b")',
			'$.n.datetime() > "2000-01-01 00:00+01".datetime()', '$.keyvalue().value.double()')
	],
	backoff => [
		q{fixed_backoff('0', 1)},
		q{fixed_backoff('290000 years')},
		q{linear_backoff('1000 years', jitter => 1)},
		q{exponential_backoff('1 us', 1e308, '1000 years')},
		q{stepped_backoff(array_fill('1 us'::interval, '{100}'))},
		map { "(SELECT ${_}_backoff FROM stored)" } qw(short long)
	],
	bytea => [
		literals('', 'k', '{"n": 1}', '{"n": "\\\\u0000"}', '\\x00', '\\xff', '\\x22c322'),
		q{repeat('[', 100000)}
	],
	relay_message => [q{jsonb_populate_record(NULL::relay_message, '{}')}],
	job_pack => [
		q{'v2{{1,epoch,epoch,epoch,epoch,1,0,0,0,0,0,0}}'},
		literals('v2{{1}}', 'v2{}', '{}', '{NULL}', '{"(1,2)"}', 'v3{{1}}')
	],
	oid => [qw(0 1 10 4294967295)],
	regclass => [ literals(qw(- effect effects gate job pg_class)), '4294967295::oid' ],
	regproc => [ literals(qw(- work nothing int4in retry_queue.enqueue)), '4294967295::oid' ],
	role_ref => [ literals('public', 'none', 'alice'), '4294967295::oid', '1::oid' ]);

$SCALARS{cstring} = [ map { "textout($_)" } map { "($_)::text" } @{ $SCALARS{text} } ];

sub hostile_values
{
	my ($type) = @_;
	my @values;

	return map { hostile_values($_) } qw(integer text jsonb) if $type eq 'anyelement';
	return map { hostile_values($_) } qw(integer text text[]) if $type eq 'anycompatible';

	if (my ($element) = $type =~ /^(.*)\[\]$/)
	{
		my @elements = hostile_values($element);
		my $one = $elements[1];

		@values = (
			q{'{}'}, (map { "ARRAY[$_]" } @elements), "ARRAY[$one, NULL, $one]",
				"ARRAY[[$one], [$one]]",
			"array_fill($one, '{2}', '{-5}')", "array_fill($one, '{2}', '{2147483645}')",
			"array_fill($one, '{3000}')");
	}
	else
	{
		@values = @{ $SCALARS{$type} // croak "no hostile values for type $type" };
	}
	return map { "($_)::$type" } 'NULL', @values;
}

# By argument name, for the world that the test sets up.  Others take their chance.
my $RECEIPT = q{(SELECT receipt FROM receive('pulled') LIMIT 1)};
my %SOUND = (
	name => [ literals(qw(pulled q t fresh)) ],
	queue => [ literals(qw(pulled q bulk hooks)) ],
	tenant => [ literals('k') ],
	queues => [ literals('{pulled}', '{q,pulled,absent}') ],
	topic => [ literals('t') ],
	role => [ literals('bob') ],
	privilege => [ literals(qw(enqueue publish)) ],
	key => [ literals('k') ],
	url => [ literals('https://a.example') ],
	secrets => ['NULL'],
	state => [ literals(qw(dead done)) ],
	actions => [ literals('{release}') ],
	kind => [ literals('queue') ],
	target => [ literals('pulled') ],
	cron => [ literals('* * * * *') ],
	job_id => [ map { "(SELECT min(id) + $_ FROM jobs WHERE queue = 'pulled')" } 0 .. 6 ],
	object_id => [1],
	failures => [3],
	receipt => [$RECEIPT],
	receipts => ["ARRAY[$RECEIPT]"],
	payloads => ['payloads(1)'],
	delay => [ literals('1 ms') ],
	delays => [ literals('{1 ms}') ],
	backoff => [q{fixed_backoff('1 ms')}],
	cstring => [ q{'alice'}, q{'v2{{1,epoch,epoch,epoch,epoch,1,0,0,0,0,0,0}}'}, q{backoff_out(fixed_backoff('1 ms'))} ],
	role_ref => [q{'alice'}]);

sub sound_values
{
	my ($name, $type) = @_;
	return @{ $SOUND{ $name || $type } // [ $type =~ /\[\]$/ ? q{'{}'} : hostile_values($type) ] };
}

# The text with a few random edits.
sub mangled
{
	my ($text) = @_;
	my @pieces = ('', split(//, q[-(){},"'=> .e09]), qw(NaN 1e999 99999999999999999999 infinity years));

	substr $text, rand length $text, rand 4, $pieces[ rand @pieces ] for 0 .. rand 3;
	return $text;
}

1;
