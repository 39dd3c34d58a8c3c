/*
 * claim.h
 *		Choosing and taking the jobs that run next.
 */
#ifndef RQ_CLAIM_H
#define RQ_CLAIM_H

#include "utils/hsearch.h"

#include "policy/exec_mode.h"
#include "queue/order.h"

typedef struct RqClaim
{
	/* The caller sets these. */
	const RqQueue *queue;
	RqExecMode mode;
	TimestampTz horizon; /* jobs that are due by then */
	int64 min_priority;	 /* leave lower ones, once there is something to run */

	/*
	 * Under dispatch these stand in for the lanes' marks.  Its jobs may be
	 * uncommitted, or not really due yet, so it must not move those.
	 */
	RqPosition cursors[RQ_PRIORITIES];
	struct RqDispatchRotation *rotation; /* has those of the tenants */
	int64 last_id;						 /* later jobs are passed over */
	HTAB *attempted; /* and so are those whose ids are in here */

	/* The outcome. */
	RqJob **jobs;
	int njobs;
	RqAdmission admission;
	List *slices; /* an RqSlice for each part that a tenant has in it */
	int diverted; /* jobs that were parked, expired and so on */
	bool more;	  /* it stopped early, and is worth repeating */
	bool blocked; /* a due job had to be left for a moment */
	bool needs_own_transaction; /* the next job will not share */
	TimestampTz next_due;		/* of the jobs that it did not come to */
} RqClaim;

extern int rq_claim(RqClaim *claim, int wanted);
extern bool rq_claim_job(RqClaim *claim, RqJob *job);
extern void rq_claim_started(const RqClaim *claim, int started);
extern void rq_claim_rewind(RqClaim *claim);
extern int64 rq_claim_next_priority(const RqClaim *claim);

#endif /* RQ_CLAIM_H */
