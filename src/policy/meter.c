/*
 * meter.c
 *		Recent rates and percentiles, in constant space.
 *
 * "Recent" means that a sample's weight fades by a factor of e each minute.
 * A histogram has two buckets for each doubling of the duration.
 */
#include "c.h"

#include <math.h>

#include "policy/meter.h"

#define MEMORY ((double) RQ_MINUTE)

void
rq_meter_init(RqMeter *meter, int64 now)
{
	*meter = (RqMeter){.since = now, .faded_at = now};
}

/* Call this before adding to the meter or reading it. */
void
rq_meter_fade(RqMeter *meter, int64 now)
{
	double factor;

	if (now - meter->faded_at < RQ_SECOND)
		return;

	factor = exp((double) (meter->faded_at - now) / MEMORY);
	meter->faded_at = now;
	rq_attempts_fade(&meter->attempts, factor);
	for (int i = 0; i < RQ_TOTALS; i++)
		meter->recent[i] *= factor;
	for (int i = 0; i < RQ_HISTOGRAM_BUCKETS; i++)
	{
		meter->wait.weights[i] *= (float) factor;
		meter->run.weights[i] *= (float) factor;
	}
}

/*
 * The clock has been set back.  The meter keeps its age, which the rates are
 * divided by, and goes on fading from the new time.
 */
void
rq_meter_rewind(RqMeter *meter, int64 now)
{
	int64 step = Max(meter->faded_at - now, 0);

	meter->since -= step;
	meter->faded_at -= step;
	meter->attempts.failed_at = Min(meter->attempts.failed_at, now);
	meter->attempts.well_at = Min(meter->attempts.well_at, now);
	meter->attempts.died_at = Min(meter->attempts.died_at, now);
}

void
rq_meter_count(RqMeter *meter, const int64 *totals, int64 now)
{
	for (int i = 0; i < RQ_TOTALS; i++)
	{
		meter->totals[i] += totals[i];
		meter->recent[i] += (double) totals[i];
	}
	rq_attempts_add(&meter->attempts, totals[RQ_TOTAL_DONE],
					totals[RQ_TOTAL_FAILED], totals[RQ_TOTAL_DEAD], now);
}

/* Per second.  A young meter does not count the time before it as quiet. */
double
rq_meter_rate(const RqMeter *meter, RqTotal total, int64 now)
{
	double age = (double) Max(now - meter->since, RQ_SECOND);

	return meter->recent[total] * RQ_SECOND / (MEMORY * -expm1(-age / MEMORY));
}

void
rq_histogram_add(RqHistogram *histogram, int64 duration, int count)
{
	int bucket = (int) (2 * log2((double) Max(duration, 1)));

	histogram->weights[Min(bucket, RQ_HISTOGRAM_BUCKETS - 1)] += (float) count;
}

/* The duration that this fraction of the samples is below; -1 if none. */
int64
rq_histogram_percentile(const RqHistogram *histogram, double fraction)
{
	double below = 0;

	for (int i = 0; i < RQ_HISTOGRAM_BUCKETS; i++)
		below += histogram->weights[i];
	below *= fraction;

	for (int i = 0; i < RQ_HISTOGRAM_BUCKETS; i++)
	{
		double weight = histogram->weights[i];

		if (weight > 0 && weight >= below)
			return (int64) exp2((i + fmax(below / weight, 0)) / 2);
		below -= weight;
	}
	return -1;
}

void
rq_activity_add(RqActivity *sum, const RqActivity *activity)
{
	for (int i = 0; i < RQ_TOTALS; i++)
		sum->totals[i] += activity->totals[i];
	for (int i = 0; i < RQ_HISTOGRAM_BUCKETS; i++)
	{
		sum->wait.weights[i] += activity->wait.weights[i];
		sum->run.weights[i] += activity->run.weights[i];
	}
}

bool
rq_activity_is_empty(const RqActivity *activity)
{
	for (int i = 0; i < RQ_TOTALS; i++)
		if (activity->totals[i] != 0)
			return false;
	return rq_histogram_percentile(&activity->wait, 0) < 0 &&
		   rq_histogram_percentile(&activity->run, 0) < 0;
}
