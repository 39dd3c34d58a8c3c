/*
 * files.c
 *		Reading files, and serving the pages.
 *
 * The pages are the same for everyone and hold no data, so they need no
 * sign-in.  Symbolic links are followed: that is how the pages reach the few
 * libraries of the system that they use.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>

#include "files.h"

#define PATH_CHARACTERS                                                       \
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-/"

static const char *const media_types[][2] = {
	{".css", "text/css; charset=utf-8"},
	{".html", "text/html; charset=utf-8"},
	{".ico", "image/x-icon"},
	{".js", "text/javascript; charset=utf-8"},
	{".json", JSON_TYPE},
	{".mjs", "text/javascript; charset=utf-8"},
	{".png", "image/png"},
	{".svg", "image/svg+xml"},
	{".woff2", "font/woff2"}};

/* Makes the buffer the file's contents, or returns false with errno set. */
static bool
read_file(const char *path, Buffer *contents)
{
	FILE *file = fopen(path, "rbe");
	char block[BUFSIZ];
	size_t length;
	bool whole;

	if (file == NULL)
		return false;
	rq_buffer_reset(contents);
	while ((length = fread(block, 1, sizeof(block), file)) > 0)
		rq_buffer_add(contents, block, length);
	whole = !ferror(file);
	(void) fclose(file);
	return whole;
}

char *
rq_file_read_or_exit(const char *path)
{
	Buffer contents = {0};

	if (!read_file(path, &contents))
	{
		rq_note("could not read \"%s\": %s", path, strerror(errno));
		exit(EX_CONFIG);
	}
	return contents.data;
}

/* The type of the page at that path, or NULL if no page can have the path. */
static const char *
media_type(const char *path)
{
	const char *suffix = strrchr(path, '.');

	/* No part may start with a dot, which rules out "..". */
	if (path[0] != '/' || suffix == NULL || strstr(path, "/.") != NULL ||
		path[strspn(path, PATH_CHARACTERS)] != '\0')
		return NULL;
	for (size_t i = 0; i < lengthof(media_types); i++)
		if (strcmp(suffix, media_types[i][0]) == 0)
			return media_types[i][1];
	return NULL;
}

/* Returns false if there is no such page. */
bool
rq_file_serve(const char *share, const char *path, Reply *reply)
{
	Buffer name = {0};
	bool found;

	if (strcmp(path, "/") == 0)
		path = "/index.html";
	rq_reply_start(reply, MHD_HTTP_OK, media_type(path));
	if (reply->type == NULL)
		return false;
	rq_buffer_printf(&name, "%s/pages%s", share, path);
	found = read_file(name.data, &reply->body);
	rq_buffer_free(&name);
	return found;
}
