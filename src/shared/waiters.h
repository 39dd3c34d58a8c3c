/*
 * waiters.h
 *		Consumers that sleep until a queue has a job for them.
 */
#ifndef RQ_WAITERS_H
#define RQ_WAITERS_H

#include "shared/queue_entry.h"

/* What a consumer learned from a look at one queue that found nothing. */
typedef struct RqWait
{
	RqQueueEntry *entry;
	RqQueueKey key;
	uint32 wakeups;	  /* the entry's, read before the look */
	TimestampTz next; /* when to look again, short of a wake-up */
} RqWait;

extern void rq_waiters_sleep(const RqWait *waits, int nwaits, int64 deadline);
extern void rq_waiters_leave(void);
extern void rq_waiters_abort(int level);

#endif /* RQ_WAITERS_H */
