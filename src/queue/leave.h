/*
 * leave.h
 *		How a job leaves the table of unfinished jobs.
 */
#ifndef RQ_LEAVE_H
#define RQ_LEAVE_H

#include "queue/wake.h"

extern void rq_leave(const RqQueue *queue, RqJob **jobs, int njobs,
					 RqOutcome outcome, Jsonb **results);
extern void rq_leave_unfinished(const RqQueue *queue, RqJob *job,
								RqOutcome outcome);
extern void rq_leave_unrecorded(const RqQueue *queue, RqJob *job,
								Jsonb *result);
extern void rq_leave_tell_waiters(RqJob *job, RqEnd end, Jsonb *result);
extern void rq_leave_with_queue(const RqQueue *queue);

extern void rq_leave_or_wake(RqWaiting waiting);
extern bool rq_leave_or_wake_now(RqWaiting waiting);

extern TimestampTz rq_leave_prune_time(const RqQueue *queue,
									   TimestampTz finished_at);

#endif /* RQ_LEAVE_H */
