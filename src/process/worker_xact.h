/*
 * worker_xact.h
 *		One transaction of a worker, on one queue.
 */
#ifndef RQ_WORKER_XACT_H
#define RQ_WORKER_XACT_H

#include "shared/queue_entry.h"

typedef struct RqWorkerXact
{
	RqQueueEntry *entry;
	RqQueueKey key;
	RqQueueEntry *runner_up; /* another queue that is due, if any */
	int64 min_priority;		 /* that one's */

	bool blocked; /* it got nowhere, and should not try again at once */
} RqWorkerXact;

extern void rq_worker_xact_run(RqWorkerXact *xact);

#endif /* RQ_WORKER_XACT_H */
