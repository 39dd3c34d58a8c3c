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
extern bool rq_resync_fronts_are_near(const RqQueue *queue, int64 *allowance);
extern bool rq_resync_count_rows(const RqQueue *queue, Snapshot snapshot,
								 int64 *allowance, int64 *counts);

#endif /* RQ_RESYNC_H */
