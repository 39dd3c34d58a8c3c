/*
 * error_pattern.c
 *		What an error message has in common with others of the same fault.
 *
 * A pattern is the message with "?" in place of each number, id, address and
 * quoted value.  They all get the same mark, because a random id can happen to
 * look like a number.  Marks that only punctuation separates become one, so
 * that times, IP addresses and lists of any length come out alike.
 *
 * Some numbers and quoted texts tell one fault from another, and those stay: a
 * status or error code, the name of a constraint or column, and the members of
 * a JSON body that say what went wrong.  The word before them gives them away.
 *
 * Only ASCII is interpreted, and quotation marks in UTF-8.  All else is copied.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "store/error_pattern.h"

#define MAX_PATTERN 500

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define ALNUM LOWER UPPER DIGITS
#define HEX DIGITS "abcdefABCDEF"

/* Lists of words, each between spaces. */
#define BEFORE_CODE                                                           \
	" code errcode errno errorcode exitcode http https signal smtp status"    \
	" statuscode "
#define BEFORE_LONG_CODE " ora sqlstate "
#define BEFORE_HTTP_STATUS                                                    \
	" answered failed gave got occurred received replied responded"           \
	" response returned said with "
#define BEFORE_NAME                                                           \
	" attribute column constraint function index relation schema table "
#define TELLING_KEYS                                                          \
	" code description detail error message msg reason status title type "
#define ID_PREFIXES " acct ch cus evt inv ord pi pm req rq tok trx tx txn usr "
#define NAMES_WITH_DIGITS                                                     \
	" base64 boto3 ec2 http2 int2 int4 int8 ipv4 ipv6 md5 oauth2 psycopg2"    \
	" s3 sha1 sha256 urllib3 utf8 x509 "

typedef struct Word
{
	const char *start;
	size_t length;
} Word;

typedef struct Reader
{
	const char *message;
	bool is_cut; /* the message goes on beyond what is read */
	StringInfoData pattern;
	Word last;	   /* the latest word, kept or not */
	int last_mark; /* the pattern's length after its latest mark */
	bool in_url;   /* and not yet at its path */
	char in_name;  /* the quote that will end a text which is kept */
} Reader;

static bool
is_any(char c, const char *set)
{
	return c != '\0' && strchr(set, c) != NULL;
}

/* Whatever its case. */
static bool
is_listed(Word word, const char *list)
{
	for (; word.length > 0 && list[1] != '\0'; list = strchr(list + 1, ' '))
		if (pg_strncasecmp(list + 1, word.start, word.length) == 0 &&
			list[1 + word.length] == ' ')
			return true;
	return false;
}

static bool
ends_in(Word word, const char *suffix)
{
	size_t length = strlen(suffix);

	return word.length >= length &&
		   pg_strncasecmp(word.start + word.length - length, suffix, length) ==
			   0;
}

static bool
names_error(Word word)
{
	return ends_in(word, "error") || ends_in(word, "exception");
}

static size_t
count_of(Word word, const char *set)
{
	size_t count = 0;

	for (size_t i = 0; i < word.length; i++)
		count += is_any(word.start[i], set);
	return count;
}

static char
character_before(const Reader *reader, const char *at)
{
	if (at == reader->message)
		return ' ';
	return at[-1];
}

static void
add_mark(Reader *reader)
{
	StringInfo pattern = &reader->pattern;
	int gap = pattern->len - reader->last_mark;

	if (reader->last_mark > 0 && gap <= 2 &&
		(int) strspn(pattern->data + reader->last_mark, " +,-./:_") == gap)
	{
		pattern->len = reader->last_mark;
		pattern->data[pattern->len] = '\0';
	}
	else
		appendStringInfoChar(pattern, '?');
	reader->last_mark = pattern->len;
}

/* Does the status of an HTTP error start here?  Counts and ids follow these words too. */
static bool
is_http_error(const Reader *reader, const char *at)
{
	long status = strspn(at, DIGITS) == 3 ? strtol(at, NULL, 10) : 0;

	return (reader->last.length == 0 || names_error(reader->last) ||
			is_listed(reader->last, BEFORE_HTTP_STATUS) ||
			is_listed(reader->last, BEFORE_CODE)) &&
		   ((status >= 400 && status <= 431) || status == 451 ||
			(status >= 500 && status <= 511) ||
			(status >= 520 && status <= 530));
}

static bool
is_code(const Reader *reader, Word word)
{
	if (is_listed(reader->last, BEFORE_LONG_CODE))
		return word.length == 5;
	if (count_of(word, DIGITS) != word.length || word.length > 4)
		return false;
	return is_listed(reader->last, BEFORE_CODE) ||
		   is_http_error(reader, word.start);
}

/* A long id may have no digit, but it changes case more often than a name does. */
static bool
looks_random(Word word)
{
	size_t changes = 0;
	bool is_camel_case = true;

	if (word.length < 16 || names_error(word))
		return false;
	for (size_t i = 1; i < word.length; i++)
	{
		bool after_capital = is_any(word.start[i - 1], UPPER);

		changes += after_capital != is_any(word.start[i], UPPER);
		is_camel_case &= !after_capital || is_any(word.start[i], LOWER);
	}
	if (count_of(word, DIGITS) == 0)
		return !is_camel_case && changes * 5 >= word.length * 2;
	return changes >= 4 && count_of(word, UPPER) * 5 >= word.length;
}

static bool
is_value(const Reader *reader, Word word)
{
	Word last = reader->last;
	const char *gap = last.start + last.length;

	if (count_of(word, DIGITS) > 0)
		return !is_code(reader, word) && !names_error(word) &&
			   !is_listed(word, NAMES_WITH_DIGITS);
	if (word.length >= 6 && count_of(word, HEX) == word.length)
		return true;

	/* As in req_kfjdhs, or key_aFkQzb. */
	if (gap + 1 == word.start && *gap == '_')
		return is_listed(last, ID_PREFIXES) ||
			   (count_of(last, LOWER) == last.length && word.length >= 6 &&
				count_of(word, UPPER) > 1);

	/* As in request_id=kfjdhs. */
	return is_listed(last, " id requestid traceid ") && is_any(*gap, ":=") &&
		   word.start <= gap + 2;
}

static bool
is_uuid(const char *at)
{
	static const size_t lengths[] = {8, 4, 4, 4};

	for (size_t i = 0; i < lengthof(lengths); at += lengths[i++] + 1)
		if (strspn(at, HEX) != lengths[i] || at[lengths[i]] != '-')
			return false;
	return strspn(at, HEX) == 12;
}

/* The length of a value of several words that starts here, or 0. */
static size_t
compound_length(const char *at)
{
	Word token = {at, strspn(at, ALNUM "+-_")};
	const char *end = at + strspn(at, ALNUM "+-._");

	if (is_uuid(at))
		return 36;
	if (*end == '@' && is_any(end[1], ALNUM))
	{
		for (end += 1 + strspn(end + 1, ALNUM "-."); end[-1] == '.';)
			end--;
		return end - at;
	}

	/* A prefix is read as a word of its own. */
	return looks_random(token) && !is_any(at[strspn(at, LOWER)], "-_")
			   ? token.length
			   : 0;
}

static const char *
read_word(Reader *reader, const char *at)
{
	size_t compound = compound_length(at);
	Word word = {at, compound > 0 ? compound : strspn(at, ALNUM)};

	if (compound > 0 || is_value(reader, word))
		add_mark(reader);
	else
		appendBinaryStringInfo(&reader->pattern, at, (int) word.length);
	reader->last = word;
	at += word.length;

	/* The version of HTTP/1.1 must not hide the status that follows. */
	if (is_listed(word, " http ") && at[0] == '/' && is_any(at[1], DIGITS))
		at += 1 + strspn(at + 1, DIGITS ".");
	return at;
}

/* If a quotation starts here, returns its opening and closing marks. */
static const char *const *
quotes_at(const Reader *reader, const char *at)
{
	static const char *const quotes[][2] = {
		{"\"", "\""},
		{"'", "'"},
		{"`", "`"},
		{"\xe2\x80\x9c", "\xe2\x80\x9d"}, /* curly, double */
		{"\xe2\x80\x98", "\xe2\x80\x99"}, /* curly, single */
		{"\xe2\x80\x9e", "\xe2\x80\x9c"}, /* low, double */
		{"\xc2\xab", "\xc2\xbb"},		  /* guillemets */
		{"\xc2\xbb", "\xc2\xab"},
	};

	/* An apostrophe follows a letter, as does an inch mark a digit. */
	if (IS_HIGHBIT_SET(*at) ? GetDatabaseEncoding() != PG_UTF8
							: is_any(character_before(reader, at), ALNUM))
		return NULL;
	for (size_t i = 0; i < lengthof(quotes); i++)
		if (strncmp(at, quotes[i][0], strlen(quotes[i][0])) == 0)
			return quotes[i];
	return NULL;
}

/* NULL if the quotation is never closed. */
static const char *
closing_quote(const char *at, const char *quote, bool has_escapes)
{
	size_t length = strlen(quote);

	for (; *at != '\0'; at++)
		if (has_escapes && *at == '\\' && at[1] != '\0')
			at++;
		else if (strncmp(at, quote, length) == 0 &&
				 (length > 1 || !is_any(at[length], ALNUM)))
			return at;
	return NULL;
}

/* Is the text between these quotes a part of the fault, and not a value? */
static bool
is_name(const Reader *reader, const char *open, const char *close)
{
	const StringInfoData *pattern = &reader->pattern;
	int end = pattern->len;

	while (end > 0 && pattern->data[end - 1] == ' ')
		end--;
	if (reader->in_name || end == 0 || IS_HIGHBIT_SET(*open))
		return false;

	if (is_http_error(reader, open + 1))
		return true;

	/* In JSON, a key, and then the value of a key. */
	if (is_any(pattern->data[end - 1], "{,"))
		return *close != '\0' && close[1] == ':';
	if (end > 1 && pattern->data[end - 1] == ':' &&
		pattern->data[end - 2] == *open)
		return is_listed(reader->last, TELLING_KEYS);

	return reader->last.start + reader->last.length + 1 == open &&
		   is_listed(reader->last, BEFORE_NAME);
}

/* Returns NULL, having added nothing, if no quoted value starts here. */
static const char *
read_quotation(Reader *reader, const char *at)
{
	bool is_escaped = character_before(reader, at) == '\\';
	const char *const *quotes;
	const char *close;

	if (*at == reader->in_name && !is_escaped)
	{
		reader->in_name = '\0';
		return NULL;
	}
	if ((quotes = quotes_at(reader, at)) == NULL)
		return NULL;

	close = closing_quote(at + strlen(quotes[0]), quotes[1], !is_escaped);
	if (close == NULL && !reader->is_cut)
		return NULL;
	if (is_name(reader, at, close ? close : ""))
	{
		reader->in_name = *at;
		return NULL;
	}

	/* So that a list of quoted values is one mark too, the quotes go. */
	add_mark(reader);
	reader->last = (Word){at, 1};
	return close ? close + strlen(quotes[1]) : "";
}

/* The same for the values of a key, as the server words them, and for a URL's path. */
static const char *
read_unquoted(Reader *reader, const char *at)
{
	const char *end = NULL;

	if (strncmp(at, "://", 3) == 0)
	{
		reader->in_url = true;
		appendStringInfoString(&reader->pattern, "://");
		return at + 3;
	}

	if (strncmp(at, ")=(", 3) == 0)
	{
		appendStringInfoString(&reader->pattern, ")=(");
		end = at + strcspn(at + 1, ")") + 1;
	}
	else if (reader->in_url && is_any(*at, "/?"))
	{
		appendStringInfoChar(&reader->pattern, '/');
		end = at + strcspn(at, " \t\r\n\"')>");
	}
	reader->in_url &= is_any(*at, "-.:@_");
	if (end != NULL)
		add_mark(reader);
	return end;
}

static const char *
read_other(Reader *reader, const char *at)
{
	StringInfo pattern = &reader->pattern;
	bool is_sign = *at == '-' && is_any(at[1], DIGITS) &&
				   is_any(character_before(reader, at), " (:=[");

	if (!is_any(*at, " \t\r\n"))
	{
		if (!is_sign)
			appendStringInfoChar(pattern, *at);
	}
	else if (pattern->len > 0 && pattern->data[pattern->len - 1] != ' ')
		appendStringInfoChar(pattern, ' ');
	return at + 1;
}

/* The length of the whole characters among so many first bytes. */
static int
clip(const char *string, int length, int limit)
{
	int encoding = GetDatabaseEncoding();

	/* A database that knows no characters mostly holds UTF-8. */
	return pg_encoding_mbcliplen(encoding == PG_SQL_ASCII ? PG_UTF8 : encoding,
								 string, length, limit);
}

/* The message need not end in a zero.  The pattern is palloc'd, and does. */
char *
rq_error_pattern(const char *message, int length)
{
	int nread = length > RQ_MAX_ERROR_READ
					? clip(message, length, RQ_MAX_ERROR_READ)
					: length;
	char *copy = pnstrdup(message, nread);
	Reader reader = {.message = copy,
					 .is_cut = length > RQ_MAX_ERROR_READ,
					 .last = {copy, 0}};
	StringInfo pattern = &reader.pattern;
	const char *at = copy;

	initStringInfo(pattern);
	while (*at != '\0')
	{
		const char *next = is_any(*at, ALNUM) ? read_word(&reader, at)
											  : read_quotation(&reader, at);

		if (next == NULL)
			next = read_unquoted(&reader, at);
		at = next ? next : read_other(&reader, at);
	}
	pfree(copy);

	if (pattern->len > MAX_PATTERN)
		pattern->len = clip(pattern->data, pattern->len, MAX_PATTERN);
	while (pattern->len > 0 && pattern->data[pattern->len - 1] == ' ')
		pattern->len--;
	pattern->data[pattern->len] = '\0';
	return pattern->data;
}
