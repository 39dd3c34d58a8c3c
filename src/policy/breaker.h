/*
 * breaker.h
 *		A circuit breaker: stop trying while every job fails.
 */
#ifndef RQ_BREAKER_H
#define RQ_BREAKER_H

#include "policy/backoff.h"

/* A few jobs, by their ids.  It may seem to have one that it does not. */
typedef struct RqJobSet
{
	uint64 bits[4];
} RqJobSet;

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

	/* The different jobs that have failed in a row or, while it is open, been probes. */
	RqJobSet jobs;
	int njobs;
	int64 failing_since;

	/* The wait before the next probe, or the current step of recovery. */
	int64 began;
	int64 length;
	int number;
	int starts; /* that it has let through in this step of recovery */

	int64 last_probe; /* the job's id, or 0 */
	bool is_repeat;	  /* that job was also the probe before */
} RqBreaker;

extern void rq_job_set_add(RqJobSet *set, int64 job_id);
extern bool rq_job_set_has(const RqJobSet *set, int64 job_id);

extern void rq_breaker_forget_jobs(RqBreaker *breaker);
extern bool rq_breaker_count_failure(RqBreaker *breaker, int64 job_id,
									 int64 last_failed_by, int threshold,
									 int64 now);
extern void rq_breaker_wait(RqBreaker *breaker, int64 length, int64 now);
extern void rq_breaker_shorten_wait(RqBreaker *breaker,
									const RqBackoff *waits);
extern void rq_breaker_note_probe(RqBreaker *breaker, int64 job_id);
extern bool rq_breaker_succeeded(RqBreaker *breaker, int64 now);

extern int64 rq_breaker_next_start(const RqBreaker *breaker, int64 now);
extern int rq_breaker_take(RqBreaker *breaker, int wanted, int64 now);
extern void rq_breaker_refund(RqBreaker *breaker, int unused);

#endif /* RQ_BREAKER_H */
