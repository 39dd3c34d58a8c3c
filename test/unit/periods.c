/*
 * periods.c
 *		Properties of policy/periods.c.
 */
#include "c.h"

#include "policy/periods.h"
#include "property.h"

static int64
draw_time(void)
{
	return draw_magnitude(RQ_MAX_DURATION) * (draw_int(0, 1) ? 1 : -1);
}

static void
a_period_is_thinned_whole_and_for_good(void)
{
	int64 now = draw_time();
	int64 at = now - draw_magnitude(RQ_SAMPLES_KEPT);
	int64 length = rq_period_kept(at, now);
	int64 start = rq_period_start(at, length);

	EXPECT(start <= at && at < start + length);
	EXPECT(rq_period_kept(start, now) == length);
	EXPECT(rq_period_kept(start + length - 1, now) == length);
	EXPECT(rq_period_kept(at, now + draw_magnitude(RQ_DAY)) % length == 0);
}

static void
a_chart_has_few_steps_and_splits_no_period(void)
{
	int64 now = draw_time();
	int64 since = now - draw_magnitude(RQ_SAMPLES_KEPT);
	int64 asked = draw_magnitude(RQ_MAX_DURATION) + 1;
	int64 step = rq_period_for_chart(since, asked, now);
	int64 start = rq_period_start(since, step);
	int64 at = start + (int64) (draw_fraction() * (double) (now - start));

	EXPECT(step >= asked && (now - start) / step <= 200);
	EXPECT(step % rq_period_kept(at, now) == 0);
}

void
test_periods(void)
{
	RUN(a_period_is_thinned_whole_and_for_good, 20000);
	RUN(a_chart_has_few_steps_and_splits_no_period, 20000);
}
