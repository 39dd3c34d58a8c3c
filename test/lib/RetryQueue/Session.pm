# One connection to a test server, and the assertions made through it.
#
# Results are text as "psql -At" prints them.  Statements are sent without
# waiting, so a test can leave one blocked and no statement can hang a test.
package RetryQueue::Session;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use DBD::Pg qw(:async);
use DBI;
use File::Basename qw(dirname);
use IO::Select;
use PostgreSQL::Test::Utils ();
use RetryQueue::Load;
use Test::More;
use Time::HiRes qw(sleep time);

$Carp::Internal{ (__PACKAGE__) }++;

# Options: database, user and port.
sub new
{
	my ($class, $node, %options) = @_;
	my $self = bless { node => $node, database => 'postgres', %options }, $class;

	$self->_connect or croak $self->{error};
	return $self;
}

# Another connection like this one, but for the given options.
sub session
{
	my ($self, %options) = @_;
	return $self->{node}->session(database => $self->{database}, %options);
}

sub node     { my ($self) = @_; return $self->{node}; }
sub database { my ($self) = @_; return $self->{database}; }
sub pid      { my ($self) = @_; return $self->{dbh}{pg_pid}; }
sub error    { my ($self) = @_; return $self->{error}; }

sub quote
{
	my ($self, $text) = @_;
	return $self->{dbh}->quote($text);
}

sub _connect
{
	my ($self) = @_;
	my $node = $self->{node};
	my $port = $self->{port} // $node->port;

	$self->disconnect;
	$self->{dbh} = DBI->connect(
		"dbi:Pg:dbname=$self->{database};port=$port;host=" . $node->host,
		$self->{user}, undef,
		{
			PrintError => 0,
			PrintWarn => 0,
			Warn => 0,
			pg_bool_tf => 1,
			pg_enable_utf8 => 0,
			pg_expand_array => 0,
		});
	$self->{error} = DBI->errstr;
	return defined $self->{dbh};
}

sub disconnect
{
	my ($self) = @_;
	my $dbh = delete $self->{dbh} or return;

	$dbh->pg_cancel if $dbh->{pg_async_status} == 1;
	delete $self->{sth};
	$dbh->disconnect;
	return;
}

sub DESTROY
{
	my ($self) = @_;

	$self->disconnect if ${^GLOBAL_PHASE} ne 'DESTRUCT';
	return;
}

# Calls the code until it returns true or time is up; returns which.
sub poll
{
	my ($code) = @_;
	my $start = time;

	until ($code->())
	{
		my $waited = time - $start;

		return 0 if $waited > $PostgreSQL::Test::Utils::timeout_default;
		sleep($waited < 0.05 ? 0.002 : $waited < 2 ? 0.02 : 0.1);
	}
	return 1;
}

# Connects anew, waiting out any crash recovery.
sub reconnect
{
	my ($self) = @_;
	poll(sub { $self->_connect }) or croak $self->{error};
	return $self;
}

# Sends a statement; finish or outcome must follow.
sub start
{
	my ($self, $sql) = @_;

	$self->{sql} = $sql;
	$self->{sth} = $self->{dbh}->prepare($sql, { pg_async => PG_ASYNC, pg_direct => 1 });
	$self->{sent} = $self->{sth}->execute;
	return $self;
}

# Waits for the statement under way, and returns its SQLSTATE.
sub outcome
{
	my ($self) = @_;
	my ($dbh, $sth) = ($self->{dbh}, delete $self->{sth});
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while ($self->{sent} && !$dbh->pg_ready && !$dbh->err)
	{
		croak "timed out: $self->{sql}" if time > $deadline;
		IO::Select->new($dbh->{pg_socket})->can_read(1);
	}
	if ($dbh->err || !$dbh->pg_result)
	{
		$self->{error} = $dbh->errstr;
		return $dbh->state || '08006';
	}
	$self->{error} = undef;
	$self->{result} = join "\n",
	  map { join '|', map { $_ // '' } @$_ }
	  $sth->{NUM_OF_FIELDS} ? @{ $sth->fetchall_arrayref } : ();
	return '00000';
}

# Waits for the statement under way, and returns its result.
sub finish
{
	my ($self) = @_;
	$self->outcome eq '00000' or croak "$self->{error}\nin: $self->{sql}\n";
	return $self->{result};
}

# Several statements in one string make one transaction, and the last one's
# result is returned.
sub sql
{
	my ($self, $sql) = @_;
	return $self->start($sql)->finish;
}

# Runs a file of statements from test/lib, or from another directory of test.
sub source
{
	my ($self, $file) = @_;
	return $self->sql(PostgreSQL::Test::Utils::slurp_file(dirname(__FILE__) . "/../$file"));
}

sub column
{
	my ($self, $sql) = @_;
	return split /\n/, $self->sql($sql);
}

sub sqlstate
{
	my ($self, $sql) = @_;
	return $self->start($sql)->outcome;
}

sub _settled
{
	my ($self, $sql, $expected) = @_;
	my $got;

	poll(sub { ($got = $self->sql($sql)) eq $expected });
	return $got;
}

# Waits for a precondition, which is not itself under test.
sub await
{
	my ($self, $sql, $expected) = @_;
	my $got = $self->_settled($sql, $expected //= 't');

	$got eq $expected or croak "timed out with \"$got\", not \"$expected\": $sql";
	return;
}

# Waits until another session's statement has blocked on that wait event type.
sub await_blocked
{
	my ($self, $other, $type) = @_;
	return $self->await(
		'SELECT wait_event_type FROM pg_stat_activity WHERE pid = ' . $other->pid, $type);
}

# Waits until every job of the database is finished or dead.
sub drain
{
	my ($self) = @_;
	return $self->await('SELECT backlog()', 0);
}

# Waits until a worker sleeps in the handler of that job, and returns its pid.
sub await_running
{
	my ($self, $job) = @_;
	my $pid;

	poll(
		sub {
			$pid = $self->sql(
				qq{SELECT pid FROM workers w JOIN pg_stat_activity a USING (pid)
				    WHERE w.job_id = $job AND w.database = current_database()
				      AND a.wait_event = 'PgSleep'});
		}) or croak "job $job never started";
	return $pid;
}

sub returns
{
	my ($self, $sql, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($self->sql($sql), $expected, $name);
}

sub eventually
{
	my ($self, $sql, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($self->_settled($sql, $expected), $expected, $name);
}

sub at_most
{
	my ($self, $sql, $limit, $name) = @_;
	my $got = $self->sql($sql);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return cmp_ok($got, '<=', $limit, "$name ($got)");
}

sub refuses
{
	my ($self, $sql, $sqlstate, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($self->sqlstate($sql), $sqlstate, $name) || diag($self->{error} // 'no error');
}

sub accepts
{
	my ($self, $sql, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return $self->refuses($sql, '00000', $name);
}

# Changes server settings until the scenario ends.
sub configure
{
	my ($self, %settings) = @_;

	$self->sql("ALTER SYSTEM SET $_ = '$settings{$_}'") for sort keys %settings;
	$self->reload;
	return;
}

sub reload
{
	my ($self) = @_;
	my $loaded = $self->sql('SELECT pg_conf_load_time()');

	$self->sql('SELECT pg_reload_conf()');
	$self->await("SELECT pg_conf_load_time() > '$loaded'");
	return;
}

# Stops the server in that mode, starts it, and connects anew.
sub restart
{
	my ($self, $mode) = @_;

	$self->{node}->stop($mode);
	$self->{node}->start;
	return $self->reconnect;
}

# Sends SIGKILL to a server process, and connects anew once the server is back.
# Returns false if the process ended by itself first.
sub crash
{
	my ($self, $pid) = @_;
	my $node = $self->{node};
	my $killed = qr/\(PID $pid\) was terminated by signal 9/;

	$node->expect_log($killed);
	kill 'KILL', $pid or return 0;

	# The postmaster logs how a child ended before it answers another client.
	poll(sub { !kill 0, $pid }) or croak "process $pid is still there";
	DBI->connect('dbi:Pg:' . $node->connstr('postgres'), undef, undef, { PrintError => 0 });
	return 0 if PostgreSQL::Test::Utils::slurp_file($node->logfile) !~ $killed;
	return $self->await_crash;
}

sub await_crash
{
	my ($self) = @_;

	poll(sub { $self->sqlstate('SELECT') ne '00000' }) or croak 'the server did not crash';
	return $self->reconnect;
}

# Starts pgbench on a script, and returns a RetryQueue::Load.
sub load
{
	my ($self, $script, %options) = @_;
	return RetryQueue::Load->new($self->{node}, $script, database => $self->{database}, %options);
}

1;
