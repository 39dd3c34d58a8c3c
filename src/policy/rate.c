/*
 * rate.c
 *		No more than so many starts in any period.
 *
 * A token bucket would let twice the limit through in one period, and a log of
 * every start has no fixed size.  So starts are kept in a circular array
 * of buckets, each a sixteenth of the period wide, and a bucket counts in full
 * until a whole period after its last start.  That errs only on the safe side,
 * by at most a sixteenth of the rate.
 */
#include "c.h"

#include "policy/rate.h"

#define BUCKETS_PER_PERIOD (RQ_RATE_BUCKETS - 2)

static bool
counts(const RqRateWindow *window, int bucket, int64 period, int64 now)
{
	return window->starts[bucket] > 0 &&
		   window->last_start[bucket] + period >= now;
}

static int64
starts_left(const RqRateWindow *window, int limit, int64 period, int64 now)
{
	int64 left = limit;

	for (int bucket = 0; bucket < RQ_RATE_BUCKETS; bucket++)
		if (counts(window, bucket, period, now))
			left -= window->starts[bucket];
	return left;
}

static bool
is_current(const RqRateWindow *window, uint64 ticket)
{
	return window->newest - ticket < RQ_RATE_BUCKETS;
}

/*
 * Record as many of the wanted starts as the limit allows, and return their
 * number.  The ticket identifies them to the two functions below.
 */
int
rq_rate_take(RqRateWindow *window, int limit, int64 period, int64 now,
			 int wanted, uint64 *ticket)
{
	int64 left = starts_left(window, limit, period, now);
	int granted = (int) Max(Min(wanted, left), 0);
	int bucket;

	if (granted > 0 && now - window->opened_at > period / BUCKETS_PER_PERIOD)
	{
		window->newest++;
		window->opened_at = now;
	}
	*ticket = window->newest;
	if (granted == 0)
		return 0;

	/* A bucket that still counts when its place is needed is carried over. */
	bucket = (int) (window->newest % RQ_RATE_BUCKETS);
	if (window->starts[bucket] > 0 && !counts(window, bucket, period, now))
	{
		window->starts[bucket] = 0;
		window->complete_since =
			Max(window->complete_since, window->last_start[bucket] + 1);
	}

	/* There may have been no limit until now, and so no record. */
	if (left == limit || window->complete_since == RQ_NEVER)
		window->complete_since = now;
	window->starts[bucket] += granted;
	window->last_start[bucket] = Max(window->last_start[bucket], now);
	return granted;
}

/* Jobs are starting with no limit, and are not recorded. */
void
rq_rate_skip(RqRateWindow *window)
{
	window->complete_since = RQ_NEVER;
}

/* Some of the starts did not happen. */
void
rq_rate_refund(RqRateWindow *window, uint64 ticket, int unused)
{
	int32 *starts = &window->starts[ticket % RQ_RATE_BUCKETS];

	if (is_current(window, ticket))
		*starts -= Min(unused, *starts);
}

/*
 * The same without a ticket.  Of the buckets that the starts may be in, this takes
 * from those that stop counting first, which errs only on the safe side.
 */
void
rq_rate_refund_late(RqRateWindow *window, RqRateRefund refund)
{
	while (refund.starts > 0 && refund.since >= window->complete_since)
	{
		int first = -1;
		int32 taken;

		for (int bucket = 0; bucket < RQ_RATE_BUCKETS; bucket++)
			if (window->starts[bucket] > 0 &&
				window->last_start[bucket] >= refund.since &&
				(first < 0 ||
				 window->last_start[bucket] < window->last_start[first]))
				first = bucket;
		if (first < 0)
			break;
		taken = (int32) Min(refund.starts, window->starts[first]);
		window->starts[first] -= taken;
		refund.starts -= taken;
	}
}

/* The starts may have happened as late as this. */
void
rq_rate_restamp(RqRateWindow *window, uint64 ticket, int64 started_by)
{
	int64 *last = &window->last_start[ticket % RQ_RATE_BUCKETS];

	if (is_current(window, ticket))
		*last = Max(*last, started_by);
}

/*
 * The clock has been set back.  Starts that it puts in the future would count
 * until it has caught up, so take them to have happened just now.
 */
void
rq_rate_rewind(RqRateWindow *window, int64 now)
{
	window->opened_at = Min(window->opened_at, now);
	window->complete_since = Min(window->complete_since, now);
	for (int bucket = 0; bucket < RQ_RATE_BUCKETS; bucket++)
		window->last_start[bucket] = Min(window->last_start[bucket], now);
}

/* No start is possible before the time returned. */
int64
rq_rate_next_start(const RqRateWindow *window, int limit, int64 period,
				   int64 now)
{
	int64 next = RQ_NEVER;

	if (starts_left(window, limit, period, now) > 0)
		return now;
	for (int bucket = 0; bucket < RQ_RATE_BUCKETS; bucket++)
		if (counts(window, bucket, period, now))
			next = Min(next, window->last_start[bucket] + period + 1);
	return next;
}
