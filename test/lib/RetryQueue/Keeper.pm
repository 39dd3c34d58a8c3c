# Waiting for the keeper, so that a test of what it must not do cannot pass idly.
package RetryQueue::Keeper;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);

our @EXPORT_OK = qw(await_sweeps);

# Waits until the keeper has been seen to finish four more transactions.  In an
# idle database with a short sweep_interval, those are sweeps.
sub await_sweeps
{
	my ($db) = @_;
	my $keeper = q{FROM pg_stat_activity
	                WHERE backend_type = 'retry_queue keeper' AND datname = current_database()};

	for (1 .. 4)
	{
		my $now = $db->sql('SELECT clock_timestamp()');

		$db->await("SELECT state = 'idle' AND state_change > '$now' $keeper");
	}
	return;
}

1;
