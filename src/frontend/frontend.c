/*
 * frontend.c
 *		Memory, time and the log of a client program.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>

#include "frontend.h"

const char *rq_progname;

/* The programs keep no state of their own, so ending at once loses nothing. */
void
rq_die(const char *message)
{
	rq_note("%s", message);
	_exit(EXIT_FAILURE);
}

void *
rq_realloc(void *memory, size_t size)
{
	memory = realloc(memory, MAX(size, 1));
	if (memory == NULL)
		rq_die("out of memory");
	return memory;
}

/* Returns zeroed memory. */
void *
rq_alloc(size_t size)
{
	return memset(rq_realloc(NULL, size), 0, size);
}

char *
rq_strdup(const char *text)
{
	size_t size = strlen(text) + 1;

	return memcpy(rq_realloc(NULL, size), text, size);
}

int64_t
rq_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Writes one line, whatever characters a peer has put into the message. */
void
rq_vlog(const char *source, const char *level, const char *format,
		va_list arguments)
{
	char message[1024];
	char stamp[32];
	time_t now = time(NULL);
	struct tm fields;

	(void) vsnprintf(message, sizeof(message), format, arguments);
	for (char *c = message; *c != '\0'; c++)
		if ((unsigned char) *c < ' ')
			*c = ' ';
	(void) strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&now, &fields));
	(void) fprintf(stderr, "%s [%s] %s%s\n", stamp, source, level, message);
}

/* Logs a line about the program as a whole. */
void
rq_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rq_vlog(rq_progname, "", format, arguments);
	va_end(arguments);
}

/* Returns the exit status.  cause is NULL if getopt has already named it. */
int
rq_refuse_usage(const char *cause)
{
	if (cause != NULL)
		(void) fprintf(stderr, "%s: %s\n", rq_progname, cause);
	(void) fprintf(stderr, "Try \"%s --help\".\n", rq_progname);
	return EX_USAGE;
}
