/*
 * stats.h
 *		How many jobs a queue has, and how long they have waited.
 */
#ifndef RQ_STATS_H
#define RQ_STATS_H

#include "store/queues.h"

extern void rq_stats_counts(const RqQueue *queue, int64 *counts);
extern bool rq_stats_is_idle(const RqQueue *queue);
extern TimestampTz rq_stats_oldest_due(const RqQueue *queue, TimestampTz now);
extern int64 rq_stats_not_yet_due(const RqQueue *queue, int64 timed,
								  TimestampTz now);

#endif /* RQ_STATS_H */
