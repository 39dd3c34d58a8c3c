/*
 * meter.h
 *		Recent rates and percentiles, in constant space.
 */
#ifndef RQ_METER_H
#define RQ_METER_H

#include "policy/failing.h"

#define RQ_HISTOGRAM_BUCKETS 88

/* What is counted.  The first ones are the outcomes. */
typedef enum RqTotal
{
	RQ_TOTAL_DONE = RQ_DONE,
	RQ_TOTAL_CANCELLED = RQ_CANCELLED,
	RQ_TOTAL_EXPIRED = RQ_EXPIRED,
	RQ_TOTAL_ENQUEUED,
	RQ_TOTAL_FAILED,
	RQ_TOTAL_DEAD
} RqTotal;

#define RQ_TOTALS (RQ_TOTAL_DEAD + 1)

typedef struct RqHistogram
{
	float weights[RQ_HISTOGRAM_BUCKETS];
} RqHistogram;

/* What a queue did in some period. */
typedef struct RqActivity
{
	int64 totals[RQ_TOTALS];
	RqHistogram wait;
	RqHistogram run;
} RqActivity;

typedef struct RqMeter
{
	int64 since;
	int64 faded_at;
	int64 totals[RQ_TOTALS];
	double recent[RQ_TOTALS];
	RqHistogram wait;
	RqHistogram run;
	RqAttempts attempts;
} RqMeter;

extern void rq_meter_init(RqMeter *meter, int64 now);
extern void rq_meter_fade(RqMeter *meter, int64 now);
extern void rq_meter_rewind(RqMeter *meter, int64 now);
extern void rq_meter_count(RqMeter *meter, const int64 *totals, int64 now);
extern double rq_meter_rate(const RqMeter *meter, RqTotal total, int64 now);

extern void rq_histogram_add(RqHistogram *histogram, int64 duration,
							 int count);
extern int64 rq_histogram_percentile(const RqHistogram *histogram,
									 double fraction);

extern void rq_activity_add(RqActivity *sum, const RqActivity *activity);
extern bool rq_activity_is_empty(const RqActivity *activity);

#endif /* RQ_METER_H */
