/*
 * yield.h
 *		Leaving the CPUs and the WAL to the application.
 */
#ifndef RQ_YIELD_H
#define RQ_YIELD_H

#include "shared/queue_entry.h"

extern void rq_yield_start(void);
extern void rq_yield_before_work(void);
extern void rq_yield_after_work(RqQueueEntry *entry);
extern void rq_yield_before_sleep(void);
extern void rq_yield_reconsider(void);
extern TimestampTz rq_yield_postpone(const RqQueueEntry *entry,
									 TimestampTz due);

#endif /* RQ_YIELD_H */
