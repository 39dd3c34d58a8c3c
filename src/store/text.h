/*
 * text.h
 *		Cutting text short, and making an error's text fit to store.
 */
#ifndef RQ_TEXT_H
#define RQ_TEXT_H

#include "mb/pg_wchar.h"
#include "utils/jsonb.h"

/* What is kept of each text in an event or a change. */
#define RQ_MAX_LOGGED_TEXT 8192

/*
 * The length of the longest prefix of at most "limit" bytes that ends with a
 * whole character.  SQL_ASCII knows no characters, but such a database mostly
 * holds UTF-8, and a UTF-8 client cannot read a value that ends inside one.
 */
static inline int
rq_clip_length(const char *string, int limit)
{
	int length = pg_mbcliplen(string, (int) strlen(string), limit);

	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		while (length > Max(limit - MAX_MULTIBYTE_CHAR_LEN, 0) &&
			   ((unsigned char) string[length] & 0xC0) == 0x80)
			length--;
	return length;
}

/*
 * A copy of at most "limit" bytes that every client can read.  In SQL_ASCII the
 * server and handlers cut text by bytes, and one broken character would fail a
 * UTF-8 client's whole query, so each byte that is not UTF-8 becomes "?".
 */
static inline char *
rq_error_text(const char *string, int limit)
{
	int length = rq_clip_length(string, limit);
	char *copy = pnstrdup(string, length);
	int at = 0;

	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		while ((at += pg_encoding_verifymbstr(PG_UTF8, copy + at,
											  length - at)) < length)
			copy[at++] = '?';
	return copy;
}

static inline void
rq_jsonb_push_string(JsonbParseState **state, JsonbIteratorToken token,
					 const char *string)
{
	JsonbValue value = {
		.type = jbvString,
		.val.string = {(int) strlen(string), unconstify(char *, string)}};

	pushJsonbValue(state, token, &value);
}

#endif /* RQ_TEXT_H */
