/*
 * claim.h
 *		Choosing and taking the jobs that run next.
 */
#ifndef RQ_CLAIM_H
#define RQ_CLAIM_H

#include "utils/hsearch.h"

#include "queue/order.h"

typedef enum RqClaimer
{
	RQ_BY_WORKER,
	RQ_BY_CONSUMER,
	RQ_BY_SESSION /* dispatch and try_now */
} RqClaimer;

typedef struct RqClaim
{
	/* The caller sets these. */
	const RqQueue *queue;
	RqClaimer claimer;
	RqAdmissionKind kind;
	RqHold hold;
	TimestampTz horizon;
	int64 min_priority; /* leave lower ones, once there is something to run */
	bool sharing;		/* the jobs are quick, and commit within moments */
	bool read_only;		/* write nothing, unless there is something to run */

	/* These stand in for the marks if the claimer is a session. */
	RqPosition cursors[RQ_PRIORITIES];
	int64 last_id;	 /* later jobs are passed over */
	HTAB *attempted; /* and so are those whose ids are in here */

	/* The outcome. */
	RqJob **jobs;
	int njobs;
	RqAdmission admission;
	int chores;					/* jobs that were parked, expired and so on */
	bool more;					/* it stopped early, and is worth repeating */
	bool blocked;				/* a due job had to be left for a moment */
	bool needs_own_transaction; /* the next job will not share */
	TimestampTz next_due;		/* of the jobs that it did not come to */
} RqClaim;

extern bool rq_claim_is_open(const RqQueue *queue, TimestampTz now);
extern int rq_claim(RqClaim *claim, int wanted);
extern bool rq_claim_job(RqClaim *claim, RqJob *job);

#endif /* RQ_CLAIM_H */
