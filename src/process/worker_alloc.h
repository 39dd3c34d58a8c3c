/*
 * worker_alloc.h
 *		Sharing the pool out among groups of processes.
 */
#ifndef RQ_WORKER_ALLOC_H
#define RQ_WORKER_ALLOC_H

#include "shared/pool.h"

/* Each pass of the launcher calls rq_groups_count_slots, and then these. */
extern TimestampTz rq_worker_alloc_need(RqGroupKey id, int reserved_workers,
										TimestampTz at, TimestampTz now);
extern void rq_worker_alloc_finish(int reserved_workers, TimestampTz now);

extern bool rq_worker_alloc_is_failing(RqGroupKey id, int reserved_workers);

#endif /* RQ_WORKER_ALLOC_H */
