/*
 * rate.h
 *		No more than so many starts in any period.
 */
#ifndef RQ_RATE_H
#define RQ_RATE_H

#include "policy/states.h"

#define RQ_RATE_BUCKETS 18

/* All zeroes is an empty window. */
typedef struct RqRateWindow
{
	uint64 newest;	 /* the newest bucket's serial number */
	int64 opened_at; /* when it got its first start */
	int64 last_start[RQ_RATE_BUCKETS];
	int32 starts[RQ_RATE_BUCKETS];
} RqRateWindow;

extern int rq_rate_take(RqRateWindow *window, int limit, int64 period,
						int64 now, int wanted, uint64 *ticket);
extern void rq_rate_refund(RqRateWindow *window, uint64 ticket, int unused);
extern void rq_rate_restamp(RqRateWindow *window, uint64 ticket,
							int64 started_by);
extern void rq_rate_rewind(RqRateWindow *window, int64 now);
extern int64 rq_rate_next_start(const RqRateWindow *window, int limit,
								int64 period, int64 now);

#endif /* RQ_RATE_H */
