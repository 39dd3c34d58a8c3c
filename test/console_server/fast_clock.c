/*
 * fast_clock.c
 *		Preloaded into the console, to set its steady clock forward.
 *
 * The clock is fast by as many seconds as the file named by RQ_FAST_CLOCK has
 * bytes.
 */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int
clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	const char *path = getenv("RQ_FAST_CLOCK");
	int status = (int) syscall(SYS_clock_gettime, clock_id, tp);
	struct stat file;

	if (clock_id == CLOCK_MONOTONIC && path != NULL && stat(path, &file) == 0)
		tp->tv_sec += file.st_size;
	return status;
}
