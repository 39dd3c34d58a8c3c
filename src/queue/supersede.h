/*
 * supersede.h
 *		Removing a job whose work a newer one has taken over.
 */
#ifndef RQ_SUPERSEDE_H
#define RQ_SUPERSEDE_H

#include "store/job.h"
#include "store/queues.h"

extern void rq_supersede(const RqQueue *queue, RqJob *job, int64 by);
extern int64 rq_superseded_by(int64 job_id);
extern void rq_supersede_after_run(const RqQueue *queue, RqJob *job);
extern bool rq_supersede_heads(const RqQueue *queue, const text *ordering_key);

#endif /* RQ_SUPERSEDE_H */
