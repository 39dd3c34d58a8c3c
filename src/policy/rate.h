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
	uint64 newest;		  /* the newest bucket's serial number */
	int64 opened_at;	  /* when it got its first start */
	int64 complete_since; /* every start from then on is in some bucket */
	int64 last_start[RQ_RATE_BUCKETS];
	int32 starts[RQ_RATE_BUCKETS];
} RqRateWindow;

/* Starts that were recorded and did not happen, and whose tickets are gone. */
typedef struct RqRateRefund
{
	int64 starts;
	int64 since; /* none was recorded for an earlier time */
} RqRateRefund;

static inline void
rq_rate_add_refund(RqRateRefund *sum, RqRateRefund refund)
{
	if (refund.starts > 0 && (sum->starts == 0 || refund.since < sum->since))
		sum->since = refund.since;
	sum->starts += refund.starts;
}

extern int rq_rate_take(RqRateWindow *window, int limit, int64 period,
						int64 now, int wanted, uint64 *ticket);
extern void rq_rate_skip(RqRateWindow *window);
extern void rq_rate_refund(RqRateWindow *window, uint64 ticket, int unused);
extern void rq_rate_refund_late(RqRateWindow *window, RqRateRefund refund);
extern void rq_rate_restamp(RqRateWindow *window, uint64 ticket,
							int64 started_by);
extern void rq_rate_rewind(RqRateWindow *window, int64 now);
extern int64 rq_rate_next_start(const RqRateWindow *window, int limit,
								int64 period, int64 now);

#endif /* RQ_RATE_H */
