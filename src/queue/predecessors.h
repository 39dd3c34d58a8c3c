/*
 * predecessors.h
 *		Making a job wait for others.
 */
#ifndef RQ_PREDECESSORS_H
#define RQ_PREDECESSORS_H

#include "queue/wake.h"
#include "store/edges.h"

/* A job as one who would wait for it finds it. */
typedef struct RqAwaited
{
	RqJob *job;	   /* its last row */
	bool in_table; /* unfinished or dead */
	bool has_ended;
	RqEnded ended;
} RqAwaited;

extern bool rq_awaited_find(RqScan *by_id, int64 id, RqAwaited *awaited);
extern bool rq_awaited_allows(const RqJob *job, RqPrivilege privilege);
extern void rq_awaited_check(const RqJob *job, RqPrivilege privilege);

extern RqWaiting rq_predecessors_add(const RqJob *waiter,
									 const RqAfter *after);

#endif /* RQ_PREDECESSORS_H */
