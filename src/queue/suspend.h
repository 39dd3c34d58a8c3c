/*
 * suspend.h
 *		Ending one step of a job's work, and signalling the next.
 */
#ifndef RQ_SUSPEND_H
#define RQ_SUSPEND_H

#include "handler/step.h"

extern void rq_suspend_prepare(RqJob *job, const RqAfter *after,
							   const RqSuspension *suspension);
extern void rq_suspend(const RqQueue *queue, RqJob *job,
					   const RqSuspension *suspension);
extern bool rq_suspend_end_step(const RqRun *run);
extern int rq_signal(const RqQueue *queue, const text *key, const text *name,
					 Jsonb *payload);

#endif /* RQ_SUSPEND_H */
