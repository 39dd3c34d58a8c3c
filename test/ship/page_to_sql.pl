#!/usr/bin/perl
#
# Usage: page_to_sql.pl [--first] PAGE.md | psql
#
# Turns the ```sql blocks of a page of the manual into one psql script, or with
# --first only the first of them.  The script begins by creating the extension,
# unless the page does.  Comments that start a line of the page steer it:
#
#   <!-- not run: REASON -->        leave the next block out
#   <!-- fails: SQLSTATE -->        the next block's last statement raises this
#   <!-- run: SQL -->               run this too
#   <!-- check: SELECT boolean -->  wait until this is true
#   <!-- needs: LIBRARY -->         run the rest only where that is preloaded

use strict;
use warnings FATAL => 'all';
use Getopt::Long;

my $PRELUDE = <<'SQL';
\set ON_ERROR_STOP on
CREATE FUNCTION pg_temp.await(condition text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    holds boolean;
BEGIN
    FOR try IN 1..3000 LOOP
        EXECUTE condition INTO holds;
        IF holds THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
    END LOOP;
    RAISE 'never true: %', condition;
END
$$;
SQL

sub literal
{
	my ($text) = @_;
	return "'" . $text =~ s/'/''/gr . "'";
}

sub must_fail
{
	my ($sql, $sqlstate) = @_;
	return <<"SQL";
\\set ON_ERROR_STOP off
$sql
\\set raised :SQLSTATE
\\set ON_ERROR_STOP on
ROLLBACK;
SELECT pg_temp.await(format('SELECT %L = %L', :'raised', @{[ literal($sqlstate) ]}));
SQL
}

sub quit_without
{
	my ($library) = @_;
	return <<"SQL";
SELECT current_setting('shared_preload_libraries') !~ @{[ literal($library) ]} AS missing \\gset
\\if :missing
\\quit
\\endif
SQL
}

sub convert
{
	my ($page, $first_only) = @_;
	my %hidden = (
		run => sub { "$_[0];\n" },
		check => sub { 'SELECT pg_temp.await(' . literal($_[0]) . ");\n" },
		needs => \&quit_without);
	my ($script, %next) = ('');

	while (
		$page =~ m{ ^<!-- \s* (?<word>not\ run|fails|run|check|needs) : \s* (?<text>.*?) \s* -->
				  | ^[ ]* ``` (?<language>\w*) [^\n]* \n (?<code>.*?) ^[ ]* ``` }gmsx)
	{
		my %found = %+;

		if (my $word = $found{word})
		{
			die "nothing follows \"$word:\"\n" if $found{text} eq '';
			if ($hidden{$word}) { $script .= $hidden{$word}->($found{text}); }
			else                { $next{$word} = $found{text}; }
			next;
		}
		if ($found{language} eq 'sql' && !$next{'not run'})
		{
			$script .= $next{fails} ? must_fail($found{code}, $next{fails}) : "$found{code};\n";
			last if $first_only;
		}
		%next = ();
	}
	return $script;
}

my $first_only;
die "usage: page_to_sql.pl [--first] PAGE.md\n"
  if !GetOptions(first => \$first_only) || @ARGV != 1;

my $script = convert(do { local $/ = undef; <> }, $first_only);
print $PRELUDE;
print "CREATE EXTENSION retry_queue;\n"
  unless $script =~ /^CREATE EXTENSION (IF NOT EXISTS )?retry_queue\b/m;
print $script;
