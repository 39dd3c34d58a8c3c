/*
 * stats.h
 *		How many jobs a queue has, and how long they have waited.
 */
#ifndef RQ_STATS_H
#define RQ_STATS_H

#include "store/queues.h"
#include "store/samples.h"

extern void rq_stats_counts(const RqQueue *queue, int64 *counts);
extern bool rq_stats_is_idle(const RqQueue *queue);
extern TimestampTz rq_stats_oldest_due(const RqQueue *queue, TimestampTz now);
extern bool rq_stats_backlog(const RqQueue *queue, TimestampTz now,
							 int64 *allowance, RqBacklog *backlog);
extern RqMeter rq_stats_meter(const RqQueue *queue, TimestampTz now);
extern bool rq_stats_is_failing(const RqQueue *queue, RqAttempts *attempts);

#endif /* RQ_STATS_H */
