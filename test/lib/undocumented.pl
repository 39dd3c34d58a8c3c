#!/usr/bin/perl
#
# Usage: undocumented.pl PAGE.md... <INTERFACE
#
# Prints what the pages leave out of the interface, which has a line for each
# object: its kind (function, view or setting), its name, and its arguments or
# columns.  Those count only as code, and only where their object is described.
#
# An object is described by a table row, a paragraph or a "text" block: for a
# function one that has "name(", and otherwise one that begins with the name.
# A description takes in
#   - the table of its section, if it says that a view "has a row" for something;
#   - the first column of the section that it links to, or that it stands for
#     with "options…" or "selection…";
#   - any paragraph "Each ... takes ..." of its section, or of one around it.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);

# Every row, paragraph and "text" block of a page.  Each has its text, the code
# in it, and its place: the page and the anchors of the headings above it.
sub blocks
{
	my ($page) = @_;
	my (@headings, @blocks);

	open my $file, '<', $page or die "$page: $!";
	my $markdown = do { local $/ = undef; <$file> };
	close $file;

	$markdown =~ s/<!--.*?-->|^```sql\n.*?^```$//msg;
	$markdown =~ s/^```text\n(.*?)^```$/`$1`/msg;
	for my $text (map { /^\|/ ? split /\n/ : $_ } split /\n\n+/, $markdown)
	{
		if (my ($level, $title) = $text =~ /^(#+) (.*)/)
		{
			splice @headings, length($level) - 1;
			push @headings, lc $title =~ tr/ /-/r;
			next;
		}
		push @blocks,
		  {
			text => $text,
			code => code_in($text),
			page => basename($page),
			place => join('/', basename($page), @headings, ''),
		  };
	}
	return @blocks;
}

sub code_in
{
	my ($text) = @_;
	return join ' ', $text =~ /`([^`]*)`/g;
}

my @blocks = map { blocks($_) } @ARGV;

# The code in the first column of a section's tables.
sub first_column
{
	my ($place) = @_;
	return map { code_in($_->{text} =~ /^\|([^|]*)/) } grep { $_->{text} =~ /^\|/ && $_->{place} =~ $place } @blocks;
}

# The code of a description, with all that it takes in.
sub description
{
	my ($block) = @_;
	my @code = $block->{code};

	push @code, map { $_->{code} } grep { $_->{text} =~ /^\|/ && $_->{place} eq $block->{place} } @blocks
	  if $block->{text} =~ /^`\w+` has a row/;
	while ($block->{text} =~ /\]\(([\w.]*)#([\w-]+)\)/g)
	{
		my ($page, $anchor) = ($1 || $block->{page}, $2);

		push @code, first_column(qr{^\Q$page\E/.*/$anchor/$});
	}
	push @code, first_column(qr{/selections/$}) if $block->{code} =~ /selection…/;
	push @code, first_column($block->{page} eq 'queues.md' ? qr{^queues.md/.*/options/$} : qr{/job-options/$})
	  if $block->{code} =~ /options…/;
	push @code, map { $_->{code} }
	  grep { $_->{text} =~ /^Each [^.]*takes/ && index($block->{place}, $_->{place}) == 0 } @blocks;
	return "@code";
}

# What the fullest description of an object lacks.
sub missing
{
	my ($kind, $name, @parts) = @_;
	my @descriptions = map { description($_) }
	  grep { $kind eq 'function' ? $_->{code} =~ /\b$name\(/ : $_->{text} =~ /^(\| )?`\Q$name\E`/ } @blocks;
	my @lacks;

	return 'a description' if !@descriptions;
	for my $code (@descriptions)
	{
		push @lacks, [ grep { $code !~ /\b$_\b/ } @parts ];
	}
	return @{ (sort { @$a <=> @$b } @lacks)[0] };
}

while (my $line = readline STDIN)
{
	my ($kind, $name, @parts) = split ' ', $line;

	print "$kind $name lacks $_\n" for missing($kind, $name, @parts);
}
