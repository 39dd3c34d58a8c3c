/*
 * walk.h
 *		Deciding what to do with each job that a claim meets.
 */
#ifndef RQ_WALK_H
#define RQ_WALK_H

#include "policy/breaker.h"
#include "queue/claim.h"
#include "queue/lane.h"

/* The state of one claim. */
typedef struct RqWalk
{
	RqClaim *claim;
	const RqExecProperties *exec; /* of its mode */
	RqOrder order;
	int passed;
	RqJob *casualty; /* taken because it killed a worker */
	int calls;		 /* that a jsonb[] handler needs for its jobs, less one */
	bool is_full;	 /* it has as many of those as it may */

	const RqJobSet
		*avoided; /* jobs to pass over if they have failed; or NULL */
	bool has_avoided;
} RqWalk;

/* How the walk of one lane ended. */
typedef struct RqWalked
{
	RqPosition
		front; /* the first job that it has not considered, or stopped at */
	RqPosition left; /* the first that it did not take */
	bool stopped;
} RqWalked;

extern void rq_walk_consider(RqWalk *walk, RqJob *job);
extern RqWalked rq_walk_lane(RqWalk *walk, RqLaneScan *lane, int until);
extern bool rq_walk_is_over(const RqWalk *walk);

#endif /* RQ_WALK_H */
