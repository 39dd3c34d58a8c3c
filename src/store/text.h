/*
 * text.h
 *		Cutting text short.
 */
#ifndef RQ_TEXT_H
#define RQ_TEXT_H

#include "mb/pg_wchar.h"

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

#endif /* RQ_TEXT_H */
