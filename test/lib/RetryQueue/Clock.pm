# A test server whose time of day can be put behind the real one.
package RetryQueue::Clock;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use File::Basename qw(dirname);
use PostgreSQL::Test::Utils qw(append_to_file system_or_bail);

our @EXPORT_OK = qw(use_slow_clock set_lag);

# Returns the environment to start that server in.
sub use_slow_clock
{
	my ($node) = @_;
	my $library = $node->basedir . '/slow_clock.so';

	system_or_bail(split(' ', $ENV{CC} // 'cc'),
		'-shared', '-fPIC', '-o', $library, dirname(__FILE__) . '/../slow_clock.c');
	return (LD_PRELOAD => $library, RQ_SLOW_CLOCK => $node->basedir . '/lag');
}

# From now on, its clock is slow by so many seconds.
sub set_lag
{
	my ($node, $seconds) = @_;
	my $file = $node->basedir . '/lag';

	append_to_file($file, '');
	truncate $file, $seconds or die "truncate: $!";
	return;
}

1;
