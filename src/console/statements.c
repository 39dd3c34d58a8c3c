/*
 * statements.c
 *		The named statements that pages can ask for.
 *
 * They are read once, at the start, from the .sql files of one directory.  A
 * line "-- read: NAME" or "-- write: NAME" starts a statement, which runs to
 * the next such line.  $1 is the request's JSON object, and the one value that
 * the statement returns is the answer.
 */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "files.h"
#include "statements.h"

#define HEADING "^--[ \t]*(read|write):[ \t]*([a-z0-9_]+)[ \t\r]*$"

static Statement *statements;
static size_t statement_count;

const Statement *
rq_statement_find(const char *name)
{
	for (size_t i = 0; i < statement_count; i++)
		if (strcmp(statements[i].name, name) == 0)
			return &statements[i];
	return NULL;
}

/* Cuts the file's text into names and statements, in place, and keeps it. */
static void
load_file(const char *path, const regex_t *heading)
{
	char *text = rq_file_read_or_exit(path);
	regmatch_t match[3];

	while (regexec(heading, text, lengthof(match), match, 0) == 0)
	{
		char *end = text + match[0].rm_eo;
		Statement statement = {.name = text + match[2].rm_so,
							   .sql = *end == '\0' ? end : end + 1,
							   .writes = text[match[1].rm_so] == 'w'};

		text[match[0].rm_so] = '\0';
		text[match[2].rm_eo] = '\0';
		if (rq_statement_find(statement.name) != NULL)
		{
			rq_note("%s: there is already a statement \"%s\"", path,
					statement.name);
			exit(EX_CONFIG);
		}
		statements =
			rq_realloc(statements, (statement_count + 1) * sizeof(Statement));
		statements[statement_count++] = statement;
		text = (char *) statement.sql;
	}
}

static int
is_statement_file(const struct dirent *entry)
{
	return fnmatch("*.sql", entry->d_name, FNM_PERIOD) == 0;
}

void
rq_statements_load(const char *share)
{
	Buffer path = {0};
	regex_t heading;
	struct dirent **entries;
	int count;

	if (regcomp(&heading, HEADING, REG_EXTENDED | REG_NEWLINE) != 0)
		rq_die("out of memory");
	rq_buffer_printf(&path, "%s/statements", share);
	count = scandir(path.data, &entries, is_statement_file, alphasort);
	if (count < 0)
	{
		rq_note("could not read \"%s\": %s; --share names the directory "
				"that holds pages and statements",
				path.data, strerror(errno));
		exit(EX_CONFIG);
	}
	for (int i = 0; i < count; i++)
	{
		rq_buffer_reset(&path);
		rq_buffer_printf(&path, "%s/statements/%s", share, entries[i]->d_name);
		load_file(path.data, &heading);
		free(entries[i]);
	}
	free(entries);
	regfree(&heading);
	rq_buffer_free(&path);
}
