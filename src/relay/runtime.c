/*
 * runtime.c
 *		Memory, threads, time, the log, and whether the relay is stopping.
 */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "route.h"

#define WARN_INTERVAL_MS 10000
#define BACKOFF_MIN_MS 100
#define BACKOFF_MAX_MS 5000

/* When the relay was told to stop, or 0. */
static _Atomic int64_t stop_time;

/* Whatever the relay holds is leased, so ending at once loses nothing. */
void
rq_die(const char *message)
{
	rq_log(NULL, "%s", message);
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

pthread_t
rq_thread_start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) != 0)
		rq_die("could not start a thread");
	return thread;
}

int64_t
rq_now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Writes one line, whatever characters a peer has put into the message. */
static void
write_line(const Route *route, const char *level, const char *format,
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
	(void) fprintf(stderr, "%s [%s] %s%s\n", stamp,
				   route != NULL ? route->name : PROGRAM, level, message);
}

void
rq_log(const Route *route, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	write_line(route, "", format, arguments);
	va_end(arguments);
}

/*
 * Logs trouble that tends to repeat.  A thread logs each format at most once in
 * WARN_INTERVAL_MS.
 */
void
rq_warn(const Route *route, const char *format, ...)
{
	static _Thread_local struct
	{
		const char *format;
		int64_t quiet_until;
	} recent[16];
	size_t i = 0;
	va_list arguments;

	while (i < lengthof(recent) - 1 && recent[i].format != NULL &&
		   recent[i].format != format)
		i++;
	if (rq_now_ms() < recent[i].quiet_until)
		return;
	recent[i].format = format;
	recent[i].quiet_until = rq_now_ms() + WARN_INTERVAL_MS;

	va_start(arguments, format);
	write_line(route, "warning: ", format, arguments);
	va_end(arguments);
}

void
rq_stop(void)
{
	stop_time = rq_now_ms();
}

bool
rq_stopping(void)
{
	return stop_time != 0;
}

bool
rq_drain_expired(const Route *route)
{
	return rq_stopping() && rq_now_ms() >= stop_time + route->drain_ms;
}

/*
 * Counts a failure and sleeps, the longer the more there have been.  A relay
 * that is stopping has little time left, so it sleeps for one step only.
 */
void
rq_back_off(int *failures)
{
	int64_t delay = MIN(BACKOFF_MIN_MS << *failures, BACKOFF_MAX_MS);
	int64_t until = rq_now_ms() + delay / 2 + random() % (delay / 2);

	if (delay < BACKOFF_MAX_MS)
		++*failures;
	do
		usleep(BACKOFF_MIN_MS / 2 * 1000);
	while (rq_now_ms() < until && !rq_stopping());
}
