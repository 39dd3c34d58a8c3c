/*
 * priority.h
 *		Which lane goes next.
 */
#ifndef RQ_PRIORITY_H
#define RQ_PRIORITY_H

#include "policy/states.h"

typedef struct RqChoice
{
	int lane;		/* -1 if nothing is due */
	int64 priority; /* with aging */
	int due_lanes;
} RqChoice;

extern RqChoice rq_priority_choose(const RqPosition *fronts, int64 aging,
								   int64 now);
extern int rq_priority_run_length(RqChoice choice, int64 aging,
								  RqPosition front);

#endif /* RQ_PRIORITY_H */
