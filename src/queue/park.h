/*
 * park.h
 *		Keeping a job that waits for another out of the claims' way.
 */
#ifndef RQ_PARK_H
#define RQ_PARK_H

#include "store/job.h"
#include "store/queues.h"

/* How a job stands with the others of one of its keys. */
typedef enum RqTurn
{
	RQ_TURN_NOW,
	RQ_TURN_BEHIND,	   /* a job that stays put until someone removes it */
	RQ_TURN_UNSETTLED, /* another transaction is at work on the key */
	RQ_TURN_NEXT	   /* behind a job that this claim has taken */
} RqTurn;

extern void rq_park(const RqQueue *queue, RqJob *job, RqParkReason reason);
extern void rq_park_confirm(const RqQueue *queue, RqJob *job, RqState was,
							RqTurn turn);
extern bool rq_unpark(const RqQueue *queue, RqJob *job);
extern void rq_park_review_later(const RqQueue *queue, RqParkReason reason,
								 const text *key);

extern RqParkReason rq_park_reason(const RqJob *job);
extern bool rq_is_parked_for(const RqJob *job, RqParkReason reason);
extern text *rq_park_key(const RqJob *job);

#endif /* RQ_PARK_H */
