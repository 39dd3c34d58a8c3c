# awk -f expand.awk HEADER... FILE...
#
# Joins SQL files, and fills in what the headers describe; see
# src/store/columns.h.  The text
#
#     @{LIST: TEMPLATE}   or   @{LIST FIRST..LAST: TEMPLATE}
#
# becomes the template once for each entry of the list, with commas between.
# LIST is such as "queue" for all its entries, or "queue.OPTION" for those of one
# kind.  Without LAST, the range runs to the end.  In the template,
#
#     %name, %type   are the entry's name and SQL type
#     %declaration   is both, and the rest of its declaration
#     %batch         is the same, but an array with a plural name for a KEY
#
# The list "table" has the names of the tables.  RQ_STORED_FORMAT becomes its number.

function fail(message)
{
	print FILENAME ":" FNR ": " message | "cat >&2"
	exit 1
}

function replace(text, old, new,    at)
{
	while ((at = index(text, old)) > 0)
		text = substr(text, 1, at - 1) new substr(text, at + length(old))
	return text
}

function expand(list, range, template, separator,    ends, i, on, item, result)
{
	split(range, ends, /\.\./)
	on = range == ""
	for (i = 1; i <= entries; i++) {
		if (list != lists[i] && list != lists[i] "." kinds[i])
			continue
		if (!on && !(on = names[i] == ends[1]))
			continue
		item = replace(template, "%batch",
		               kinds[i] == "KEY" ? "%names %type[]" rests[i] : "%declaration")
		item = replace(item, "%declaration", "%name %type" rests[i])
		item = replace(replace(item, "%name", names[i]), "%type", types[i])
		result = result (result == "" ? "" : separator) item
		if (names[i] == ends[2])
			return result
	}
	if (result == "" || ends[2] != "")
		fail("no header describes " list " " range)
	return result
}

FILENAME ~ /\.h$/ {
	if ($1 == "#define" && $2 == "RQ_STORED_FORMAT")
		format = $3
	if (match($0, /^\t[A-Z]+\([a-z_]+, [a-z_0-9]+, [a-z_0-9]+, "([^"\\]|\\.)*"/)) {
		entry = substr($0, 2, RLENGTH - 2)
		split(entry, items, /\(|, /)
		kinds[++entries] = items[1]
		lists[entries] = items[2]
		names[entries] = items[3]
		types[entries] = replace(items[4], "_array", "[]")
		rest = replace(substr(entry, index(entry, "\"") + 1), "\\\"", "\"")
		rests[entries] = rest == "" ? "" : " " rest
	} else if (match($0, /^\t(CONFIG|DATA)\([a-z_]+/)) {
		split(substr($0, 2, RLENGTH - 1), items, "(")
		kinds[++entries] = items[1]
		lists[entries] = "table"
		names[entries] = items[2]
	}
	next
}

match($0, /@[{][^}]*[}]/) {
	before = substr($0, 1, RSTART - 1)
	after = substr($0, RSTART + RLENGTH)
	inside = substr($0, RSTART + 2, RLENGTH - 3)
	colon = index(inside, ": ")
	split(substr(inside, 1, colon - 1), words, " ")
	indent = before
	gsub(/./, " ", indent)
	$0 = before expand(words[1], words[2], substr(inside, colon + 2), ",\n" indent) after
}

{ print replace($0, "RQ_STORED_FORMAT", format) }
