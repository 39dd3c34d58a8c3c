/*
 * steady_clock.h
 *		A clock for measuring how long things take.
 */
#ifndef RQ_STEADY_CLOCK_H
#define RQ_STEADY_CLOCK_H

#include <time.h>

#include "policy/states.h"

/*
 * Microseconds since some fixed moment.  Unlike GetCurrentTimestamp, this does
 * not jump when the system's time is set.
 */
static inline int64
rq_steady_clock(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * RQ_SECOND + now.tv_nsec / 1000;
}

#endif /* RQ_STEADY_CLOCK_H */
