/*
 * backoff.c
 *		Properties of policy/backoff.c.
 */
#include "c.h"

#include <math.h>

#include "policy/backoff.h"
#include "property.h"

static union
{
	RqBackoff backoff;
	char room[RQ_BACKOFF_SIZE(RQ_BACKOFF_MAX_STEPS)];
} storage;

static RqBackoff *
draw_backoff(RqBackoffKind last_kind)
{
	RqBackoff *backoff = &storage.backoff;

	backoff->kind = (int16) draw_int(RQ_BACKOFF_FIXED, last_kind);
	backoff->ndelays = (int16) (backoff->kind == RQ_BACKOFF_STEPPED
									? draw_int(1, RQ_BACKOFF_MAX_STEPS)
									: 1);
	backoff->multiplier = (double) draw_magnitude(1000000);
	backoff->jitter = 0;
	backoff->max_delay = draw_magnitude(RQ_MAX_DURATION);
	for (int i = 0; i < backoff->ndelays; i++)
		backoff->delays[i] = draw_magnitude(RQ_MAX_DURATION) - 1;
	return backoff;
}

/* Step by step, in integers. */
static void
backoff_follows_its_definition(void)
{
	RqBackoff *backoff = draw_backoff(RQ_BACKOFF_STEPPED);
	int64 multiplier = (int64) backoff->multiplier;
	int64 wait = backoff->delays[0];

	for (int failures = 1; failures < 120; failures++)
	{
		EXPECT(rq_backoff_delay(backoff, failures, draw_fraction()) ==
			   Min(wait, backoff->max_delay));

		if (backoff->kind == RQ_BACKOFF_LINEAR)
			wait += backoff->delays[0];
		else if (backoff->kind == RQ_BACKOFF_EXPONENTIAL)
			wait = wait > RQ_MAX_DURATION / multiplier ? RQ_MAX_DURATION
													   : wait * multiplier;
		else if (failures < backoff->ndelays)
			wait = backoff->delays[failures];
	}
}

static void
backoff_never_shrinks_or_overflows(void)
{
	RqBackoff *backoff = draw_backoff(RQ_BACKOFF_EXPONENTIAL);
	int many = (int) draw_magnitude(PG_INT32_MAX);
	int64 earlier = rq_backoff_delay(backoff, draw_int(1, many), 0);
	int64 later = rq_backoff_delay(backoff, many, 0);

	EXPECT(0 <= earlier && earlier <= later && later <= backoff->max_delay);
}

static void
jitter_spreads_evenly_within_its_share(void)
{
	RqBackoff *backoff = draw_backoff(RQ_BACKOFF_STEPPED);
	int failures = draw_int(1, 30);
	double plain = (double) rq_backoff_delay(backoff, failures, 0);
	double random = draw_fraction();
	double low, high, got;

	backoff->jitter = draw_int(0, 100) / 100.0;
	low = plain * (1 - backoff->jitter);
	high = fmin(plain * (1 + backoff->jitter), (double) backoff->max_delay);
	got = (double) rq_backoff_delay(backoff, failures, random);

	EXPECT(got >= 0 && got <= (double) backoff->max_delay);
	EXPECT(fabs((got - low) - random * (high - low)) <= 2);
}

void
test_backoff(void)
{
	RUN(backoff_follows_its_definition, 5000);
	RUN(backoff_never_shrinks_or_overflows, 100000);
	RUN(jitter_spreads_evenly_within_its_share, 100000);
}
