/*
 * config.c
 *		Reads the configuration file into sections of settings.
 *
 * inih does the parsing.  It gets its lines from here, since it would neither
 * tell their numbers nor notice an overlong one, and would take an indented
 * setting for the rest of the one before.
 *
 * Any value may be a secret, so no message repeats one.  What is read here
 * lives as long as the process.
 */
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sysexits.h>

#include <ini.h>

#include "frontend/buffer.h"
#include "relay.h"
#include "config.h"

#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define NO_BREAK_SPACE "\xC2\xA0"
#define MAX_LINE 16384

/* Debian's inih lets a program raise its limit on lines; other builds do not. */
extern int ini_max_line __attribute__((weak)); /* NOLINT(*-redundant-*) */

typedef struct Reader
{
	FILE *file;
	Setting place; /* the path and the current line */
	Section *first;
	Section *last;
} Reader;

void
rq_config_refuse(const Setting *setting, const char *format, ...)
{
	char cause[1024];
	va_list arguments;

	va_start(arguments, format);
	(void) vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	if (setting->line > 0)
		(void) fprintf(stderr, PROGRAM ": %s:%d: %s\n", setting->path,
					   setting->line, cause);
	else
		(void) fprintf(stderr, PROGRAM ": %s: %s\n", setting->path, cause);
	exit(EX_CONFIG);
}

static int
fold(char c)
{
	return c == '-' || c == ' ' ? '_' : tolower((unsigned char) c);
}

/* Names match in any letter case, and with "-" or " " for "_". */
bool
rq_config_same_name(const char *a, const char *b)
{
	while (*a != '\0' && fold(*a) == fold(*b))
	{
		a++;
		b++;
	}
	return *a == *b;
}

const Setting *
rq_config_find(const Section *section, const char *name)
{
	const Setting *setting = section != NULL ? section->settings : NULL;

	while (setting != NULL && !rq_config_same_name(setting->name, name))
		setting = setting->next;
	return setting;
}

static char *
trim(char *text)
{
	char *end = strchr(text, '\0');

	while (end > text && strchr(BLANKS, end[-1]) != NULL)
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

/* inih does not report a section without settings, so headings are read here. */
static void
add_section(Reader *reader, char *line)
{
	char *end = strchr(line, ']');
	Section *section;

	if (end == NULL || strchr(";#", *trim(end + 1)) == NULL)
		rq_config_refuse(&reader->place,
						 "a heading must be [name], on a line of its own");
	*end = '\0';
	line = trim(line + 1);
	if (*line == '\0')
		rq_config_refuse(&reader->place, "the heading has no name");
	for (section = reader->first; section != NULL; section = section->next)
		if (rq_config_same_name(section->heading.name, line))
			rq_config_refuse(&reader->place, "[%s] is already on line %d",
							 line, section->heading.line);

	section = rq_alloc(sizeof(Section));
	section->heading = reader->place;
	section->heading.name = rq_strdup(line);
	*(reader->last != NULL ? &reader->last->next : &reader->first) = section;
	reader->last = section;
}

/* Reads a line that ends in LF, CRLF or CR, for inih. */
static char *
read_line(char *line, int size, void *argument)
{
	Reader *reader = argument;
	int length = 0;
	char *start = line;
	int c;

	reader->place.line++;
	while ((c = getc(reader->file)) != EOF && c != '\n' && c != '\r')
	{
		if (c == '\0')
			rq_config_refuse(&reader->place,
							 "the file holds NUL bytes, as UTF-16 does; "
							 "save it as UTF-8");
		if (length >= size - 3)
			rq_config_refuse(&reader->place, "the line is over %d bytes long",
							 length);
		line[length++] = (char) c;
	}
	if (c == EOF && length == 0)
		return NULL;
	if (c == '\r' && (c = getc(reader->file)) != '\n')
		(void) ungetc(c, reader->file);
	line[length] = '\0';

	/* Text that is pasted from a web page can have no-break spaces. */
	for (char *space; (space = strstr(line, NO_BREAK_SPACE)) != NULL;)
	{
		memmove(space, space + 1, strlen(space));
		*space = ' ';
	}
	if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		start += strlen(BYTE_ORDER_MARK);
	start = trim(start);
	if (*start == '[')
	{
		add_section(reader, start);
		*start = '\0';
	}
	return memmove(line, start, strlen(start) + 1);
}

/* Strips the quotes around a value, and a "#" comment after it. */
static char *
unquote(const Setting *setting, char *value)
{
	char *end;

	if (*value != '"' && *value != '\'')
	{
		for (end = value; (end = strchr(end, '#')) != NULL; end++)
			if (end > value && isblank((unsigned char) end[-1]))
			{
				*end = '\0';
				break;
			}
		return trim(value);
	}
	end = strchr(value + 1, *value);
	if (end == NULL || strchr(";#", *trim(end + 1)) == NULL)
		rq_config_refuse(setting,
						 "the value of %s opens a quote, and must end with it "
						 "(\" ;\" starts a comment even there)",
						 setting->name);
	*end = '\0';
	return value + 1;
}

/* Fills in each ${NAME} from the environment.  $${ stands for ${ itself. */
static char *
expand(const Setting *setting, char *value)
{
	Buffer result = {0};
	char *start;

	while ((start = strstr(value, "${")) != NULL)
	{
		char *end = start + 2;
		const char *content;

		rq_buffer_add(&result, value, (size_t) (start - value));
		if (start > value && start[-1] == '$')
		{
			value = start + 1;
			continue;
		}
		while (isalnum((unsigned char) *end) || *end == '_')
			end++;
		if (*end != '}')
			rq_config_refuse(
				setting, "\"${\" must be followed by a variable's name and "
						 "\"}\"; write \"$${\" for the characters");
		*end = '\0';
		content = getenv(start + 2);
		if (content == NULL || *content == '\0')
			rq_config_refuse(setting,
							 "the environment variable %s is unset or empty",
							 start + 2);
		rq_buffer_add_string(&result, content);
		value = end + 1;
	}
	rq_buffer_add_string(&result, value);
	return result.data;
}

static int
add_setting(void *argument, const char *heading, const char *name,
			const char *value)
{
	Reader *reader = argument;
	const Setting *earlier = rq_config_find(reader->last, name);
	Setting *setting;
	Setting **link;
	char *copy;

	(void) heading;

	/* Such a name may be the start of a URL or of a secret: do not repeat it. */
	if (*name == '\0' || strpbrk(name, "/@\"'") != NULL ||
		strstr(name, "whsec_") != NULL)
		return false;
	if (reader->last == NULL)
		rq_config_refuse(&reader->place,
						 "%s needs a heading above it: [defaults], or a "
						 "route's [name]",
						 name);
	if (earlier != NULL)
		rq_config_refuse(&reader->place, "%s is already set on line %d", name,
						 earlier->line);

	setting = rq_alloc(sizeof(Setting));
	*setting = reader->place;
	setting->name = rq_strdup(name);
	copy = rq_strdup(value);
	setting->value = expand(setting, unquote(setting, copy));
	free(copy);
	if (*setting->value == '\0')
		rq_config_refuse(setting, "%s has no value", name);

	for (link = &reader->last->settings; *link != NULL; link = &(*link)->next)
		continue;
	*link = setting;
	return true;
}

/* Returns the sections of a file, or ends the process with the cause. */
Section *
rq_config_read(const char *path)
{
	Reader reader = {.file = fopen(path, "re"), .place.path = path};
	int bad_line = 0;

	if (&ini_max_line != NULL)
		ini_max_line = MAX_LINE;
	if (reader.file != NULL)
		bad_line = ini_parse_stream(read_line, &reader, add_setting, &reader);
	reader.place.line = bad_line;
	if (reader.file == NULL || ferror(reader.file))
		rq_config_refuse(&reader.place, "%s", strerror(errno));
	if (bad_line != 0)
		rq_config_refuse(&reader.place,
						 "expected name = value, a [heading] or a ; comment");
	(void) fclose(reader.file);
	return reader.first;
}

/* Reads a whole number with one of the units.  Returns -1 if it is not that. */
int64_t
rq_config_number(const char *text, const Unit *units)
{
	char *rest;
	long long number = strtoll(text, &rest, 10);

	if (rest == text || number < 0 || number > INT32_MAX)
		return -1;
	rest += strspn(rest, BLANKS);
	for (const Unit *unit = units; unit->name != NULL; unit++)
		if (strcasecmp(rest, unit->name) == 0)
			return number * unit->factor;
	return number == 0 && *rest == '\0' ? 0 : -1;
}

/* Cuts the next word off a list with commas or spaces; NULL at its end. */
char *
rq_config_next_word(char **list)
{
	char *word;

	do
		word = strsep(list, "," BLANKS);
	while (word != NULL && *word == '\0');
	return word;
}
