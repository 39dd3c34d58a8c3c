/*
 * figures.h
 *		A queue's totals, rates and durations.
 */
#ifndef RQ_FIGURES_H
#define RQ_FIGURES_H

#include "policy/meter.h"
#include "shared/queue_entry.h"

/* In place of a duration that the caller has not measured. */
#define RQ_NOT_MEASURED PG_INT64_MIN

extern void rq_figures_apply(RqQueueEntry *entry, const int64 *totals,
							 const int64 *counts);
extern void rq_figures_add_durations(RqQueueEntry *entry, int64 waited,
									 int64 ran, int njobs);
extern RqMeter rq_figures_read(RqQueueEntry *entry, TimestampTz now);
extern bool rq_figures_may_log_death(RqQueueEntry *entry, int64 interval,
									 int64 *unlogged);

extern TimestampTz rq_figures_open_minute(RqQueueEntry *entry);
extern void rq_figures_begin_minute(RqQueueEntry *entry, TimestampTz now);
extern bool rq_figures_take_minute(RqQueueEntry *entry, TimestampTz minute,
								   RqActivity *activity);

#endif /* RQ_FIGURES_H */
