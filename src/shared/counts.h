/*
 * counts.h
 *		How many committed jobs a queue has in each state.
 */
#ifndef RQ_COUNTS_H
#define RQ_COUNTS_H

#include "utils/snapshot.h"

#include "shared/queue_entry.h"

typedef struct RqRecount
{
	RqQueueEntry *entry;
	uint32 epoch;
	Snapshot snapshot;		   /* registered: the caller counts what it sees */
	int64 believed[RQ_STATES]; /* what the entry's counts say of it */
} RqRecount;

extern bool rq_counts_are_known(RqQueueEntry *entry);
extern void rq_counts_read(RqQueueEntry *entry, int64 *counts);

extern void rq_counts_begin_commit(TransactionId xid);
extern bool rq_counts_commit_is_late(RqQueueEntry *entry);
extern void rq_counts_apply(RqQueueEntry *entry, const int64 *changes);
extern void rq_counts_end_commit(void);

extern RqRecount rq_counts_begin_recount(RqQueueEntry *entry,
										 Snapshot (*take_snapshot)(void));
extern void rq_counts_end_recount(const RqRecount *recount,
								  const int64 *counted);

#endif /* RQ_COUNTS_H */
