/*
 * unique.h
 *		One job at a time for each unique key.
 */
#ifndef RQ_UNIQUE_H
#define RQ_UNIQUE_H

#include "store/job.h"
#include "store/queues.h"

/* The jobs that hold a key; either may be NULL. */
typedef struct RqKeyHolders
{
	RqJob *waiting;
	RqJob *running; /* or otherwise held by a transaction */
} RqKeyHolders;

extern RqKeyHolders rq_unique_lock(const RqQueue *queue, const text *key);
extern void rq_unique_unlock(const RqQueue *queue, const text *key);

extern bool rq_unique_admit(const RqQueue *queue, RqJob *job, RqJob **claimed,
							int nclaimed);
extern int64 rq_unique_blocker(const RqQueue *queue, const RqJob *job);

#endif /* RQ_UNIQUE_H */
