/*
 * slow_clock.c
 *		Preloaded into a test server, to set its time of day back.
 *
 * The clock is slow by as many seconds as the file named by RQ_SLOW_CLOCK has
 * bytes.  Reading that takes one system call and no lock, so unlike libfaketime
 * this is safe in the server's signal handlers.
 */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

int
gettimeofday(struct timeval *restrict tv, void *restrict tz)
{
	const char *path = getenv("RQ_SLOW_CLOCK");
	struct timespec now;
	struct stat file;

	clock_gettime(CLOCK_REALTIME, &now);
	if (path != NULL && stat(path, &file) == 0)
		now.tv_sec -= file.st_size;
	*tv = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
	return 0;
}
