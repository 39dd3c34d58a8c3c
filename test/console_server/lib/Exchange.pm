# One HTTP request on a connection of its own, and its reply.
#
# The request is sent at once, and the reply is read when it is first asked
# about, so a test can leave many under way.
package Exchange;

use strict;
use warnings FATAL => 'all';

use Carp qw(croak);
use IO::Select;
use JSON::XS ();
use PostgreSQL::Test::Utils ();

sub new
{
	my ($class, $socket, $bytes) = @_;
	my $self = bless { socket => $socket }, $class;

	return $self->add($bytes);
}

# Sends more of the request.  The console may have hung up.
sub add
{
	my ($self, $bytes) = @_;
	local $SIG{PIPE} = 'IGNORE';

	print { $self->{socket} } $bytes;
	return $self;
}

sub hang_up     { my ($self) = @_; return close $self->{socket}; }
sub is_answered { my ($self) = @_; return scalar IO::Select->new($self->{socket})->can_read(0); }

# A connection that is closed without a reply has the status 0.
sub _reply
{
	my ($self) = @_;
	my $bytes = '';

	return $self->{reply} if $self->{reply};
	do
	{
		IO::Select->new($self->{socket})->can_read($PostgreSQL::Test::Utils::timeout_default)
		  or croak 'the console did not reply';
	} while (sysread $self->{socket}, $bytes, 1 << 20, length $bytes);
	close $self->{socket};

	my ($head, $body) = split /\r\n\r\n/, $bytes, 2;
	my ($first, @lines) = split /\r\n/, $head // '';

	return $self->{reply} = {
		status => ($first // '') =~ m{^HTTP/1\.. (\d+)} ? $1 : 0,
		headers => { map { /^(.*?): (.*)/ ? (lc $1, $2) : () } @lines },
		body => $body // '',
	};
}

sub status { my ($self) = @_; return $self->_reply->{status}; }
sub body   { my ($self) = @_; return $self->_reply->{body}; }
sub header { my ($self, $name) = @_; return $self->_reply->{headers}{ lc $name }; }
sub json   { my ($self) = @_; return JSON::XS->new->utf8->allow_nonref->decode($self->body); }

# The status, and the code of an error.
sub outcome
{
	my ($self) = @_;
	return $self->status . ($self->body =~ /^\{"error":/ ? ' ' . $self->json->{error}{code} : '');
}

1;
