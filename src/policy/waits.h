/*
 * waits.h
 *		What the end of one job means for another that waits for it.
 *
 * The job that waits is the "waiter", and the other its "predecessor".  The
 * numbers of the first three enums are stored.
 */
#ifndef RQ_WAITS_H
#define RQ_WAITS_H

#include "policy/states.h"

/* How a predecessor ended.  Only a dead one can come back. */
typedef enum RqEnd
{
	RQ_END_DONE = RQ_DONE,
	RQ_END_CANCELLED = RQ_CANCELLED,
	RQ_END_EXPIRED = RQ_EXPIRED,
	RQ_END_PURGED,
	RQ_END_DEAD
} RqEnd;

typedef enum RqIfFailed
{
	RQ_IF_FAILED_WAIT,
	RQ_IF_FAILED_CANCEL,
	RQ_IF_FAILED_RUN
} RqIfFailed;

typedef enum RqWokenBy
{
	RQ_NOT_WOKEN,
	RQ_WOKEN_BY_JOBS,
	RQ_WOKEN_BY_SIGNAL,
	RQ_WOKEN_BY_TIMEOUT
} RqWokenBy;

typedef enum RqEffect
{
	RQ_HOLDS_WAITER,
	RQ_FREES_WAITER, /* as far as this predecessor goes */
	RQ_CANCELS_WAITER
} RqEffect;

static inline RqEffect
rq_effect_of(RqEnd end, RqIfFailed if_failed)
{
	if (end == RQ_END_DONE || if_failed == RQ_IF_FAILED_RUN)
		return RQ_FREES_WAITER;
	return end == RQ_END_DEAD && if_failed == RQ_IF_FAILED_WAIT
			   ? RQ_HOLDS_WAITER
			   : RQ_CANCELS_WAITER;
}

static inline const char *
rq_end_name(RqEnd end)
{
	static const char *const names[] = {"done", "cancelled", "expired",
										"purged", "dead"};

	return names[end];
}

/* NULL for a job that has not waited. */
static inline const char *
rq_woken_by_name(RqWokenBy cause)
{
	static const char *const names[] = {NULL, "jobs", "signal", "timeout"};

	return names[cause];
}

/* The jobs that one is to wait for. */
typedef struct RqAfter
{
	const int64 *ids; /* ascending and distinct; NULL if it is not to wait */
	int count;
	RqIfFailed if_failed;
} RqAfter;

#endif /* RQ_WAITS_H */
