#!/usr/bin/perl
#
# The systemd unit, and the maintainer scripts of the Debian package.  The
# scripts are made in a scratch directory and run against mocks of systemd's
# tools, so nothing is installed or started.

use strict;
use warnings;

use File::Path qw(make_path);
use File::Temp qw(tempdir);
use IPC::Run   ();
use PostgreSQL::Test::Utils qw(append_to_file slurp_file);
use Test::More;

my $work = tempdir(CLEANUP => 1);
my $package = "$work/debian/retry-queue-relay";
my $unit = 'retry_queue_relay.service';

sub run
{
	my @command = @_;
	my $output;

	IPC::Run::run(\@command, '>&', \$output) or die "@command: $output\n";
	return $output;
}

run('cp', '-r', 'debian', $work);
run(qw(make --silent install-relay PREFIX=/usr), "DESTDIR=$package");
rename "$package/usr/lib", "$package/lib" or die "rename: $!\n";
like(slurp_file("$package/lib/systemd/system/$unit"), qr/^TimeoutStopSec=infinity$/m,
	'systemd leaves the deadline for draining to the relay');

# Runs maintainer scripts, each with its arguments, on a system that seems to
# have systemd.  Returns what they ask to be done to the service.
sub actions
{
	my @calls = @_;

	unlink "$work/actions";
	append_to_file("$work/actions", '');
	for (@calls)
	{
		my ($script, @arguments) = split;
		my $path = "$package/DEBIAN/$script";

		next if !-e $path;
		local $ENV{PATH} = "$work/mocks";
		run('/bin/sh', '-c', slurp_file($path) =~ s{/run/systemd/system}{$work}gr, $script, @arguments);
	}
	return join ',', slurp_file("$work/actions") =~ /(\S*(?:start|stop|enable)) \Q$unit\E/g;
}

SKIP:
{
	skip 'debhelper is not installed', 3 if !grep { -x "$_/dh_installsystemd" } split /:/, $ENV{PATH};

	local $ENV{DEB_RULES_REQUIRES_ROOT} = 'no';
	run('make', '-C', $work, '-f', 'debian/rules', 'override_dh_installsystemd');
	run('env', '-C', $work, 'dh_installdeb', '--package=retry-queue-relay');
	make_path("$work/mocks");
	for my $tool (qw(systemctl deb-systemd-invoke deb-systemd-helper))
	{
		# The helper answers that the unit was never installed or enabled.
		append_to_file("$work/mocks/$tool",
			"#!/bin/sh\necho \"\$*\" >>$work/actions\n[ $tool != deb-systemd-helper ]\n");
		chmod 0755, "$work/mocks/$tool";
	}

	is(actions('preinst install', 'postinst configure'), '', 'installing starts nothing');
	is(actions('prerm upgrade 2', 'preinst upgrade 1 2', 'postrm upgrade 2', 'postinst configure 1'),
		'try-restart', 'an upgrade restarts the relay if it is running, and never just stops it');
	is(actions('prerm remove', 'postrm remove'), 'stop', 'removing the package stops it');
}

done_testing();
