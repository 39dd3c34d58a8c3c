/*
 * periods.c
 *		How finely a queue's past figures are kept.
 *
 * Each length is a multiple of the one before, so a period is made of whole
 * shorter ones.  They become one only when all of it has reached the age.
 */
#include "c.h"

#include "policy/periods.h"

/* Each age is a little over a span that people chart. */
static const struct
{
	int64 length;
	int64 age;
} coarser[] = {
	{6 * RQ_HOUR, 8 * RQ_DAY},
	{RQ_HOUR, 26 * RQ_HOUR},
	{10 * RQ_MINUTE, 3 * RQ_HOUR},
};

/* The length of the period that this time is kept in by now. */
int64
rq_period_kept(int64 at, int64 now)
{
	for (size_t i = 0; i < lengthof(coarser); i++)
		if (rq_period_start(at, coarser[i].length) <=
			now - coarser[i].age - coarser[i].length)
			return coarser[i].length;
	return RQ_MINUTE;
}

/* Round a step up, so that a chart which takes in "since" splits no kept period. */
int64
rq_period_for_chart(int64 since, int64 step, int64 now)
{
	for (;;)
	{
		int64 kept = rq_period_kept(rq_period_start(since, step), now);

		if (step % kept == 0)
			return step;
		step += kept - step % kept;
	}
}
