/*
 * failing.c
 *		Properties of policy/failing.c.
 */
#include "c.h"

#include "policy/failing.h"
#include "property.h"

static RqAttempts
draw_past(void)
{
	RqAttempts attempts = {0};

	for (int i = draw_int(0, 20); i > 0; i--)
	{
		rq_attempts_add(&attempts, draw_magnitude(1000000),
						draw_magnitude(1000000) * draw_int(0, 1), 0, 0);
		rq_attempts_fade(&attempts, draw_fraction());
	}
	return attempts;
}

static void
an_outage_shows_soon_and_through_any_silence(void)
{
	RqAttempts attempts = draw_past();

	for (int i = 0; i < 70; i++)
		rq_attempts_add(&attempts, 0, 1, 0, 0);
	EXPECT(rq_attempts_mostly_failed(&attempts));
	rq_attempts_fade(&attempts, 0);
	EXPECT(rq_attempts_mostly_failed(&attempts));
}

static void
a_recovery_shows_soon_though_some_jobs_fail(void)
{
	RqAttempts attempts = draw_past();

	for (int i = 0; i < 200; i++)
		rq_attempts_add(&attempts, i % 4 != 0, i % 4 == 0, 0, 0);
	EXPECT(!rq_attempts_mostly_failed(&attempts));
}

void
test_failing(void)
{
	RUN(an_outage_shows_soon_and_through_any_silence, 2000);
	RUN(a_recovery_shows_soon_though_some_jobs_fail, 2000);
}
