/*
 * runtime.c
 *		Threads, the log, backing off, and whether the relay is stopping.
 */
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "route.h"

#define WARN_INTERVAL_MS 10000
#define BACKOFF_MIN_MS 100
#define BACKOFF_MAX_MS 5000

/* When the relay was told to stop, or 0. */
static _Atomic int64_t stop_time;

pthread_t
rq_thread_start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, argument) != 0)
		rq_die("could not start a thread");
	return thread;
}

void
rq_condition_init(pthread_cond_t *condition)
{
	pthread_condattr_t monotonic;

	pthread_condattr_init(&monotonic);
	pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
	pthread_cond_init(condition, &monotonic);
	pthread_condattr_destroy(&monotonic);
}

void
rq_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock,
				  int timeout_ms)
{
	int64_t until = rq_now_ms() + timeout_ms;
	struct timespec time = {until / 1000, until % 1000 * 1000000};

	pthread_cond_timedwait(condition, lock, &time);
}

void
rq_log(const Route *route, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	rq_vlog(route != NULL ? route->name : PROGRAM, "", format, arguments);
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
	rq_vlog(route != NULL ? route->name : PROGRAM, "warning: ", format,
			arguments);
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

/* Counts a failure, and returns a wait that grows with their number. */
int64_t
rq_next_back_off(int *failures)
{
	int64_t delay = MIN(BACKOFF_MIN_MS << *failures, BACKOFF_MAX_MS);

	if (delay < BACKOFF_MAX_MS)
		++*failures;
	return delay / 2 + random() % (delay / 2);
}

/*
 * Counts a failure and sleeps.  A relay that is stopping has little time left,
 * so it sleeps for one step only.
 */
void
rq_back_off(int *failures)
{
	int64_t until = rq_now_ms() + rq_next_back_off(failures);

	do
		usleep(BACKOFF_MIN_MS / 2 * 1000);
	while (rq_now_ms() < until && !rq_stopping());
}
