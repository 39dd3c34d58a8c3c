/*
 * unique_wait.h
 *		Jobs that wait for the running job of their unique key.
 */
#ifndef RQ_UNIQUE_WAIT_H
#define RQ_UNIQUE_WAIT_H

#include "store/job.h"
#include "store/queues.h"

extern bool rq_unique_is_running(const RqJob *job);
extern int64 rq_unique_blocker(const RqQueue *queue, const RqJob *job);

extern void rq_unique_set_aside(const RqQueue *queue, RqJob *job);
extern void rq_unique_lease_ended(const RqQueue *queue, const RqJob *job);
extern bool rq_unique_review(const RqQueue *queue, const text *key);

#endif /* RQ_UNIQUE_WAIT_H */
