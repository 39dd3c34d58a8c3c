/*
 * backoff.c
 *		How long a job waits after each failure.
 *
 * The arithmetic is in double, which holds every duration up to
 * RQ_MAX_DURATION exactly and saturates instead of overflowing.
 */
#include "c.h"

#include <math.h>

#include "policy/backoff.h"

static double
unbounded_delay(const RqBackoff *backoff, int failures)
{
	double first = (double) backoff->delays[0];

	switch ((RqBackoffKind) backoff->kind)
	{
		case RQ_BACKOFF_FIXED:
			break;
		case RQ_BACKOFF_LINEAR:
			return first * failures;
		case RQ_BACKOFF_EXPONENTIAL:
			/* Zero times infinity would be NaN. */
			if (first > 0)
				return first * pow(backoff->multiplier, failures - 1);
			break;
		case RQ_BACKOFF_STEPPED:
			return (double)
				backoff->delays[Min(failures, backoff->ndelays) - 1];
	}
	return first;
}

/*
 * The wait after that many failures (at least 1), given a random number in
 * [0, 1).
 *
 * The range is cut off at max_delay before the draw, not after: otherwise half
 * of the jobs that have reached max_delay would retry at the same instant.
 */
int64
rq_backoff_delay(const RqBackoff *backoff, int failures, double random)
{
	double limit = (double) backoff->max_delay;
	double delay = fmin(unbounded_delay(backoff, failures), limit);
	double low = delay * (1 - backoff->jitter);
	double high = fmin(delay * (1 + backoff->jitter), limit);

	return (int64) rint(low + (high - low) * random);
}

/*
 * The next wait of a process whose own work keeps failing: twice the last,
 * which is 0 at the first failure, within these bounds.
 */
int64
rq_backoff_double(int64 last, int64 least, int64 most)
{
	return Max(2 * Min(last, most / 2), least);
}
