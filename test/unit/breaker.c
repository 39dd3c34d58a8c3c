/*
 * breaker.c
 *		Properties of policy/breaker.c.
 */
#include "c.h"

#include "policy/breaker.h"
#include "property.h"

#define JOBS 40

/* Jobs fail and succeed at random, and a model counts the different ones. */
static void
opens_after_different_jobs_in_a_row(void)
{
	int threshold = draw_int(2, 30);
	int njobs = draw_int(1, JOBS);
	int64 failed_at[JOBS];
	bool in_streak[JOBS] = {0};
	RqBreaker breaker = {0};
	int different = 0;

	for (int job = 0; job < JOBS; job++)
		failed_at[job] = RQ_ALWAYS;

	for (int64 now = 1; now < 500 && breaker.state != RQ_BREAKER_OPEN; now++)
	{
		int job = draw_int(0, njobs - 1);

		if (draw_int(1, 40) == 1)
		{
			EXPECT(!rq_breaker_succeeded(&breaker, now));
			memset(in_streak, 0, sizeof(in_streak));
			different = 0;
			continue;
		}
		different += !in_streak[job];
		in_streak[job] = true;
		EXPECT(rq_breaker_count_failure(&breaker, job + 1, failed_at[job],
										threshold,
										now) == (different == threshold));
		failed_at[job] = now;
	}
}

static RqBreaker
open_breaker(int64 wait, int64 now)
{
	RqBreaker breaker = {0};

	rq_breaker_count_failure(&breaker, 1, RQ_ALWAYS, 1, now);
	rq_breaker_wait(&breaker, wait, now);
	return breaker;
}

static void
lets_one_probe_through_for_each_wait(void)
{
	int64 wait = draw_magnitude(RQ_MINUTE);
	int64 now = RQ_DAY;
	int64 last_probe = now;
	RqBreaker breaker = open_breaker(wait, now);

	for (int i = 0; i < 100; i++)
	{
		int granted;

		now += draw_magnitude(wait);
		granted = rq_breaker_take(&breaker, draw_int(1, 100), now);
		EXPECT(granted == (now >= last_probe + wait));
		if (granted > 0 && draw_int(0, 1) == 0)
			rq_breaker_refund(&breaker, granted);
		else if (granted > 0)
			last_probe = now;
	}
	EXPECT(rq_breaker_take(&breaker, 9, now - RQ_DAY / 2) == 1);
}

static void
recovers_gradually_and_then_in_full(void)
{
	int64 closed_at = RQ_DAY;
	int64 now = closed_at;
	RqBreaker breaker = open_breaker(RQ_SECOND, 0);
	int64 starts = 0;

	EXPECT(rq_breaker_succeeded(&breaker, now));
	while (now < closed_at + 3500 * RQ_MILLISECOND)
	{
		int granted = rq_breaker_take(&breaker, draw_int(1, 10000), now);

		starts += granted;
		EXPECT(starts < 4 << ((now - closed_at) / (250 * RQ_MILLISECOND)));
		EXPECT(granted > 0 || rq_breaker_next_start(&breaker, now) > now);
		now += draw_magnitude(RQ_SECOND);
	}
	EXPECT(rq_breaker_take(&breaker, PG_INT32_MAX, now) == PG_INT32_MAX);
}

void
test_breaker(void)
{
	RUN(opens_after_different_jobs_in_a_row, 5000);
	RUN(lets_one_probe_through_for_each_wait, 2000);
	RUN(recovers_gradually_and_then_in_full, 2000);
}
