/*
 * failing.h
 *		Whether most of a queue's latest attempts have failed.
 */
#ifndef RQ_FAILING_H
#define RQ_FAILING_H

#include "policy/states.h"

/* A queue's latest attempts.  All zeros is a queue that has had none. */
typedef struct RqAttempts
{
	double count;
	double failed;
	int64 done_in_a_row;
	int64 failed_at;
	int64 died_at;
	int64 well_at; /* the last time that enough were done in a row */
} RqAttempts;

/* So many attempts are remembered however old they are. */
#define RQ_FEWEST_ATTEMPTS 10

extern void rq_attempts_fade(RqAttempts *attempts, double factor);
extern void rq_attempts_add(RqAttempts *attempts, int64 done, int64 failed,
							int64 died, int64 now);
extern bool rq_attempts_mostly_failed(const RqAttempts *attempts);

#endif /* RQ_FAILING_H */
