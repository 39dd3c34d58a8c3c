/*
 * meter.c
 *		Properties of policy/meter.c.
 */
#include "c.h"

#include <math.h>

#include "policy/meter.h"
#include "property.h"

static void
a_steady_rate_is_measured_and_then_forgotten(void)
{
	int64 each[RQ_TOTALS] = {[RQ_TOTAL_DONE] = draw_magnitude(100000)};
	double rate = 10.0 * (double) each[RQ_TOTAL_DONE];
	int ticks = draw_int(10, 3000);
	int64 now = draw_magnitude(RQ_MAX_DURATION);
	RqMeter meter;

	rq_meter_init(&meter, now);
	for (int i = 0; i < ticks; i++)
	{
		now += RQ_SECOND / 10;
		rq_meter_fade(&meter, now);
		rq_meter_count(&meter, each, now);
	}
	EXPECT(fabs(rq_meter_rate(&meter, RQ_TOTAL_DONE, now) / rate - 1) < 0.05);
	EXPECT(rq_meter_rate(&meter, RQ_TOTAL_FAILED, now) == 0);

	now += 10 * RQ_MINUTE;
	rq_meter_fade(&meter, now);
	EXPECT(rq_meter_rate(&meter, RQ_TOTAL_DONE, now) < rate / 1000);
	EXPECT(meter.totals[RQ_TOTAL_DONE] == ticks * each[RQ_TOTAL_DONE]);
}

static void
a_percentile_is_within_a_bucket_of_the_truth(void)
{
	int64 samples[200];
	int count = draw_int(1, lengthof(samples));
	double fraction = draw_int(1, 99) / 100.0;
	RqHistogram histogram = {0};
	int surely_below = 0;
	int maybe_below = 0;
	double got;

	EXPECT(rq_histogram_percentile(&histogram, fraction) == -1);
	for (int i = 0; i < count; i++)
	{
		samples[i] = draw_magnitude(100 * RQ_DAY);
		rq_histogram_add(&histogram, samples[i], 1);
	}

	got = (double) rq_histogram_percentile(&histogram, fraction);
	for (int i = 0; i < count; i++)
	{
		surely_below += (double) samples[i] < got / 1.42;
		maybe_below += (double) samples[i] <= (got + 1) * 1.42;
	}
	EXPECT(surely_below <= fraction * count + 0.001);
	EXPECT(maybe_below >= fraction * count - 0.001);
}

static void
any_duration_has_a_bucket(void)
{
	RqHistogram histogram = {0};
	int64 duration = draw_magnitude(PG_INT64_MAX / 2);

	rq_histogram_add(&histogram, draw_int(0, 1) ? duration : -duration, 1);
	EXPECT(rq_histogram_percentile(&histogram, 0.5) >= 0);
}

void
test_meter(void)
{
	RUN(a_steady_rate_is_measured_and_then_forgotten, 500);
	RUN(a_percentile_is_within_a_bucket_of_the_truth, 5000);
	RUN(any_duration_has_a_bucket, 10000);
}
