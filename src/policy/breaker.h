/*
 * breaker.h
 *		A circuit breaker: stop trying while every job fails.
 */
#ifndef RQ_BREAKER_H
#define RQ_BREAKER_H

#include "policy/states.h"

#define RQ_BREAKER_REMEMBERED_JOBS 8

typedef enum RqBreakerState
{
	RQ_BREAKER_CLOSED,
	RQ_BREAKER_OPEN,
	RQ_BREAKER_RECOVERING /* closed, but still letting jobs start gradually */
} RqBreakerState;

/* All zeroes is a closed breaker that has seen no failure. */
typedef struct RqBreaker
{
	RqBreakerState state;

	/* While it is not open: the different jobs that have failed in a row. */
	int failures;
	int64 failing_since;
	uint32 failed_jobs[RQ_BREAKER_REMEMBERED_JOBS]; /* their ids' low bits */

	/* The wait before the next probe, or the current step of recovery. */
	int64 began;
	int64 length;
	int number;
	int starts; /* that it has let through in this step of recovery */

	int64 last_probe; /* the job's id, or 0 */
} RqBreaker;

extern bool rq_breaker_count_failure(RqBreaker *breaker, int64 job_id,
									 int64 last_failed_by, int threshold,
									 int64 now);
extern void rq_breaker_wait(RqBreaker *breaker, int64 length, int64 now);
extern bool rq_breaker_succeeded(RqBreaker *breaker, int64 now);

extern int64 rq_breaker_next_start(const RqBreaker *breaker, int64 now);
extern int rq_breaker_take(RqBreaker *breaker, int wanted, int64 now);
extern void rq_breaker_refund(RqBreaker *breaker, int unused);

#endif /* RQ_BREAKER_H */
