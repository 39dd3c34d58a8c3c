/*
 * wake.h
 *		Deciding whether a job has waited long enough, and waking it.
 */
#ifndef RQ_WAKE_H
#define RQ_WAKE_H

#include "store/job.h"
#include "store/queues.h"

/* A job to be looked at. */
typedef struct RqWaiting
{
	int64 job_id;
	int32 queue_id;
	int64 failed_id; /* a predecessor whose end may cancel it, or 0 */
} RqWaiting;

static inline List *
rq_waiting_append(List *list, RqWaiting waiting)
{
	return lappend(list,
				   memcpy(palloc(sizeof(waiting)), &waiting, sizeof(waiting)));
}

/* A job that has been taken, and is for the caller to cancel. */
typedef struct RqStranded
{
	const RqQueue *queue;
	RqJob *job; /* NULL if there is none */
} RqStranded;

extern bool rq_wake_try(RqWaiting waiting, RqStranded *stranded);
extern bool rq_wake_is_held_beyond(int64 job_id, int64 after_id);
extern bool rq_wake_timed_out(const RqJobForm *form);
extern void rq_wake_review_later(RqWaiting waiting);
extern RqWaiting rq_wake_read_review(int32 queue_id, const text *key);

#endif /* RQ_WAKE_H */
