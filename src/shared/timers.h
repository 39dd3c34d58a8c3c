/*
 * timers.h
 *		When the keeper next has to maintain a queue.
 */
#ifndef RQ_TIMERS_H
#define RQ_TIMERS_H

#include "shared/queue_entry.h"

/* The timers of one queue, while the keeper acts on them. */
typedef struct RqTimers
{
	RqQueueKey key;
	bool expired[RQ_TIMERS];
	TimestampTz next[RQ_TIMERS];
} RqTimers;

extern bool rq_timers_take(RqQueueEntry *entry, TimestampTz now,
						   RqTimers *timers);
extern void rq_timers_restart(RqQueueEntry *entry, const RqTimers *timers);

extern TimestampTz rq_timers_pruned_to(RqQueueEntry *entry);
extern void rq_timers_set_pruned_to(RqQueueEntry *entry, TimestampTz to);

#endif /* RQ_TIMERS_H */
