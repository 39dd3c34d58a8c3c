#!/usr/bin/perl
#
# Which addresses are public, as a pure function: nothing here makes a socket.
# SEED repeats a run.

use strict;
use warnings;
use lib 'test/relay/lib';

use IPC::Run    ();
use List::Util  qw(first pairkeys pairs pairvalues);
use Relay::Test qw(new_file);
use Socket      qw(AF_INET AF_INET6 inet_ntop inet_pton);
use Test::More;

note 'SEED=', srand($ENV{SEED} // 1);

# Takes pairs of a question for classify.c and the answer that is expected.
sub answers_are
{
	my ($name, @cases) = @_;
	my @questions = pairkeys @cases;
	my @expected = pairvalues @cases;

	IPC::Run::run(['build/relay/classify'], '<', new_file(join '', map { "$_\n" } @questions),
		'>', \my $output)
	  or die "classify failed\n";
	my @answers = split /\n/, $output;
	return is_deeply([ map { "$questions[$_]: $answers[$_]" } keys @questions ],
		[ map { "$questions[$_]: $expected[$_]" } keys @questions ], $name);
}

sub number { my ($text) = @_; return unpack 'N', inet_pton(AF_INET, $text) }
sub dotted { my ($number) = @_; return inet_ntop(AF_INET, pack 'N', $number) }
sub v6     { my ($bytes) = @_; return inet_ntop(AF_INET6, $bytes) }
sub noise  { my ($count) = @_; return pack 'C*', map { rand 256 } 1 .. $count }

# The model has first and last addresses, where the relay has prefixes.
my @special = map { [ number($_->[0]), number($_->[1]), $_->[2] ] } map { [split] } split /\n/, <<'END';
0.0.0.0 0.255.255.255 reserved
10.0.0.0 10.255.255.255 private
100.64.0.0 100.127.255.255 shared
127.0.0.0 127.255.255.255 loopback
168.63.129.16 168.63.129.16 reserved
169.254.0.0 169.254.255.255 link-local
172.16.0.0 172.31.255.255 private
192.0.0.0 192.0.0.255 reserved
192.0.2.0 192.0.2.255 reserved
192.88.99.0 192.88.99.255 reserved
192.168.0.0 192.168.255.255 private
198.18.0.0 198.19.255.255 reserved
198.51.100.0 198.51.100.255 reserved
203.0.113.0 203.0.113.255 reserved
224.0.0.0 239.255.255.255 multicast
240.0.0.0 255.255.255.255 reserved
END

sub verdict
{
	my ($number) = @_;
	my $range = first { $_->[0] <= $number && $number <= $_->[1] } @special;
	return $range ? "$range->[2] " . dotted($number) : 'permitted';
}

my @edges = grep { $_ >= 0 && $_ < 2**32 } map { ($_->[0] - 1, @$_[ 0, 1 ], $_->[1] + 1) } @special;
my @inside = map { $_->[0] + int rand $_->[1] - $_->[0] + 1 } (@special) x 30;
my @numbers = (@edges, @inside, map { int rand 2**32 } 1 .. 2000);
answers_are('IPv4: both ends of each range, their neighbours, and others at random',
	map { dotted($_) => verdict($_) } @numbers);

my $public = inet_pton(AF_INET, '9.9.9.9');
my %wrap = (
	mapped => sub { "\0" x 10 . "\xff\xff$_[0]" },
	compatible => sub { "\0" x 12 . $_[0] },
	translated => sub { "\0" x 8 . "\xff\xff\0\0$_[0]" },
	NAT64 => sub { "\0\x64\xff\x9b" . "\0" x 8 . $_[0] },
	'6to4' => sub { "\x20\x02$_[0]" . noise(10) },
	'a Teredo server' => sub { "\x20\x01\0\0$_[0]" . noise(4) . ~$public },
	'a Teredo client' => sub { "\x20\x01\0\0$public" . noise(4) . ~$_[0] },
	ISATAP => sub { "\x2a" . noise(7) . chr(2 * int rand 2) . "\0\x5e\xfe$_[0]" },
	'ISATAP in 6to4' => sub { "\x20\x02$public\0\0\0\0\x5e\xfe$_[0]" });
for my $form (sort keys %wrap)
{
	# :: and ::1 are not IPv4.
	my @keys = grep { $_ > 1 } @numbers;
	my %wrapped = map { $_ => v6($wrap{$form}->(pack 'N', $_)) } @keys;

	answers_are("$form: judged as the IPv4 address inside", map { $wrapped{$_} => verdict($_) } @keys);
	answers_are("$form: allowing all of IPv6 changes nothing",
		map { ("$wrapped{$_} ::/0" => verdict($_)) } @keys);
	answers_are("$form: allowing that address does",
		map { ("$wrapped{$_} " . dotted($_) => 'permitted') } @keys);
}

my $ones = ':ffff' x 6;
my @ipv6 = (
	'::' => 'reserved',
	'::1' => 'loopback',
	'64:ff9b:1::909:909' => 'private',
	'64:ff9b::1:909:909' => 'reserved',
	'100::1' => 'reserved',
	"1fff:ffff$ones" => 'reserved',
	'2000::' => undef,
	'2001:2::1' => 'reserved',
	"2001:1ff$ones" => 'reserved',
	'2001:200::' => undef,
	"2001:db7$ones" => undef,
	'2001:db8::' => 'reserved',
	"2001:db8$ones" => 'reserved',
	'2001:db9::' => undef,
	"3fff:fff$ones" => 'reserved',
	'3fff:1000::' => undef,
	'4000::' => 'reserved',
	'5f00::1' => 'reserved',
	"fbff:ffff$ones" => 'reserved',
	'fc00::' => 'private',
	"fdff:ffff$ones" => 'private',
	'fe80::' => 'link-local',
	'fe80::5efe:909:909' => 'link-local',
	"febf:ffff$ones" => 'link-local',
	'fec0::1' => 'private',
	'ff02::1' => 'multicast',
	"ffff:ffff$ones" => 'multicast');
answers_are('IPv6: the ends of each range',
	map { $_->key => $_->value ? $_->value . ' ' . $_->key : 'permitted' } pairs @ipv6);

# A network at random around an address, which then has one bit flipped.
my @allowed;
for ([ AF_INET, "\x0a", 32 ], [ AF_INET6, "\xfd", 128 ])
{
	my ($family, $start, $width) = @$_;

	for (1 .. 1000)
	{
		my $bits = unpack 'B*', $start . noise($width / 8 - 1);
		my $length = 8 + int rand $width - 7;
		my $flipped = 8 + int rand $width - 8;
		my $network = inet_ntop($family, pack "B$width", substr($bits, 0, $length) . '0' x $width);

		substr $bits, $flipped, 1, 1 - substr $bits, $flipped, 1;
		my $address = inet_ntop($family, pack 'B*', $bits);
		push @allowed, "$address 127.0.0.1 $network/$length",
		  $flipped >= $length ? 'permitted' : "private $address";
	}
}
answers_are('a network allows the addresses that share its prefix, and no others', @allowed);
answers_are('and none of the other family',
	'::1 0.0.0.0/0' => 'loopback ::1', '127.0.0.1 ::/0' => 'loopback 127.0.0.1', '::1 ::1' => 'permitted');

my %faults = (
	'is not a network such as 10.1.0.0/16 or fd00::/8' =>
	  [ qw(localhost 10/8 10.0.0 010.0.0.0/8 10.0.0.* /8 [::1] fe80::1%lo), '1' x 100 ],
	'needs the length of its prefix after the slash: up to 32, or 128 for IPv6' =>
	  [qw(10.0.0.0/ 10.0.0.0/33 10.0.0.0/-1 10.0.0.0/255.0.0.0 ::/129 0.0.0.0/4294967296)],
	"has bits set beyond its prefix; give the network's first address" => [qw(10.1.2.3/8 fd00::1/64)],
	'stands for IPv4 addresses; give those instead' => [qw(::ffff:10.0.0.0/104 64:ff9b::/96 2002::/16)]);
for my $fault (sort keys %faults)
{
	answers_are("a network that $fault", map { ("127.0.0.1 $_" => $fault) } @{ $faults{$fault} });
}

done_testing();
