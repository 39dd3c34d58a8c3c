# awk -f update.awk -v install=INSTALL_SCRIPT src/sql/update.sql STEPS
#
# Makes an update script.  It copies update.sql and the hand-written STEPS, and
# puts the install script at the line "-- @install" in a form that can be run over
# an older installation:
#
#   functions, views, rules, triggers, comments
#       replace the old ones, which keep their identity and privileges
#   tables, indexes, sequences, types, and their ALTER TABLE, GRANT and REVOKE
#       are run only for an object that is new, so what a DBA has changed stays
#   a statement right after the line "-- Updates run this too."
#       is run as it is
#   anything else
#       is left out, and a change to it needs a hand-written step
#
# A hand-written GRANT or REVOKE on an old object goes through update_grant.
#
# A statement begins in the first column, and ends with a line that ends in a
# semicolon outside dollar quotes.
#
# At a release, put the generated script in the repository and install it as it
# is: the next one starts from that release.

function quoted(statement)
{
	return "$statement$" statement "$statement$"
}

function if_new(kind, name, statement)
{
	return "SELECT update_if_new('" kind "', '" name "', " quoted(statement) ");\n"
}

# A GRANT or REVOKE becomes one for each of its objects.
function split_privileges(statement,    head, tail, objects, kind, count, names, i, result)
{
	gsub(/\n */, " ", statement)
	match(statement, / ON ([A-Z]+ )?/)
	head = substr(statement, 1, RSTART + RLENGTH - 1)
	objects = substr(statement, RSTART + RLENGTH)
	match(objects, / (TO|FROM) /)
	tail = substr(objects, RSTART)
	if (head ~ /SCHEMA $/)
		return ""
	kind = head ~ /FUNCTION $/ ? "function" : "relation"
	count = split(substr(objects, 1, RSTART - 1), names, /, /)
	for (i = 1; i <= count; i++)
		result = result if_new(kind, names[i], head names[i] tail)
	return result
}

function convert(statement, verbatim,    words)
{
	split(statement, words, /[ \n(;]+/)
	if (verbatim || statement ~ /^(COMMENT|SELECT pg_extension_config_dump)/)
		print statement
	else if (sub(/^CREATE FUNCTION/, "CREATE OR REPLACE FUNCTION", statement))
		print "SELECT update_function('retry_queue', '" words[3] "', " quoted(statement) ");"
	else if (statement ~ /^CREATE (VIEW|RULE|TRIGGER)/)
		print "CREATE OR REPLACE" substr(statement, length("CREATE") + 1)
	else if (statement ~ /^(CREATE (TABLE|INDEX|SEQUENCE)|ALTER TABLE)/)
		printf "%s", if_new("relation", words[3], statement)
	else if (statement ~ /^CREATE (UNIQUE INDEX|FOREIGN TABLE)/)
		printf "%s", if_new("relation", words[4], statement)
	else if (statement ~ /^CREATE TYPE/)
		printf "%s", if_new("type", words[3], statement)
	else if (statement ~ /^(GRANT|REVOKE)/)
		privileges = privileges split_privileges(statement)
}

# Sets open_tag to the dollar quote that the line leaves open, if any.
function follow_quotes(line,    tag)
{
	while (match(line, /\$[a-z_]*\$/)) {
		tag = substr(line, RSTART, RLENGTH)
		line = substr(line, RSTART + RLENGTH)
		if (open_tag == "")
			open_tag = tag
		else if (open_tag == tag)
			open_tag = ""
	}
}

function convert_install(    line, previous, statement, verbatim)
{
	while ((getline line < install) > 0) {
		if (statement == "" && line ~ /^[A-Z]/) {
			statement = line
			verbatim = previous == "-- Updates run this too."
		} else if (statement != "")
			statement = statement "\n" line
		previous = line
		if (statement == "")
			continue
		follow_quotes(line)
		if (open_tag == "" && line ~ /;( +--.*)?$/ && line !~ /^ *--/) {
			convert(statement, verbatim)
			statement = ""
		}
	}
	if (statement != "" || previous == "") {
		print install ": the last statement has no end" | "cat >&2"
		exit 1
	}
	print "SELECT update_undo_default_privileges();"
	printf "%s", privileges
}

$0 == "-- @install" { convert_install(); next }
{ print }
END { print "\nSELECT update_finish();" }
