#!/usr/bin/perl
#
# "A first delivery" in docs/webhooks.md, followed block by block on a new server.
# Only the port differs, and standardwebhooks is installed already.

use strict;
use warnings FATAL => 'all';

use Cwd qw(getcwd);
use IPC::Run qw(run timeout);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;

my $tree = getcwd();
my $directory = PostgreSQL::Test::Utils::tempdir();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $server = PostgreSQL::Test::Cluster->new('main');

$server->init;
$server->append_conf('postgresql.conf', 'shared_preload_libraries = retry_queue');
$server->start;

my ($recipe) = slurp_file('docs/webhooks.md') =~ /^## A first delivery$(.*?)^## /ms;
my $script = "set -e\ntrap 'kill \$(jobs -p); wait' EXIT\n";
my ($file, $promised);

$recipe =~ s/8099/$port/g;
while ($recipe =~ /\bas `(?<file>[\w.]+)`|^```(?<language>\w+)\n(?<code>.*?)^```/gms)
{
	my ($language, $code) = @+{qw(language code)};

	if    (!defined $language)      { $file = $+{file}; }
	elsif ($language eq 'sql')      { $script .= "psql -XqAt -v ON_ERROR_STOP=1 <<'END'\n${code}END\n"; }
	elsif ($language eq 'text')     { $promised = $code; }
	elsif ($language ne 'sh')       { append_to_file("$directory/$file", $code); }
	elsif ($code =~ /^npm install/) { symlink "$tree/node_modules", "$directory/node_modules"; }
	else                            { $script .= $code; }
}

local @ENV{qw(PGHOST PGPORT PGDATABASE PATH)} =
  ($server->host, $server->port, 'postgres', "$tree/build/relay:$ENV{PATH}");
my $output;

ok( run([ 'bash', '-c', $script ], '>&', \$output,
		init => sub { chdir $directory or die "chdir: $!\n" },
		timeout($PostgreSQL::Test::Utils::timeout_default)),
	'each step succeeds') or diag($output);
like($output, qr/^\Q$promised\E/m, 'the receiver prints what the page says');
like($output, qr/^acme\|done\|\d+\|\{"status": 204, "duration_ms": \d+\}$/m, 'the job has its result');
like($output, qr/^acme\|http:[^|]+\|active\|\d{4}-/m, 'and the endpoint its last success');

done_testing();
