/*
 * pool_process.h
 *		The life that workers and keepers have in common.
 */
#ifndef RQ_POOL_PROCESS_H
#define RQ_POOL_PROCESS_H

#include "shared/queue_entry.h"
#include "shared/slot.h"

/* What the launcher passes in bgw_extra. */
typedef struct RqProcessArgs
{
	int slot;
	uint32 generation;
} RqProcessArgs;

extern PGDLLEXPORT void rq_worker_main(Datum arg);
extern PGDLLEXPORT void rq_keeper_main(Datum arg);

extern void rq_process_start(void);
extern bool rq_process_continues(void);
extern List *rq_process_queues(void);
extern bool rq_process_sleep(TimestampTz (*due_at)(RqQueueEntry *entry),
							 int64 patience);

extern ErrorData *rq_process_transaction(void (*work)(void *arg), void *arg);
extern void rq_process_log_error(ErrorData *error);

#endif /* RQ_POOL_PROCESS_H */
