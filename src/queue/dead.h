/*
 * dead.h
 *		Jobs that are out of attempts.
 */
#ifndef RQ_DEAD_H
#define RQ_DEAD_H

#include "handler/run.h"

extern void rq_dead_bury(const RqQueue *queue, RqJob *job,
						 const RqFailure *failure, TimestampTz now);
extern int64 rq_dead_redrive(const RqQueue *queue, RqJob *job, Jsonb *payload,
							 TimestampTz run_at, const char *reason);
extern void rq_dead_redrive_many(const RqQueue *queue, RqJob **jobs, int njobs,
								 const char *reason);
extern void rq_dead_reconsider(const RqQueue *queue);

#endif /* RQ_DEAD_H */
