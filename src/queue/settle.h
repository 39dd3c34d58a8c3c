/*
 * settle.h
 *		What becomes of a taken job.
 */
#ifndef RQ_SETTLE_H
#define RQ_SETTLE_H

#include "handler/run.h"

extern int rq_settle_max_attempts(const RqQueue *queue, const RqJob *job);
extern bool rq_settle_would_retry(const RqQueue *queue,
								  const RqFailure *failure);
extern bool rq_settle_would_die(const RqQueue *queue, const RqJob *job,
								const RqFailure *failure);

extern void rq_settle_finish(const RqQueue *queue, RqJob **jobs, int njobs,
							 RqOutcome outcome, Jsonb **results);
extern void rq_settle_discard(const RqQueue *queue, RqJob *job);
extern void rq_settle_expired(const RqQueue *queue, RqJob *job);
extern void rq_settle_later(const RqQueue *queue, RqJob *job, int64 delay);
extern void rq_settle_unstarted(const RqQueue *queue, RqJob *job);
extern void rq_settle_suspend(const RqQueue *queue, RqJob *job,
							  TimestampTz timeout_at);
extern void rq_settle_failure(const RqQueue *queue, RqJob *job,
							  const RqFailure *failure);
extern void rq_settle_pause(const RqQueue *queue, const RqJob *job,
							const RqFailure *failure);
extern bool rq_settle_requests(const RqQueue *queue, RqJob *job,
							   List *requests);

#endif /* RQ_SETTLE_H */
