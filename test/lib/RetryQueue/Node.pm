# A throwaway server with retry_queue preloaded, and the scenarios run on it.
#
#   my $node = RetryQueue::Node->launch('main');
#   $node->scenario(name => sub { my ($db) = @_; ... });
#
# A scenario gets a RetryQueue::Session to a database of its own, which holds
# the extension and fixtures.sql.  Besides its own assertions, it fails if the
# server log shows a crash, an internal error or a leaked resource.
#
# The environment variable SCENARIO is a pattern that picks scenarios by name,
# and SEED changes every random choice.
package RetryQueue::Node;

use strict;
use warnings FATAL => 'all';

use parent 'PostgreSQL::Test::Cluster';

use PostgreSQL::Test::Utils qw(slurp_file);
use RetryQueue::Session;
use Scalar::Util qw(weaken);
use Test::More;
use Time::HiRes qw(time);

# The sweep is put off for longer than any test waits, so that a lost wake-up
# fails a test instead of slowing it.
my $SETTINGS = <<'END';
shared_preload_libraries = 'retry_queue'
retry_queue.sweep_interval = '1h'
search_path = 'public, retry_queue'
timezone = 'UTC'
log_statement = none
log_line_prefix = '%m [%p] %e %b '
restart_after_crash = on
shared_buffers = 128MB
max_wal_size = 1GB
max_connections = 80
max_worker_processes = 16
max_prepared_transactions = 10
jit = off
END

my $TROUBLE = join '|', 'TRAP:', 'PANIC:', 'terminated by signal', '\] XX00\d .*(ERROR|FATAL|WARNING): ',
  'runtime error:', 'Sanitizer', 'WARNING: .*(leak|not closed|still active|non-empty SPI)',
  'WARNING: .*(own a lock|problem in alloc set|write past chunk|Transaction while in)';

sub seed { return $ENV{SEED} // 1; }

# Makes a server without starting it.  Options: conf, the lines to add to
# postgresql.conf; initdb, its extra arguments; install_path.
sub create
{
	my ($class, $name, %options) = @_;
	my $self = $class->new($name, install_path => $options{install_path});

	$self->init(
		allows_streaming => 1,
		extra => [ '--locale=C', '--encoding=UTF8', @{ $options{initdb} // [] } ]);
	$self->append_conf('postgresql.conf', $SETTINGS . "wal_log_hints = off\n");
	$self->append_conf('postgresql.conf', $options{conf}) if $options{conf};
	return $self;
}

# Makes and starts a server that has the plain roles alice and bob.
sub launch
{
	my ($class, @arguments) = @_;
	my $self = $class->create(@arguments);

	$self->start;
	$self->session->sql('CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN');
	return $self;
}

# Makes and starts a streaming standby of this server.
sub standby
{
	my ($self, $name) = @_;
	my $standby = ref($self)->new($name);

	# Moving the backup into place spares a copy.
	$self->backup($name);
	rename $self->backup_dir . "/$name", $standby->data_dir or die "rename: $!";
	mkdir $standby->backup_dir;
	$standby->append_conf('postgresql.conf', 'port = ' . $standby->port);
	$standby->enable_streaming($self);
	$standby->start;
	return $standby;
}

sub session
{
	my ($self, %options) = @_;
	my $session = RetryQueue::Session->new($self, %options);

	push @{ $self->{sessions} }, $session;
	weaken $self->{sessions}[-1];
	return $session;
}

# Makes a database with the extension and the fixtures, and connects to it.
sub install
{
	my ($self, $database, $options) = @_;

	$self->session->sql("CREATE DATABASE $database " . ($options // ''));

	my $db = $self->session(database => $database);

	$db->sql('CREATE EXTENSION retry_queue');
	$db->source('fixtures.sql');
	return $db;
}

sub postmaster
{
	my ($self) = @_;
	return (split /\n/, slurp_file($self->data_dir . '/postmaster.pid'))[0];
}

# A file of /proc, or nothing if its process has just gone.
sub _process_file
{
	my ($pid, $name) = @_;
	return eval { slurp_file("/proc/$pid/$name") } // '';
}

# The pids of this server's processes whose titles match the pattern.
sub children
{
	my ($self, $pattern) = @_;
	my $parent = $self->postmaster;

	return grep {
		_process_file($_, 'stat') =~ /\) \S $parent /
		  && _process_file($_, 'cmdline') =~ $pattern
	} map { /(\d+)/ } glob '/proc/[0-9]*';
}

# The lines logged since the scenario began that match the pattern.
sub logged
{
	my ($self, $pattern) = @_;
	return grep { /$pattern/ } split /\n/, slurp_file($self->logfile, $self->{log_start} // 0);
}

# Declares trouble that the scenario causes on purpose.
sub expect_log
{
	my ($self, $pattern) = @_;
	push @{ $self->{expected} }, $pattern;
	return;
}

sub log_is_clean
{
	my ($self) = @_;
	my @trouble = $self->logged($TROUBLE);

	for my $pattern (@{ delete $self->{expected} // [] })
	{
		@trouble = grep { !/$pattern/ } @trouble;
	}
	$self->{log_start} = -s $self->logfile;
	splice @trouble, 10 if @trouble > 10;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join("\n", @trouble), '', 'no crash, internal error or leak in the log');
}

sub _clean_up
{
	my ($self) = @_;

	$_->disconnect for grep { defined } splice @{ $self->{sessions} };

	my $admin = $self->session;

	for ($admin->column(q{SELECT database || ' ' || gid FROM pg_prepared_xacts}))
	{
		my ($database, $gid) = split;
		$self->session(database => $database)->sql("ROLLBACK PREPARED '$gid'");
	}
	$admin->sql("DROP DATABASE $_ WITH (FORCE)")
	  for $admin->column(q{SELECT datname FROM pg_database WHERE datname !~ '^(postgres|template)'});
	$admin->sql('ALTER SYSTEM RESET ALL');
	$admin->reload;
	$admin->restart('fast') if $admin->sql('SELECT bool_or(pending_restart) FROM pg_settings') eq 't';
	return;
}

sub scenario
{
	my ($self, $name, $code) = @_;
	my $start = time;

	return if $name !~ ($ENV{SCENARIO} // '.');

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	subtest $name => sub {
		srand $self->seed;
		if (!eval { $code->($self->install('app')); $self->_clean_up; 1 })
		{
			fail("ran to its end: $@");
			$self->stop('immediate', fail_ok => 1);
			$self->start;
			$self->_clean_up;
		}
		$self->log_is_clean;
	};
	note sprintf '%s took %.1f s', $name, time - $start;
	return;
}

1;
