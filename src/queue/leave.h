/*
 * leave.h
 *		How a job leaves the table of unfinished jobs.
 */
#ifndef RQ_LEAVE_H
#define RQ_LEAVE_H

#include "store/job.h"
#include "store/queues.h"

extern void rq_leave(const RqQueue *queue, RqJob **jobs, int njobs,
					 RqOutcome outcome, Jsonb **results);
extern void rq_leave_unfinished(const RqQueue *queue, RqJob *job,
								RqOutcome outcome);

extern TimestampTz rq_leave_prune_time(const RqQueue *queue,
									   TimestampTz finished_at);

#endif /* RQ_LEAVE_H */
