/*
 * resync.h
 *		Rebuilding marks and counts from the tables.
 */
#ifndef RQ_RESYNC_H
#define RQ_RESYNC_H

#include "utils/snapshot.h"

#include "store/queues.h"

extern TimestampTz rq_resync_sweep(const RqQueue *queue);
extern void rq_resync_invalidate(int64 unused);
extern void rq_resync_marks(const RqQueue *queue);
extern void rq_resync_counts(const RqQueue *queue);

extern void rq_resync_find_fronts(const RqQueue *queue, RqPosition *fronts);
extern int64 rq_resync_count_rows(const RqQueue *queue, Snapshot snapshot,
								  int64 limit, int64 *counts);

#endif /* RQ_RESYNC_H */
